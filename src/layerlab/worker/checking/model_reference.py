"""Checks the outputs of a whole ONNX model, whichever backend computed them."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from ..ops.base import Tensors
from ..process.failures import require_shape
from ..protocol import NOTHING_COMPARED
from .comparison import MARGIN, Comparison, Witness
from .ort_sessions import ort_session
from .rounding import Precision
from .verdict import Verdict

MAX_DRAWS = 8
NOISE, COARSE_NOISE = 2.0**-18, 2.0**-9  # relative: several roundings in float32, and in float16 or TF32
NOISE_MARGIN = 2
HOPELESS = 20  # an error this many times what two witnesses gave is not rounding's, so no more are computed


class _Model(NamedTuple):
    name: str
    run: Callable[[Callable[[Any], Any]], Tensors]  # takes a function that adds noise to an array
    exact: Tensors
    has_float16: bool = False


def check_model(args: dict[str, Any], inputs: Tensors, outputs: Tensors, backend: str) -> Verdict:
    seen = {name: x.cpu() for name, x in outputs.items() if name not in args["random"]}
    if not seen:
        return Verdict(remarks=[f"it draws random numbers: {NOTHING_COMPARED}"])
    verdict, feeds = Verdict(), {name: x.cpu().numpy() for name, x in inputs.items()}
    if args["random"]:
        verdict.remarks.append(f"it draws random numbers, so {', '.join(args['random'])} is not compared")
    has_onnx, by_node = importlib.util.find_spec("onnx"), None
    if backend == "onnxruntime" and has_onnx:
        with contextlib.suppress(Exception):  # as for a sequence, which only a whole model can hold
            by_node = _node_by_node(args["path"], feeds, seen)
    model = by_node or _whole(args["path"], feeds, list(seen))
    has_float16 = model.has_float16 or any(x.dtype == torch.float16 for x in (*inputs.values(), *seen.values()))
    noisy = _with_noise(model, COARSE_NOISE if has_float16 or backend != "onnxruntime" else NOISE)
    takes_noise = by_node or any(x.is_floating_point() for x in inputs.values())

    def witnesses(name: str, x: torch.Tensor, exact: torch.Tensor) -> Iterator[Witness]:
        """They show where rounding crosses a step, as of quantizing or an argmax. `tolerance` alone makes right."""
        if not takes_noise and not x.is_floating_point():
            yield Witness({name: x}, decides=False)
        for number in range(MAX_DRAWS):
            moved = noisy(number)[name]
            yield Witness({name: moved}, NOISE_MARGIN if x.is_floating_point() else 2**63, decides=False)
            is_comparable = number and x.is_floating_point() and moved.shape == x.shape
            if is_comparable and _distance(x, exact).max() > HOPELESS * _distance(moved, exact).max():
                return

    for name, x in seen.items():
        require_shape(name, x.shape, model.exact[name].shape)
        exact = model.exact[name].to(torch.float64 if x.is_floating_point() else x.dtype)
        precision = Precision(0.0, 0.0, args["tolerance"] / MARGIN)
        comparison = Comparison({name: x}, precision, "tensor" if x.is_floating_point() else "element")
        verdict.tallies |= comparison.add({name: exact}, witnesses(name, x, exact) if args["rounds"] else ()).tallies
    verdict.references.append(model.name)
    if backend == "onnxruntime" and not by_node:
        remedy = "" if has_onnx else "; add the package onnx to the stack"
        verdict.leave_undecided(
            f"the reference is the same runtime without optimizations, and shares its kernels{remedy}"
        )
    return verdict


def _with_noise(model: _Model, unit: float) -> Callable[[int], Tensors]:
    """Returns the model's outputs under random relative errors of this size, by the number of the draw."""
    import numpy as np

    rng = np.random.default_rng(0)

    def noisy(x: Any) -> Any:
        return (x * rng.uniform(1 - unit, 1 + unit, x.shape)).astype(x.dtype) if x.dtype.kind == "f" else x

    return functools.cache(lambda number: model.run(noisy))


def _whole(path: str, feeds: dict[str, Any], names: list[str]) -> _Model:
    import numpy as np

    session = ort_session(path, threads=torch.get_num_threads())

    def run(noisy: Callable[[Any], Any]) -> Tensors:
        found = session.run(names, {name: np.asarray(noisy(x)) for name, x in feeds.items()})
        return dict(zip(names, map(torch.from_numpy, found)))

    return _Model("onnxruntime", run, run(lambda x: x))


def _node_by_node(path: str, feeds: dict[str, Any], seen: Tensors) -> _Model:
    """A runtime may keep a chain of float16 nodes in float32. Both ways are right, so the nearer is the reference."""
    from .onnx_nodes import Interpreter

    interpreter, names = Interpreter(path), list(seen)

    def model(widens: bool) -> _Model:
        def run(noisy: Callable[[Any], Any]) -> Tensors:
            return dict(zip(names, map(torch.tensor, interpreter.run(feeds, names, noisy, widens))))

        exact, shared = run(lambda x: x), ", ".join(sorted(interpreter.left_to_the_runtime))
        return _Model(f"onnx (onnxruntime for {shared})" if shared else "onnx", run, exact, interpreter.has_float16)

    ways = [model(widens=False)]
    if interpreter.has_float16:
        with contextlib.suppress(Exception):  # as when a subgraph declares its types
            both = [model(widens=True), *ways]
            ways = sorted(both, key=lambda way: sum(float(_distance(seen[n], way.exact[n]).sum()) for n in names))
    return ways[0]


def _distance(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a.double() - b.double()).abs().nan_to_num(0)
