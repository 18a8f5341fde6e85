"""The processes inside a stack: how they start, report progress and fail."""
