"""Judges what a program computed on two stacks, as pure functions of its traces."""
