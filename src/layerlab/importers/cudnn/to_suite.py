"""Makes a suite of the layers that a cuDNN API log shows."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from layerlab.importers.cudnn.api_log import DATA, FILTER, FORWARD, Fields, Log, Work
from layerlab.importers.cudnn.convolutions import (
    Geometry,
    Tensor,
    case_keys,
    left_over,
    placements,
    read_convolution,
    read_tensor,
)
from layerlab.importers.cudnn.recurrent import RecurrentCalls
from layerlab.importers.draft import Draft
from layerlab.util.errors import LabError

OLDEST_VERSION = 7000

Layer = tuple[Geometry, bool, bool]  # with whether it may use TF32, and whether it adds a bias


def read_cudnn_log(path: Path) -> Draft:
    log, draft = Log(path), Draft(f"The layers in the cuDNN log {path.name}")
    runs: dict[Layer, Counter[tuple[str, str | None]]] = defaultdict(Counter)  # by operation and thread
    tensors: dict[tuple[Layer, str], dict[str, Tensor]] = {}
    recurrent = RecurrentCalls(draft)
    for work in log.work():
        try:
            if work.function.startswith("cudnnRNN"):
                recurrent.take(work)
                continue
            for operation, fields in _layers(work, draft):
                geometry, described = read_convolution(fields, (layer[0] for layer in runs))
                layer = geometry, _may_use_tf32(geometry, fields), "biasDesc" in fields
                _note_what_is_lost(geometry, fields, draft)
                runs[layer][operation, work.thread] += 1
                tensors.setdefault((layer, operation), described)
        except (KeyError, TypeError, ValueError, AttributeError, IndexError, ZeroDivisionError):
            draft.unseen["an entry that is damaged, cut short, or mixed with another thread's"] += 1
    if log.version < OLDEST_VERSION:
        raise LabError(f"the log is from cuDNN {log.version // 1000}, and only 7 and later can be read", str(path))
    backward_threads = {thread for counts in runs.values() for operation, thread in counts if operation == FILTER}
    for number, (layer, counts) in enumerate(runs.items(), 1):
        for first, calls, backward in _roles(counts, backward_threads):
            op, keys = case_keys(layer[0], first, tensors[layer, first], backward)
            draft.add(op, keys | {"tf32": layer[1], "bias": layer[2]}, f"{op} {number}", calls)
        if not any(thread for _, thread in counts):
            draft.unseen["a convolution's call count: the log has its graph, but no complete execution"] += 1
    recurrent.add_to_draft()
    draft.remarks.append("whatever did not go through cuDNN, such as biases and linear layers; and all values")
    draft.remarks += ["whatever came after the log was cut off"] if log.is_cut_off else []
    return draft


def _layers(work: Work, draft: Draft) -> list[tuple[str, Fields]]:
    """Returns the work's convolutions. Adds attention to the draft directly, and counts the rest as unseen."""
    if work.function == "cudnnBackendExecute" and not (work.is_whole and work.operations):
        raise ValueError
    convolutions = [operation for operation in work.operations if operation[0] in (FORWARD, DATA, FILTER)]
    others = Counter(name for name, _ in work.operations if name not in (FORWARD, DATA, FILTER, "SDPA_FWD"))
    for fields in (fields for name, fields in work.operations if name == "SDPA_FWD"):
        parts = {name: read_tensor(fields[f"{name[0]}Desc"]) for name in ("query", "key", "value")}
        keys: dict[str, Any] = {name: tensor.shape for name, tensor in parts.items()} | placements(parts)
        keys |= {"dtype": parts["query"].dtype, "enable_gqa": parts["query"].shape[1] != parts["key"].shape[1]}
        draft.add("sdpa", keys | {"sdpa_backend": "cudnn"}, "attention")
        draft.unseen["any mask, scale or dropout of attention"] += 1
    if others:
        names = ", ".join(name.lower() for name in others)
        draft.unseen[f"a graph of {names}" if len(work.operations) == others.total() else f"fused {names}"] += 1
    elif not work.operations:
        draft.unseen[work.function] += 1
    return convolutions


def _may_use_tf32(geometry: Geometry, fields: Fields) -> bool:
    return geometry.dtype != "float32" or fields["convDesc"].get("mathType") != "CUDNN_FMA_MATH"


def _note_what_is_lost(geometry: Geometry, fields: Fields, draft: Draft) -> None:
    if not all(0 <= extra < step for extra, step in zip(left_over(geometry), geometry.stride, strict=True)):
        sizes = " and ".join("x".join(map(str, shape)) for shape in (geometry.x, geometry.y))
        draft.unseen[
            f"the mistake in a convolution whose kernel, stride and padding do not fit its tensors of {sizes}"
        ] += 1
    if geometry.dtype == "float32" and "ALLOW_CONVERSION" in fields["convDesc"].get("mathType", ""):
        draft.unseen["a convolution's permission to convert float32 to float16"] += 1
    if "activationDesc" in fields:
        draft.unseen["the activation that is fused with a convolution"] += 1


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
