"""Estimates what a case costs from its shapes. Unlike a measured time, this is the same in every run."""

import math
import re

from layerlab.cases.layers.case import LayerCase
from layerlab.worker.protocol import OPERATOR, LayerSpec

MULTIPLICATIONS_PER_ELEMENT = 100  # a matrix product does this many in the time that one element takes to check
ELEMENTS_PER_STEP = 2000  # what one step of a Python loop in a reference is worth
_SHAPE = re.compile(r"\d+(x\d+)*")


def work(case: LayerCase) -> float:
    """The cost of running and checking the case, in elements checked."""
    layers = case.job["layers"]
    total = sum(_of_layer(layer, math.prod(case.input_shape(n)) if n else None) for n, layer in enumerate(layers))
    return total * (3 if case.setting("pass") == "backward" else 1)


def _of_layer(layer: LayerSpec, flowing: int | None) -> float:
    args, family = layer["args"], layer["family"]
    shapes = {name: spec["shape"] for name, spec in layer["tensors"].items()}
    output = layer["outputs"]["output"]
    elements: float = (flowing or 0) + sum(map(math.prod, [*shapes.values(), *layer["outputs"].values()]))
    given = math.prod(shapes[layer["input"]]) if flowing is None else flowing
    if family == OPERATOR:
        shaped = (item for text in args["keys"].values() for item in text.split(",") if _SHAPE.fullmatch(item))
        sizes = [list(map(int, item.split("x"))) for item in shaped]
        longest = max((max(shape) for shape in sizes), default=1)
        return ((flowing or 0) + sum(map(math.prod, sizes))) * (3 + longest * _is_linear_algebra(layer) / 5)
    if family == "sdpa":
        return elements + math.prod(output[:-1]) * shapes["key"][-2] * (
            0.3 + output[-1] / MULTIPLICATIONS_PER_ELEMENT / 4
        )
    if family == "ctc_loss":
        steps, batch, _ = shapes.get("input", (1, 1, 1))
        return elements + steps * (ELEMENTS_PER_STEP + 2 * batch * max(args["target_lengths"]))
    if "padding" in args:  # the reference pads, and a transposed convolution crops
        pads = [1 + 2 * pad / size for pad, size in zip(args["padding"][::-1], output[::-1], strict=False) if size]
        elements += (
            math.prod(pads) * math.prod(output) * (1 if "transpose" in family else math.prod(args["stride"]) / 4)
        )
    if family == "rnn":
        steps = output[args["batch_first"]] * len(shapes)
        return elements + steps * (ELEMENTS_PER_STEP + elements / MULTIPLICATIONS_PER_ELEMENT)
    if "conv" in family:
        each = math.prod(shapes["weight"][1:]) * (given if "transpose" in family else math.prod(output))
        windows = each / max(1, output[1 - len(shapes["weight"])] if family == "conv" else shapes["weight"][0])
        taps = math.prod(shapes["weight"][2:])
        return elements + each / MULTIPLICATIONS_PER_ELEMENT + windows / 10 + taps * ELEMENTS_PER_STEP / 4
    if "kernel_size" in args:
        return elements + math.prod(args["kernel_size"]) * (math.prod(output) / 4 + ELEMENTS_PER_STEP / 20)
    if family in ("linear", "matmul"):
        return elements + given * max(output[-1:], default=1) / MULTIPLICATIONS_PER_ELEMENT
    if family in ("interpolate", "adaptive_avg_pool", "adaptive_max_pool", "grid_sample"):
        return 4 * elements + max(output) * max(shapes.get("input", output)) / 4
    return elements


def _is_linear_algebra(layer: LayerSpec) -> bool:
    """Whether the operator's work per element grows with the size of its matrices."""
    return bool(re.search(r"linalg|svd|qr|inverse|det\b|mm\b|mm_|mat|dist|co[vr]|kron|outer|bilinear", layer["op"]))
