"""Looks for the smallest snippet that shows a graph's bug. Each trial compiles, so the likeliest cuts come first."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from .cutting import Recording
from .snippet import Snippet, setting_line
from .trials import Trials
from .values import Fill, Input

GROWTH = 3  # of the part around a suspect, from one trial to the next
SMALL_SIZES = (2, 3, 5, 7, 6, 4)  # they differ, so that no two dimensions become one by chance
_RANDOM_AS_EAGER = {"torch._inductor.config.fallback_random": True}
FEW_STEPS = 12  # from here on, single steps are dropped


class Search:
    """It can be stopped at any time: `best` always shows the bug."""

    def __init__(self, forms: list[Snippet], trials: Trials, on_smaller: Callable[[Search], None]) -> None:
        """`forms` are ways to write the whole graph, of which it takes the first that shows the bug."""
        self.forms, self.trials, self.on_smaller = forms, trials, on_smaller
        self.best, self._recording = forms[0], Recording(forms[0])
        self.has_shown, self.phase = False, "steps"
        self.needs: list[str] = []  # the program's settings without which the bug does not show
        self.at_full_size: Snippet | None = None  # if the bug needs some size. At the least one, a race is marginal

    @property
    def recording(self) -> Recording:
        if self._recording.snippet is not self.best:
            self._recording = Recording(self.best)
        return self._recording

    @property
    def is_as_eager(self) -> bool:
        """Whether a right compiler gives eager's results, with which a repro compares."""
        return _RANDOM_AS_EAGER.items() <= self.best.settings.items() or not self.recording.is_random

    def run(self) -> None:
        if not any(map(self._start, self.forms)):
            return
        self._fewer_steps()
        self.phase = "inputs"
        self._plainer()
        self._generated_inputs()
        if not self.is_as_eager:
            self._take([replace(self.best, settings=self.best.settings | _RANDOM_AS_EAGER)])
        self.phase = "sizes"
        self._smaller_sizes()
        if self._fewer_steps():
            self._generated_inputs()

    def _take(self, candidates: Iterable[Snippet | None]) -> bool:
        """Moves to the first candidate that shows the bug."""
        for candidate in candidates:
            if candidate and self.trials.shows(candidate):
                self.best, self.has_shown = candidate, True
                self.on_smaller(self)
                return True
        return False

    def _start(self, whole: Snippet) -> bool:
        """Cuts around the first wrong value. A bug of fusion hides when all values are kept, so then none is."""
        self.best, is_large = whole, len(whole.steps) > FEW_STEPS
        if self.trials.options["status"] != "wrong":  # an exception or a crash may come in either pass
            return self._take([whole, replace(whole, is_backward=True)])
        if is_large and not whole.is_backward and self._take(self._near_the_fault(self.recording.exposed())):
            return True
        if self._take([whole]) and is_large:
            self._take(self._near_the_fault(whole))
        return self.has_shown

    def _near_the_fault(self, snippet: Snippet) -> Iterator[Snippet | None]:
        """Yields growing parts: those that lead to the first wrong value, or follow the last wrong gradient's input."""
        recording, wrong = self.recording, [name.removesuffix(".grad") for name in self.trials.answer(snippet).wrong]
        if not wrong:
            return
        if snippet.is_backward:
            path, outputs = max(map(recording.downstream, wrong), key=lambda steps: steps[:1]), None
        else:
            first = min(wrong, key=lambda name: recording.upstream([name])[-1:])
            path, outputs = recording.upstream([first])[::-1], [first]
        size = GROWTH if snippet.is_backward else 1
        while size < len(path) and (snippet is not self.best or size < len(self.best.steps) // GROWTH):
            yield recording.part(path[:size], outputs)
            size *= GROWTH
        yield recording.part(path, outputs)

    def _fewer_steps(self) -> bool:
        start = self.best
        while len(self.best.steps) > FEW_STEPS and self._take(self._halves()):
            pass
        self._take(self._one_output())
        size = max(1, len(self.best.steps) // 4)
        while self._drop_runs_of(size) or size > 1:
            size = max(1, size // 2)
        for name in [step.name for step in reversed(self.best.steps) if step.name]:
            if name in self.recording.made_by:
                self._take([self.recording.bypassed(self.recording.made_by[name])])
        if others := tuple(step for step in self.best.steps if not step.is_switch):
            self._take([replace(self.best, steps=others)] if others != self.best.steps else [])
        self._take(self._one_output())
        return self.best is not start

    def _halves(self) -> Iterator[Snippet | None]:
        count = len(self.best.steps)
        for start in (0, count - count // 2, count // 4):
            yield self._smaller(self.recording.part(range(start, start + count // 2)))

    def _one_output(self) -> Iterator[Snippet | None]:
        outputs, wrong = self.best.outputs, self.trials.answer(self.best).wrong
        for name in (wrong if wrong and not self.best.is_backward else outputs)[:GROWTH]:
            if outputs and outputs != (name,):
                yield self.recording.part(self.recording.upstream([name]), [name])

    def _drop_runs_of(self, size: int) -> bool:
        """Goes from the end, since what follows the fault is the likeliest not to matter."""
        before = end = len(self.best.steps)
        while end > 0:
            kept = [n for n in range(len(self.best.steps)) if not end - size <= n < end]
            if self._take([self._smaller(self.recording.part(kept))]):
                count = len(self.best.steps)
                self._take(self._one_output())
                end -= count - len(self.best.steps)
            end = min(end - size, len(self.best.steps))
        return len(self.best.steps) < before

    def _smaller(self, candidate: Snippet | None) -> Snippet | None:
        return candidate if candidate and len(candidate.steps) < len(self.best.steps) else None

    def _plainer(self) -> None:
        def without(key: str) -> Callable[[Snippet], Snippet]:
            def rest(given: dict[str, Any]) -> dict[str, Any]:
                return {other: value for other, value in given.items() if other != key}

            return lambda s: replace(s, options=rest(s.options), settings=rest(s.settings))

        def each_input(change: Callable[[Input], Input]) -> Callable[[Snippet], Snippet]:
            return lambda s: replace(s, inputs={name: change(given) for name, given in s.inputs.items()})

        changes = [without(key) for key in self.best.options | self.best.settings if key != "backend"]
        changes += [without("backend")] if callable(self.best.options.get("backend")) else []  # it may call Inductor
        changes += [lambda s: replace(s, first_sizes={}), each_input(lambda x: replace(x, is_parameter=False))]
        changes += [] if self.best.is_backward else [each_input(lambda x: replace(x, requires_grad=False))]
        changes += [each_input(lambda x: replace(x, dynamic=())), each_input(Input.contiguous)]
        changes += [lambda s: replace(s, context=(), steps=tuple(step._replace(context=()) for step in s.steps))]
        self._take_most(changes)
        options = {key: value for key, value in self.best.options.items() if key in ("mode", "dynamic", "options")}
        self.needs = [f"{key}={value!r}" for key, value in options.items()]
        self.needs += ["a first call with other sizes"] if self.best.first_sizes else []
        self.needs += itertools.starmap(setting_line, self.best.settings.items())

    def _take_most(self, changes: list[Callable[[Snippet], Snippet]]) -> None:
        """Makes all the changes at once, or else the most of each half."""
        candidate = functools.reduce(lambda snippet, change: change(snippet), changes, self.best)
        if not self._take([candidate]) and (half := len(changes) // 2):
            self._take_most(changes[:half])
            self._take_most(changes[half:])

    def _generated_inputs(self) -> None:
        def generating(name: str, fill: Fill) -> Callable[[Snippet], Snippet]:
            return lambda s: replace(s, inputs=s.inputs | {name: s.inputs[name].generated(fill)})

        for fill in ("normal", "alike"):
            self._take_most([generating(name, fill) for name in self.best.saved])

    def _smaller_sizes(self) -> None:
        """Tries tiny sizes throughout. Failing that, it bisects each size over the powers of two."""
        sizes = self.recording.sizes()[::-1]
        tiny = {size: small for size, small in zip(sizes, SMALL_SIZES * len(sizes)) if small < size}
        if tiny and self._take([self.recording.resized(tiny)]):
            return
        self.at_full_size, done = self.best, set[int]()
        while size := next((size for size in self.recording.sizes() if size not in done), 0):
            recording, low, high = self.recording, 0, (size - 1).bit_length()
            done.add(size)
            power = min(1, high - 1)
            while low < high:
                candidate = recording.resized({size: 2**power})
                if self._take([candidate]):
                    high = power
                else:
                    low = power + 1
                power = (low + high) // 2
            done.add(2**high)
