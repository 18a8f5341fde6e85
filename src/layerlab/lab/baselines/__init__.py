"""A program's run on a stack, saved in a file that then stands for that stack. See docs/baselines.md."""
