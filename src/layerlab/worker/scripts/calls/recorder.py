"""Records a program's layer calls, and the operator calls outside them, for a suite. It keeps no weights or data."""

from __future__ import annotations

import contextlib
import inspect
import math
import os
import threading
import time
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from ...described_calls import Description
from ...ops import READERS
from ...ops.base import Call, Inexpressible
from .. import journal
from ..inside.process import Process
from ..inside.steps import is_compiling
from ..settings import RecordOptions, Settings
from . import blind_spots, describing, operator_calls, surroundings, tensors
from .stopwatch import Stopwatch
from .watcher import Watcher, leading_tensor, running_node

MEMORY_SECONDS = 0.05  # between readings of the free memory

_ACCESSORS = ("__get__", "__set__", "size", "dim", "numel", "stride", "__repr__", "__format__", "numpy", "tolist")
_LAYER = "layerlab"  # the key, in an autograd node's metadata, of the number of the layer call that made it


class _FunctionMode(TorchFunctionMode):
    recorder: Recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if is_compiling() or self.recorder.process.has_finished:
            return func(*args, **(kwargs or {}))
        if func is F.multi_head_attention_forward:
            with self:
                return _without_dispatch(func)(*args, **(kwargs or {}))
        return self.recorder.call_function(func, args, kwargs or {})


class Recorder(Watcher):
    """A function mode sees the layers. The dispatch mode is on only between them, as it changes what some compute."""

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.options: RecordOptions = process.settings.options
        self.hooks = contextlib.ExitStack()
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def start(self) -> None:
        mode = _FunctionMode()
        mode.recorder = self
        self.hooks.enter_context(mode)
        self.hooks.enter_context(blind_spots.watched(self._unseen, self._timing_unseen))
        self.hooks.enter_context(blind_spots.in_new_threads(lambda: mode))

    def finish(self) -> None:
        for text in blind_spots.loaded_kernels():
            self._unseen(text)
        self.journal.add(journal.RecordingEnded(self._other_calls, self._stopwatch.totals()))

    def ignores(self, func: Any, given: list[torch.Tensor]) -> bool:
        """Calls on the meta device are recorded, so that a model too large for this machine can be imported."""
        return not hasattr(func, "overloadpacket")

    def call_function(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = getattr(func, "__name__", "")
        if self.options["sync"] and name in READERS:
            self._synchronize(_first_tensor(args, kwargs))
        if (number := self._layer_number(func, name, args, kwargs)) is None:
            if name in _ACCESSORS or surroundings.is_torch_loading():
                return func(*args, **kwargs)
            with self.watching():
                return func(*args, **kwargs)
        first = _first_tensor(args, kwargs)
        self._read_memory(first)
        self.journal.add(journal.Forward(number))
        input_nodes = {tensor.grad_fn for tensor in operator_calls.tensors_in(args, kwargs)}
        try:
            with self._stopwatch.timing(number, first):
                result = func(*args, **kwargs)
            self._synchronize(first)
        except Exception:
            self._read_memory(first, at_once=True)
            self.journal.add(journal.ForwardEnded(number, has_raised=True))
            raise
        if self.options["sync"] or not first.is_cuda:
            self.journal.add(journal.ForwardEnded(number, has_raised=False))
        _mark_nodes(number, result, input_nodes)
        self._watch_backward(number, result[0] if isinstance(result, tuple) else result)
        return result

    def call(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        like, node = leading_tensor(given), running_node()
        # The engine adds up the gradients of a tensor that is used twice while the last user's node is current.
        layer = node.metadata.get(_LAYER) if node and func.overloadpacket.__name__ not in ("add", "add_") else None
        is_recorded = layer is None and not self.options["layers_only"]
        if (number := self._operator_number(func, args, kwargs, given) if is_recorded else None) is not None:
            self.journal.add(journal.Running(number))
        shapes = tuple(x.shape for x in given if not x.is_nested)
        with self._stopwatch.timing(number if layer is None else layer, like, func, shapes):
            result = func(*args, **kwargs)
        if number is not None:
            self._synchronize(like)
            self.journal.add(journal.Idle())
        return result

    def _reset(self) -> None:
        self._numbers, self._lock, self._stopwatch = dict[Any, int](), threading.Lock(), Stopwatch()
        self._layer_calls, self._other_calls, self._memory_read_at = 0, 0, 0.0

    def _layer_number(self, func: Any, name: str, args: Any, kwargs: Any) -> int | None:
        """Returns None unless the call is a layer that a case can hold. No error may reach the program from here."""
        try:
            work = args and blind_spots.name_of(func)
            if (work or name in READERS) and surroundings.is_torch_loading():
                return None
            if call := _read_layer(func, name, args, kwargs):
                # Take the device from the real argument: readers replace a packed or cast input with a meta tensor.
                return self._number_of_layer(call, _first_tensor(args, kwargs).is_cuda)
        except Inexpressible as why:
            work = f"{name} {why}"
        except Exception as error:
            work = f"{name or 'a function'} that could not be read ({type(error).__name__})"
        if self.options["layers_only"] and work:  # otherwise the operators that it calls are recorded
            self._unseen(work)
        elif self.options["layers_only"] and name != "__get__":
            self._other_calls += 1
        return None

    def _number_of_layer(self, call: Call, on_gpu: bool) -> int:
        given = {name: tensor for name, tensor in call.tensors.items() if tensor is not None}
        _require_plain(list(given.values()))
        self._layer_calls += 1
        if self._layer_calls > (self.options["max_calls"] or math.inf):
            self.process.stop()
        described = _described(call, given, surroundings.settings(call.op, on_gpu), surroundings.site(), on_gpu)

        def with_values() -> Description:
            tensors.add_layer_values(described["tensors"], given)
            return described

        return self._number(repr(described), with_values)

    def _operator_number(self, func: Any, args: Any, kwargs: Any, given: list[torch.Tensor]) -> int | None:
        site, settings = surroundings.site(), surroundings.operator_settings(str(func))
        if node := running_node():
            site = *site[:2], f"{site[2]} {node.name()}"

        def describe() -> Description:
            call = operator_calls.read(func, args, kwargs)
            operator_calls.refuse_related_integers(call)
            described = _described(call, call.tensors, settings, site, leading_tensor(given).is_cuda)
            tensors.add_ranges(described["tensors"], call.tensors)
            return described

        try:
            _require_plain(given)
            # An optimizer's factors change with every step, so only whether a float is finite makes another case.
            floats = list[float]()
            key = [describing.key_of(value, floats) for value in (*args, *kwargs.values())]
            key += [(x.storage_offset() % tensors.ALIGNMENT, x.requires_grad) for x in given]
            key += [func, site, *kwargs, *settings.values(), *map(math.isfinite, floats)]
            return self._number(tuple(key), describe)
        except Inexpressible as why:
            self._unseen(f"the operator {func} {why}")
            return None

    def _number(self, key: Any, describe: Callable[[], Description]) -> int:
        with self._lock:
            if key not in self._numbers:
                self.journal.add(journal.Call(len(self._numbers), describe()))
                self._numbers[key] = len(self._numbers)
            return self._numbers[key]

    def _watch_backward(self, number: int, output: Any) -> None:
        if not isinstance(output, torch.Tensor) or not output.requires_grad:
            return
        numbers, waiting = self._numbers, [True]  # a forked child has other numbers

        def before_backward(gradient: Any, is_of_output: bool = True) -> None:
            if waiting and not self.process.has_finished and numbers is self._numbers and gradient is not None:
                waiting.clear()
                with torch._C.DisableTorchFunction():
                    self._synchronize(gradient)
                    self._read_memory(gradient)
                    form = tensors.form(gradient) if is_of_output and tensors.is_plain(gradient) else None
                    self.journal.add(journal.Backward(number, form))

        output.register_hook(before_backward)
        if output._base is not None and output._base.requires_grad:  # a view that is changed in place loses its hooks
            output._base.register_hook(lambda gradient: before_backward(gradient, is_of_output=False))

    def _unseen(self, text: str) -> None:
        self.journal.add(journal.Unseen(text))

    def _timing_unseen(self, args: Any, text: str) -> contextlib.AbstractContextManager[None]:
        given = operator_calls.tensors_in(args, {})
        return self._stopwatch.timing(None, given[0], text) if given else contextlib.nullcontext()

    def _synchronize(self, tensor: torch.Tensor) -> None:
        if self.options["sync"] and tensor.is_cuda and not torch.cuda.is_current_stream_capturing():
            torch.cuda.synchronize(tensor.device)

    def _read_memory(self, tensor: torch.Tensor, at_once: bool = False) -> None:
        if at_once or time.monotonic() > self._memory_read_at + MEMORY_SECONDS:
            self._memory_read_at = time.monotonic()
            with contextlib.suppress(RuntimeError, OSError):  # after a CUDA fault, the previous reading is kept
                self.journal.add(journal.FreeMemory(surroundings.free_memory(tensor)))


@contextlib.contextmanager
def recording(settings: Settings) -> Iterator[None]:
    """Records a block of a program that the launcher did not start, and then removes every hook."""
    recorder = Recorder(process := Process(settings))
    with contextlib.closing(process.journal), recorder.hooks:
        recorder.start()
        try:
            yield
        finally:
            process.has_finished = True
            recorder.finish()


def _read_layer(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Call | None:
    reader = (None if inspect.isfunction(func) else READERS.get(f"torch.{name}")) or READERS.get(name)
    try:
        return reader(*args, **kwargs) if reader else None
    except (TypeError, ValueError, AttributeError, IndexError):
        raise Inexpressible("with arguments that cannot be written in a case") from None


def _require_plain(given: list[torch.Tensor]) -> None:
    if not all(map(tensors.is_plain, given)):
        raise Inexpressible("on sparse, nested, vmapped or subclassed tensors")


def _described(call: Call, given: dict[str, Any], settings: Any, site: Any, on_gpu: bool) -> Description:
    forms = {name: tensors.form(tensor) for name, tensor in given.items()}
    return Description(op=call.op, params=call.params, tensors=forms, settings=settings, site=site, on_gpu=on_gpu)


def _mark_nodes(number: int, result: Any, input_nodes: set[Any]) -> None:
    """Marks the autograd nodes that a layer call made, since the layer's case covers their operators."""
    waiting = [y.grad_fn for y in operator_calls.tensors_in(result if isinstance(result, tuple) else [result], {})]
    while waiting:
        node = waiting.pop()
        if node is None or node in input_nodes or hasattr(node, "variable") or _LAYER in node.metadata:
            continue
        node.metadata[_LAYER] = number
        waiting += [earlier for earlier, _ in node.next_functions]


def _first_tensor(args: Any, kwargs: Any) -> torch.Tensor:
    return next(value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor))


def _without_dispatch(function: Any) -> Any:
    """Returns a copy that skips __torch_function__ dispatch, so that the mode sees the layer calls inside it."""
    names = {**function.__globals__, "has_torch_function": lambda _: False}
    copy = types.FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
