"""Compares a compiled graph with the same graph in float64. Its first witnesses are eager runs."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from ...checking.comparison import MARGIN, Comparison, Witness
from ...checking.reference import are_finite, as_real, is_inexact, widened
from ...checking.rounding import HALF_UNITS, Exact, Precision, Rounded
from ...checking.verdict import Verdict
from ...operators import random_draws
from ...operators.quirks import quirks_of
from ...operators.reruns import without_libraries
from ...ops.base import Tensors
from ...process.failures import require_shape
from ...protocol import GROSS_ERROR
from . import higher_order, surroundings, tensors
from .arguments import with_defaults
from .comparing import TOO_LARGE, NotChecked, device_of
from .graph_draws import UNKNOWN, Draws, Replaying, as_the_compiler_sees

MAX_DRAWS = 6  # eager runs: the first on the real inputs, the others on inputs that are moved by one rounding
MEMORY_FACTOR = 16  # the free memory that a check needs, over the size of the graph's inputs and outputs
_WIDER = dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64)
_WIDER[torch.complex64] = torch.complex128


def inputs_of(module: Any, args: Any) -> Tensors:
    """The graph's tensors by name. Older releases keep the parameters inside the graph's module."""
    names = [node.target for node in module.graph.nodes if node.op == "placeholder"]
    given = {name: x for name, x in zip(names, args) if isinstance(x, torch.Tensor)}
    return given | dict(module.named_parameters()) | dict(module.named_buffers())


def has_room(every: list[torch.Tensor]) -> bool:
    device = device_of("cuda" if any(x.is_cuda for x in every) else "cpu")
    return sum(x.numel() * x.element_size() for x in every) * MEMORY_FACTOR <= device.memory()


def is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a is b or not tensors.is_plain(a) or (a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all()))


def precision_of(dtypes: set[torch.dtype], device: str, has_convolution: bool, autocast: Any = None) -> Precision:
    tf32 = device_of(device).has_tf32 and surroundings.tf32_switches()
    may_use_tf32 = tf32 and (tf32["matmul_tf32"] or (tf32["tf32"] and has_convolution))
    least = HALF_UNITS.get(autocast, surroundings.onednn_unit() if device == "cpu" else 0.0)
    return Precision.of(dtypes - {torch.float64} or dtypes, bool(may_use_tf32), least)


def moving(precision: Precision, device: str) -> Callable[[torch.Tensor], torch.Tensor]:
    """Returns a function that copies a tensor, with each value moved by about one rounding."""
    rounded = Rounded(precision, False, device)

    def moved(x: torch.Tensor) -> torch.Tensor:
        unit, is_movable = max(precision.wide, HALF_UNITS.get(x.dtype, 0.0)), x.device.type == device
        return rounded.nudged(x.double(), unit, 0.0).to(x.dtype) if x.is_floating_point() and is_movable else x.clone()

    return moved


@functools.lru_cache(64)
def _spelled_out(module: Any) -> Any:
    return higher_order.spelled_out(module)


class Rerun:
    """One call of a graph, which can be made again on copies. `before` has the values that `given` had."""

    def __init__(
        self, module: Any, args: Any, given: Tensors, before: Tensors, check_eagerly: Any, has_copies: bool
    ) -> None:
        self.module, self.args, self.given, self.before = module, args, given, before
        self.check_eagerly, self.has_grad = check_eagerly, torch.is_grad_enabled()
        self.has_copies = has_copies  # False if there was no room for `before`
        self.device = "cuda" if any(x.is_cuda for x in given.values()) else "cpu"
        self.autocast = getattr(torch, surroundings.autocast(self.device == "cuda"), None)
        self.draws: Draws | None = None  # if the call drew random numbers

    def compare(self, seen: Tensors, incoming: Tensors | None) -> Verdict:
        """`seen` holds the outputs and the inputs after the call or, with `incoming`, the gradients."""
        self._require_checkable(seen)
        gpus = [torch.cuda.current_device()] if self.device == "cuda" else []
        with torch.random.fork_rng(gpus), torch.inference_mode(False), torch.no_grad():
            if self.draws:
                self.draws.recover(self._trace)
            states, dtypes = {device: random_draws.state(device) for device in ("cpu", self.device)}, _Dtypes()
            with dtypes:
                eager = self._run(torch.clone, incoming)
            if any(random_draws.state(device) != state for device, state in states.items()):
                raise NotChecked(UNKNOWN)
            exact = self._in_float64(incoming)
            precision = precision_of(dtypes.seen, self.device, "conv" in self.module.code.lower(), self.autocast)
            seen = {
                name: x
                for name, x in seen.items()
                if name in exact
                and not (name in self.before and all(is_same(y, self.before[name]) for y in (x, eager[name])))
            }
            for name, x in seen.items():
                require_shape(name, x.shape, exact[name].shape)
            exact = {name: exact[name].to(x.device) for name, x in seen.items()}
            comparison = Comparison(seen, precision, "tensor").add(exact, self._witnesses(eager, precision, incoming))
            verdict = Verdict(comparison.tallies, ["float64"])
            for name, tally in verdict.wrong.items():
                tally.example["eager"] = f"{as_real(eager[name])[tuple(tally.example['index'])].item():.6g}"
            limit = max(GROSS_ERROR, MARGIN * precision.result) ** 2
            is_far = any(tally.squared_error > limit * tally.squared_exact for tally in verdict.tallies.values())
            if not verdict.wrong and (is_far or not are_finite(exact.values())):  # eager may share a fault
                self.check_eagerly(lambda: self._run(torch.clone, incoming))
        return verdict

    def _require_checkable(self, seen: Tensors) -> None:
        every = [*self.given.values(), *seen.values()]
        if not all(map(tensors.is_plain, every)) or re.search(r"c10d|distributed", self.module.code):
            raise NotChecked("compiled graphs on subclassed tensors, or that talk to other processes")
        if not self.has_copies or not has_room(every):
            raise NotChecked(TOO_LARGE)
        places = [x.untyped_storage().data_ptr() for x in self.given.values() if x.numel()]
        for name, x in self.given.items():
            if x is not self.before[name] and places.count(x.untyped_storage().data_ptr()) > 1:
                raise NotChecked("compiled graphs that overwrite inputs which share memory")

    def _witnesses(self, eager: Tensors, precision: Precision, incoming: Tensors | None) -> Iterator[Witness]:
        yield Witness(eager)
        rounded, moved = Rounded(precision, False, self.device), moving(precision, self.device)
        for _ in range(MAX_DRAWS - 1):
            with contextlib.suppress(RuntimeError, IndexError):  # a moved value may leave an operator's domain
                yield Witness(self._run(moved, incoming))

        def summed(y: torch.Tensor) -> torch.Tensor:
            return torch.where(y.float() == y, y, rounded.nudged(y, precision.summed, 0.0))  # such a value is exact

        # Eager may add up in float64 where compiled code does in float32. That shows in a result whose terms cancel.
        with contextlib.suppress(RuntimeError, IndexError):
            yield Witness(self._in_float64(incoming, summed), decides=False)

    def _in_float64(self, incoming: Tensors | None, change: Callable[[Any], Any] | None = None) -> Tensors:
        with without_libraries(), _InFloat64(change):
            return self._run(lambda x: widened(x).clone(), incoming)

    def _trace(self, mode: TorchDispatchMode) -> None:
        leaves = {name: x.detach() for name, x in self.before.items()}
        with as_the_compiler_sees(mode) as fake:
            self._forward({name: fake.from_tensor(x) for name, x in leaves.items()}, is_differentiated=True)

    def _forward(self, leaves: Tensors, is_differentiated: bool) -> tuple[Tensors, Tensors]:
        """Returns the outputs, and the inputs after the call."""
        casting = torch.autocast(self.device, self.autocast, self.autocast is not None, cache_enabled=False)
        with torch.set_grad_enabled(self.has_grad), casting:
            for name, leaf in leaves.items():
                leaf.requires_grad_(is_differentiated and self.given[name].requires_grad)
            inputs = {name: x if self.given[name].is_leaf else x.clone() for name, x in leaves.items()}
            names = [node.target for node in self.module.graph.nodes if node.op == "placeholder"]
            args = tuple(inputs.get(name, arg) for name, arg in zip(names, self.args))
            inside = {name: x for name, x in inputs.items() if name not in names}
            outputs = torch.func.functional_call(_spelled_out(self.module), inside, args)
        return {f"output {n}": y for n, y in enumerate(outputs, 1) if isinstance(y, torch.Tensor)}, inputs

    def _run(self, copy: Callable[[torch.Tensor], torch.Tensor], incoming: Tensors | None) -> Tensors:
        leaves = {name: copy(x.detach()) for name, x in self.before.items()}
        with Replaying(self.draws) if self.draws else contextlib.nullcontext():
            # The kernel of attention, and so its dropout, may depend on whether a gradient is needed.
            made, inputs = self._forward(leaves, incoming is not None or self.draws is not None)
        if incoming is None:
            return {name: x.detach() for name, x in (made | inputs).items()}
        wanted = {name: leaf for name, leaf in leaves.items() if leaf.requires_grad}
        ends = [(made[name], gradient.to(made[name].dtype)) for name, gradient in incoming.items()]
        found = torch.autograd.grad(
            [y for y, _ in ends], list(wanted.values()), [g for _, g in ends], allow_unused=True
        )
        return {
            f"the gradient of {n}": torch.zeros_like(x) if g is None else g for (n, x), g in zip(wanted.items(), found)
        }


class _InFloat64(TorchDispatchMode):
    """Turns each cast to a narrower float into one to float64. `change` is applied to each new float64 result."""

    def __init__(self, change: Callable[[Any], Any] | None) -> None:
        super().__init__()
        self.change = change

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def widen(value: Any) -> Any:
            if isinstance(value, torch.Tensor) and value.dtype in _WIDER:
                return value.to(_WIDER[value.dtype])
            return _WIDER.get(value, value) if isinstance(value, torch.dtype) else value

        (args, kwargs), change = tree_map(widen, (args, kwargs or {})), self.change
        result = _product(func, args, kwargs) if "_mm" in func.name() else func(*args, **kwargs)
        if change is None or any(returned.alias_info for returned in func._schema.returns):
            return result
        return tree_map(lambda y: change(y) if getattr(y, "dtype", None) == torch.float64 else y, result)


def _product(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Scaled, grouped and quantized products have no float64 kernel."""
    v = with_defaults(func, args, kwargs)
    given = {name: x for name, x in v.items() if isinstance(x, torch.Tensor)}
    quirk = next(quirk for quirk in quirks_of(func.overloadpacket.__name__) if quirk.when(v, given))
    if not quirk.spelled_out:
        return func(*args, **kwargs)
    return quirk.spelled_out(Exact(), tree_map(lambda x: widened(x) if isinstance(x, torch.Tensor) else x, v))[0]


class _Dtypes(TorchDispatchMode):
    """Notes the precisions in which a graph computes."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[torch.dtype] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and is_inexact(result):
            self.seen.add(result.dtype)
        return result
