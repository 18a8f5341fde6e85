"""Runs a user's program under an observer, which records, checks, times or measures the memory of its calls."""
