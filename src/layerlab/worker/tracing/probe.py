"""Gives each value an address that holds on other stacks, and hands it to the run's sink."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from ..scripts.inside.imports import user_line
from ..scripts.inside.naming import is_in_a_pool, process_name, rank_in_words
from .records import Kind, Point

MAX_SITES = 50_000
MAX_BATCH = 2**25  # elements that are copied into one tensor
PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
MAX_DEPTH = 4  # of nested lists and dicts
MAX_ITEMS = 2_000  # of one list or dict


@dataclass(eq=False)
class Site:
    """A place in the program where values come, once or many times."""

    point: Point  # the fields that they share
    is_inner: bool  # to a model or an optimizer, so that a summary needs only to know whether it is the same
    calls: int = 0


class Sink(Protocol):
    def wants(self, site: Site) -> bool: ...

    def take(self, site: Site, point: Callable[[], Point], tensor: torch.Tensor | None, may_write: bool) -> None:
        """`point` is a function because most values are only added to a point that exists."""

    def finish(self) -> None: ...


class Probe:
    def __init__(self, make_sink: Callable[[str], Sink], is_replayed: bool, is_importing: Callable[[], bool]) -> None:
        """`is_replayed` is set in both a recording and its replays. They see more values than a summary does."""
        self._make_sink, self.is_replayed, self._is_importing = make_sink, is_replayed, is_importing
        self.before_call: Callable[..., None] = lambda *_: None  # see `Capturer.before_call`
        self.at_test: list[Callable[[], None]] = []
        self.test = ""  # that pytest is running
        self._inherited: list[object] = []
        self.sink: Sink | None = None
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self._inherited.append(self.sink)  # a forked child must not free its parent's CUDA tensors
        self.sink, self._process = None, ""
        self._sites: dict[tuple[str, str, str], Site] = {}
        self.thread, self.pauses, self.is_whole = threading.get_ident(), 0, True
        self.ticks = self._site_count = 0
        self._restart_steps()

    def start_test(self, test: str) -> None:
        """A test has its own addresses and steps, so that they do not depend on what became of the tests before it."""
        self.test, self._sites = test, {}
        self._restart_steps()
        for callback in self.at_test:
            callback()

    def _restart_steps(self) -> None:
        self.optimizer_steps = 0
        self.calls_of_model = 1  # stands for the step in a program that has no optimizer
        self.has_optimizer = False

    @property
    def step(self) -> int:
        return self.optimizer_steps + 1 if self.has_optimizer else self.calls_of_model

    @property
    def is_on(self) -> bool:
        """Whether the program itself is running forward, in its main thread."""
        if self.pauses or threading.get_ident() != self.thread or self._is_importing():
            return False
        is_transformed = torch._C._get_tracing_state() or torch._C._functorch.peek_interpreter_stack()
        return not is_transformed and torch._C._current_graph_task_id() == -1

    @property
    def is_elsewhere(self) -> bool:
        """Whether the program is computing where it cannot be traced. A loader's worker is seen through its batches."""
        if torch._C._current_graph_task_id() != -1 or torch.utils.data.get_worker_info():
            return False
        return threading.get_ident() != self.thread or is_in_a_pool()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.pauses += 1
        try:
            yield
        finally:
            self.pauses -= 1

    def takes_all(self, count: int) -> bool:
        """Whether to take the inner values of a model's call, or of an optimizer's step, that has this number."""
        return self.is_replayed or count & (count - 1) == 0

    def site(self, kind: Kind, what: str, module: str = "", at: str = "", **fields: Any) -> Site | None:
        """`at` is a line that belongs to the address. Returns None if this process is not traced."""
        if site := self._sites.get((module, at, what)):
            return site
        if self.sink is None:
            if is_in_a_pool():
                self.pauses += 1
                return None
            self._process = process_name()
            self.sink = self._make_sink(self._process)
        if self._site_count >= MAX_SITES:
            self.is_whole = False
            return None
        self._site_count += 1
        is_inner = fields.pop("is_inner", False)
        made_in, shown = fields.pop("made_in", module), fields.pop("shown", what)
        fields = {"module": made_in, "line": at or user_line(), "is_public": False, "step": 0, "tick": 0, **fields}
        process = f"{self._process} {self.test.replace('|', '/')}".strip()
        scope = ", ".join(filter(None, [self.test, rank_in_words()]))
        point = Point("|".join((process, module, at, what)), 0, kind, shown, scope=scope, **fields)
        site = self._sites[module, at, what] = Site(point, is_inner)
        return site

    def see(self, site: Site | None, tensor: torch.Tensor | None, may_write: bool = True, **fields: Any) -> None:
        """In a replay, this overwrites the tensor with the recorded one, unless `may_write` is false."""
        if site is None or self.sink is None:
            return
        if self.sink.wants(site) and not _is_capturing():
            with unobserved():
                dense = None if tensor is None else _dense(tensor)
                if tensor is None or dense is not None:
                    self.sink.take(site, lambda: self._point(site, tensor, dense, fields), dense, may_write)
        site.calls += 1

    def see_together(self, kind: Kind, what: str, tensors: list[torch.Tensor]) -> None:
        """For a summary: takes many tensors with a few kernels. A replay names the one that differs."""
        with unobserved():
            groups: dict[tuple[Any, ...], list[torch.Tensor]] = {}
            for dense in (x if type(x) in PLAIN_TENSORS and x.layout is torch.strided else _dense(x) for x in tensors):
                if dense is not None:
                    groups.setdefault((dense.device, dense.dtype), []).append(dense)
            site = self.site(kind, what, is_inner=True)
            if site is None or self.sink is None or _is_capturing():
                return
            for batch in (batch for group in groups.values() for batch in _in_batches(group)):
                flat = _dense(torch._C._nn.flatten_dense_tensors(batch))
                self.sink.take(site, lambda: self._point(site, None, None, {"tensors": len(tensors)}), flat, False)
            site.calls += 1

    def see_number(self, site: Site | None, number: float, **fields: Any) -> None:
        """Python's numbers are compared as float32, since that is the most that a model takes from them."""
        with unobserved():
            tensor = torch.tensor(float(number), dtype=torch.float32, device="cpu")
        self.see(site, tensor, **fields)

    def _point(self, site: Site, tensor: Any, dense: Any, fields: dict[str, Any]) -> Point:
        fields = {"call": site.calls, "step": self.step, "tick": self.ticks, **fields}
        if tensor is not None:
            fields["rounding"] = torch.finfo(dense.dtype).eps / 2 if dense.is_floating_point() else 0.0
            fields["dtype"], fields["shape"] = str(tensor.dtype).removeprefix("torch."), list(dense.shape)
            fields["needs_gradient"] = tensor.requires_grad
        return site.point._replace(**fields)


class unobserved:
    """Hides the probe's own work from modes and autograd. It is a class because a generator costs twice as much."""

    def __enter__(self) -> None:
        self._functions, self._inference = torch._C.DisableTorchFunction(), torch.inference_mode()
        self._functions.__enter__()
        self._inference.__enter__()
        # Before torch 2.1 this guard acts from when it is made until it is deleted.
        self._dispatch = torch._C._DisableTorchDispatch() if torch._C._len_torch_dispatch_stack() else None
        getattr(self._dispatch, "__enter__", bool)()

    def __exit__(self, *error: Any) -> None:
        if hasattr(self._dispatch, "__exit__"):
            self._dispatch.__exit__(*error)  # type: ignore[union-attr]
        del self._dispatch
        self._inference.__exit__(*error)
        self._functions.__exit__(*error)


def tensors_in(value: Any, key: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    return (found for found in items_in(value, key) if isinstance(found[1], torch.Tensor))


def items_in(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yields what nested lists and dicts hold, with a key such as "[0]" or "[logits]"."""
    if isinstance(value, torch.Tensor) or not isinstance(value, (Mapping, list, tuple)):
        yield key, value
    elif depth < MAX_DEPTH:
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        for _, (name, item) in zip(range(MAX_ITEMS), items):
            yield from items_in(item, f"{key}[{name}]", depth + 1)


def _dense(tensor: torch.Tensor) -> torch.Tensor | None:
    """Returns a plain tensor with the values, which shares the memory if it can, or None if there are no values."""
    tensor = getattr(tensor, "_local_tensor", tensor)  # a DTensor's shard
    is_wrapper = torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
    if is_wrapper or tensor.is_meta or tensor.is_nested:
        return None
    if tensor.layout != torch.strided:
        return tensor.detach().coalesce().values() if tensor.is_sparse else None
    if tensor.is_quantized:
        return tensor.dequantize()
    if tensor.is_complex():
        return torch.view_as_real(tensor.detach().resolve_conj())
    return tensor if tensor.numel() and tensor.untyped_storage().nbytes() else None


def _in_batches(tensors: list[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
    start = size = 0
    for end, tensor in enumerate(tensors):
        if size and size + tensor.numel() > MAX_BATCH:
            yield tensors[start:end]
            start, size = end, 0
        size += tensor.numel()
    yield tensors[start:]


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
