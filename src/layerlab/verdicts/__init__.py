"""Statistics, findings and version ranges: pure functions of results."""
