"""Chooses what an operator's results are compared with."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import torch

from ..checking.reference import OWN, Observed, are_finite, is_inexact, widened
from ..checking.rounding import Exact
from ..ops.base import Op, Results, Tensors, is_before, one_tile
from ..process.failures import require_dtype
from ..protocol import NOTHING_COMPARED
from . import not_unique, own_references, random_draws, reruns
from .calling import is_pointwise, operator, values_of
from .reruns import Reference
from .schemas import source

MAX_ELEMENTS_ON_CPU = 2**24  # a larger GPU case would spend seconds on the CPU's opinion
DEFINITION, PROPERTIES = "definition", "properties"
_UNWRITTEN = re.compile(r"(new_)?empty(_\w+)?|resize(_as)?|_?resize_output")
_BY_DTYPE = ("nextafter", "result_type", "hash_tensor")
_VIEWS = ("view_dtype", "view_copy", "view")
_BY_STRIDES = re.compile(r"as_strided\w*|_reshape_alias\w*|(sym_)?(stride|storage_offset)|is_contiguous|set")
# Operators that return scratch space for their backward pass, which differs between kernels: the outputs that count.
_MEANINGFUL = {
    r"_scaled_dot_product_\w+|log_sigmoid_forward|_ctc_loss|_embedding_bag(_forward_only)?": 1,
    r"multilabel_margin_loss_forward|rrelu_with_noise|_weight_norm_interface": 1,
    r"_(efficient|flash|cudnn)_attention_forward": 1,
    r"linalg_lstsq|_linalg_det|_linalg_solve_ex": 1,
    r"_linalg_slogdet": 2,
    r"cudnn_batch_norm|_batch_norm_with_update|_batch_norm_impl_index": 3,
}
_RANGES = ("linspace", "logspace")  # their ends may be tensors, which do not decide the result's dtype
_ROUNDS_ON_ITS_WAY = ("isclose", "allclose", "linalg_matrix_rank", *_RANGES)  # to a whole-number result
_TOLERANCES = ("atol", "rtol", "tol", "rcond")
_TF32_BY_CUDNN = re.compile("conv|rnn|lstm|gru")


def for_check(layer: Observed, is_random: bool) -> Observed:
    """Returns an operator's observed call, with the references and the results that the check should compare."""
    args, name = layer.args, layer.args["name"]
    name = name if name.endswith("__") else name.rstrip("_")
    v, device = values_of(args, layer.tensors), layer.tensors[args["input"]].device
    outputs = {key: reruns.plain(output).to(device) for key, output in layer.outputs.items()}
    layer = replace(layer, outputs=outputs, gradients={key: reruns.plain(one) for key, one in layer.gradients.items()})
    if reason := why_unchecked(name, v, layer.tensors):
        return _unchecked(layer, reason)
    _require_dtypes(layer, v | {"dtype": v["dtype"] or torch.get_default_dtype()} if name in _RANGES else v)
    kept = [key for key in outputs if key in layer.incoming or key in _kept(name, v, list(outputs))]
    places = [list(outputs).index(key) for key in kept]
    layer = replace(layer, outputs={key: outputs[key] for key in kept})
    if is_random:
        return _of_random(layer, name, v)

    layer = _promoted(layer)
    seen, ways = tuple(layer.outputs.values()), references_of(args, layer.tensors, len(kept))
    is_choice, definition = not_unique.chooses_indices(name, v, seen), not_unique.DEFINITIONS.get(name)
    definition = definition if v["self"].numel() and not (name.startswith("_unique") and v["sorted"]) else None
    first, *others = ways
    pool = not_unique.MAX_POOL.search(name)

    def finished(way: Reference) -> Reference:
        def reference(r: Exact, t: Tensors) -> Results:
            every = way(r, t)
            expected = tuple(every[place] for place in places)
            if is_choice and expected[-1].shape == seen[-1].shape:
                return not_unique.with_ties(name, values_of(args, t), seen, expected)
            # The rerun breaks a pool's ties as the kernel does, and so holds it to its windows.
            if pool and way is not ways[first]:
                return not_unique.with_pool_ties(int(pool[1]), values_of(args, t), seen, expected)
            return definition(values_of(args, t), *expected) if definition else expected

        return reference

    note, skipped = None, {}
    if definition:
        exact = {key: widened(tensor) for key, tensor in layer.tensors.items()}
        defining = definition(values_of(args, exact), *map(widened, seen))
        note = "the outputs are not unique, so their gradients are not compared" if layer.gradients else None
        rebuilt = {f"defining quantity {number}": one for number, one in enumerate(defining, 1)}
        layer = replace(layer, outputs=rebuilt, incoming={}, gradients={})
    elif seen and (collided := not_unique.collisions(name, v, seen[0])) is not None:
        note, skipped = "elements that several indices write are not compared", {kept[0]: collided}
    elif seen and (beside := not_unique.bins_beside_zero(name, v, seen[0])) is not None:
        note, skipped = "zeros lie on the edge of two bins, which are not compared", {kept[0]: beside}
    elif skipped := not_unique.failed_matrices(name, layer.outputs):
        note = "`info` says that a matrix failed, so its values and the gradients are not compared"
        layer = replace(layer, incoming={}, gradients={})
    has_fraction = any(isinstance(value, float) for value in v.values())
    is_whole = not any(one.is_floating_point() or one.is_complex() for one in seen)
    is_exact = is_choice or (is_whole and not has_fraction and name not in _ROUNDS_ON_ITS_WAY)
    return replace(
        layer,
        op=replace(as_op(name, finished(ways[first]), note, skipped, is_exact), is_pointwise=_is_pointwise(name)),
        args={},
        reference=f"{first} {DEFINITION}" if definition else first,
        second_opinions={way: finished(ways[way]) for way in others},
        is_unique=not (is_choice or definition or skipped or first == OWN),
    )


def _promoted(layer: Observed) -> Observed:
    """An operator that makes floats of integers, as sin does, rounds as it would with floats.

    Integers that it may first add to each other stay as they are, since such sums wrap around.
    """
    name, output = layer.args["input"], next(iter(layer.outputs.values()), None)
    if output is None or not output.is_floating_point() or is_inexact(layer.tensors[name]):
        return layer
    if len(layer.tensors) > 1 or output.shape != layer.tensors[name].shape:
        return layer
    return replace(layer, tensors={**layer.tensors, name: layer.tensors[name].to(output.dtype)})


def references_of(args: dict[str, Any], tensors: Tensors, count: int) -> dict[str, Reference]:
    """Returns the ways to compute the operator, the one to trust first. `count` is the number of outputs needed."""
    name, rerun = args["name"], reruns.rerun(args, reruns.FLOAT64)

    def own(r: Exact, t: Tensors) -> Results:
        layer = own_references.as_layer(name, values_of(args, t))
        assert layer
        return own_references.first_output(r, layer), *(rerun(r, t)[1:] if count > 1 else ())

    if own_references.as_layer(name, values_of(args, tensors)):
        return {OWN: own}
    ways = [reruns.FLOAT64, reruns.DECOMPOSED]
    if tensors[args["input"]].is_cuda and sum(map(torch.numel, tensors.values())) <= MAX_ELEMENTS_ON_CPU:
        ways.insert(1, reruns.ON_CPU)
    found = {way: reruns.rerun(_with_own_limits(args, tensors), way) for way in ways}
    return found | ({"formula": lambda r, t: (_gelu(r, values_of(args, t)),)} if name.rstrip("_") == "gelu" else {})


def _gelu(r: Exact, v: dict[str, Any]) -> torch.Tensor:
    """Most kernels add 1 to a value near -1, and so lose the negative tail, which the float64 kernel may keep."""
    x = v["self"]
    curve = (
        (0.7978845608028654 * (x + 0.044715 * x**3)).tanh() if v.get("approximate") == "tanh" else (x / 2**0.5).erf()
    )
    return x * (1 + r.wide(curve)) / 2


def as_op(
    name: str, reference: Reference, note: str | None = None, skipped: Tensors | None = None, is_exact: bool = False
) -> Op:
    tf32 = ("matmul_tf32", "tf32") if _TF32_BY_CUDNN.search(name) else ("matmul_tf32",)
    noise = "none" if is_exact else "elements"
    op = Op(operator, reference, one_tile, tf32, lambda t, **_: (note, skipped or {}), noise=noise)
    return replace(op, only_selects=True, takes_maxima=True) if not_unique.MAX_POOL.search(name) else op


def _is_pointwise(name: str) -> bool:
    packet = getattr(torch.ops.aten, name, None)
    return packet is not None and any(is_pointwise(getattr(packet, overload)) for overload in packet.overloads())


def why_unchecked(name: str, v: dict[str, Any], tensors: Tensors) -> str | None:
    if _UNWRITTEN.fullmatch(name):
        return "the operator leaves its output unwritten"
    if name in _BY_DTYPE or (name in _VIEWS and v.get("dtype")):
        return "what the operator computes depends on the dtype, so float64 is no reference"
    if name.startswith("fractional_max_pool") and "backward" not in name and v["self"].element_size() < 4:
        return "its random windows are placed in the input's own precision, so float64 takes others"
    places_its_bins = re.match("_?hist(c|ogram)", name) and len(tensors) == 1 + ("weight" in tensors)
    if places_its_bins and v["self"].element_size() < 4:
        return "its bins are placed in the input's own precision, so float64 takes others"
    if places_its_bins and "histogramdd" in name and "edges" not in name and not v["self"].all():
        return "zeros may lie on the edge of a bin, which float64 places otherwise"
    if name in ("mvlgamma", "special_multigammaln") and bool((v["self"] <= (v["p"] - 1) / 2).any()):
        return "torch leaves the result undefined unless every value is above (p - 1) / 2"
    if re.match("_?fft_(?!i?fftshift)|i?stft", name) and not are_finite(tensors.values()):
        return "an input is not finite, and each algorithm for a Fourier transform spreads that in its own way"
    if v.get("pivot") is False and _may_lack_a_pivot(v["self"]):
        return "without pivoting, a singular matrix may have no factors"
    if _BY_STRIDES.fullmatch(name) and not all(x.is_contiguous() and not x.storage_offset() for x in tensors.values()):
        return "what the operator computes depends on the strides, so a contiguous rerun is no reference"
    return None


def _may_lack_a_pivot(x: torch.Tensor) -> bool:
    wide = widened(x.detach()).nan_to_num(0, 0, 0)
    return bool((wide[..., :1, :1] == 0).any() or (torch.linalg.matrix_rank(wide) < min(x.shape[-2:])).any())


def _with_own_limits(args: dict[str, Any], tensors: Tensors) -> dict[str, Any]:
    """Spells out the defaults that depend on the dtype, so that float64 uses those of the case's own dtype."""
    v, name, x = values_of(args, tensors), args["name"].rstrip("_"), tensors[args["input"]]
    if not x.is_floating_point():
        return args
    limits = torch.finfo(x.dtype)
    if name == "nan_to_num":
        ends = [limit if v[key] is None else v[key] for key, limit in (("posinf", limits.max), ("neginf", limits.min))]
        return {**args, "exact_call": f"torch.nan_to_num(x, {', '.join(map(source, [v['nan'], *ends]))})"}
    if name in ("rms_norm", "_fused_rms_norm") and v["eps"] is None:
        eps = limits.eps if is_before(7) else min(limits.eps, torch.finfo(torch.float32).eps)
        return {**args, "exact_call": f"torch.ops.aten.{name}(x, {v['normalized_shape']}, t.get('weight'), {eps})"}
    if name in ("linalg_matrix_rank", "linalg_pinv") and all(v.get(key) is None for key in _TOLERANCES):
        more = f"rtol={limits.eps * max(x.shape[-2:])}, hermitian={v['hermitian']}"
        return {**args, "exact_call": f"torch.linalg.{name.removeprefix('linalg_')}(x, {more})"}
    return args


def _kept(name: str, v: dict[str, Any], outputs: list[str]) -> list[str]:
    count = next((count for pattern, count in _MEANINGFUL.items() if re.fullmatch(pattern, name)), len(outputs))
    if "batch_norm" in name and "backward" not in name and not v.get("training", "no_training" not in name):
        count = 1  # in evaluation, a CPU saves no statistics and a GPU does
    return [key for place, key in enumerate(outputs) if place < count or (key.startswith("new_") and count > 1)]


def _require_dtypes(layer: Observed, v: dict[str, Any]) -> None:
    """No output may be less precise than every tensor and dtype that the operator was given."""
    given = [x.dtype for x in layer.tensors.values()] + [one for one in v.values() if isinstance(one, torch.dtype)]
    coarsest = max((torch.finfo(one).eps for one in given if one.is_floating_point), default=None)
    for key, output in layer.outputs.items() if coarsest and not layer.least_unit else ():
        if output.is_floating_point() and torch.finfo(output.dtype).eps > coarsest:
            require_dtype(layer.args["name"], key, output.dtype, [one for one in given if one.is_floating_point])


def _unchecked(layer: Observed, reason: str) -> Observed:
    note = f"{reason}: {NOTHING_COMPARED}"
    return replace(layer, op=as_op("", lambda r, t: (), note), args={}, outputs={}, gradients={}, reference="")


def _of_random(layer: Observed, name: str, v: dict[str, Any]) -> Observed:
    args, seen = layer.args, tuple(layer.outputs.values())
    if not are_finite(layer.tensors.values()):
        return _unchecked(layer, "the operator is random, and its input is not finite")
    if name in random_draws.DROPOUTS:
        gradient = layer.gradients.get(args["input"])
        op = as_op(name, lambda r, t: random_draws.dropout(name, values_of(args, t), seen, gradient))
        return replace(layer, op=op, args={}, reference=PROPERTIES)
    allowed = tuple(random_draws.nearest_allowed(name, v, one) for one in seen)
    note = "the operator is random, so its values need only be finite and likely, and gradients are not compared"
    op = as_op(name, lambda r, t: tuple(map(widened, allowed)), note, is_exact=True)
    return replace(layer, op=op, args={}, incoming={}, gradients={}, reference=PROPERTIES)
