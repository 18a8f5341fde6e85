"""Pooling, as torch.nn.MaxPoolNd and AvgPoolNd."""

from functools import partial
from random import Random

from layerlab.cases import values as kinds
from layerlab.cases.onnx.node import Node, NodeLayer, expressible, window_keys
from layerlab.cases.ops import drawing
from layerlab.cases.ops.base import (
    Op,
    Param,
    Plan,
    Values,
    by_name,
    library_rule,
    per_dimension,
    require,
    require_at_least,
)
from layerlab.cases.ops.conv import spatial_size
from layerlab.cases.values import shape_text


def _plan(values: Values, dimensions: int, family: str) -> Plan:
    size = spatial_size(values["input"], dimensions)
    values = {"dilation": (1,), "divisor_override": None, **values, "stride": values["stride"] or values["kernel_size"]}
    require_at_least(values, 1, "kernel_size", "stride", "dilation")
    require_at_least(values, 0, "padding")
    args = {key: per_dimension(values, key, dimensions) for key in ("kernel_size", "stride", "padding", "dilation")}
    kernel, stride, padding, dilation = args.values()
    library_rule(
        values,
        all(2 * p <= k for p, k in zip(padding, kernel, strict=True)),
        "padding",
        f"padding ({shape_text(padding)}) may be at most half of kernel_size ({shape_text(kernel)})",
    )
    span = tuple(d * (k - 1) + 1 for d, k in zip(dilation, kernel, strict=True))
    out_size = tuple(_windows(*axis, values["ceil_mode"]) for axis in zip(size, span, stride, padding, strict=True))
    # In torch, only avg_pool3d requires the kernel to fit the input without its padding.
    fits = (family, dimensions) != ("avg_pool", 3) or all(k <= n for k, n in zip(kernel, size, strict=True))
    library_rule(
        values,
        min(out_size) >= 1 and fits,
        "kernel_size",
        f"the window spans {shape_text(span)}, too much for an input of {shape_text(size)}. "
        "Use a smaller window or a larger input",
    )
    pool_args = {"ceil_mode": values["ceil_mode"]}
    if family == "avg_pool":
        require(values["divisor_override"] != 0, "divisor_override", "divisor_override must not be 0")
        del args["dilation"]
        pool_args |= {key: values[key] for key in ("count_include_pad", "divisor_override")}
    return Plan(args | pool_args, {}, {"output": (*values["input"][:-dimensions], *out_size)})


def _windows(size: int, span: int, stride: int, padding: int, ceil_mode: bool) -> int:
    """Returns the output size. With ceil_mode the last window may overhang the end, but not start in the padding."""
    count = (size + 2 * padding - span + (stride - 1) * ceil_mode) // stride + 1
    return count - (ceil_mode and (count - 1) * stride >= size + padding)


def _generate(rng: Random, op: str) -> drawing.Keys:
    n = int(op[-2])
    sizes = [rng.randint(1, 3), rng.randint(1, 5), *(rng.randint(1, 24 // n) for _ in range(n))]
    extra_keys: drawing.Keys = {"dilation": [drawing.each_dimension(rng, n, 1, 2)]}
    if op.startswith("avg"):
        extra_keys = {"count_include_pad": [False]} | ({"divisor_override": [3]} if n > 1 else {})
    return {
        "input": drawing.shape(sizes[rng.random() < 0.1 :]),
        "kernel_size": drawing.each_dimension(rng, n, 1, 5),
    } | drawing.some(
        rng,
        stride=[drawing.each_dimension(rng, n, 1, 3)],
        padding=[drawing.each_dimension(rng, n, 0, 2)],
        ceil_mode=[True],
        **extra_keys,
    )


def _op(family: str, dimensions: int) -> Op:
    extra_params = [Param("dilation", kinds.INTEGERS, (1,), per_dimension=True)]
    if family == "avg_pool":
        extra_params = [Param("count_include_pad", kinds.BOOLEAN, True)]
        extra_params += [Param("divisor_override", kinds.INTEGER)] if dimensions > 1 else []
    params = by_name(
        Param("input", kinds.SHAPE, required=True),
        Param("kernel_size", kinds.INTEGERS, required=True, per_dimension=True),
        Param("stride", kinds.INTEGERS, per_dimension=True, implied=True),
        Param("padding", kinds.INTEGERS, (0,), per_dimension=True),
        Param("ceil_mode", kinds.BOOLEAN, False),
        *extra_params,
    )
    plan = partial(_plan, dimensions=dimensions, family=family)
    return Op(
        f"{family}{dimensions}d",
        family,
        params,
        ("input",),
        plan,
        libraries=("tensorrt",),
        independent="samples",
        generate=_generate,
    )


OPS = [_op(family, dimensions) for family in ("max_pool", "avg_pool") for dimensions in (1, 2, 3)]


def _from_pool(name: str, node: Node) -> NodeLayer:
    keys = window_keys(node, tuple(node.get("kernel_shape")))
    expressible(not any(node.outputs[1:]), "that returns its indices")
    expressible(max(keys["dilation"]) == 1 or "SAME" not in node.get("auto_pad", ""), "with auto_pad and dilation")
    node.ignore("storage_order")
    expressible(keys.pop("post_padding") == keys["padding"], "with uneven padding")
    if name == "avg_pool":
        expressible(max(keys.pop("dilation")) == 1, "with dilation")
        keys["count_include_pad"] = bool(node.get("count_include_pad")) or not any(keys["padding"])
    return f"{name}{len(keys['kernel_size'])}d", keys | {"ceil_mode": bool(node.get("ceil_mode"))}


def _from_global_pool(name: str, node: Node) -> NodeLayer:
    return f"{name}{len(node.shape()) - 2}d", {"kernel_size": node.shape()[2:]}


FROM_ONNX = {
    "MaxPool": partial(_from_pool, "max_pool"),
    "AveragePool": partial(_from_pool, "avg_pool"),
    "GlobalMaxPool": partial(_from_global_pool, "max_pool"),
    "GlobalAveragePool": partial(_from_global_pool, "avg_pool"),
}
