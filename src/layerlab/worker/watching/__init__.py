"""Runs inside a user's program, and records its layer calls. It keeps no weights and no data."""
