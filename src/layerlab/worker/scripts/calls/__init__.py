"""The observers that see each operator call and compiled graph of a running program."""
