"""The kind of case that is a whole ONNX model."""
