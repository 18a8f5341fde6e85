"""What is particular to an operator when its values are checked: one record for each, with its reason.

An operator that is one of our layers has its layer's record instead; see `own_references`.
"""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ..checking.reference import are_finite, widened
from ..checking.rounding import TF32_UNIT, Exact
from ..ops.base import PRODUCT_SWITCHES, Results, Shapes, Tensors, Tile, is_before
from . import detection, fused_layers, making, narrow_steps, not_unique, products
from .calling import Values
from .schemas import source

MAX_PAIRS = 2**25
SCRATCH_ARGUMENTS = (
    "log_alpha",
    "buffer",
)  # of a backward operator: its forward pass wrote only the part that it reads


@dataclass(frozen=True)
class Quirk:
    operators: str  # a pattern for their names, without the underscore of an in-place form
    reason: str  # the result's note, if the record leaves something out
    when: Callable[[Values, Tensors], object] = lambda v, t: True  # the calls to which it applies
    is_unchecked: bool = False  # nothing can be compared
    outputs: int | None = None  # how many outputs count; the rest differ between kernels
    undecided: Callable[[str, Values, Tensors], Tensors] | None = None  # masks for the outputs that it is given
    spoils_gradients: bool = False  # where any element is undecided, the gradients are left out too
    definition: Callable[..., Results] | None = None  # what every right answer shares, from the outputs
    ties: Callable[[str, Values, Results, Results], Results] | None = None  # accepts other indices of equal values
    takes_maxima: bool = False  # see `Op`
    exact_call: Callable[[Values, Any], str | None] | None = None  # a call with the defaults of this `torch.finfo`
    formula: Callable[[Exact, Values], torch.Tensor] | None = None  # a further reference
    spelled_out: Callable[..., Results] | None = None  # (r, v): the only reference, which shares no kernel
    tiles: Callable[[Values, Shapes, int], Iterator[Tile]] | None = None  # of `spelled_out`; see `Op`
    # From the outputs: what they stand for, and what that should be. It is the only reference.
    reading: Callable[..., tuple[Results, Results]] | None = None
    least_unit: Callable[[Values], float] = lambda v: 0.0  # see `Observed`
    may_lack_float64: bool = False  # and return garbage for it, without an error
    mend: Callable[[Tensors], None] = lambda t: None  # makes a rerun's own copies valid again, in place
    in_python: Callable[..., float] | None = None  # computes one element, in place of a decomposition
    is_primitive: bool = False  # float64 counts as an independent reference
    decomposes: Callable[[Any], bool] = lambda x: True  # whether to use torch's decomposition, by the first argument
    narrow_step: Callable[..., Any] | None = None  # see `narrow_steps`
    rounds: bool = False  # it rounds on its way to a whole-number result
    has_default_dtype: bool = False  # its tensors do not decide the dtype of its result
    tf32_switches: tuple[str, ...] = ("matmul_tf32",)


@functools.cache
def quirks_of(name: str) -> list[Quirk]:
    """The records with this operator's name. Of these, the first that applies to a call is that call's."""
    name = name if name.endswith("__") else name.rstrip("_")
    return [quirk for quirk in QUIRKS if re.fullmatch(quirk.operators, name)] + [Quirk(name, "")]


@functools.cache
def meaningful_outputs(func: Any) -> int | None:
    """How many of an operator's outputs hold results. Scratch space may be unwritten, and so hold NaN by chance."""
    return next((quirk.outputs for quirk in quirks_of(func.overloadpacket.__name__) if _SCRATCH in quirk.reason), None)


def _unchecked(operators: str, reason: str, when: Callable[[Values, Tensors], object] = lambda v, t: True) -> Quirk:
    return Quirk(operators, reason, when, is_unchecked=True)


def _defined(operators: str, definition: Callable[..., Results], **more: Any) -> Quirk:
    return Quirk(operators, "the outputs are not unique", definition=definition, **{"when": _has_values, **more})


def _has_values(v: Values, t: Tensors) -> bool:
    return bool(v["self"].numel())


def _places_its_bins(t: Tensors) -> bool:
    return len(t) == 1 + ("weight" in t)


def _may_lack_a_pivot(x: torch.Tensor) -> bool:
    wide = widened(x.detach()).nan_to_num(0, 0, 0)
    return bool((wide[..., :1, :1] == 0).any() or (torch.linalg.matrix_rank(wide) < min(x.shape[-2:])).any())


def _has_few_pairs(x: torch.Tensor) -> bool:
    return x.numel() * max(x.shape, default=1) <= MAX_PAIRS


def _gelu(r: Exact, v: Values) -> torch.Tensor:
    x = v["self"]
    tanh = (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh()
    return x * (1 + r.wide(tanh if v.get("approximate") == "tanh" else (x / 2**0.5).erf())) / 2


def _nan_to_num(v: Values, limits: Any) -> str:
    ends = [limit if v[key] is None else v[key] for key, limit in (("posinf", limits.max), ("neginf", limits.min))]
    return f"torch.nan_to_num(x, {', '.join(map(source, [v['nan'], *ends]))})"


def _rms_norm(name: str, v: Values, limits: Any) -> str | None:
    eps = limits.eps if is_before(7) else min(limits.eps, torch.finfo(torch.float32).eps)
    return f"torch.ops.aten.{name}(x, {v['normalized_shape']}, t.get('weight'), {eps})" if v["eps"] is None else None


def _with_rtol(name: str, v: Values, limits: Any) -> str | None:
    if any(v.get(key) is not None for key in ("atol", "rtol", "tol", "rcond")):
        return None
    return f"torch.linalg.{name}(x, rtol={limits.eps * max(v['self'].shape[-2:])}, hermitian={v['hermitian']})"


_BY_DTYPE = "what the operator computes depends on the dtype, so float64 is no reference"
_DEFAULT = "a default depends on the dtype, and float64 must use that of the case's own"
_SCRATCH = "the later outputs are scratch space for the backward pass"
_PRIMITIVE = "every reference, and the comparison itself, is made of these, so nothing simpler can stand for them"
_QUADRATIC = "the decomposition pairs each value with every other in its row, which takes 20 GB for a row of logits"
_NO_FLOAT64 = "it has no float64 kernel"
_FUSED = "in float64 it takes the same fast path. A query whose keys are all masked has no one right output"
_SAME_CODE = "its kernels for the CPU and the GPU are the same code, and the CPU's takes seconds"
_MADE = "its kernel counts in the same way in every dtype, which goes wrong at large sizes"
_COLLIDING = "elements that several indices write are not compared"
_TIED = "equal values may give any of their indices"
_IN_MATH = "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh atan2 exp expm1 log log2 log10 log1p sqrt"
_IN_PYTHON = {name: getattr(math, name) for name in f"{_IN_MATH} erf erfc lgamma floor ceil trunc fmod hypot".split()}
_IN_PYTHON |= {"rsqrt": lambda x: 1 / math.sqrt(x), "exp2": lambda x: 2.0**x, "round": round, "remainder": operator.mod}

QUIRKS = [
    # Calls of which nothing can be compared.
    Quirk(
        r"(new_)?empty(_\w+)?|resize(_as)?|_?resize_output",
        "the operator leaves its output unwritten",
        is_unchecked=True,
        is_primitive=True,
        decomposes=lambda x: False,
    ),
    _unchecked("nextafter|result_type|hash_tensor", _BY_DTYPE),
    _unchecked("view(_dtype|_copy)?", _BY_DTYPE, lambda v, t: v.get("dtype")),
    _unchecked(
        r"as_strided\w*|_reshape_alias\w*|(sym_)?(stride|storage_offset)|is_contiguous|set",
        "what the operator computes depends on the strides, so a contiguous rerun is no reference",
        lambda v, t: not all(x.is_contiguous() and not x.storage_offset() for x in t.values()),
    ),
    _unchecked(
        r"fractional_max_pool\dd(_with_indices)?",
        "its random windows are placed in the input's own precision, so float64 takes others",
        lambda v, t: v["self"].element_size() < 4,
    ),
    _unchecked(
        r"_?hist(c|ogram)\w*",
        "its bins are placed in the input's own precision, so float64 takes others",
        lambda v, t: _places_its_bins(t) and v["self"].element_size() < 4,
    ),
    _unchecked(
        "_?histogramdd(_from_bin_cts|_from_bin_tensors)?",
        "zeros may lie on the edge of a bin, which float64 places otherwise",
        lambda v, t: _places_its_bins(t) and not v["self"].all(),
    ),
    _unchecked(
        "mvlgamma|special_multigammaln",
        "torch leaves the result undefined unless every value is above (p - 1) / 2",
        lambda v, t: (v["self"] <= (v["p"] - 1) / 2).any(),
    ),
    _unchecked(
        r"_?fft_(?!i?fftshift)\w+|i?stft",
        "an input is not finite, and each algorithm for a Fourier transform spreads that in its own way",
        lambda v, t: not are_finite(t.values()),
    ),
    _unchecked(
        r"linalg_lu(_factor(_ex)?)?|_lu_with_info",
        "without pivoting, a singular matrix may have no factors",
        lambda v, t: v.get("pivot") is False and _may_lack_a_pivot(v["self"]),
    ),
    _unchecked("_cudnn_rnn(_backward)?", "a rerun would advance its dropout state", lambda v, t: "dropout_state" in t),
    _unchecked(
        "_scaled(_grouped)?_mm(_v2)?", "the scales are swizzled, or the values have 4 bits", products.has_packed_scales
    ),
    _unchecked(
        "a?range|linspace|logspace", "kernels differ in where they cut off fractions", making.cuts_off_fractions
    ),
    # Calls whose reference is spelled out.
    Quirk("_scaled_mm(_v2)?", _NO_FLOAT64, outputs=1, spelled_out=products.scaled, least_unit=products.float8_sum_unit),
    *(
        Quirk(
            operators,
            "the kernel does not write what lies after the last group",
            spelled_out=products.grouped,
            undecided=products.outside_every_group,
            least_unit=unit,
        )
        for operators, unit in [("_grouped_mm", lambda v: 0.0), ("_scaled_grouped_mm(_v2)?", products.float8_sum_unit)]
    ),
    Quirk("_int_mm", _NO_FLOAT64, spelled_out=products.of_int8),
    Quirk("_weight_int8pack_mm", _NO_FLOAT64, spelled_out=products.with_int8_weights),
    Quirk("_weight_int4pack_mm(_for_cpu)?", _NO_FLOAT64, spelled_out=products.with_int4_weights),
    Quirk("_convert_weight_to_int4pack(_for_cpu)?", "the order depends on the processor", reading=products.packed_int4),
    *(
        Quirk(name, _FUSED, spelled_out=plain, tiles=fused_layers.tiles, undecided=fused_layers.queries_without_keys)
        for name, plain in [
            ("_native_multi_head_attention", fused_layers.attention),
            ("_transformer_encoder_layer_fwd", fused_layers.encoder_layer),
        ]
    ),
    *(
        Quirk(operators, _MADE, when, spelled_out=plain, tiles=making.tiles, has_default_dtype=True)
        for operators, plain, when in [
            ("arange", making.arange, making.has_real_ends),
            ("linspace|logspace", making.linspace, making.has_real_ends),
            ("eye", making.eye, lambda v, t: "out" not in v),
        ]
    ),
    Quirk("torchvision::nms", "an overlap at the threshold may keep other boxes", reading=detection.nms),
    Quirk("torchvision::roi_align", _SAME_CODE, spelled_out=detection.roi_align),
    Quirk("torchvision::_roi_align_backward", _SAME_CODE, spelled_out=detection.roi_align_gradient),
    # Calls with several right answers.
    _defined("_?linalg_svd", not_unique.svd),
    _defined("svd", lambda v, u, s, right: not_unique.svd(v, u, s, right.mH)),
    _defined("_?linalg_eigh", not_unique.eigh),
    _defined("_?linalg_eigvals", not_unique.eigvals),
    _defined("linalg_eig", not_unique.eig),
    _defined("(linalg_)?qr", not_unique.qr),
    _defined("linalg_lu", not_unique.lu),
    _defined("linalg_lu_factor(_ex)?|_lu_with_info", not_unique.lu_factor),
    _defined("_unique2?", not_unique.unique, when=lambda v, t: _has_values(v, t) and not v["sorted"]),
    Quirk("(arg)?(max|min)", _TIED, ties=not_unique.with_ties, is_primitive=True),
    Quirk("(arg)?sort|topk|(nan)?median|kthvalue|mode|cum(max|min)", _TIED, ties=not_unique.with_ties),
    Quirk(r"\w*max_pool\dd(_with_indices)?", _TIED, takes_maxima=True),
    Quirk(
        "scatter|_?(unsafe_)?index_put(_impl)?|index_copy",
        _COLLIDING,
        undecided=not_unique.collisions,
        is_primitive=True,
    ),
    Quirk(r"put|max_unpool\dd", _COLLIDING, undecided=not_unique.collisions),
    Quirk("hist(c|ogram)", "zeros lie on the edge of two bins", undecided=not_unique.bins_beside_zero),
    Quirk(
        "linalg_(cholesky|inv|solve)_ex",
        "`info` says that a matrix failed, so its values and the gradients are not compared",
        undecided=not_unique.failed_matrices,
        spoils_gradients=True,
    ),
    # Calls of which only the first outputs count.
    Quirk(
        r"_scaled_dot_product_\w+(?<!backward)|_(efficient|flash|cudnn)_attention_forward|log_sigmoid_forward|_ctc_loss"
        "|_embedding_bag(_forward_only)?|rrelu_with_noise|_weight_norm_interface|linalg_lstsq|_linalg_(det|solve_ex)",
        _SCRATCH,
        outputs=1,
    ),
    Quirk("multilabel_margin_loss_forward", f"{_SCRATCH}; {_QUADRATIC}", outputs=1, decomposes=_has_few_pairs),
    Quirk("_linalg_slogdet", _SCRATCH, outputs=2),
    Quirk(
        r"\w*batch_norm(?!\w*backward)\w*",
        "in evaluation, a GPU saves statistics and a CPU does not",
        lambda v, t: v.get("training") is False,
        outputs=1,
    ),
    Quirk("_native_batch_norm_legit_no_training", "it always evaluates", outputs=1),
    Quirk("cudnn_batch_norm|_batch_norm_with_update|_batch_norm_impl_index", _SCRATCH, outputs=3),
    # Calls that float64 alone would get wrong.
    Quirk("nan_to_num", _DEFAULT, exact_call=_nan_to_num),
    Quirk("rms_norm", _DEFAULT, exact_call=functools.partial(_rms_norm, "rms_norm")),
    Quirk("_fused_rms_norm", _DEFAULT, exact_call=functools.partial(_rms_norm, "_fused_rms_norm")),
    Quirk("linalg_pinv", _DEFAULT, exact_call=functools.partial(_with_rtol, "pinv")),
    Quirk("linalg_matrix_rank", _DEFAULT, exact_call=functools.partial(_with_rtol, "matrix_rank"), rounds=True),
    Quirk(r"torchvision::\w+", "a place may round to another pixel", rounds=True, mend=detection.keep_sample_numbers),
    Quirk(
        r"\w+::\w+",
        "nothing is known of its kernel, and one in Triton multiplies in TF32 unless told not to",
        rounds=True,
        least_unit=lambda v: TF32_UNIT,
        may_lack_float64=True,
    ),
    Quirk("isclose|allclose", "they compare a rounded difference", rounds=True),
    Quirk("linspace|logspace", "their ends may be tensors of any dtype", rounds=True, has_default_dtype=True),
    Quirk("gelu", "most kernels add 1 to a value near -1, and lose the tail that float64 keeps", formula=_gelu),
    Quirk("pow", "it rounds a Python exponent to the dtype", narrow_step=narrow_steps.power, in_python=math.pow),
    Quirk("norm|linalg_vector_norm", "with a small `p` it overflows inside a loss", narrow_step=narrow_steps.norm),
    Quirk("prod", "a running product may leave the dtype's range", narrow_step=narrow_steps.product),
    Quirk("cumprod", f"as prod; {_QUADRATIC}", narrow_step=narrow_steps.product, decomposes=_has_few_pairs),
    Quirk("cumsum", _QUADRATIC, decomposes=_has_few_pairs),
    Quirk(r"(add|badd|addb)mm|addmv", "cuBLAS may add in float16", tf32_switches=PRODUCT_SWITCHES),
    Quirk(r"\w*(conv|rnn|lstm|gru)\w*", "cuDNN has a switch of its own", tf32_switches=("matmul_tf32", "tf32")),
    # Calls that torch defines by nothing simpler.
    *(Quirk(name, "Python computes it without torch", in_python=function) for name, function in _IN_PYTHON.items()),
    Quirk(
        r"clone|detach|_to_copy|copy|(new_)?(zeros|ones|full)(_like)?|fill|zero|_unsafe_view|_efficientzerotensor",
        f"{_PRIMITIVE}. Their decompositions move values differently, and compute nothing",
        is_primitive=True,
        decomposes=lambda x: False,
    ),
    Quirk(
        r"r?sub|add|mul|div|neg|abs|reciprocal|si?gn|eq|equal|ne|[lg][te]|isnan|logical_\w+|bitwise_(and|or|xor|not)"
        r"|where|maximum|minimum|clamp(_min|_max)?|masked_fill|cat|stack|flip|index|index_select|gather|scatter_add"
        r"|index_add|sum|mean|amax|amin|any|all|b?mm|mv|dot|scalar_tensor|arange|_local_scalar_dense|_?conj(_physical)?",
        _PRIMITIVE,
        is_primitive=True,
    ),
]
