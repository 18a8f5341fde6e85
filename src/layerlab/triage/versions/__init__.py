"""Finds the stacks of a series on which a bug shows."""
