"""Runs inside a user's program, and notes its layer calls. It keeps no weights and no data."""
