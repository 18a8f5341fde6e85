"""Pooling to a given size, as torch.nn.AdaptiveAvgPoolNd and AdaptiveMaxPoolNd."""

from functools import partial
from random import Random

from layerlab.cases import values as kinds
from layerlab.cases.ops import drawing
from layerlab.cases.ops.base import Op, Param, Plan, Values, by_name, per_dimension, require_at_least
from layerlab.cases.ops.conv import spatial_size


def _plan(values: Values, dimensions: int) -> Plan:
    spatial_size(values["input"], dimensions)
    require_at_least(values, 1, "output_size")
    size = per_dimension(values, "output_size", dimensions)
    return Plan({"output_size": size}, {}, {"output": (*values["input"][:-dimensions], *size)})


def _generate(rng: Random, op: str) -> drawing.Keys:
    n = int(op[-2])
    sizes = [rng.randint(1, 3), rng.randint(1, 5), *(rng.randint(1, 24 // n) for _ in range(n))]
    return {
        "input": drawing.shape(sizes[rng.choice([0] * 17 + [1, 1, 2]) :]),
        "output_size": rng.choice([1, *[drawing.each_dimension(rng, n, 1, 30 // n)] * 5]),
    }


def _op(family: str, dimensions: int) -> Op:
    params = by_name(
        Param("input", kinds.SHAPE, required=True),
        Param("output_size", kinds.INTEGERS, required=True, per_dimension=True),
    )
    plan = partial(_plan, dimensions=dimensions)
    name = f"{family}{dimensions}d"
    return Op(
        name, family, params, ("input",), plan, libraries=("tensorrt",), independent="samples", generate=_generate
    )


OPS = [_op(family, dimensions) for family in ("adaptive_avg_pool", "adaptive_max_pool") for dimensions in (1, 2, 3)]
