"""Compares one call of a script with its reference, by the check that cases get."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from ... import switches
from ...checking import dropout_masks
from ...checking.check import check
from ...checking.reference import Observed, Reference, is_inexact
from ...checking.verdict import Verdict
from ...device import Device
from ...operators import calling, references, resolving
from ...ops import OPS
from ...ops.base import Tensors
from ...protocol import OPERATOR
from . import operator_calls, recurrent, splitting, surroundings, tensors
from .arguments import Arguments, overwritten
from .layer_calls import Layer, with_plain_mask
from .watcher import leading_tensor

CROSS_CHECKED_ELEMENTS = 2**16  # a program makes hundreds of calls, so a larger one gets only the references it needs
BYTES_PER_ELEMENT = 64  # what the check of an operator may need for each element that goes in or comes out
PACKED_ROW = 256
FRESH_SECONDS = 0.02  # for which a reading of the free memory is used
_SETTINGS = {"dtype": "float32", "pass": "forward", "layout": "contiguous", "training": False}
NOT_FINITE, TOO_LARGE = "calls whose inputs are not finite", "calls that are too large for the free memory"


class NotChecked(Exception):
    """The message says which calls, as in "calls of aten.foo, which ..."."""


class SharedDevice(Device):
    """A device on which the script holds much of the memory."""

    def memory(self) -> int:
        if self.is_gpu:
            return surroundings.usable_gpu_memory()
        return _free_on_host(time.monotonic() // FRESH_SECONDS)

    def tile_elements(self) -> int:
        return min(super().tile_elements(), 2**26)


@functools.lru_cache(maxsize=1)
def _free_on_host(moment: float) -> int:
    """To read it takes longer than to check a small call."""
    return surroundings.free_memory(torch.empty(0))["host"]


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
    if layer.redraw:
        room = device_of(layer.first.device.type).memory()
        given |= dropout_masks.recovered(
            layer.family, layer.tensors, outputs["output"], layer.redraw, room, **layer.args
        )
    observed = Observed(OPS[layer.family], layer.args, given, outputs, incoming, computed)
    observed.compares_outputs = gradients is None
    return _checked(observed, layer.first, layer.is_fused)


def of_operator(
    func: Any, before: Arguments, after: Arguments, result: Any, is_random: bool, is_sampled: bool = False
) -> Verdict:
    whole = splitting.Call.of(func, before, after, result)
    like = leading_tensor(operator_calls.tensors_in(*after) + whole.returned)
    room = device_of(like.device.type).memory() // BYTES_PER_ELEMENT
    verdict = Verdict()
    for part in splitting.samples(func, whole) if is_sampled else splitting.parts(func, whole, room):
        observed = references.for_check(_observed(func, part, room), is_random, CROSS_CHECKED_ELEMENTS)
        observed = observed if part.given else splitting.with_some_tiles(observed)
        observed.is_sketched = False
        found = _checked(_packed(observed), like, False)
        if found.compared == "none":
            raise NotChecked(f"{func.overloadpacket}, where {found.remarks[0]}")
        verdict.tallies |= {name + part.where: tally for name, tally in found.tallies.items()}
        verdict.references, verdict.remarks = found.references, verdict.remarks + found.remarks
        if found.wrong:
            break
    return verdict


def _observed(func: Any, part: splitting.Call, room: int) -> Observed:
    if not all(map(tensors.is_plain, part.given)):
        raise NotChecked("calls on sparse, nested or subclassed tensors")
    call = operator_calls.read(func, (), part.before)
    later = operator_calls.read(func, (), part.after) if overwritten(func) else call
    for key, x in call.tensors.items():  # its copy was kept on the host if the GPU had no room
        call.tensors[key] = x.detach().to(later.tensors[key].device)  # type: ignore[union-attr]
    layer = _resolved(call)
    name, unreturned = layer["args"]["name"], layer["args"]["unreturned"]
    given: Tensors = {key: call.tensors[key.lower()] for key in layer["tensors"] if call.tensors}
    given = given or {layer["input"]: part.returned[0].new_empty(0)}
    made = calling.results([part.returned, *(later.tensors[key.lower()] for key in unreturned)])
    needed = sum(map(torch.numel, made)) + sum(map(torch.numel, given.values())) // 2  # no errors are kept for inputs
    if needed > room and not references.quirk_of_call(layer["args"], given).tiles:
        raise NotChecked(TOO_LARGE)
    outputs = dict(zip(calling.output_names(len(made), unreturned), made))
    return Observed(references.as_op(name), layer["args"], given, outputs)


def _resolved(call: Any) -> Any:
    op = call.op.lower() + ".default" * (call.op.count(".") == 1) if call.op.startswith("aten.") else call.op
    attributes: dict[str, Any] = {name.partition(".")[0]: {} for name in call.tensors}
    args = {"keys": call.params, "attributes": attributes, "flowing": None, "feeds": None}
    job: Any = {"settings": _SETTINGS, "layers": [{"op": op, "family": OPERATOR, "args": args}]}
    return resolving.resolved(job, "")["layers"][0]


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
        layer.least_unit = max(layer.least_unit, surroundings.onednn_unit())
    return check([layer], surroundings.tf32_switches(layer.op is OPS["rnn"]), is_fused, device_of(like.device.type))
