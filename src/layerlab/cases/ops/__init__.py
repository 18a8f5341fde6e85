"""Every op by name."""

from layerlab.cases.ops import attention, conv, ctc, glue, grid_sample, interpolate, linear, model, norm, pool, rnn
from layerlab.cases.ops.base import Op

_FAMILIES = (conv, rnn, attention, linear, norm, pool, interpolate, grid_sample, ctc, glue, model)
OPS: dict[str, Op] = {op.name: op for family in _FAMILIES for op in family.OPS}

# The names of torch's modules and functions, in lower case.
ALIASES = {
    "scaled_dot_product_attention": "sdpa",
    "upsample": "interpolate",
    **dict.fromkeys(["concat", "concatenate"], "cat"),
    **{name.replace("_", ""): name for name in OPS},
    **{f"{kind}norm{n}d": f"{kind}_norm" for kind in ("batch", "instance") for n in (1, 2, 3)},
}
