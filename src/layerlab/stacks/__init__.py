"""Stacks and series: their files, locks and builds, and checking what they loaded."""
