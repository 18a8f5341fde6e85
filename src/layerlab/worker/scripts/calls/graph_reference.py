"""Judges a compiled graph against the same graph in float64, allowing for what eager itself loses."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from ...checking.check import WEAK_TOLERANCE
from ...checking.pieces import MARGIN
from ...checking.reference import is_inexact, widened
from ...checking.rounding import HALF_UNITS, Precision, Rounded
from ...operators.reruns import without_libraries
from ...ops.base import Tensors
from ...protocol import GROSS_ERROR, WEAK_CHECK
from ...watching import surroundings, tensors
from .comparing import TOO_LARGE, NotChecked, cpu_product_unit, device_of

NORM_MARGIN = 4  # healthy compiled gradients lie up to 1.4 times as far from float64 as eager's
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

    def compare(self, seen: Tensors, incoming: Tensors | None) -> dict[str, Any]:
        """`seen` holds the outputs and the inputs after the call or, with `incoming`, the gradients."""
        self._require_checkable(seen)
        with torch.random.fork_rng([torch.cuda.current_device()] if self.device == "cuda" else []):
            states, dtypes = _random_states(self.device), _Dtypes()
            with dtypes:
                eager = self._run(torch.clone, incoming)
            if states != _random_states(self.device):
                raise NotChecked("compiled graphs that draw random numbers, as dropout does")
            with without_libraries(), _InFloat64():
                exact = self._run(lambda x: widened(x).clone(), incoming)
            precision = self._precision(dtypes.seen)
            errors = {
                name: _Errors(x, exact[name], precision.result)
                for name, x in seen.items()
                if name in exact
                and not (name in self.before and all(is_same(y, self.before[name]) for y in (x, eager[name])))
            }
            doubtful = dict(errors)
            for draw in self._draws(eager, precision, incoming):
                for name, one in doubtful.items():
                    one.allow_for(draw[name])
                if not (doubtful := {name: one for name, one in doubtful.items() if one.is_wrong}):
                    break
            if not doubtful and any(one.is_far for one in errors.values()):
                self.check_eagerly(lambda: self._run(torch.clone, incoming))
        if not doubtful:
            weak = sum(one.exact.numel() for one in errors.values() if one.is_weak)
            share = 1 - weak / sum(one.exact.numel() for one in errors.values()) if weak else 1.0
            notes = [f"rounding alone moves some of its results {WEAK_CHECK}"] if weak else []
            return {"wrong": [], "notes": notes, "decided_share": share}
        (name, first), *others = sorted(doubtful.items(), key=lambda pair: pair[1].severity == "imprecise")
        text = f"{name}: {first.in_words(eager[name])}" + f". {len(others)} more results are wrong" * bool(others)
        return {"wrong": [{"severity": first.severity}], "message": text, "notes": [], "decided_share": 1.0}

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

    def _precision(self, dtypes: set[torch.dtype]) -> Precision:
        tf32 = device_of(self.device).has_tf32 and surroundings.tf32_switches()
        may_use_tf32 = tf32 and (tf32["matmul_tf32"] or (tf32["tf32"] and "conv" in self.module.code.lower()))
        least = HALF_UNITS.get(self.autocast, cpu_product_unit() if self.device == "cpu" else 0.0)
        return Precision.of(dtypes - {torch.float64} or dtypes, bool(may_use_tf32), least)

    def _draws(self, eager: Tensors, precision: Precision, incoming: Tensors | None) -> Iterator[Tensors]:
        yield eager
        rounded = Rounded(precision, False, self.device)

        def moved(x: torch.Tensor) -> torch.Tensor:
            unit = max(precision.wide, HALF_UNITS.get(x.dtype, 0.0))
            return rounded.nudged(x.double(), unit, 0.0).to(x.dtype) if x.is_floating_point() else x.clone()

        for _ in range(MAX_DRAWS - 1):
            with contextlib.suppress(RuntimeError, IndexError):  # a moved value may leave an operator's domain
                yield self._run(moved, incoming)

    def _run(self, copy: Callable[[torch.Tensor], torch.Tensor], incoming: Tensors | None) -> Tensors:
        is_differentiated = incoming is not None
        leaves = {name: copy(x.detach()) for name, x in self.before.items()}
        casting = torch.autocast(self.device, self.autocast, self.autocast is not None, cache_enabled=False)
        with torch.set_grad_enabled(self.has_grad), casting:
            for name, leaf in leaves.items():
                leaf.requires_grad_(is_differentiated and self.given[name].requires_grad)
            own = {name: x if self.given[name].is_leaf else x.clone() for name, x in leaves.items()}
            names = [node.target for node in self.module.graph.nodes if node.op == "placeholder"]
            args = tuple(own.get(name, arg) for name, arg in zip(names, self.args))
            outputs = torch.func.functional_call(self.module, {n: x for n, x in own.items() if n not in names}, args)
        made = {f"output {n}": y for n, y in enumerate(outputs, 1) if isinstance(y, torch.Tensor)}
        if incoming is None:
            return {name: x.detach() for name, x in (made | own).items()}
        wanted = {name: leaf for name, leaf in leaves.items() if leaf.requires_grad}
        ends = [(made[name], gradient.to(made[name].dtype)) for name, gradient in incoming.items()]
        found = torch.autograd.grad(
            [y for y, _ in ends], list(wanted.values()), [g for _, g in ends], allow_unused=True
        )
        return {
            f"the gradient of {n}": torch.zeros_like(x) if g is None else g for (n, x), g in zip(wanted.items(), found)
        }


class _Errors:
    """How far one result lies from float64, and how far it may: at its worst element, and as a norm."""

    def __init__(self, seen: torch.Tensor, exact: torch.Tensor, unit: float) -> None:
        self.seen, self.exact, self.unit = seen, exact, unit
        self.own = self._of(seen)
        size = exact.abs().double().nan_to_num(0, 0, 0)
        self.largest, self.norm = (float(size.max()), float(size.norm())) if size.numel() else (0.0, 0.0)
        is_rounded = is_inexact(seen)
        floor = unit * is_rounded
        tiny = torch.finfo(seen.dtype).tiny if is_rounded else 0.0
        self.allowed = [max(floor * self.largest, tiny), max(floor * self.norm, tiny * size.numel() ** 0.5), 0.0]

    @property
    def is_wrong(self) -> bool:
        worst, norm, not_finite = self.own
        is_lost = not_finite and not self.allowed[2]
        return bool(is_lost or worst > MARGIN * self.allowed[0] or norm > NORM_MARGIN * self.allowed[1])

    @property
    def is_far(self) -> bool:
        """A float64 result that is not finite counts too, since that kernel may share a fault with the others."""
        is_lost = bool(self.own[2]) or not bool(self.exact.isfinite().all())
        return is_lost or self.own[1] > max(GROSS_ERROR, MARGIN * self.unit) * self.norm

    @property
    def is_weak(self) -> bool:
        """Whether both of its limits are so wide that only gross errors would show."""
        worst, norm = MARGIN * self.allowed[0], NORM_MARGIN * self.allowed[1]
        return self.norm > 0 and worst > WEAK_TOLERANCE * self.largest and norm > WEAK_TOLERANCE * self.norm

    @property
    def severity(self) -> str:
        is_gross = self.own[0] > GROSS_ERROR * self.largest or not is_inexact(self.seen)
        return "not_finite" if self.own[2] and not self.allowed[2] else "gross" if is_gross else "imprecise"

    def allow_for(self, drawn: torch.Tensor) -> None:
        self.allowed = list(map(max, self.allowed, self._of(drawn)))

    def in_words(self, eager: torch.Tensor) -> str:
        if self.seen.shape != self.exact.shape:
            return f"its shape is {list(self.seen.shape)}, not {list(self.exact.shape)}"
        errors = self._errors(self.seen).nan_to_num(torch.inf, torch.inf)
        index = [int(one) for one in (errors == errors.max()).nonzero()[0]]
        seen, exact, uncompiled = (f"{x[tuple(index)].item():.6g}" for x in (self.seen, self.exact, eager))
        return f"at {index} the compiled code gives {seen}, where eager gives {uncompiled} and float64 {exact}"

    def _errors(self, values: torch.Tensor) -> torch.Tensor:
        wide = self.exact.dtype if is_inexact(self.exact) else torch.float64
        exact = self.exact.to(wide)
        return (values.to(exact.device, wide) - exact).abs().masked_fill(~exact.isfinite(), 0)

    def _of(self, values: torch.Tensor) -> list[float]:
        """The largest error, the errors' norm, and how many values are not finite but should be."""
        if values.shape != self.exact.shape:
            return [torch.inf, torch.inf, 0.0]
        errors = self._errors(values)
        finite = errors.nan_to_num(0, 0, 0)
        if not errors.numel():
            return [0.0, 0.0, 0.0]
        return torch.stack([finite.max(), finite.norm(), (~errors.isfinite()).sum().double()]).tolist()


class _InFloat64(TorchDispatchMode):
    """Turns each cast to a narrower float into one to float64."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def widen(value: Any) -> Any:
            if isinstance(value, torch.Tensor) and value.dtype in _WIDER:
                return value.to(_WIDER[value.dtype])
            return _WIDER.get(value, value) if isinstance(value, torch.dtype) else value

        return func(*tree_map(widen, args), **tree_map(widen, kwargs or {}))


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


def _random_states(device: str) -> list[list[int]]:
    return [torch.get_rng_state().tolist(), torch.cuda.get_rng_state().tolist() if device == "cuda" else []]
