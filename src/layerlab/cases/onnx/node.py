"""One node of an ONNX graph, for the functions that convert nodes to layers. Each op lists those in FROM_ONNX."""

from typing import Any

NodeLayer = tuple[str, dict[str, Any]]  # an op, and its keys


class Inexpressible(Exception):
    """A node that no layer can express. The message follows the operator's name, as in "Gemm with alpha or beta"."""


class Node:
    def __init__(self, node: Any, values: Any) -> None:
        """`values` holds the shapes, the weights and the opset of the node's graph."""
        from onnx import helper

        self.values, self.inputs, self.outputs = values, list(node.input), list(node.output)
        given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        self._attributes = {name: v.decode() if isinstance(v, bytes) else v for name, v in given.items()}

    def get(self, attribute: str, default: Any = None) -> Any:
        value = self._attributes.get(attribute, default)
        return float(f"{value:.6g}") if isinstance(value, float) else value  # ONNX stores it as float32

    def has(self, place: int) -> bool:
        return place < len(self.inputs) and bool(self.inputs[place])

    def shape(self, place: int = 0) -> tuple[int, ...]:
        return self.values.shape(self.inputs[place])

    @property
    def output(self) -> tuple[int, ...]:
        return self.values.shape(self.outputs[0])


def expressible(holds: object, what: str) -> None:
    if not holds:
        raise Inexpressible(what)


def window_keys(node: Node, kernel: tuple[int, ...], transposed: bool = False) -> dict[str, Any]:
    count = len(kernel)
    expressible(1 <= count <= 3, "with more than three dimensions")
    stride, dilation = node.get("strides", [1] * count), node.get("dilations", [1] * count)
    pads, auto = node.get("pads", [0] * 2 * count), node.get("auto_pad", "NOTSET")
    if auto.startswith("SAME") or node.get("output_shape"):
        small, large = (node.shape(), node.output) if transposed else (node.output, node.shape())
        extra = node.get("output_padding", [0] * count)
        sizes = zip(small[2:], large[2:], stride, dilation, kernel, extra, strict=True)
        totals = [max(0, (few - 1) * s + d * (k - 1) + 1 + e - many) for few, many, s, d, k, e in sizes]
        before = [total // 2 if auto == "SAME_UPPER" else total - total // 2 for total in totals]
        pads = [*before, *(total - first for total, first in zip(totals, before, strict=True))]
    return {
        "kernel_size": kernel,
        "stride": stride,
        "dilation": dilation,
        "padding": pads[:count],
        "post_padding": pads[count:],
    }
