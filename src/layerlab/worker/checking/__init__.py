"""Checks outputs and gradients against a float64 reference."""
