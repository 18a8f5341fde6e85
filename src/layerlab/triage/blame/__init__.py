"""Decides by experiment what is at fault."""
