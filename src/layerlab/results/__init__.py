"""The result record, and the store that keeps it."""
