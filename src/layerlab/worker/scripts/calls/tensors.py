"""Summarizes a tensor: its shape, layout and dtype, its mean and standard deviation, and a mask's pattern."""

from __future__ import annotations

import torch

from ...described_calls import TensorForm
from ...inputs import mask as make_mask
from ...operators.float8 import is_float8
from ...operators.fused_layers import HIDDEN_BELOW

MAX_SAMPLE = 2**16
MAX_READ_OF_A_LIST = 8
ALIGNMENT = 16  # in elements; kernels depend on a storage offset only modulo this
_PLAIN, _is_mapped = (torch.Tensor, torch.nn.Parameter), torch._C._functorch.is_functorch_wrapped_tensor


def form(tensor: torch.Tensor) -> TensorForm:
    return {
        "shape": list(tensor.shape),
        "strides": list(tensor.stride()),
        "offset": tensor.storage_offset() % ALIGNMENT,
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "requires_grad": tensor.requires_grad,
    }


def is_plain(tensor: torch.Tensor) -> bool:
    return type(tensor) in _PLAIN and tensor.layout is torch.strided and not (tensor.is_nested or _is_mapped(tensor))


def spread(tensor: torch.Tensor) -> TensorForm:
    """Returns the mean and standard deviation of a sample, ignoring NaN and the huge values used for masking."""
    if not has_values(tensor) or not tensor.is_floating_point():
        return {}
    return _spread_of(sample_of(tensor), tensor.dtype)


def _spread_of(sample: torch.Tensor, dtype: torch.dtype) -> TensorForm:
    kept = sample[sample.abs() < torch.finfo(dtype).max / 2]
    if not len(kept):
        return {"mean": float(sample[0]), "std": 1.0}
    return {"mean": float(kept.mean()), "std": float(kept.std(unbiased=False))}


def add_layer_values(forms: dict[str, TensorForm], given: dict[str, torch.Tensor]) -> None:
    """Adds the spread of a layer's inputs, but not of its weights, and the kind of its attention mask."""
    for name in given.keys() & {"input", "query", "key", "value", "other", "grid"}:
        forms[name] |= spread(given[name])
    if "mask" in given:
        kind, differs = mask_kind(given["mask"], given["query"].shape[-2], given["key"].shape[-2])
        forms["mask"] |= {"kind": kind, "differs": differs}


def add_ranges(forms: dict[str, TensorForm], given: dict[str, torch.Tensor]) -> None:
    """Adds the spread and the extremes of an operator's tensors. The first few of a list stand for all of it."""
    for name, tensor in given.items():
        if has_values(tensor) and not tensor.is_complex() and int(name.partition(".")[2] or 0) < MAX_READ_OF_A_LIST:
            sample = sample_of(tensor)
            moments = _spread_of(sample, tensor.dtype) if tensor.is_floating_point() else TensorForm()
            finite = sample.nan_to_num(0)
            forms[name] |= moments | {"low": float(finite.min()), "high": float(finite.max())}


def sample_of(tensor: torch.Tensor) -> torch.Tensor:
    count = tensor.numel()
    places = torch.arange(0, count, count // MAX_SAMPLE | 1, device=tensor.device)
    if is_float8(tensor.dtype):  # `take` has no kernel for it
        return tensor.detach().view(torch.uint8).take(places).view(tensor.dtype).cpu().double()
    return tensor.detach().take(places).cpu().double()


def mask_kind(mask: torch.Tensor, rows: int, columns: int) -> tuple[str, str | None]:
    """Returns the closest mask kind (full, causal, padding, window), and how the mask differs from it, or None."""
    if not has_values(mask):
        return "full", "whose values could not be read"
    mask = mask.detach()
    keep = mask if mask.dtype == torch.bool else mask > HIDDEN_BELOW
    if mask.dtype != torch.bool and bool((mask.masked_fill(~keep, 0) != 0).any()):
        return "full", "that adds a bias"
    keep = keep.reshape(-1, *(1, 1, *keep.shape)[-2:])
    if keep.shape[1] not in (1, rows) or keep.shape[2] not in (1, columns):
        return "full", "of the wrong shape"
    keep = keep.expand(-1, rows, columns)
    sparsest = keep[int(keep.sum((1, 2)).argmin())]
    padding, window = columns - int(sparsest[0].sum()), int(sparsest.sum(1).max())
    for kind in ("full", "causal", f"padding:{padding}", f"window:{window}"):
        if torch.equal(sparsest, make_mask(kind, rows, columns, torch.bool, str(mask.device))):
            return kind, None if bool((keep == sparsest).all()) else "that differs between samples"
    is_causal = not bool((keep & ~make_mask("causal", rows, columns, torch.bool, str(mask.device))).any())
    return "causal" if is_causal else "full", "of another pattern"


def has_values(tensor: torch.Tensor) -> bool:
    is_capturing = tensor.is_cuda and torch.cuda.is_current_stream_capturing()
    return tensor.numel() > 0 and not tensor.is_meta and "float4" not in str(tensor.dtype) and not is_capturing
