"""Traces the values that a program computes, so that the lab can compare two stacks. See docs/values.md."""
