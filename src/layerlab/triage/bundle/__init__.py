"""The folder that goes with a bug report: issue.md, repro.py and the pins."""
