"""Traces the calls of torch that the user's own lines make, through a function mode."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import overrides

from ..scripts.inside.imports import is_library, line_of
from ..scripts.inside.steps import is_compiling
from .gradients import Gradients
from .probe import Probe, tensors_in
from .records import Kind

# These compute nothing, or return memory that was never written. Their results are seen where they are next used.
_NOT_COMPUTING = frozenset(
    "get set getitem setitem iter len repr format array deepcopy reduce_ex backward register_hook "  # noqa: SIM905
    "retain_grad item tolist numpy size dim numel stride bool int index data_ptr is_contiguous "
    "element_size requires_grad detach to cpu cuda pin_memory clone contiguous copy empty "
    "empty_like empty_strided new_empty new resize view view_as reshape reshape_as flatten "
    "unflatten squeeze unsqueeze transpose permute t expand expand_as split chunk unbind narrow "
    "select as_strided share_memory untyped_storage hash".split()
)
_SPELLINGS = {"truediv": "div", "rtruediv": "div", "rdiv": "div", "radd": "add", "rmul": "mul", "rsub": "sub"}
_SPELLINGS |= {"iadd": "add", "isub": "sub", "imul": "mul", "itruediv": "div", "idiv": "div", "rpow": "pow"}
# These do not compute with the values of their arguments.
_NOT_READING = frozenset(
    ["grad", "normal", "uniform", "fill", "zero", "random", "bernoulli", "exponential", "constant", "kaiming_uniform"]
)
_PLUMBING = frozenset(["handle_torch_function", "wrapped", "fn", "without_dropout", "__torch_function__"])
_AS_IT_IS = contextlib.nullcontext()


class _Mode(overrides.TorchFunctionMode):
    """It is off inside a package's modules, since torch's fast paths for attention step aside for any mode."""

    lines: Lines

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if is_compiling() or _name_of(func) in _NOT_COMPUTING:
            return func(*args, **kwargs or {})
        frame: Any = sys._getframe(1)
        while frame and (frame.f_code.co_name in _PLUMBING or frame.f_code is getattr(func, "__code__", None)):
            frame = frame.f_back
        if frame is None or is_library(frame.f_code.co_filename):
            return func(*args, **kwargs or {})
        return self.lines.call(func, args, kwargs or {}, line_of(frame))


class Lines:
    def __init__(self, probe: Probe, gradients: Gradients, module: Callable[[], str]) -> None:
        """`module` returns the path of the module that is running."""
        self._probe, self._gradients, self._module = probe, gradients, module
        self._mode, self._is_on, self._is_wanted = _Mode(), False, True
        self._mode.lines = self

    def start(self) -> None:
        self._follow(True)

    def call(self, func: Any, args: Any, kwargs: dict[str, Any], line: str) -> Any:
        probe, module, name = self._probe, self._module(), _name_of(func)
        if not (probe.is_on and self._is_wanted):
            return func(*args, **kwargs)
        probe.ticks += not module
        given = (
            [] if name in _NOT_READING or name.endswith("_like") or "new_" in name else [x for _, x in tensors_in(args)]
        )
        for number, tensor in enumerate(given, 1):
            if isinstance(tensor, torch.nn.Parameter):
                self._gradients.see_weight(tensor, f"argument {number} of {name}", line)
            elif probe.is_replayed or not self._gradients.has_seen(tensor):
                kind: Kind = "output" if module or tensor.grad_fn else "input"
                what = f"argument {number} of {name}"
                self._gradients.see(probe.site(kind, what, module, line, is_public=True, is_source=True), tensor)
            self._gradients.used_by(tensor, module, line, name)
        for value in (x for x in args if type(x) is float and probe.is_replayed):
            probe.see_number(probe.site("input", f"the number given to {name}", module, line), value)
        probe.before_call(func, args, kwargs, module, line, name)
        result = func(*args, **kwargs)
        for key, tensor in tensors_in(result):
            kind = _kind_of_result(name, tensor, bool(given or module))
            self._gradients.see(
                probe.site(kind, f"the result{key} of {name}", module, line, is_public=True, function=name), tensor
            )
        return result

    def following(self, is_wanted: bool) -> contextlib.AbstractContextManager[None]:
        if is_wanted == self._is_wanted or threading.get_ident() != self._probe.thread:
            return _AS_IT_IS
        return self._switched(is_wanted)

    @contextlib.contextmanager
    def _switched(self, is_wanted: bool) -> Iterator[None]:
        self._is_wanted, has_switched = is_wanted, is_wanted != self._is_on and self._follow(is_wanted)
        try:
            yield
        finally:
            self._is_wanted = not is_wanted
            if has_switched:
                self._follow(not is_wanted)

    def _follow(self, is_on: bool) -> bool:
        """The mode stays on if the program has put one of its own above it."""
        if is_on:
            overrides._push_mode(self._mode)
        elif overrides._get_current_function_mode() is self._mode:
            overrides._pop_mode()
        else:
            return False
        self._is_on = is_on
        return True


def _kind_of_result(name: str, tensor: torch.Tensor, is_computed: bool) -> Kind:
    if name == "grad":
        return "gradient"
    if is_computed:
        return "output"
    return "weights" if isinstance(tensor, torch.nn.Parameter) else "input"


@functools.lru_cache(maxsize=4096)
def _spelled(name: str) -> str:
    return _SPELLINGS.get(name.strip("_"), name.strip("_"))


def _name_of(func: Any) -> str:
    """Releases of torch pass `a * b` to a mode as `mul` or as `__mul__`."""
    return _spelled(getattr(func, "__name__", "call"))
