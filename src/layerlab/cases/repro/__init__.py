"""Writes the code of a repro script from the worker's own source, for any kind of case."""
