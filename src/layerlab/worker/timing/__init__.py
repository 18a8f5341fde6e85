"""Measures a call's time, memory and kernels."""
