"""Makes a suite of the layers that a cuDNN API log shows."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from layerlab.importers.cudnn.api_log import DATA, FILTER, FORWARD, Fields, Log, Work
from layerlab.importers.draft import Draft, layout_keys, with_shared_layout
from layerlab.util.errors import LabError

_DTYPES = {"FLOAT": "float32", "HALF": "float16", "DOUBLE": "float64"}

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Tensor:
    shape: Sizes
    strides: Sizes | None
    dtype: str


@dataclass(frozen=True)
class Geometry:
    """The sizes that a convolution's forward and two backward operations share. If transposed, it maps `y` to `x`."""

    x: Sizes
    weight: Sizes
    y: Sizes
    dtype: str
    stride: Sizes
    dilation: Sizes
    before: Sizes
    after: Sizes


def read_cudnn_log(path: Path) -> Draft:
    log, draft = Log(path), Draft(f"The layers in the cuDNN log {path.name}")
    runs: dict[Geometry, Counter[tuple[str, str | None]]] = defaultdict(Counter)  # by operation and thread
    tensors: dict[tuple[Geometry, str], dict[str, Tensor]] = {}
    for work in log.work():
        try:
            for operation, fields in _layers(work, draft):
                geometry, own = _convolution(fields)
                runs[geometry][operation, work.thread] += 1
                tensors.setdefault((geometry, operation), own)
        except (KeyError, TypeError, ValueError, AttributeError):
            draft.unseen["an entry that is damaged, or mixed with another thread's"] += 1
    if log.version < 90000:
        raise LabError(f"the log is from cuDNN {log.version // 1000}, and only cuDNN 9's can be read", str(path))
    backward_threads = {thread for counts in runs.values() for operation, thread in counts if operation == FILTER}
    for number, (geometry, counts) in enumerate(runs.items(), 1):
        for first, calls, backward in _roles(counts, backward_threads):
            op, keys = _keys(geometry, first, tensors[geometry, first], backward)
            draft.add(op, keys, f"{op} {number}", calls)
        if not any(thread for _, thread in counts):
            draft.unseen["a convolution's call count: the log has its graph, but no complete execution"] += 1
    draft.remarks.append("whatever did not go through cuDNN, such as biases and linear layers; and all values")
    draft.remarks += ["whatever came after the log was cut off"] * log.is_cut_off
    return draft


def _layers(work: Work, draft: Draft) -> list[tuple[str, Fields]]:
    """Returns the work's convolutions. Adds attention to the draft directly, and counts the rest as unseen."""
    if not work.is_whole or (work.function == "cudnnBackendExecute" and not work.operations):
        raise ValueError
    convolutions = [one for one in work.operations if one[0] in (FORWARD, DATA, FILTER)]
    others = Counter(name for name, _ in work.operations if name not in (FORWARD, DATA, FILTER, "SDPA_FWD"))
    for fields in (fields for name, fields in work.operations if name == "SDPA_FWD"):
        parts = {name: _tensor(fields[f"{name[0]}Desc"]) for name in ("query", "key", "value")}
        keys: dict[str, Any] = {name: tensor.shape for name, tensor in parts.items()} | _placements(parts)
        keys |= {"dtype": parts["query"].dtype, "enable_gqa": parts["query"].shape[1] != parts["key"].shape[1]}
        draft.add("sdpa", keys | {"sdpa_backend": "cudnn"}, "attention")
        draft.unseen["any mask, scale or dropout of attention"] += 1
    if others:
        names = ", ".join(name.lower() for name in others)
        draft.unseen[f"a graph of {names}" if len(work.operations) == others.total() else f"fused {names}"] += 1
    elif not work.operations:
        draft.unseen[work.function] += 1
    return convolutions


def _convolution(fields: Fields) -> tuple[Geometry, dict[str, Tensor]]:
    x, weight, y = (_tensor(fields.get(f"{name}Desc") or fields[f"d{name}Desc"]) for name in "xwy")
    sizes = fields["convDesc"]
    before, after = (sizes.get(name, sizes.get("padA")) for name in ("lowerPadA", "upperPadA"))
    window = [tuple(values) for values in (sizes["strideA"], sizes["dilationA"], before, after)]
    geometry = Geometry(x.shape, weight.shape, y.shape, x.dtype, *window)
    if any(len(one) != len(x.shape) - 2 for one in window) or min(_left_over(geometry)) < 0:
        raise ValueError
    return geometry, {"x": x, "weight": weight, "y": y}


def _left_over(g: Geometry) -> list[int]:
    """Returns, per dimension, how many elements at the end of `x` no window reaches."""
    sizes = zip(g.x[2:], g.y[2:], g.weight[2:], g.stride, g.dilation, g.before, g.after, strict=True)
    return [x + a + b - (y - 1) * s - d * (k - 1) - 1 for x, y, k, s, d, a, b in sizes]


def _tensor(fields: Fields) -> Tensor:
    dtype = (fields.get("type") or fields["dataType"]).removeprefix("CUDNN_DATA_")
    strides = tuple(fields["strideA"]) if "strideA" in fields else None
    return Tensor(tuple(fields["dimA"]), strides, _DTYPES.get(dtype, dtype.lower()))


def _roles(
    counts: Counter[tuple[str, str | None]], backward_threads: set[str | None]
) -> list[tuple[str, int, set[str]]]:
    """Returns, for each layer, its forward operation, its number of calls, and its backward operations.

    The forward pass of a transposed convolution is the data gradient of a plain one. If backward passes run in
    their own thread, the thread tells the two apart; otherwise the operation logged first is the forward pass.
    """
    ran = Counter({key: calls for key, calls in counts.items() if key[1]}) or Counter(dict.fromkeys(counts, 1))
    forward, seen = Counter[str](), [operation for operation, _ in counts]
    for (operation, thread), calls in ran.items():
        if backward_threads - {None} and thread and thread not in backward_threads:
            forward[operation] += calls
    if not forward:
        first = next((operation for operation in seen if operation != FILTER), FILTER)
        forward[first] = sum(calls for (operation, _), calls in ran.items() if operation == first) or 1
    rest = {op for op, thread in counts if op not in forward or (len(forward) > 1 and thread in backward_threads)}
    return [(operation, calls, rest - {operation} | ({FILTER} & {operation})) for operation, calls in forward.items()]


def _keys(g: Geometry, first: str, own: dict[str, Tensor], backward: set[str]) -> tuple[str, dict[str, Any]]:
    is_transposed = first == DATA
    source, result = (g.y, g.x) if is_transposed else (g.x, g.y)
    keys: dict[str, Any] = {"input": source, "out_channels": result[1], "kernel_size": g.weight[2:], "bias": False}
    keys |= {"stride": g.stride, "dilation": g.dilation, "padding": g.before, "post_padding": g.after}
    keys |= {"groups": g.x[1] // g.weight[1], "dtype": g.dtype}
    keys |= {"output_padding": _left_over(g)} if is_transposed else {}
    parts = {"input": own["y" if is_transposed else "x"], "weight": own["weight"]}
    if backward:
        parts["grad_output"] = own["x" if is_transposed else "y"]
        keys |= {"pass": "backward", "input.requires_grad": bool(backward - {FILTER})}
        keys["weight.requires_grad"] = FILTER in backward
    op = f"conv{'_transpose' * is_transposed}{len(g.stride)}d"
    return op, with_shared_layout(keys | _placements(parts), list(parts))


def _placements(tensors: dict[str, Tensor]) -> dict[str, Any]:
    laid_out = (layout_keys(name, t.shape, t.strides) for name, t in tensors.items() if t.strides)
    return {key: value for keys in laid_out for key, value in keys.items()}
