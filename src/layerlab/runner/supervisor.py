"""Runs cases in workers, and turns whatever happens to them into results."""

import signal
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Any, Literal

from layerlab.cases.case import Case
from layerlab.errors import StackError
from layerlab.results.records import Card, Purpose, Result
from layerlab.runner import gpus
from layerlab.runner.leases import Lease
from layerlab.runner.parent import Parent
from layerlab.runner.target import Target, refuse
from layerlab.stacks import loaded
from layerlab.worker.protocol import HARMLESS, Ended, Request, Task

MAX_CASES_PER_WORKER = 500
_SENT_BY_SOMEONE = {signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}


@dataclass(frozen=True)
class Experiment:
    """A way of running a case whose result says nothing of the case as it stands, and so is not for the store."""

    check: bool = True
    timed: bool = False
    once: bool = False  # a single call, with no check, profiler or timer
    cold: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # by variable: the content of the file that it names
    rewrite: tuple[int, str] | None = None  # a layer's index, and the lines that stand in for its call
    log_bytes: int | None = None


@dataclass(frozen=True)
class Supervisor:
    target: Target
    parent: Parent
    lease: Lease
    run: str
    timeout: float

    def measure(
        self,
        cases: Sequence[Case],
        purpose: Purpose,
        round: str | None = None,
        by_profiler: bool = False,
        cold: bool = False,
    ) -> Iterator[Result]:
        """One result for each case, from a fresh worker that is replaced whenever a case may have harmed it."""
        stamp = {"purpose": purpose, "round": round, "cold": cold, "time_limit": self.timeout}
        waiting = deque(sorted(cases, key=_process_state))
        while waiting:
            state = _process_state(waiting[0])
            alike = takewhile(lambda case: _process_state(case) == state, waiting)  # noqa: B023
            tasks = [_task(case, purpose, by_profiler) for case in islice(alike, MAX_CASES_PER_WORKER)]
            for index, fields in enumerate(self._one_worker(tasks, cold)):
                yield new_result(waiting.popleft(), self.target, self.run, fresh=index == 0, **stamp, **fields)

    def try_out(self, cases: Sequence[Case], how: Experiment) -> list[Result]:
        """Results for as many of the cases, in order, as one fresh worker can take."""
        alike = list(takewhile(lambda case: _process_state(case) == _process_state(cases[0]), cases))
        timer: Literal["any"] | None = "any" if how.timed else None
        tasks = [
            Task(job=case.job, check=how.check, timer=timer, once=how.once, brief=True, rewrite=how.rewrite)
            for case in alike
        ]
        more = Request(variables=how.variables, files=how.files)
        if how.log_bytes:
            more["log_bytes"] = how.log_bytes
        stamp = {"cold": how.cold, "time_limit": self.timeout}
        return [
            new_result(alike[index], self.target, self.run, fresh=index == 0, **stamp, **fields)
            for index, fields in enumerate(self._one_worker(tasks, how.cold, more))
        ]

    def _one_worker(self, tasks: list[Task], cold: bool, more: Request | None = None) -> Iterator[dict[str, Any]]:
        gpu = self.lease.gpu
        request: Request = {
            "do": "run",
            "timeout": self.timeout,
            "tasks": tasks,
            "device": self.target.machine.device,
            "gpu": gpu.uuid if gpu else None,
            "cores": self.lease.cores,
            "cold": cold,
        }
        before = gpu.state(own_processes=0) if gpu else None
        owed, build, log = len(tasks), None, ""
        for reply in self.parent.ask(request | (more or Request())):
            if "no_device" in reply:
                raise StackError(f"it cannot use the GPU: {reply['no_device']}", self.target.stack.name)
            log += reply.get("ended", reply)["log"]
            if "build" in reply:
                build = reply["build"]
            elif "outcome" in reply:
                owed = owed - 1 if reply["outcome"]["status"] in HARMLESS else 0
                yield self._fields(reply["outcome"] | {"build": build}, log, before)
                build, log = None, ""
            elif owed:
                yield self._fields(self._death(reply["ended"]) | {"build": build}, log, before)

    def _fields(self, outcome: dict[str, Any], log: str, before: Card | None) -> dict[str, Any]:
        stack, probe = self.target.stack, self.target.probe
        libraries = outcome.setdefault("libraries", sorted(probe.libraries))
        if stack.pinned:
            refuse(stack, loaded.foreign_libraries(libraries, probe))
        outcome.update(warnings=loaded.mixed_cudnn(libraries), log=log + outcome.pop("traceback", ""))
        if self.lease.gpu and before:
            outcome["card"] = card = self.lease.gpu.state(own_processes=1)
            # The worker may have left already, which would hide one other process.
            card.other_processes = max(card.other_processes, before.other_processes)
            if "timing" in outcome:
                outcome["timing"]["disturbed"] += gpus.disturbances(card, self.lease.gpu.default_mhz)
        return outcome

    def _death(self, ended: Ended) -> dict[str, Any]:
        code = ended["code"]
        if ended["timed_out"]:
            status, message = "timeout", f"still running after {self.timeout:g} s"
        elif ended["oom_killed"]:
            status, message = "out_of_memory", "killed by the system for lack of memory"
            if ended["phase"] == "check":
                status, message = "skipped", f"it ran, but computing the reference was {message}"
        elif -code in _SENT_BY_SOMEONE:
            name = signal.Signals(-code).name
            raise StackError(f"its worker was stopped by {name}; run again to resume", self.target.stack.name)
        elif code < 0:
            status, message = "crash", f"{signal.strsignal(-code)} (signal {-code})"
        else:
            status, message = "crash", f"the process exited with status {code}"
        return {"status": status, "phase": ended["phase"], "message": message}


def new_result(case: Case, target: Target, run: str, **fields: Any) -> Result:
    """A result with its key filled in."""
    return Result(
        case=case.text,
        case_id=case.id,
        stack=target.stack.name,
        fingerprint=target.probe.fingerprint,
        machine=target.machine,
        versions=target.probe.versions,
        run=run,
        broken_rule=case.ignored.message if case.ignored else None,
        **fields,
    )


def _process_state(case: Case) -> tuple[bool, ...]:
    """Cases that differ in this cannot share a process.

    torch keeps the cuDNN plan that it chose for a shape whether or not it benchmarked for it, and
    reads cuBLAS's deterministic workspace setting once. TensorRT moves its process to another stream.
    """
    return case.setting("cudnn_benchmark"), case.setting("deterministic"), case.setting("backend") == "tensorrt"


def _task(case: Case, purpose: Purpose, by_profiler: bool) -> Task:
    if purpose == "repeat":
        return {"job": case.job, "check": True, "timer": None}
    return {"job": case.job, "check": purpose == "screen", "timer": "profiler" if by_profiler else "any"}
