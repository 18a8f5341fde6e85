"""The kind of case that is one layer or a chain of layers."""
