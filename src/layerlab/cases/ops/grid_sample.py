"""Sampling at given coordinates, as torch.nn.functional.grid_sample."""

from random import Random

from layerlab.cases import values as kinds
from layerlab.cases.onnx.node import Node, NodeLayer
from layerlab.cases.ops import drawing
from layerlab.cases.ops.base import Op, Param, Plan, Tensor, Values, by_name, library_rule, require_rank
from layerlab.cases.values import shape_text


def _plan(values: Values) -> Plan:
    shape, grid = values["input"], values["grid"]
    require_rank(shape, (4, 5), "batch x channels, then two or three spatial sizes")
    dimensions = len(shape) - 2
    library_rule(
        values,
        len(grid) == len(shape) and (grid[0], grid[-1]) == (shape[0], dimensions),
        "grid",
        f"grid is {shape_text(grid)}, but must be the batch ({shape[0]}), "
        f"the {dimensions} sizes of the output, then {dimensions} coordinates",
    )
    library_rule(values, values["mode"] != "bicubic" or dimensions == 2, "mode", "mode=bicubic needs a 4-D input")
    args = {key: values[key] for key in ("mode", "padding_mode", "align_corners")}
    # About one coordinate in twenty falls outside the input.
    return Plan(args, {"grid": Tensor(grid, std=0.5)}, {"output": (*shape[:2], *grid[1:-1])})


def _generate(rng: Random, op: str) -> drawing.Keys:
    n, batch = rng.choice([2, 2, 3]), rng.randint(1, 3)
    sizes, points = ([rng.randint(1, 24 // n) for _ in range(n)] for _ in range(2))
    return {
        "input": drawing.shape([batch, rng.randint(1, 4), *sizes]),
        "grid": drawing.shape([batch + (rng.random() < 0.05), *points, n + (rng.random() < 0.05)]),
    } | drawing.some(rng, mode=["nearest", "bicubic"], padding_mode=["border", "reflection"], align_corners=[True])


OPS = [
    Op(
        "grid_sample",
        "grid_sample",
        by_name(
            Param("input", kinds.SHAPE, required=True),
            Param("grid", kinds.SHAPE, required=True),
            Param("mode", kinds.choice("bilinear", "nearest", "bicubic"), "bilinear"),
            Param("padding_mode", kinds.choice("zeros", "border", "reflection"), "zeros"),
            Param("align_corners", kinds.BOOLEAN, False),
        ),
        ("input", "grid"),
        _plan,
        libraries=("cudnn",),
        generate=_generate,
    )
]


def _from_grid_sample(node: Node) -> NodeLayer:
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(node.get("mode"), node.get("mode"))
    keys = {"grid": node.shape(1), "mode": mode, "padding_mode": node.get("padding_mode")}
    return "grid_sample", keys | {"align_corners": bool(node.get("align_corners"))}


FROM_ONNX = {"GridSample": _from_grid_sample}
