"""Turns recorded programs, ONNX files and cuDNN logs into suites."""
