"""What a whole ONNX model's outputs are compared with, whichever backend computed them."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import torch

from ..ops.base import Op, Tensors, one_tile
from ..process.failures import require_shape
from ..protocol import NOTHING_COMPARED
from .ort_sessions import ort_session
from .reference import Observed, widened

MAX_DRAWS = 8
NOISE, COARSE_NOISE = 2.0**-18, 2.0**-9  # relative: several roundings in float32, and in float16 or TF32
NOISE_MARGIN = 2
HOPELESS = 20  # an error this many times what two draws gave is not rounding's

Run = Callable[[Callable[[Any], Any]], Tensors]  # takes a function that adds noise to an array


def observed(args: dict[str, Any], inputs: Tensors, outputs: Tensors, backend: str) -> Observed:
    notes = [f"it draws random numbers, so {', '.join(args['random'])} is not compared"] * bool(args["random"])
    outputs = {name: x.cpu() for name, x in outputs.items() if name not in args["random"]}
    if not outputs:
        notes = [f"it draws random numbers: {NOTHING_COMPARED}"]
    feeds, by_node = {name: x.cpu().numpy() for name, x in inputs.items()}, False
    expected: Tensors = {}
    source = "onnxruntime" * bool(outputs)
    has_float16 = any(x.dtype == torch.float16 for x in (*inputs.values(), *outputs.values()))
    if outputs and backend == "onnxruntime":
        with contextlib.suppress(Exception):  # as for a sequence, which only a whole model can hold
            if importlib.util.find_spec("onnx"):
                run, expected, shared, has_float16 = _node_by_node(args["path"], feeds, outputs)
                by_node = True
                source = "onnx" + f" (onnxruntime for {', '.join(sorted(shared))})" * bool(shared)
        remedy = "" if importlib.util.find_spec("onnx") else "; add the package onnx to the stack"
        notes += [f"the reference is the same runtime without optimizations, and shares its kernels{remedy}"] * (
            not by_node
        )
    if outputs and not by_node:
        run = _whole(args["path"], feeds, list(outputs))
        expected = run(_exact)
    for name, seen in outputs.items():
        require_shape(name, seen.shape, expected[name].shape)
        expected[name] = widened(expected[name]) if seen.is_floating_point() else expected[name].to(seen.dtype)

    excused: Tensors = {}
    if outputs and args["rounds"]:
        is_coarse = backend != "onnxruntime" or has_float16
        excused = _moved_by_rounding(run, outputs, expected, args["tolerance"], COARSE_NOISE if is_coarse else NOISE)
        if not by_node and not any(x.is_floating_point() for x in inputs.values()):  # there is nothing to add noise to
            excused |= {name: x != expected[name] for name, x in outputs.items() if not x.is_floating_point()}
    counts = {name: int(mask.sum()) for name, mask in excused.items() if mask.any()}
    notes += [f"{count:,} values of {name} differ, but rounding can explain them" for name, count in counts.items()]
    op = Op(
        _only_a_runtime,
        lambda r, t: tuple(expected.values()),
        one_tile,
        (),
        lambda t, **_: (None, excused),
        noise="none",
    )
    return Observed(op, {}, {}, outputs, tolerance=args["tolerance"], reference=source, notes=notes)


def _moved_by_rounding(run: Run, seen: Tensors, expected: Tensors, tolerance: float, unit: float) -> Tensors:
    """Marks the elements that differ by no more than noise moves the reference, as after quantizing or an argmax."""
    import numpy as np

    rng = np.random.default_rng(0)

    def noisy(x: Any) -> Any:
        return (x * rng.uniform(1 - unit, 1 + unit, x.shape)).astype(x.dtype) if x.dtype.kind == "f" else x

    errors = {name: (x.double() - expected[name].double()).abs().nan_to_num(0, 0, 0) for name, x in seen.items()}
    floats = [name for name, x in seen.items() if x.is_floating_point() and x.numel()]
    limits = {name: tolerance * expected[name].abs().nan_to_num(0, 0, 0).max() for name in floats}
    differing = {name: error > limits.get(name, 0) for name, error in errors.items()}
    left = dict(differing)
    for number in range(MAX_DRAWS):
        if not any(mask.any() for mask in left.values()):
            break
        is_hopeless = number > 0
        for name, drawn in run(noisy).items():
            if drawn.shape == expected[name].shape and left[name].any():
                moved = (drawn.double() - expected[name].double()).abs().nan_to_num(0, 0, 0)
                left[name] = left[name] & (errors[name] > NOISE_MARGIN * moved.max() if name in floats else moved == 0)
                is_hopeless &= name in floats and bool(errors[name].max() > HOPELESS * moved.max())
        if is_hopeless:
            break
    return {name: mask & ~left[name] for name, mask in differing.items()}


def _whole(path: str, feeds: dict[str, Any], names: list[str]) -> Run:
    session = ort_session(path, threads=torch.get_num_threads())

    def run(noisy: Callable[[Any], Any]) -> Tensors:
        import numpy as np

        found = session.run(names, {name: np.asarray(noisy(x)) for name, x in feeds.items()})
        return dict(zip(names, map(torch.from_numpy, found)))

    return run


def _node_by_node(path: str, feeds: dict[str, Any], seen: Tensors) -> tuple[Run, Tensors, set[str], bool]:
    """Returns the run, its outputs, the types of node that it leaves to the runtime, and whether it meets float16.

    A runtime may keep a chain of float16 nodes in float32. Both ways are right, so the nearer one is the reference.
    """
    from .onnx_nodes import Interpreter

    interpreter, names = Interpreter(path), list(seen)

    def run(noisy: Callable[[Any], Any], widens: bool = False) -> Tensors:
        return dict(zip(names, map(torch.tensor, interpreter.run(feeds, names, noisy, widens))))

    def distance(way: tuple[Run, Tensors]) -> float:
        return sum(float((seen[name].double() - x.double()).abs().nan_to_num(0).sum()) for name, x in way[1].items())

    ways: list[tuple[Run, Tensors]] = [(run, run(_exact))]
    if interpreter.has_float16:
        with contextlib.suppress(Exception):  # as when a subgraph declares its types
            ways = sorted([(functools.partial(run, widens=True), run(_exact, widens=True)), *ways], key=distance)
    has_float16 = interpreter.has_float16 or any(x.dtype == torch.float16 for x in seen.values())
    return *ways[0], interpreter.left_to_the_runtime, has_float16


def _exact(x: Any) -> Any:
    return x


def _only_a_runtime(t: Tensors) -> Any:
    raise NotImplementedError("torch does not run a model")
