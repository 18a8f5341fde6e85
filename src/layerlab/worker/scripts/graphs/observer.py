"""Runs a program up to the call of a graph that is at fault, shrinks the graph there, and ends the program.

So the graph has its real inputs, backend, flags and custom operators, and none of them has to be saved.
"""

from __future__ import annotations

import contextlib
import copy
import inspect
import json
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ...checking.verdict import Tally, Verdict
from ...protocol import GRAPH_FINDING_FILE, MAX_SAVED_BYTES, GraphFinding, GraphRepro, ShrinkOptions
from ..calls import graph_reference
from ..calls.checker import Checker
from ..calls.graph_calls import GraphCalls, file_name
from ..calls.judging import Seen
from ..calls.watcher import Graph
from ..inside import compiling
from ..inside.process import Process
from . import causes, reading
from .search import Search
from .snippet import Snippet, substituted
from .trials import OutOfTime, Trials, Wrong

SEARCH_SHARE = 0.7  # of the time. The rest is for the cause and the options
MAX_HANDED_OVER = 40  # steps. A larger snippet would give away much of the user's model
MAX_CURES = 2
_GRADIENT = "the gradient of "


class GraphShrinker(Checker):
    """It checks only its own snippets, by the check that found the graph wrong."""

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.task: ShrinkOptions = process.settings.options["graph"]
        self._is_shrinking = False
        self._labelled: dict[str, torch.Tensor] = {}
        self._judged: list[tuple[Seen, list[Verdict]]] = []
        self._repros: dict[str, GraphRepro] = {}
        self._finding = GraphFinding(of=0, operations=[], repros=[], cures=[], no_help=[], trials=0, is_done=False)

    def start(self) -> None:
        super().start()
        self.step_aside()  # the program's operators are not watched

    def finish(self) -> None:
        """There is no coverage to report."""

    def call(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        return func(*args, **kwargs)

    def _compiled(self, number: int, code: Any, module: Any, compile: Callable[[], Any]) -> Any:
        """The graphs before the one at fault are compiled as they were, since that decides which graphs follow."""
        if self._is_shrinking:
            return super()._compiled(number, code, module, compile)
        untouched, sizes = torch.fx.GraphModule(module, copy.deepcopy(module.graph)), list[list[int]]()
        if number != self.task["number"] or file_name(untouched) != self.task["file"]:
            return compile()
        compiled = compile() if self.task["call"] > 1 else untouched

        def call(*args: Any) -> Any:
            sizes.append([size for x in args for size in getattr(x, "shape", [x] * isinstance(x, int))])
            if len(sizes) >= self.task["call"] and self._is_the_first_process():
                self._shrink(untouched, args, {now: first for now, first in zip(sizes[-1], sizes[0]) if now != first})
                self.process.stop()
            return compiled(*args)

        return call

    def call_graph(self, graph: Graph, compiled: Callable[..., Any], args: Any) -> Any:
        outputs = super().call_graph(graph, compiled, args)
        self._labelled |= graph_reference.inputs_of(graph.module, args)
        self._labelled |= {f"output {number}": y for number, y in enumerate(outputs, 1)}
        return outputs

    def judge(self, seen: Seen) -> None:
        def compare() -> Verdict:
            verdicts.append(seen.compare())
            return verdicts[-1]

        if seen.name == "the graph":
            self._judged.append((seen, verdicts := list[Verdict]()))
            super().judge(replace(seen, compare=compare))

    def _check_call(self, call: Callable[[], Any]) -> tuple[Any, list[Wrong] | None]:
        self._judges.clear()
        self._start_judging()  # a judge checks a call only so often
        self._graph_calls, self._labelled, self._judged = GraphCalls(self), {}, []
        result, found = call(), list[Wrong]()
        for seen, verdicts in self._judged:
            if seen.entry.is_wrong and not verdicts:  # a shape is wrong
                found += [Wrong(y, False, "gross", 0) for y in seen.outputs]
            for label, tally in verdicts[0].wrong.items() if seen.entry.is_wrong and verdicts else ():
                tensor = self._labelled.get(label.removeprefix(_GRADIENT), torch.empty(0))
                found.append(Wrong(tensor, label.startswith(_GRADIENT), tally.severity, _between(tally)))
        is_checked = self._judged and all(verdicts for _, verdicts in self._judged)
        return result, found if found or is_checked else None

    def _is_the_first_process(self) -> bool:
        """Of several ranks or workers that reach the graph, one shrinks it."""
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.join(self.process.settings.folder, "shrinking"))
            return True
        return False

    def _shrink(self, module: Any, args: Any, first_sizes: dict[int, int]) -> None:
        self._is_shrinking, finding = True, self._finding
        trials = Trials(self.task, inspect.unwrap(torch.compile), self._check_call)
        try:
            forms = reading.forms(module, args, compiling.options_in_force(), self.task["is_backward"], first_sizes)
            finding["of"] = len(forms[0].steps)
            with torch.inference_mode(False), torch.enable_grad(), contextlib.ExitStack() as stack:
                for device in ["cpu", "cuda"][: 1 + torch.cuda.is_initialized()]:
                    stack.enter_context(torch.autocast(device, enabled=False))
                self._explain(forms, trials)
        except OutOfTime:
            finding["is_cut_short"] = True
        except Exception as error:
            finding["failure"] = f"layerlab itself failed with {type(error).__name__}"  # its text may hold data
        finding["is_done"] = True
        self._save(trials)

    def _explain(self, forms: list[Snippet], trials: Trials) -> None:
        finding, search = self._finding, Search(forms, trials, self._hand_over)
        trials.deadline -= (trials.deadline - self.task["began"]) * (1 - SEARCH_SHARE)
        try:
            search.run()
        except OutOfTime:
            finding["is_cut_short"] = True
        finding["seconds"], trials.deadline = round(time.time() - self.task["began"], 1), self.task["deadline"]
        if not search.has_shown:
            if self.task["status"] == "crash" and trials.has_tried(forms[-1]):
                self._hand_over(search)  # corrupt memory may crash the repro as it exits
            elif not finding.get("is_cut_short"):
                finding["failure"] = "it does not show the bug when it is compiled alone"
            return
        if self.task["status"] == "crash":  # an earlier trial's corrupt memory could put the blame on any stage
            return
        best, finding["needs"] = search.at_full_size or search.best, search.needs
        self.process.show("looking for the compiler's stage and pass")
        finding["stage"] = causes.stage_of(best, trials)
        self._save(trials)
        if finding["stage"] == "inductor":
            finding["at_fault"] = causes.pass_of(best, trials)
            finding["operator"] = causes.operator_of(finding["at_fault"])
            for name, value, cures in causes.tried_options(best, trials, finding["at_fault"]):
                (finding["cures"] if cures else finding["no_help"]).append((name, value))
                self._save(trials)
                if len(finding["cures"]) == MAX_CURES:
                    break

    def _hand_over(self, search: Search) -> None:
        """The last repro of each phase stays, in case that of the next cannot be proven."""
        snippet, trials, phase = search.best, search.trials, search.phase
        answer, names, finding = trials.answer(snippet), snippet.tidy_names(), self._finding
        finding["operations"] = snippet.operations
        self.process.show(f"{len(snippet.steps)} of {finding['of']} operations are left")
        if len(snippet.steps) <= MAX_HANDED_OVER and (
            self.task["status"] != "wrong" or (answer.compared and search.is_as_eager)
        ):
            tidy, wrong = snippet.renamed(names), substituted(answer.compared, names)
            repro = GraphRepro(text=tidy.script(wrong, answer.tolerance), operations=finding["operations"], inputs=None)
            with contextlib.suppress(Exception):  # not every object can be pickled
                if tidy.saved:
                    repro["inputs"] = _saved(tidy.saved, self.task["folder"], f"{phase}.pt")
                self._repros[phase] = repro
        self._save(trials)

    def _save(self, trials: Trials) -> None:
        path = os.path.join(self.task["folder"], GRAPH_FINDING_FILE)
        with open(f"{path}.new", "w") as file:
            json.dump(self._finding | {"trials": trials.count, "repros": list(self._repros.values())[::-1]}, file)
        os.replace(f"{path}.new", path)


def _saved(values: dict[str, Any], folder: str, name: str) -> str:
    if sum(x.numel() * x.element_size() for x in values.values() if isinstance(x, torch.Tensor)) > MAX_SAVED_BYTES:
        raise ValueError("the inputs are too large to save")
    torch.save(values, os.path.join(folder, name))
    return name


def _between(tally: Tally) -> float:
    """A tolerance near the error that was seen, and so far from those of rounding. Garbage differs from run to run."""
    return min(tally.largest_error, tally.largest or 1e-6) / 3
