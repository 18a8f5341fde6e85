"""Makes a suite of the layers of an ONNX model."""
