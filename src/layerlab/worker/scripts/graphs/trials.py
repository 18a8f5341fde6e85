"""Compiles and checks snippets. Each answer is written down, so that a new run can go on after a crash."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import json
import linecache
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ...process.failures import classify, message
from ...protocol import ShrinkOptions
from . import reading
from .snippet import Snippet, setting_line

_CACHE = "torch._inductor.config.fx_graph_cache"  # it would serve a graph that another trial compiled for other sizes
REPEATS = 3  # calls that must agree, so that a race neither passes nor shows by luck


class Wrong(NamedTuple):
    """A result that the check of compiled graphs rejects."""

    tensor: torch.Tensor
    is_gradient: bool  # then `tensor` is the input whose gradient it is
    severity: str
    tolerance: float  # lies between the errors of rounding and the one that was seen


class Answer(NamedTuple):
    state: str  # "shows", "passes", or "other": it is invalid, was not checked, or fails in another way
    wrong: Sequence[str] = ()  # expressions, such as x.grad
    tolerance: float = 0.0
    compared: str = ""  # what a repro is to compare with eager's, within that tolerance


class OutOfTime(BaseException):
    """No handler of a trial's or the compiler's errors may catch it."""


# Makes a call, and returns its result and what is wrong in its graphs, or None if they were not all checked.
Check = Callable[[Callable[[], Any]], "tuple[Any, list[Wrong] | None]"]


class Trials:
    def __init__(self, options: ShrinkOptions, compile: Callable[..., Any], check: Check) -> None:
        self.options, self.compile, self.check, self.deadline = options, compile, check, options["deadline"]
        self._path, self._numbers = os.path.join(options["folder"], "trials"), itertools.count()
        self._flags = reading.flags()
        self._answers: dict[str, Answer] = {}
        self._error: list[str] | None = None  # what the first snippet that raised an exception said
        with contextlib.suppress(FileNotFoundError), open(self._path) as lines:
            for key, answer, self._error in map(json.loads, lines):
                self._answers[key] = Answer(*answer)

    @property
    def count(self) -> int:
        return len(self._answers)

    def shows(self, snippet: Snippet) -> bool:
        return self.answer(snippet).state == "shows"

    def answer(self, snippet: Snippet, label: str = "") -> Answer:
        """`label` tells apart trials of one snippet that differ in something else."""
        if (key := _key(snippet, label)) not in self._answers:
            if time.time() > self.deadline:
                raise OutOfTime
            self._note(key, Answer("other"))
            with self._applied(snippet):
                self._note(key, self._tried(snippet, key))
        return self._answers[key]

    def has_tried(self, snippet: Snippet, label: str = "") -> bool:
        return _key(snippet, label) in self._answers

    def _note(self, key: str, answer: Answer) -> None:
        self._answers[key] = answer
        with open(self._path, "a") as file:
            file.write(json.dumps([key, answer, self._error]) + "\n")

    def _tried(self, snippet: Snippet, key: str) -> Answer:
        # Dynamo remembers shapes by the function's file, and would make a second one dynamic.
        text, file = snippet.definitions(), f"snippet_{next(self._numbers)}.py"
        linecache.cache[file] = (0, None, text.splitlines(True), file)
        scope = {**snippet.scope, "saved": snippet.saved, "__name__": "__main__"}
        try:
            exec(compile(text, file, "exec"), scope)
            exec("\n".join([*snippet.first_calls, "run(f)"]), scope | {"compiled": scope["f"]})
            _wait_for_the_gpu()
            if "empty" in str(snippet.steps) and reads_unwritten_memory(lambda: scope["run"](scope["f"])):
                return Answer("other")
        except Exception as error:
            _exit_if_fatal(error)
            return Answer("other")
        crashed = Answer("shows" if self.options["status"] == "crash" else "other")
        self._note(key, crashed)  # this stands if the process dies
        try:
            scope["compiled"] = self.compile(scope["f"], **snippet.options)
            exec("\n".join(snippet.first_calls), scope)
            call = functools.partial(scope["run"], scope["compiled"])
            first, later = self._checked(call, snippet), (self._checked(call, snippet) for _ in range(REPEATS - 1))
            return first if first.state == "other" or all(a.state == first.state for a in later) else Answer("other")
        except Exception as error:
            _exit_if_fatal(error)
            return Answer("shows" if self.options["status"] != "wrong" and self._is_the_error(error) else "other")

    def _checked(self, call: Callable[[], dict[str, Any]], snippet: Snippet) -> Answer:
        values, found = self.check(call)
        _wait_for_the_gpu()
        if not found:
            return Answer("other" if found is None else "passes")
        found = [
            wrong
            for wrong in found
            if wrong.is_gradient == self.options["is_backward"]
            and (wrong.severity != "imprecise" or self.options["is_imprecise"])
        ]
        if not found or self.options["status"] != "wrong":
            return Answer("other")
        named = {name + ".grad" * w.is_gradient: w for w in found for name, x in values.items() if x is w.tensor}
        if not named:  # it lies before a graph break, so the repro compares every result
            leaves = [f"{name}.grad" for name, given in snippet.inputs.items() if given.requires_grad]
            every = leaves if snippet.is_backward else snippet.outputs
            return Answer("shows", (), found[0].tolerance, ", ".join(every))
        first = next(iter(named.values()))  # the bug may be that several results have become this one tensor
        return Answer(
            "shows", list(named), first.tolerance, ", ".join(n for n, w in named.items() if w.tensor is first.tensor)
        )

    def _is_the_error(self, error: BaseException) -> bool:
        """Whether it is the exception that the whole graph raised, but for sizes and the names of nodes."""
        if type(error).__name__ != (self.options["exception"] or "").rpartition(".")[2]:
            return False
        while inner := getattr(error, "inner_exception", None):
            error = inner
        words = re.findall(r"\b[A-Za-z]{3,}\b", str(error).strip().partition("\n")[0])[:6]
        self._error = self._error or [type(error).__name__, *words]
        return self._error == [type(error).__name__, *words]

    @contextlib.contextmanager
    def _applied(self, snippet: Snippet) -> Iterator[None]:
        """Gives each flag the snippet's value, or else its default, as in a new process."""
        defaults = {name: default for name, (value, default) in self._flags.items() if value != default}
        wanted = defaults | snippet.settings | ({_CACHE: False} if _CACHE in self._flags else {})
        try:
            _set(wanted)
            yield
        finally:
            _set({name: self._flags[name][0] for name in wanted})

    def has_flag(self, name: str, value: Any) -> bool:
        """Whether this release has the flag, and setting it to this value would change it."""
        return name in self._flags and self._flags[name][0] != value


def reads_unwritten_memory(run: Callable[[], dict[str, Any]]) -> bool:
    """Dropping a write may leave a part of torch.empty in a result, which then looks wrong under any compiler."""

    class Filling(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **kwargs or {})
            return result.fill_(value) if "empty" in func.__name__ else result

    results = []
    for value in (0, 1):  # noqa: B007
        with Filling():
            results.append([x for x in run().values() if isinstance(x, torch.Tensor)])
    return not all(torch.allclose(a, b, 1e-2, 1e-4, equal_nan=True) for a, b in zip(*results))


def _key(snippet: Snippet, label: str) -> str:
    return hashlib.sha256((label + snippet.script(None, 0)).encode()).hexdigest()


def _set(flags: dict[str, Any]) -> None:
    exec("\n".join(itertools.starmap(setting_line, flags.items())), {"torch": torch})


def _wait_for_the_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _exit_if_fatal(error: Exception) -> None:
    """After a CUDA fault, only a new process can go on."""
    if classify(message(error)) == "crash":
        os._exit(1)
