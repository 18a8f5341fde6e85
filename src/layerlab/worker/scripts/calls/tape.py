"""Records operator calls by the memory that they use, so that they can be made again on copies of it.

It holds none of the program's tensors, since that would change which memory a CUDA graph uses again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_flatten, tree_map

from ...operators.calling import results
from ...operators.schemas import is_view
from ...ops.base import Tensors
from . import arguments, operator_calls, tensors
from .arguments import by_name, call_by_name

Memory = dict[int, Any]  # storages, by the numbers of those that they stand for


class View:
    """Stands for a tensor."""

    def __init__(self, x: torch.Tensor) -> None:
        self.storage, self.dtype = x.untyped_storage()._cdata, x.dtype
        self.memory = x.untyped_storage().data_ptr(), x.device, x.untyped_storage().nbytes()
        self.layout = x.storage_offset(), tuple(x.shape), x.stride()

    def of(self, storage: Any) -> torch.Tensor:
        return torch.empty(0, dtype=self.dtype, device=storage.device).set_(storage, *self.layout)


class Call(NamedTuple):
    func: Any
    args: Any
    kwargs: dict[str, Any]
    result: Any


class Tape:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.gap: str | None = None  # what it could not record, as in "graphs that ..."
        self.dtypes: set[torch.dtype] = set()
        self._storages: dict[int, StorageWeakRef] = {}  # a weak reference keeps its number from being used again
        self._given: dict[int, View] = {}  # of each storage that was there before the first call
        self._last_use: dict[int, int] = {}
        self._written: dict[Any, tuple[str, View]] = {}

    def record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Makes the call."""
        given = operator_calls.tensors_in(args, kwargs)
        if "c10d" in func.namespace or kwargs.get("generator") is not None:
            self.gap = "talk to other processes, or draw from a generator of their own"
        elif not all(tensors.is_plain(x) and not x.is_conj() for x in given):
            self.gap = "hold sparse, nested or conjugated tensors"
        if self.gap or is_view(func) or func.namespace == "profiler" or "record_stream" in func.name():
            return func(*args, **kwargs)
        name, before = func.overloadpacket.__name__, set(self._storages)

        def kept(x: torch.Tensor) -> Any:
            is_baked_in = not x.is_cuda and not x.dim() and any(y.is_cuda for y in given) and "copy" not in name
            return x.clone() if is_baked_in else self._view(x)

        recorded = _map(torch.Tensor, kept, (args, kwargs))
        self._given |= {x.storage: x for x in _views(recorded) if x.storage not in before}
        result = func(*args, **kwargs)
        made = [*results(result), *arguments.unreturned(func, args, kwargs)]
        # The further results of a forward call are for its backward pass, and parts of them may be left unwritten.
        made = made[:1] if len(func._schema.returns) > 1 and "backward" not in name else made
        for x in [] if "empty" in name or "resize" in name else filter(torch.is_tensor, made):
            view = self._view(x)
            self.dtypes |= {x.dtype} if x.is_floating_point() else set()
            self._written[view.storage, view.dtype, view.layout] = f"call {len(self.calls) + 1} ({name})", view
        self.calls.append(Call(func, recorded[0], recorded[1], _map(torch.Tensor, self._view, result)))
        return result

    def _view(self, x: torch.Tensor) -> View:
        view = View(x)
        if view.storage not in self._storages:
            self._storages[view.storage] = StorageWeakRef(x.untyped_storage())
        self._last_use[view.storage] = len(self.calls)
        return view

    def writes(self, x: torch.Tensor) -> bool:
        return any(storage == x.untyped_storage()._cdata for storage, *_ in self._written)

    def inputs(self) -> Memory:
        """The memory that the calls start from. Graphs that share a pool also pass on memory that no tensor holds."""
        at = torch._C._construct_storage_from_data_pointer
        found = {number: self._live(number) for number in self._given}
        return {number: at(*self._given[number].memory) if x is None else x for number, x in found.items()}

    def outputs(self) -> Tensors:
        """What the calls wrote, as far as the program still holds it."""
        return self._outputs({number: self._live(number) for number in self._storages})

    def rerun(self, inputs: Memory, copy: Callable[[torch.Tensor], torch.Tensor]) -> Tensors:
        """Makes the calls on a `copy` of each input, and returns what `outputs` would."""
        whole = (torch.empty(0, dtype=self._given[n].dtype, device=x.device).set_(x) for n, x in inputs.items())
        memory = {number: copy(x).untyped_storage() for number, x in zip(inputs, whole)}
        for index, call in enumerate(self.calls):
            given = by_name(call.func, *_map(View, lambda x: x.of(memory[x.storage]), call[1:3]))
            if "efficient_attention_backward" in call.func.name():  # only a capture has these on the GPU
                given |= {name: x.cpu() for name, x in given.items() if name.startswith("philox")}
            result = call_by_name(call.func, given)
            for view, x in zip(tree_flatten(call.result)[0], tree_flatten(result)[0]):
                if isinstance(view, View):
                    memory.setdefault(view.storage, x.untyped_storage())
            for view in _views(call):
                if self._last_use[view.storage] == index and self._storages[view.storage].expired():
                    memory.pop(view.storage, None)
        return self._outputs(memory)

    def _live(self, number: int) -> Any:
        return torch.UntypedStorage._new_with_weak_ptr(self._storages[number].cdata)

    def _outputs(self, memory: Memory) -> Tensors:
        held = [(name, view) for name, view in self._written.values() if memory.get(view.storage) is not None]
        return {f"result {n} of {name}": view.of(memory[view.storage]) for n, (name, view) in enumerate(held, 1)}


def _map(kind: type, change: Callable[[Any], Any], tree: Any) -> Any:
    return tree_map(lambda leaf: change(leaf) if isinstance(leaf, kind) else leaf, tree)


def _views(tree: Any) -> list[View]:
    return [leaf for leaf in tree_flatten(tree)[0] if isinstance(leaf, View)]
