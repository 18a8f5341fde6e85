"""Finds the convolution in the text of one of torch's cuDNN errors, amid a traceback and a logger's prefixes.

torch prints a snippet of Python, a dump of its descriptors, or both. The dump is the more exact.
"""

import contextlib
import re
from collections import defaultdict
from typing import Any

from layerlab.importers.cudnn.api_log import DATA, FILTER, FORWARD
from layerlab.importers.cudnn.convolutions import Geometry, Tensor, case_keys, channels_last_strides, dtype_name
from layerlab.importers.draft import Draft
from layerlab.util.errors import LabError

MAX_BYTES = 2**26
_NEAR = 4000  # characters within which the parts of one snippet or dump lie
_RANK = re.compile(r"\[(?:rank|default)\s*\d+\]|\[\d+,\d+\]<std\w+>|^\s*\d+: ")
_START = re.compile(r"data\s*=\s*torch\.randn\(|ConvolutionParams\b")
_NUMBERS = r"\s*=\s*\[?((?:\d+,[ ]?)*\d+(?=\])|(?:\d+,[ ]?)+)"
_SWITCHES = {
    "matmul_tf32": r"matmul\.allow_tf32",
    "cudnn_benchmark": r"cudnn\.benchmark",
    "deterministic": r"\bdeterministic",
    "tf32": r"(?<!matmul\.)\ballow_tf32",
}
_ADVICE = {
    r"out of memory|ALLOC_FAILED|NOT_INITIALIZED": "The GPU may be out of memory, so first try a smaller batch. ",
    r"illegal memory access|device-side assert|EXECUTION_FAILED": (
        "A GPU reports such a fault late, so the traceback may not show the call at fault. "
    ),
}


def read_error(text: str, place: str) -> Draft:
    draft = Draft(f"The convolutions in the error in {place}")
    for output in _by_process(re.sub(r"\x1b\[[\d;]*m", "", text)):
        end = 0
        for start in _START.finditer(output):
            if start.start() >= end:
                end = _add(draft, output[max(end, start.start() - _NEAR) : start.start()], output, start.start())
    if not draft.entries:
        cause = "the convolution in it is cut short" if _START.search(text) else "it does not say which layer failed"
        hint = next((advice for sign, advice in _ADVICE.items() if re.search(sign, text)), "")
        raise LabError(
            f"{cause}. {hint}To find the call, run the program under the lab:\n"
            "  layerlab run SCRIPT.py                   checks each call, and names the one that fails\n"
            "  layerlab import script --sync SCRIPT.py  records the calls up to the failure\n"
            "For a program without torch, set CUDNN_LOGLEVEL_DBG=3 CUDNN_LOGDEST_DBG=cudnn.log, "
            "and then run `layerlab import cudnn-log cudnn.log`",
            place,
        )
    return draft


def _by_process(text: str) -> list[str]:
    """Splits the text by process, since the processes of a distributed job interleave their lines."""
    lines = defaultdict(list)
    for line in text.splitlines():
        lines[rank[0] if (rank := _RANK.search(line)) else ""].append(line)
    return ["\n".join(of_process) for of_process in lines.values()]


def _add(draft: Draft, before: str, text: str, start: int) -> int:
    """Adds the convolution that is described from `start` on, and returns where its description ends."""
    part = text[start : start + _NEAR]
    signs = list(_START.finditer(part))
    has_both = signs[0][0] != "ConvolutionParams" and [sign[0] for sign in signs[1:2]] == ["ConvolutionParams"]
    following = [sign.start() for sign in signs[1 + has_both :]]
    following += [match.start() for match in re.finditer("Traceback|import torch", part)]
    part = part[: min(following, default=len(part))]
    for read in (_dump, _snippet):
        with contextlib.suppress(TypeError, ValueError, IndexError, ZeroDivisionError):
            op, keys = _keys(*read(part), before, part)
            draft.add(op, keys, f"{op} {len(draft.entries) + 1}")
            break
    return start + len(part)


def _keys(geometry: Geometry, tensors: dict[str, Tensor], before: str, part: str) -> tuple[str, dict[str, Any]]:
    """torch describes a transposed convolution as the plain one whose gradient it is; only the traceback tells."""
    frames = before.rpartition("Traceback")[2]
    is_transposed = "conv_transpose" in frames and "run_backward" not in frames
    is_backward = "out.backward(" in part or "Backward filter" in part or "Backward data" in part
    backward = {FILTER, FORWARD if is_transposed else DATA} if is_backward and not is_transposed else set()
    op, keys = case_keys(geometry, DATA if is_transposed else FORWARD, tensors, backward)
    keys["bias"] = "torch.nn.Conv" in part
    for key, name in _SWITCHES.items():
        if found := re.findall(rf"{name}\s*=\s*([Tt]rue|[Ff]alse)", frames + part):
            keys[key] = found[-1]
    return op, keys


def _dump(text: str) -> tuple[Geometry, dict[str, Tensor]]:
    params, *rest = re.split(
        r"\b(input|output|weight): (?:Tensor|Filter)Descriptor", text.split("ConvolutionParams")[1]
    )
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    x, y, weight = (_descriptor(sections.get(name, "")) for name in ("input", "output", "weight"))
    stride, dilation, padding = (_numbers(key, params)[: len(x.shape) - 2] for key in ("stride", "dilation", "padding"))
    geometry = Geometry(x.shape, weight.shape, y.shape, x.dtype, stride, dilation, padding, padding)
    return geometry, {"x": x, "weight": weight, "y": y}


def _descriptor(text: str) -> Tensor:
    shape = _numbers("dimA", text)
    if len(shape) != int(_first(r"nbDims\s*=\s*(\d+)", text)):
        raise ValueError
    strides = _numbers("strideA", text) if "strideA" in text else None
    strides = channels_last_strides(shape) if "CUDNN_TENSOR_NHWC" in text else strides
    return Tensor(shape, strides, dtype_name(_first(r"CUDNN_DATA_(\w+)", text)))


def _snippet(text: str) -> tuple[Geometry, dict[str, Tensor]]:
    shape = tuple(map(int, re.findall(r"\d+", _first(r"torch\.randn\(\[([\d, ]+)\]", text))))
    call = _first(r"torch\.nn\.Conv\dd\(([^()]*)\)", text)
    kernel, padding, stride, dilation = (
        _numbers(key, call) for key in ("kernel_size", "padding", "stride", "dilation")
    )
    channels, groups = int(call.split(",")[1]), int(_first(r"groups=(\d+)", call))
    sizes = zip(shape[2:], kernel, padding, stride, dilation, strict=True)
    output = (shape[0], channels, *((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, p, s, d in sizes))
    dtype = dtype_name(
        _first(r"dtype=torch\.(\w+)", text).replace("unsupported", "bfloat16")
    )  # torch has no word for it
    shapes = {"x": shape, "weight": (channels, shape[1] // groups, *kernel), "y": output}
    is_last = "memory_format=torch.channels_last" in text
    tensors = {
        name: Tensor(shape, channels_last_strides(shape) if is_last else None, dtype) for name, shape in shapes.items()
    }
    return Geometry(shape, shapes["weight"], output, dtype, stride, dilation, padding, padding), tensors


def _numbers(key: str, text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", _first(rf"\b{key}{_NUMBERS}", text))))


def _first(pattern: str, text: str) -> str:
    if not (found := re.search(pattern, text)):
        raise ValueError
    return found[1]
