"""A reproducible benchmarking and regression lab for deep-learning layers."""
