"""Every op by name."""

from layerlab.cases.ops import attention, conv, interpolate, linear, norm, rnn
from layerlab.cases.ops.base import Op

OPS: dict[str, Op] = {op.name: op for family in (conv, rnn, attention, linear, norm, interpolate) for op in family.OPS}

# The names of torch's modules and functions, in lower case.
ALIASES = {
    "scaled_dot_product_attention": "sdpa",
    "groupnorm": "group_norm",
    "layernorm": "layer_norm",
    "batchnorm": "batch_norm",
    "upsample": "interpolate",
    **{f"convtranspose{n}d": f"conv_transpose{n}d" for n in (1, 2, 3)},
    **{f"batchnorm{n}d": "batch_norm" for n in (1, 2, 3)},
}
