"""Sampling at given places, as torch.nn.functional.grid_sample."""

from layerlab.cases import values as kinds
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
    )
]
