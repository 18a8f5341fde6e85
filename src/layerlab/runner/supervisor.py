"""Runs cases in workers, and turns whatever happens to them into results."""

import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Any

from layerlab.cases.interface import Case
from layerlab.results.records import CHECK, Purpose, Result
from layerlab.runner import compile_cache, gpus, machine, programs
from layerlab.runner.leases import Lease
from layerlab.runner.parent import Parent, was_killed
from layerlab.runner.target import Target, refuse
from layerlab.stacks import launch, loaded
from layerlab.util.errors import StackError
from layerlab.util.printable import printable
from layerlab.worker.protocol import HARMLESS, NO_ROOM_FOR_REFERENCE, Ended, Places, Request, Task, Timer

MAX_CASES_PER_WORKER = 500


class WorkerKilled(StackError):
    """A user or a scheduler killed the worker. This is not a failure of the case that it was running."""


@dataclass(frozen=True)
class Experiment:
    """Options for running a case under altered conditions. Such results are not stored."""

    check: bool = True
    timed: bool = False
    once: bool = False  # a single call, with no check, profiler or timer
    cold: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # by variable: the text of a file, whose path it is set to
    rewrite: tuple[int, str] | None = None  # a layer's index, and the lines that stand in for its call
    log_bytes: int | None = None
    glance: bool = False  # time it by a few calls, as a hint
    vetted: bool = False  # nobody chose the case, so it is `skipped` if it is invalid or very large


@dataclass(frozen=True)
class Company:
    """Which processes are on the card, so that layerlab's own are not taken for neighbours."""

    before: gpus.Neighbours | None
    own_processes: int = 1


@dataclass(frozen=True)
class Supervisor:
    target: Target
    parent: Parent
    lease: Lease
    run: str
    timeout: float
    on_lost: Callable[[Case, WorkerKilled], None] | None = None  # if None, WorkerKilled is raised
    company: Company | None = None  # if None, each worker is layerlab's only process on the card
    in_place: bool = False  # programs work on the user's real files

    def measure(
        self,
        cases: Sequence[Case],
        purpose: Purpose,
        round: str | None = None,
        by_profiler: bool = False,
        cold: bool = False,
        untimed: bool = False,
        weighs: bool = False,
    ) -> Iterator[Result]:
        """Yields a result for each case that is not lost. A worker is replaced whenever a case may have corrupted it.

        No worker is running while the caller holds a result whose status is not in HARMLESS.
        """
        stamp = {"purpose": purpose, "round": round, "cold": cold, "time_limit": self.timeout, "untimed": untimed}
        waiting = deque(sorted(cases, key=process_state))
        while waiting:
            state = process_state(waiting[0])
            alike = takewhile(lambda case: process_state(case) == state, waiting)  # noqa: B023
            tasks = [
                _task(case, "repeat" if untimed else purpose, by_profiler, weighs)
                for case in islice(alike, MAX_CASES_PER_WORKER)
            ]
            try:
                for index, fields in enumerate(self._one_worker(waiting[0], tasks, cold)):
                    yield new_result(waiting.popleft(), self.target, self.run, fresh=index == 0, **stamp, **fields)
            except WorkerKilled as error:
                if self.on_lost is None:
                    raise
                self.on_lost(waiting.popleft(), error)

    def try_out(self, cases: Sequence[Case], how: Experiment) -> list[Result]:
        """Results for as many of the cases, in order, as one fresh worker can take."""
        alike = list(takewhile(lambda case: process_state(case) == process_state(cases[0]), cases))
        timer: Timer | None = "glance" if how.glance else "any" if how.timed else None
        tasks = [
            Task(job=case.job, check=how.check, timer=timer, once=how.once, brief=True)
            | {"rewrite": how.rewrite, "vetted": how.vetted}
            for case in alike
        ]
        more = Request(variables=how.variables, files=how.files)
        if self.company:
            more["sharing"] = self.company.own_processes
        if how.log_bytes:
            more["log_bytes"] = how.log_bytes
        stamp = {"cold": how.cold, "time_limit": self.timeout}
        return [
            new_result(alike[index], self.target, self.run, fresh=index == 0, **stamp, **fields)
            for index, fields in enumerate(self._one_worker(alike[0], tasks, how.cold, more))
        ]

    def in_company(self, tasks: list[Task], more: Request, company: Company) -> Iterator[dict[str, Any]]:
        """The fields of each task's result, up to the first that ends the worker."""
        return replace(self, company=company)._ask(tasks, False, more)

    def _one_worker(
        self, first: Case, tasks: list[Task], cold: bool, more: Request | None = None
    ) -> Iterator[dict[str, Any]]:
        more = more or Request()
        if first.is_program:
            yield self._program(first, tasks[0], cold, more)
        elif first.setting("compile"):
            with compile_cache.cold_copy(self.parent.folder, self.target, self._warm_up) as variables:
                yield from list(self._ask(tasks, cold, more | Request(variables=variables | more.get("variables", {}))))
        else:
            yield from self._ask(tasks, cold, more)

    def _program(self, case: Case, task: Task, cold: bool, more: Request) -> dict[str, Any]:
        def ask(places: Places, variables: dict[str, str]) -> dict[str, Any]:
            request = more | Request(variables=variables | more.get("variables", {}))
            (fields,) = self._ask([Task(**task, places=places)], cold, request)
            return fields

        def try_out(culprit: Case, on_gpu: bool) -> Result:
            on_cpu = replace(self.target, machine=machine.describe(None))
            side = self if on_gpu else replace(self, target=on_cpu, lease=replace(self.lease, gpu=None))
            return side.try_out(
                [culprit], Experiment(variables=more.get("variables", {}), files=more.get("files", {}))
            )[0]

        return programs.run(case, self.target, self.parent.folder, self.in_place, ask, try_out)

    def _warm_up(self, variables: dict[str, str]) -> bool:
        task = Task(job=compile_cache.warm_up_case().job, check=False, timer=None, once=True)
        return [fields["status"] for fields in self._ask([task], False, Request(variables=variables))] == ["pass"]

    def _ask(self, tasks: list[Task], cold: bool, more: Request) -> Iterator[dict[str, Any]]:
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
        company = self.company or Company(gpu.neighbours() if gpu else None)
        owed, early, log, last = len(tasks), dict[str, Any](), "", None
        for reply in self.parent.ask(request | more):
            if "no_device" in reply:
                raise StackError(f"it cannot use the GPU: {reply['no_device']}", self.target.stack.name)
            log += reply.get("ended", reply)["log"]
            if told := reply.keys() & {"build", "resolved"}:  # sent ahead, so that they survive a crash
                early |= {key: reply[key] for key in told}
            elif "outcome" in reply:
                fields = self._fields(early | reply["outcome"], log, company)
                early, log = {}, ""
                if fields["status"] in HARMLESS:
                    owed -= 1
                    yield fields
                else:
                    owed, last = 0, fields
            elif owed:
                last = self._fields(early | self._death(reply["ended"]), log, company)
        if last:
            yield last

    def _fields(self, outcome: dict[str, Any], log: str, company: Company) -> dict[str, Any]:
        stack, probe = self.target.stack, self.target.probe
        libraries = outcome.setdefault("libraries", sorted(probe.libraries))
        if stack.pinned:
            refuse(stack, loaded.foreign_libraries(libraries, probe))
        outcome.update(
            warnings=loaded.mixed_cudnn(libraries), log=log + outcome.pop("traceback", "") + outcome.pop("output", "")
        )
        for key in {"message", "log"} & outcome.keys():
            outcome[key] = launch.without_secrets(printable(outcome[key]), stack)
        if gpu := self.lease.gpu:
            outcome["card"] = card = gpu.state(company.own_processes, company.before)
            if "timing" in outcome:
                outcome["timing"]["disturbed"] += gpus.disturbances(card, gpu.default_mhz, gpu.max_mhz)
        return outcome

    def _death(self, ended: Ended) -> dict[str, Any]:
        code = ended["code"]
        if ended["timed_out"]:
            status, message = "timeout", f"still running after {self.timeout:g} s"
            if ended["phase"] == "check":
                status, message = "skipped", f"it ran, but layerlab's own reference was {message}; raise --timeout"
        elif ended["oom_killed"]:
            status, message = "out_of_memory", "killed by the system for lack of memory"
            if ended["phase"] == "check":
                status, message = "skipped", f"{NO_ROOM_FOR_REFERENCE}: {message}"
        elif code < 0 and was_killed(code):
            name = signal.Signals(-code).name
            raise WorkerKilled(f"its worker was stopped by {name}; run again to resume", self.target.stack.name)
        elif code < 0:
            status, message = "crash", f"{signal.strsignal(-code)} (signal {-code})"
            if ended["phase"] == "check":
                message += "; either the call had corrupted memory, or its reference crashed"
        else:
            status, message = "crash", f"the process exited with status {code}"
        return {"status": status, "phase": ended["phase"], "message": message}


def new_result(case: Case, target: Target, run: str, **fields: Any) -> Result:
    """A result with its key filled in."""
    return Result(
        case=case.text,
        case_id=case.id,
        name=case.name,
        suites=list(case.suites),
        stack=target.stack.name,
        fingerprint=target.probe.fingerprint,
        machine=target.machine,
        versions=target.probe.versions,
        run=run,
        check=CHECK,
        own_startup=target.probe.own_startup,
        environment=target.probe.environment if case.is_program else None,
        broken_rule=case.ignored.message if case.ignored else None,
        **fields,
    )


def process_state(case: Case) -> tuple[str | bool, ...]:
    """The settings that leave state in a process. Cases that differ in them cannot share a worker.

    torch keeps the cuDNN plan that it chose for a shape whether or not it benchmarked for it, and
    reads cuBLAS's deterministic workspace setting once. TensorRT moves its process to another stream. A compiler
    keeps what it has built, so each compiled case has a process to itself, as a program has.
    """
    compiled = case.id if case.setting("compile") or case.is_program else ""
    return (
        compiled,
        case.setting("cudnn_benchmark"),
        case.setting("deterministic"),
        case.setting("backend") == "tensorrt",
    )


def _task(case: Case, purpose: Purpose, by_profiler: bool, weighs: bool) -> Task:
    if purpose == "repeat":
        return {"job": case.job, "check": True, "timer": None}
    return Task(job=case.job, check=purpose == "screen", timer="profiler" if by_profiler else "any", weighs=weighs)
