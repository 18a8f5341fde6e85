"""Finds the stage and the pass of the compiler with which a small snippet's bug starts, and options that avoid it."""

from __future__ import annotations

import contextlib
import importlib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from .snippet import Snippet
from .trials import Trials

_STAGES = {"dynamo": "eager", "aot_autograd": "aot_eager"}
MAX_BISECTING = 28  # trials
_INDUCTOR = "torch._inductor.config"
# Options of Inductor that each turn off one optimization, by what they keep of its speed: the most first.
_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(["joint_graph_constant_folding", "pattern_matcher", "comprehensive_padding"], False),
    **dict.fromkeys(["shape_padding", "inplace_buffers", "allow_buffer_reuse", "loop_ordering_after_fusion"], False),
    **dict.fromkeys(["triton.mix_order_reduction", "triton.persistent_reductions", "split_reductions"], False),
    **dict.fromkeys(["triton.coalesce_tiling_analysis", "epilogue_fusion", "layout_optimization"], False),
    "emulate_precision_casts": True,
    "cpp.enable_tiling_heuristics": False,
    "cpp.simdlen": 1,
    "max_fusion_size": 1,
}


def stage_of(snippet: Snippet, trials: Trials) -> str | None:
    """None for a backend of the user's own, or if an earlier stage fails in another way."""
    backend = snippet.options.get("backend", "inductor")
    if backend not in ("inductor", *_STAGES.values()):
        return None
    for stage, earlier in _STAGES.items():
        options = {"backend": earlier} | {key: snippet.options[key] for key in snippet.options.keys() & {"dynamic"}}
        if (state := trials.answer(replace(snippet, options=options)).state) != "passes":
            return stage if state == "shows" else None
    return "inductor"


def pass_of(snippet: Snippet, trials: Trials) -> tuple[str, str] | None:
    """Returns the part of the compiler and the step within it, as torch's own bisector names them from 2.6 on."""
    if trials.has_tried(snippet, "bisecting 0"):
        return None  # the bisector counts within one process, so it cannot go on after a crash
    states = list[str]()
    with contextlib.suppress(Exception):
        bisector = importlib.import_module("torch._inductor.compiler_bisector").CompilerBisector

        def passes() -> bool:
            if len(states) == MAX_BISECTING:  # it goes round and round if no part of the compiler is at fault alone
                raise RuntimeError
            state = trials.answer(snippet, f"bisecting {len(states)}").state
            states.append("passes" if state == "other" and bisector.get_backend().endswith("crossref") else state)
            return states[-1] == "passes"

        try:
            found = bisector.do_bisect(passes)
        finally:
            bisector.bisection_enabled = False
        if found and found.subsystem and "other" not in states:
            return found.subsystem, found.debug_info or ""
    return None


def operator_of(at_fault: tuple[str, str] | None) -> str | None:
    """The bisector names a node, such as add_3."""
    name = re.sub(r"(_default)?(_\d+)?$", "", at_fault[1]) if at_fault and at_fault[0] == "lowerings" else ""
    return name if name.islower() and hasattr(torch.ops.aten, name) else None


def tried_options(
    snippet: Snippet, trials: Trials, at_fault: tuple[str, str] | None
) -> Iterator[tuple[str, Any, bool]]:
    """Yields options of Inductor, the narrowest first, each with its value and whether the snippet passes with it."""
    part, step = at_fault or ("", "")
    options: dict[str, Any] = {"disabled_passes": step} if part.endswith("_passes") and step.isidentifier() else {}
    options |= {name: value for name, value in _OPTIONS.items() if part == f"inductor_{name}"}
    own = (name.removeprefix(f"{_INDUCTOR}.") for name, value in snippet.settings.items() if value is True)
    options |= dict.fromkeys(own, False) | _OPTIONS
    on_gpu = any(given.is_tensor and given.value.is_cuda for given in snippet.inputs.values())
    for name, value in options.items():
        if trials.has_flag(f"{_INDUCTOR}.{name}", value) and not name.startswith("cpp." if on_gpu else "triton."):
            changed = replace(snippet, settings=snippet.settings | {f"{_INDUCTOR}.{name}": value})
            yield name, value, trials.answer(changed).state == "passes"
