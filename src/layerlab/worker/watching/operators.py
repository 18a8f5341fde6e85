"""Records the aten operators that a program runs outside its layers, in the forward and the backward pass."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..ops.base import Inexpressible
from . import operator_calls, surroundings, tensors

if TYPE_CHECKING:
    from .recorder import Recorder

_LAYER = "layerlab"  # the key, in an autograd node's metadata, of the number of the layer call that made it
_FRACTION = re.compile(r"-?\d+(\.\d+)?e[-+]\d+|-?\d+\.\d+")


class OperatorMode(TorchDispatchMode):
    """It is entered for one function call at a time, never around a layer: a mode changes which kernels some choose."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder, kwargs = self.recorder, kwargs or {}
        given = operator_calls.tensors_in(args, kwargs)
        if not recorder.is_on or not hasattr(func, "overloadpacket") or not operator_calls.is_work(func, given, kwargs):
            return func(*args, **kwargs)
        like = next((x for x in given if x.is_cuda), given[0])
        shapes = tuple(x.shape for x in given if not x.is_nested)
        # The engine adds up the gradients of a tensor that is used twice while the last user's node is current.
        layer = None if func.overloadpacket.__name__ in ("add", "add_") else _running_layer()
        with torch._C.DisableTorchFunction():
            number = self._number(func, args, kwargs, like) if layer is None and recorder.takes_operators else None
        if number is not None:
            recorder.journal.write("operator", number)
        with recorder.stopwatch.timing(number if layer is None else layer, like, func, shapes):
            result = func(*args, **kwargs)
        if number is not None:
            recorder.wait(like)
            recorder.journal.write("finished")
        return result

    def _number(self, func: Any, args: Any, kwargs: Any, like: torch.Tensor) -> int | None:
        try:
            call = operator_calls.read(func, args, kwargs)
            operator_calls.refuse_related_integers(call)
            if not all(map(tensors.is_plain, call.tensors.values())):
                raise Inexpressible("on sparse, nested, vmapped or subclassed tensors")
        except Inexpressible as why:
            self.recorder.journal.write("unseen", f"the operator {func} {why}")
            return None
        forms = {name: tensors.form(tensor) for name, tensor in call.tensors.items()}
        site = surroundings.site()
        node = _running_node()
        described = {
            "op": call.op,
            "params": call.params,
            "settings": surroundings.operator_settings(call.op),
            "tensors": forms,
            "site": (*site[:2], f"{site[2]} {node.name()}") if node else site,
            "on_gpu": like.is_cuda,
        }
        # An optimizer's factors change with every step. That makes no new case.
        key = repr({**described, "params": _FRACTION.sub("", repr(call.params))})
        return self.recorder.numbered(key, described, lambda: tensors.add_ranges(forms, call.tensors))


def claim_backward(number: int, result: Any, before: set[Any]) -> None:
    """Marks the autograd nodes that a layer call made: its case covers them. `before` holds those of its inputs."""
    outputs = operator_calls.tensors_in(result if isinstance(result, tuple) else [result], {})
    waiting = [output.grad_fn for output in outputs]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in before and not hasattr(node, "variable") and _LAYER not in node.metadata:
            node.metadata[_LAYER] = number
            waiting += [earlier for earlier, _ in node.next_functions]


def _running_node() -> Any:
    return getattr(torch._C, "_current_autograd_node", lambda: None)()


def _running_layer() -> int | None:
    node = _running_node()
    return node.metadata.get(_LAYER) if node else None
