"""Runs inside a stack, with only the standard library and torch. It measures; the lab judges.

Its source is sent to the stack's interpreter, so imports within it are relative.
"""
