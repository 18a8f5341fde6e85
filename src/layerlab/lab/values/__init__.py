"""Runs a program as often as it takes to tell whether two stacks compute the same. See docs/values.md."""
