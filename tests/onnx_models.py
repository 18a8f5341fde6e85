"""Small ONNX models. Run this file to write benchmarks/small.onnx anew."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

SMALL = """
small (float[batch, 3, 16, 16] image, float[batch, 8, 1, 1] shift) => (float[batch, 8, 4, 4] features) {
    convolved = Conv <pads = [1, 1, 1, 1]> (image, first)
    shifted = Add (convolved, shift)
    active = Relu (shifted)
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (active)
    features = Conv <pads = [0, 0, 1, 1], strides = [2, 2]> (pooled, second)
}
"""


def model(graph=SMALL, seed=0):
    weights = {"first": (8, 3, 3, 3), "second": (8, 8, 3, 3)} if graph == SMALL else {}
    made = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17, "custom" : 1]> {graph}')
    for name, shape in weights.items():
        values = (np.arange(np.prod(shape)) * 37 + seed) % 101 / 256 - 0.2
        made.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("float32").reshape(shape), name))
    return made


if __name__ == "__main__":
    onnx.save(model(), Path(__file__).parents[1] / "benchmarks/small.onnx")
