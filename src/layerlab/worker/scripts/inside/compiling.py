"""Wraps torch.compile: to apply the case's settings, to find steps, and to keep an observer out of Dynamo's way."""

from __future__ import annotations

import functools
import importlib
import itertools
import threading
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ..journal import CalledCompiled
from ..settings import Settings
from . import caught
from .observer import Observer
from .replacing import replace
from .steps import Steps, is_compiling

_calling = threading.local()


def options_in_force() -> dict[str, Any]:
    """What torch.compile was given for the innermost compiled function that this thread is in."""
    return {key: value for key, value in getattr(_calling, "options", {}).items() if value is not None}


def watch(settings: Settings, steps: Steps, observer: Observer) -> None:
    real, switches, uncompiled = torch.compile, settings.switches, settings.uncompiled
    note_first_call = functools.cache(lambda: observer.journal.add(CalledCompiled()))

    @functools.cache
    def leave_out_graphs() -> None:
        around_the_compiler(lambda number, _, module, compile: module.forward if number in uncompiled else compile())

    @functools.wraps(real)
    def compile(model: Any = None, *args: Any, **options: Any) -> Any:
        if model is None:
            return functools.partial(compile, **options)
        if switches.get("compile") is False:
            return model
        observer.watch_graphs()
        if uncompiled:
            leave_out_graphs()
        compiled = real(model, *args, **(options := _changed(options, switches)))
        observer.process.has_compiled = True
        if isinstance(compiled, torch.nn.Module):
            compiled.forward = watched(compiled.forward, model, options)
        return watched(compiled, model, options) if isinstance(compiled, type(compile)) else compiled

    def watched(function: Any, model: Any, options: dict[str, Any]) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if is_compiling():
                return function(*args, **kwargs)
            note_first_call()
            steps.begin(function)
            outer, _calling.options = getattr(_calling, "options", {}), options
            try:
                with caught.paused(), steps.hooks_hidden():
                    result = observer.call_compiled(model, function, args, kwargs)
            finally:
                _calling.options = outer
            steps.end(function)
            return result

        return call

    replace(torch, "compile", compile)


def around_the_compiler(surround: Callable[..., Any]) -> None:
    """`surround` gets each graph's number, its function's code, its module, and a function that compiles it."""
    owner, numbers = importlib.import_module("torch._dynamo.output_graph").OutputGraph, itertools.count(1)
    real = owner.call_user_compiler

    def call_user_compiler(output: Any, module: Any, *rest: Any, **options: Any) -> Any:
        return surround(next(numbers), output.root_tx.f_code, module, lambda: real(output, module, *rest, **options))

    owner.call_user_compiler = call_user_compiler


def _changed(options: dict[str, Any], switches: Mapping[str, Any]) -> dict[str, Any]:
    options = options | {key: switches[key] for key in switches.keys() & {"dynamic"}}
    if "compile" in switches:
        options["mode"] = None if switches["compile"] is True else switches["compile"]
    if switches.get("compile_options"):
        from ...backends.compiler import configure

        configure(switches["compile_options"])
    if switches.get("compile_backend", "inductor") != "inductor":
        options |= {"backend": switches["compile_backend"], "mode": None, "options": None}
    return options
