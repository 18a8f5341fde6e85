"""Runs inside a user's program, and records its layer and operator calls. It keeps no weights and no data."""
