"""Runs a user's program, and makes a suite of the layers that it calls."""
