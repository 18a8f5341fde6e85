"""Compares one call of a script with its reference, by the check that cases get."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from ... import switches
from ...checking.check import check
from ...checking.reference import Observed, Reference, is_inexact
from ...checking.rounding import HALF_UNITS, TF32_UNIT
from ...checking.verdict import Verdict
from ...device import Device
from ...operators import calling, references, resolving
from ...ops import OPS
from ...ops.base import Tensors, boxes
from ...protocol import OPERATOR
from . import operator_calls, recurrent, surroundings, tensors
from .arguments import Arguments
from .layer_calls import Layer, with_plain_mask

CROSS_CHECKED_ELEMENTS = 2**16  # a program makes hundreds of calls, so a larger one gets only the references it needs
BYTES_PER_ELEMENT = 64  # what the check of an operator may need for each element that goes in or comes out
PACKED_ROW = 256
_SETTINGS = {"dtype": "float32", "pass": "forward", "layout": "contiguous", "training": False}
NOT_FINITE, TOO_LARGE = "calls whose inputs are not finite", "calls that are too large for the free memory"


class NotChecked(Exception):
    """The message says which calls, as in "calls of aten.foo, which ..."."""


class SharedDevice(Device):
    """A device on which the script holds much of the memory."""

    def memory(self) -> int:
        if self.is_gpu:
            return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return surroundings.free_memory(torch.empty(0))["host"]

    def tile_elements(self) -> int:
        return min(super().tile_elements(), 2**26)


@functools.cache
def device_of(kind: str) -> Device:
    return SharedDevice(kind, len(os.sched_getaffinity(0)))


@contextlib.contextmanager
def undisturbed(like: torch.Tensor) -> Iterator[None]:
    """Turns off what the script has turned on, and the reference cannot bear."""
    with contextlib.ExitStack() as undo:
        if switches.may_change_flags():
            is_strict = torch.are_deterministic_algorithms_enabled()
            only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
            undo.callback(torch._C._set_deterministic_algorithms, is_strict, warn_only=only_warns)
            undo.callback(torch.set_anomaly_enabled, torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled())
            torch._C._set_deterministic_algorithms(False)
            torch.set_anomaly_enabled(False)
        with torch.no_grad(), torch._C.DisableTorchFunction(), torch.cuda.device_of(like):
            yield


def of_layer(layer: Layer, outputs: Tensors, gradients: tuple[Tensors, Tensors] | None = None) -> Verdict:
    """`gradients` are those that flow in and those that came out. With them, the outputs are not compared again."""
    given = {name: tensor.detach() for name, tensor in with_plain_mask(layer.tensors).items()}
    every = (recurrent.as_the_layer_has_them(group, layer.args) for group in (given, outputs, *(gradients or ({}, {}))))
    given, outputs, incoming, computed = every
    observed = Observed(OPS[layer.family], layer.args, given, outputs, incoming, computed)
    observed.compares_outputs = gradients is None
    if observed.op.uncompared(given, output=outputs["output"], **layer.args)[1] is None:
        raise NotChecked(f"{layer.family} with dropout")
    return _checked(observed, layer.first, layer.is_fused)


def of_operator(func: Any, before: Arguments, after: Arguments, result: Any, is_random: bool) -> Verdict:
    name = func.overloadpacket.__name__
    if not all(map(tensors.is_plain, operator_calls.tensors_in(*before))):
        raise NotChecked("calls on sparse, nested or subclassed tensors")
    call = operator_calls.read(func, *before)
    layer = _resolved(call)
    given: Tensors = {key: call.tensors[key.lower()].detach() for key in layer["tensors"]}  # type: ignore[union-attr]
    unreturned = layer["args"]["unreturned"]
    written = operator_calls.read(func, *after).tensors if unreturned else {}
    made = calling.results([result, *(written[key.lower()] for key in unreturned)])
    outputs = dict(zip(calling.output_names(len(made), unreturned), made))
    observed = Observed(references.as_op(name), layer["args"], given, outputs)
    like = next((x for x in given.values() if x.is_cuda), given[layer["input"]])
    room = device_of(like.device.type).memory() // BYTES_PER_ELEMENT
    parts = (references.for_check(part, is_random, CROSS_CHECKED_ELEMENTS) for part in _parts(observed, func, room))
    verdicts = [_checked(_packed(replace(part, is_sketched=False)), like, False) for part in parts]
    if verdicts[0].compared == "none":
        raise NotChecked(f"aten.{name}, where {verdicts[0].remarks[0]}")
    return max(verdicts, key=lambda verdict: verdict.shares[::2])  # by the wrong share, and then the undecided one


def _resolved(call: Any) -> Any:
    op = call.op.lower() + ".default" * (call.op.count(".") == 1)
    attributes: dict[str, Any] = {name.partition(".")[0]: {} for name in call.tensors}
    args = {"keys": call.params, "attributes": attributes, "flowing": None, "feeds": None}
    job: Any = {"settings": _SETTINGS, "layers": [{"op": op, "family": OPERATOR, "args": args}]}
    return resolving.resolved(job, "")["layers"][0]


def _parts(whole: Observed, func: Any, room: int) -> Iterator[Observed]:
    """Yields the call, or tiles of it if it works element by element and has over `room` elements."""
    every = [*whole.tensors.values(), *whole.outputs.values()]
    if sum(map(torch.numel, every)) <= room:
        yield whole
        return
    if not calling.is_pointwise(func):
        raise NotChecked(TOO_LARGE)
    shape = next(iter(whole.outputs.values())).shape
    for box in boxes(shape, room // len(every)):
        given, made = (
            {name: x.expand(shape)[box] if x.dim() else x for name, x in group.items()}
            for group in (whole.tensors, whole.outputs)
        )
        yield replace(whole, tensors=given, outputs=made)


def _packed(layer: Observed) -> Observed:
    """Joins the hundreds of results of an optimizer's call into one tensor, which is far quicker to compare."""
    seen = list(layer.outputs.values())
    if len(seen) < 8 or len({(x.dtype, x.device) for x in seen}) > 1 or not is_inexact(seen[0]):
        return layer

    def joined(results: Any) -> torch.Tensor:
        flat = [x.reshape(-1) for x in results]
        return torch.cat([*flat, flat[0].new_zeros(-sum(map(len, flat)) % PACKED_ROW)]).view(-1, PACKED_ROW)

    def packed(reference: Reference) -> Reference:
        return replace(reference, compute=lambda r, t: (joined(reference.compute(r, t)),))

    return replace(layer, outputs={"outputs": joined(seen)}, references=list(map(packed, layer.references)))


def _checked(layer: Observed, like: torch.Tensor, is_fused: bool) -> Verdict:
    if layer.op.tf32_switches and not like.is_cuda:
        layer.least_unit = cpu_product_unit()
    return check([layer], surroundings.tf32_switches(), is_fused, device_of(like.device.type))


def cpu_product_unit() -> float:
    """How coarsely the script lets oneDNN multiply float32 values."""
    with contextlib.suppress(RuntimeError):
        return {"medium": HALF_UNITS[torch.bfloat16], "high": TF32_UNIT}.get(torch.get_float32_matmul_precision(), 0.0)
    return HALF_UNITS[torch.bfloat16]
