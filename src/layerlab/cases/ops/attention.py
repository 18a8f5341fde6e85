"""Attention, as torch.nn.functional.scaled_dot_product_attention."""

import re
from random import Random

from layerlab.cases import values as kinds
from layerlab.cases.onnx.node import Node, NodeLayer, expressible
from layerlab.cases.ops import drawing
from layerlab.cases.ops.base import (
    Op,
    Param,
    Plan,
    Shape,
    Tensor,
    Values,
    broadcast,
    by_name,
    library_rule,
    require,
    require_fraction,
)
from layerlab.cases.values import shape_text


def _parse_mask(text: str) -> str | None:
    found = re.fullmatch(r"(none|full|causal)|(window|padding)\s*:\s*(\d{1,18})", text.lower())
    if not found:
        raise ValueError("expected full, causal, window:N, padding:N, or a .npy or .safetensors file")
    return None if found[1] == "none" else found[1] or f"{found[2]}:{int(found[3])}"


_MASK = kinds.Kind(
    _parse_mask,
    sizes=lambda mask: tuple(map(int, mask.split(":")[1:])),
    resized=lambda mask, sizes: f"{mask.partition(':')[0]}:{sizes[0]}",
)


def _plan(values: Values) -> Plan:
    query, key = values["query"], values["key"]
    value = values["value"] or key
    for name, shape in (("query", query), ("key", key), ("value", value)):
        require(len(shape) >= 2, name, f"{name} must be batch x heads x length x head size")
        require(shape[-2], name, f"{name} has a length of 0. {kinds.ONLY_A_BATCH}")
    library_rule(values, query[-1] == key[-1], "key", f"query has head size {query[-1]}, but key has {key[-1]}")
    library_rule(values, key[-2] == value[-2], "value", f"key has length {key[-2]}, but value has {value[-2]}")
    require_fraction(values, "dropout_p")
    library_rule(
        values,
        not ((values["mask"] or values.get("mask.file")) and values["is_causal"]),
        "mask",
        "torch takes either a mask or is_causal=true, not both",
    )
    require(
        values["cudnn"] or values["sdpa_backend"] != "cudnn",
        "sdpa_backend",
        "sdpa_backend=cudnn contradicts cudnn=false",
    )

    batch = query[:-2]
    for name, shape in (("key", key), ("value", value)):
        batch = _broadcast(values, batch, _served_heads(values, name, shape), name)
    tensors = {"key": Tensor(key), "value": Tensor(value)}
    if file := values.get("mask.file"):
        scores = (*batch, query[-2], key[-2])
        fits = len(file.shape) >= 2 and broadcast(scores, file.shape) == (scores, [])
        wanted = f"have two dimensions or more, and broadcast to {shape_text(scores)}"
        require(fits, "mask.file", f"the mask's file holds {shape_text(file.shape)}, but must {wanted}")
        require(not values["mask"], "mask", f"give either mask={values['mask']} or a file")
        tensors["mask"] = Tensor(file.shape, differentiable=False, dtype=None if "float" in file.dtype else "bool")
    elif values["mask"]:
        tensors["mask"] = Tensor((query[-2], key[-2]), differentiable=False, fill=values["mask"])
    args = {name: values[name] for name in ("is_causal", "dropout_p", "scale", "enable_gqa")}
    return Plan(args, tensors, {"output": (*batch, query[-2], value[-1])})


def _served_heads(values: Values, name: str, shape: Shape) -> Shape:
    """Returns the leading dimensions of a key or value, after enable_gqa repeats each head for its group."""
    query = values["query"]
    if not values["enable_gqa"]:
        return shape[:-2]
    require(min(len(query), len(shape)) >= 3, "enable_gqa", "enable_gqa needs tensors with a heads dimension")
    library_rule(
        values, _divides(shape[-3], query[-3]), name, f"{name}'s {shape[-3]} heads do not divide query's {query[-3]}"
    )
    return (*shape[:-3], query[-3])


def _divides(heads: int, of_query: int) -> bool:
    return of_query % heads == 0 if heads else of_query == 0


def _broadcast(values: Values, batch: Shape, other: Shape, name: str) -> Shape:
    both, unequal = broadcast(batch, other)
    library_rule(
        values,
        not unequal,
        name,
        f"{name}'s batch and heads ({shape_text(other)}) do not match query's ({shape_text(batch)})"
        + (". For grouped heads, set enable_gqa=true" if unequal == [0] and _divides(other[-1], batch[-1]) else ""),
    )
    return both


def _generate(rng: Random, op: str) -> drawing.Keys:
    batch, heads, size = rng.randint(1, 3), rng.choice([1, 2, 4, 6]), rng.choice([4, 8, 24, 64])
    key = [rng.choice([batch] * 10 + [1, 2]), rng.choice([heads] * 9 + [1, 2, 3]), rng.randint(1, 70)]
    length = rng.choice([key[2], key[2], 1, rng.randint(1, 70)])  # self-attention, decoding or cross-attention
    skipped = rng.choice([0] * 6 + [1, 2])
    keys: drawing.Keys = {
        "query": drawing.shape([batch, heads, length, size][skipped:]),
        "key": drawing.shape([*key, size + (rng.random() < 0.04)][skipped:]),
    } | drawing.some(
        rng,
        value=[drawing.shape([*key, rng.choice([size, size, 16])][skipped:])],
        scale=[0.3],
        enable_gqa=[key[1] != heads or rng.random() < 0.2],
    )
    hiding: list[drawing.Keys] = [
        {},
        {"is_causal": True},
        *({"mask": m} for m in ("full", "causal", "window:5", "padding:3")),
    ]
    return keys | rng.choice(hiding)


OPS = [
    Op(
        "sdpa",
        "sdpa",
        by_name(
            Param("query", kinds.SHAPE, required=True),
            Param("key", kinds.SHAPE, required=True),
            Param("value", kinds.SHAPE, implied=True),
            Param("mask", _MASK),
            Param("is_causal", kinds.BOOLEAN, False),
            Param("dropout_p", kinds.NUMBER, 0.0),
            Param("scale", kinds.NUMBER),
            Param("enable_gqa", kinds.BOOLEAN, False),
        ),
        ("query", "key", "value", "mask"),
        _plan,
        libraries=("cudnn", "tensorrt"),
        generate=_generate,
    )
]


def _from_attention(node: Node) -> NodeLayer:
    expressible(not any(map(node.has, (3, 4, 5))) and not node.get("softcap"), "with a mask, a cache or a soft cap")
    expressible(not any(node.outputs[1:]), "that returns its cache or its scores")
    node.ignore("qk_matmul_output_mode")
    heads = node.get("q_num_heads"), node.get("kv_num_heads"), node.get("kv_num_heads")
    query, key, value = (
        shape if len(shape) == 4 else (shape[0], count, shape[1], shape[2] // count)
        for shape, count in zip(map(node.shape, range(3)), heads, strict=True)
    )
    keys = {"input": None, "query": query, "key": key, "value": value, "is_causal": bool(node.get("is_causal"))}
    return "sdpa", keys | {"scale": node.get("scale"), "enable_gqa": query[1] != key[1]}


FROM_ONNX = {"Attention": _from_attention}
