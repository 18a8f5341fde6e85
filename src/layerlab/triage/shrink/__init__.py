"""Makes a case as small as it can be while it keeps its bug."""
