"""Tries ways around a bug, and keeps those that work."""
