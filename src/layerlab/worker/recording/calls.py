"""Reads a call of a torch function as an op, its parameters and its tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch


class Call(NamedTuple):
    op: str
    params: dict[str, Any]
    tensors: dict[str, torch.Tensor | None]  # the first is the input


class Inexpressible(Exception):
    """A call of a known function that no case describes. The text completes the function's name."""


def is_layer(function: Any) -> bool:
    return getattr(function, "__name__", "") in _READERS


def read(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """None for a function that is no layer of ours."""
    name = getattr(function, "__name__", "")
    # torch.batch_norm and F.batch_norm take their arguments in different orders.
    reader = (None if inspect.isfunction(function) else _BUILT_IN.get(name)) or _READERS.get(name)
    if reader is None:
        return None
    try:
        return reader(*args, **kwargs)
    except (TypeError, ValueError, AttributeError, IndexError):
        raise Inexpressible("with arguments that a case does not have") from None


def _conv(
    op: str,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Call:
    sizes = {"in_channels": weight.shape[1] * groups, "out_channels": weight.shape[0], "kernel_size": weight.shape[2:]}
    params = {**sizes, "stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return Call(op, {**params, "bias": bias is not None}, {"input": input, "weight": weight, "bias": bias})


def _conv_transpose(
    op: str,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Call:
    call = _conv(op, input, weight, bias, stride, padding, dilation, groups)
    call.params.update(
        in_channels=weight.shape[0], out_channels=weight.shape[1] * groups, output_padding=output_padding
    )
    return call


def _linear(input: Any, weight: Any, bias: Any = None) -> Call:
    out_features, in_features = weight.shape
    if bias is not None and bias.shape != (out_features,):
        raise Inexpressible("that adds more than a bias")
    params = {"in_features": in_features, "out_features": out_features, "bias": bias is not None}
    return Call("linear", params, {"input": input, "weight": weight, "bias": bias})


def _addmm(input: Any, mat1: Any, mat2: Any, beta: float = 1, alpha: float = 1) -> Call:
    """As torch's linear calls it, and as GPT-2 does with a weight that is stored transposed."""
    if (beta, alpha) != (1, 1):
        raise Inexpressible("with alpha or beta")
    return _linear(mat1, mat2.t(), input)


def _matmul(input: Any, other: Any = None, mat2: Any = None) -> Call:
    other = mat2 if other is None else other
    return Call("matmul", {"other": other.shape}, {"input": input, "other": other})


def _batch_norm(
    op: str,
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    use_input_stats: bool = False,
) -> Call:
    """The momentum is left out: it steers no kernel, and a cumulative average changes it at every step."""
    tensors = {"input": input, "weight": weight, "bias": bias, "running_mean": running_mean, "running_var": running_var}
    features = next((len(t) for t in (weight, running_mean) if t is not None), None)
    params = {"num_features": features, "eps": eps, "affine": weight is not None}
    params.update(track_running_stats=running_mean is not None, training=training or use_input_stats)
    return Call(op, params, tensors)


def _built_in_batch_norm(op: str, input: Any, weight: Any, bias: Any, mean: Any, var: Any, *rest: Any) -> Call:
    return _batch_norm(op, input, mean, var, weight, bias, *rest[:3])


def _group_norm(input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any) -> Call:
    params: dict[str, Any] = {"num_groups": num_groups, "eps": eps, "affine": weight is not None}
    params["num_channels"] = None if weight is None else len(weight)
    return Call("group_norm", params, {"input": input, "weight": weight, "bias": bias})


def _layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Call:
    params = {"normalized_shape": normalized_shape, "eps": eps, "elementwise_affine": weight is not None}
    params["bias"] = weight is None or bias is not None
    return Call("layer_norm", params, {"input": input, "weight": weight, "bias": bias})


def _rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Call:
    params = {"normalized_shape": normalized_shape, "eps": eps, "elementwise_affine": weight is not None}
    return Call("rms_norm", params, {"input": input, "weight": weight})


def _sdpa(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Call:
    if scale is not None and abs(scale * query.shape[-1] ** 0.5 - 1) < 1e-6:
        scale = None  # torch 2.0 does not take one
    params = {"key": key.shape, "value": value.shape, "is_causal": is_causal, "dropout_p": dropout_p, "scale": scale}
    return Call(
        "sdpa", {**params, "enable_gqa": enable_gqa}, {"query": query, "key": key, "value": value, "mask": attn_mask}
    )


def _recurrent(op: str, own: dict[str, Any], input: Any, *rest: Any) -> Call:
    lengths = None
    if len(rest) == 8 and not isinstance(rest[2], bool):  # packed
        counts, rest = rest[0].tolist(), (*rest[1:], False)
        lengths = [sum(count > sample for count in counts) for sample in range(counts[0])]
        input = torch.empty(len(counts), counts[0], input.shape[-1], dtype=input.dtype, device="meta").requires_grad_(
            input.requires_grad
        )
    state, weights, bias, layers, dropout, training, bidirectional, batch_first = rest
    h, c = state if op == "lstm" else (state, state)
    params = {"input_size": weights[0].shape[1], "hidden_size": c.shape[-1], "num_layers": layers, "bias": bias}
    params.update(batch_first=batch_first, dropout=dropout, bidirectional=bidirectional, lengths=lengths, **own)
    params.update(hx=h.requires_grad, training=training, proj_size=h.shape[-1] if h.shape != c.shape else None)
    return Call(op, params, {"input": input, "weight": weights[0], "bias": weights[2] if bias else None})


def _max_pool(
    op: str,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Call:
    params = {"kernel_size": kernel_size, "stride": stride or None, "padding": padding, "dilation": dilation}
    return Call(op, {**params, "ceil_mode": ceil_mode}, {"input": input})


def _avg_pool(
    op: str,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Call:
    params = {"kernel_size": kernel_size, "stride": stride or None, "padding": padding, "ceil_mode": ceil_mode}
    params.update(count_include_pad=count_include_pad, divisor_override=divisor_override)
    return Call(op, params, {"input": input})


def _interpolate(input: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", **options: Any) -> Call:
    return Call("interpolate", {"size": size, "scale_factor": scale_factor, "mode": mode, **options}, {"input": input})


def _grid_sample(input: Any, grid: Any, **options: Any) -> Call:
    return Call("grid_sample", {"grid": grid.shape, **options}, {"input": input, "grid": grid})


def _ctc_loss(log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any, **options: Any) -> Call:
    lengths = {"input_lengths": input_lengths, "target_lengths": target_lengths}
    listed = {name: torch.as_tensor(value).flatten().tolist() for name, value in lengths.items()}
    return Call("ctc_loss", {**listed, **options}, {"input": log_probs})


def _softmax(input: Any, dim: int, _stacklevel: Any = None, dtype: Any = None) -> Call:
    if dtype not in (None, input.dtype):  # it is cast first
        input = torch.empty_like(input, dtype=dtype, device="meta").requires_grad_(input.requires_grad)
    return Call("softmax", {"dim": int(dim)}, {"input": input})


def _relu(input: Any, inplace: bool = False) -> Call:
    return Call("relu", {}, {"input": input})


def _by_rank(reader: Callable[..., Call], name: str, ending: str = "") -> dict[str, Callable[..., Call]]:
    return {f"{name}{n}d{ending}": partial(reader, f"{name}{n}d") for n in (1, 2, 3)}


_READERS: dict[str, Callable[..., Call]] = {
    **_by_rank(_conv, "conv"),
    **_by_rank(_conv_transpose, "conv_transpose"),
    **_by_rank(_max_pool, "max_pool"),
    **_by_rank(_max_pool, "max_pool", "_with_indices"),
    **_by_rank(_avg_pool, "avg_pool"),
    **dict.fromkeys(["matmul", "__matmul__", "mm", "bmm"], _matmul),
    "__rmatmul__": lambda right, left: _matmul(left, right),
    **dict.fromkeys(["relu", "relu_"], _relu),
    **{name: partial(_batch_norm, name) for name in ("batch_norm", "instance_norm")},
    **{name: partial(_recurrent, name, {}) for name in ("lstm", "gru")},
    **{f"rnn_{name}": partial(_recurrent, "rnn", {"nonlinearity": name}) for name in ("tanh", "relu")},
    "linear": _linear,
    "addmm": _addmm,
    "group_norm": _group_norm,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "scaled_dot_product_attention": _sdpa,
    "interpolate": _interpolate,
    "grid_sample": _grid_sample,
    "ctc_loss": _ctc_loss,
    "softmax": _softmax,
}
_BUILT_IN = {name: partial(_built_in_batch_norm, name) for name in ("batch_norm", "instance_norm")}
