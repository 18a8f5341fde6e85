"""Runs cases in workers, and turns whatever happens to them into results."""

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import Any, NamedTuple

from layerlab.cases.interface import Case, ProgramCase
from layerlab.results.records import CHECK, Purpose, Result
from layerlab.runner import compile_cache, gpus, machine, programs
from layerlab.runner.activity import showing_activity
from layerlab.runner.leases import Lease
from layerlab.runner.parent import Parent, was_killed
from layerlab.runner.target import Target, refuse
from layerlab.runner.tracing import Trace
from layerlab.stacks import launch, loaded
from layerlab.util.errors import StackError
from layerlab.util.masking import masked
from layerlab.util.printable import printable
from layerlab.worker.protocol import (
    HARMLESS,
    NO_ROOM_FOR_REFERENCE,
    Ended,
    Places,
    Request,
    ShrinkOptions,
    TakingTurns,
    Task,
    Timer,
)
from layerlab.worker.tracing.records import TraceOptions

MAX_CASES_PER_WORKER = 500

Outcome = dict[str, Any]  # as in worker/outcome.py, with what the lab adds. `new_result` validates it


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
    glance: bool = False  # time only a few calls, for a rough figure
    vetted: bool = False  # the case is random, so it is `skipped` if it is invalid or very large


@dataclass(frozen=True)
class Sharing:
    """Which processes are on a shared GPU, so that layerlab's workers are not reported as a disturbance."""

    neighbours: gpus.Neighbours | None  # the other programs, as they were before any worker started
    workers: int = 1


class ProcessState(NamedTuple):
    """The settings that leave state in a process. Cases that differ in them cannot share a worker."""

    sole_case: str  # the id of a program, or of a compiled case: the compiler keeps what it has built
    cudnn_benchmark: bool  # torch keeps the cuDNN plan that it chose for a shape, whether or not it benchmarked
    deterministic: bool  # cuBLAS reads its deterministic workspace setting only once
    uses_tensorrt: bool  # TensorRT moves the process to another CUDA stream


@dataclass(frozen=True)
class Supervisor:
    """Runs cases on one stack, in the workers that one parent forks. Get one from the `WorkerPool`."""

    target: Target
    parent: Parent
    lease: Lease
    run: str
    timeout: float
    on_lost: Callable[[Case, WorkerKilled], None] | None = None  # if None, WorkerKilled is raised
    sharing: Sharing | None = None  # if None, the worker is layerlab's only process on the GPU
    in_place: bool = False  # programs work on the user's real files
    taking_turns: Callable[[], AbstractContextManager[TakingTurns | None]] = nullcontext  # see stepping.py
    timed_model: Callable[[Case], str | None] = lambda _: None  # see `Program`

    def measure(
        self,
        cases: Sequence[Case],
        purpose: Purpose,
        round: str | None = None,
        by_profiler: bool = False,
        cold: bool = False,
        untimed: bool = False,
        weighs: bool = False,
        checks: bool = True,
    ) -> Iterator[Result]:
        """Yields a result for each case that is not lost. A worker is replaced whenever a case may have corrupted it.

        No worker is running while the caller holds a result whose status is not in HARMLESS.
        """
        waiting = deque(sorted(cases, key=process_state))
        while waiting:
            batch = _sharing_a_process(islice(waiting, MAX_CASES_PER_WORKER))
            tasks = [_task(case, "repeat" if untimed else purpose, by_profiler, weighs, checks) for case in batch]
            try:
                for result in self.run_tasks(
                    batch, tasks, Request(cold=cold), purpose=purpose, round=round, untimed=untimed
                ):
                    waiting.popleft()
                    yield result
            except WorkerKilled as error:
                if self.on_lost is None:
                    raise
                self.on_lost(waiting.popleft(), error)

    def try_out(self, cases: Sequence[Case], how: Experiment) -> list[Result]:
        """Results for as many of the cases, in order, as one fresh worker can take."""
        batch = _sharing_a_process(cases)
        timer: Timer | None = "glance" if how.glance else "any" if how.timed else None
        tasks = [
            Task(job=case.job, check=how.check, timer=timer, once=how.once, brief=True)
            | {"rewrite": how.rewrite, "vetted": how.vetted}
            for case in batch
        ]
        request = Request(cold=how.cold, variables=how.variables, files=how.files)
        if self.sharing:
            request["sharing"] = self.sharing.workers
        if how.log_bytes:
            request["log_bytes"] = how.log_bytes
        return list(self.run_tasks(batch, tasks, request))

    def trace(self, case: ProgramCase, options: TraceOptions, variables: dict[str, str] | None = None) -> Trace:
        task = Task(job=case.job, check=False, timer=None, trace=options)
        outcome = self._program(case, task, Request(variables=variables or {}))
        return Trace.of(outcome | {"message": masked(outcome.get("message", ""), case.secrets)})

    def shrink_graph(self, case: ProgramCase, options: ShrinkOptions) -> None:
        self._program(case, Task(job=case.job, check=False, timer=None, shrink=options), Request())

    def run_tasks(
        self, cases: Sequence[Case], tasks: list[Task], request: Request, fresh: bool = True, **labels: object
    ) -> Iterator[Result]:
        """Gives one worker a task for each case, and yields the results up to the first that ends the worker."""
        labels |= {"cold": request["cold"], "time_limit": self.timeout}
        for index, outcome in enumerate(self._outcomes(cases, tasks, request)):
            yield new_result(cases[index], self.target, self.run, fresh=fresh and index == 0, **labels, **outcome)

    def _outcomes(self, cases: Sequence[Case], tasks: list[Task], request: Request) -> Iterator[Outcome]:
        if cases and isinstance(cases[0], ProgramCase):
            yield self._program(cases[0], tasks[0], request)
        elif cases and cases[0].setting("compile"):
            with compile_cache.cold_copy(self.parent.folder, self.target, self._warm_up) as variables:
                yield from list(self._ask(tasks, _with_variables(request, variables)))
        else:
            yield from self._ask(tasks, request)

    def _program(self, case: ProgramCase, task: Task, request: Request) -> Outcome:
        task = task | {"timed_model": self.timed_model(case)}

        def ask(places: Places, variables: dict[str, str]) -> Outcome:
            given = replace(self.lease, more_gpus=self.lease.more_gpus[: case.gpus - 1]).visible_devices
            with self.taking_turns() as turns, showing_activity(self.target.stack.name, case) as show:
                options = _with_variables(request, variables) | Request(gpu=given)
                (outcome,) = self._ask([Task(**task, places=places, turns=turns)], options, show)
            return outcome

        def try_out(culprit: Case, on_gpu: bool) -> Result:
            on_cpu = replace(self.target, machine=machine.describe(None))
            side = self if on_gpu else replace(self, target=on_cpu, lease=replace(self.lease, gpu=None))
            how = Experiment(variables=request.get("variables", {}), files=request.get("files", {}))
            return side.try_out([culprit], how)[0]

        return programs.run(case, self.target, self.parent.folder, self.in_place, ask, try_out)

    def _warm_up(self, variables: dict[str, str]) -> bool:
        task = Task(job=compile_cache.warm_up_case().job, check=False, timer=None, once=True)
        return [outcome["status"] for outcome in self._ask([task], Request(variables=variables))] == ["pass"]

    def _ask(self, tasks: list[Task], options: Request, show: Callable[[str], object] = str) -> Iterator[Outcome]:
        gpu = self.lease.gpu
        request: Request = {
            "do": "run",
            "timeout": self.timeout,
            "tasks": tasks,
            "device": self.target.machine.device,
            "gpu": gpu.uuid if gpu else None,
            "cores": self.lease.cores,
            "cold": False,
        }
        sharing = self.sharing or Sharing(gpu.neighbours() if gpu else None)
        unanswered, sent_early, log, fatal = len(tasks), Outcome(), "", None
        for reply in self.parent.ask(request | options):
            if "no_device" in reply:
                raise StackError(f"it cannot use the GPU: {reply['no_device']}", self.target.stack.name)
            log += reply["ended"]["log"] if "ended" in reply else reply["log"]
            if "activity" in reply:
                show(reply["activity"])
            elif "build" in reply or "resolved" in reply:  # these are sent early, so that they survive a crash
                sent_early |= {key: value for key, value in reply.items() if key != "log"}
            elif "outcome" in reply:
                outcome = self._fields(sent_early | reply["outcome"], log, sharing)
                sent_early, log = {}, ""
                if outcome["status"] in HARMLESS:
                    unanswered -= 1
                    yield outcome
                else:
                    unanswered, fatal = 0, outcome
            elif unanswered and "ended" in reply:
                fatal = self._fields(sent_early | self._death(reply["ended"]), log, sharing)
        if fatal:  # held back until the worker has exited
            yield fatal

    def _fields(self, outcome: Outcome, log: str, sharing: Sharing) -> Outcome:
        """Adds the log, the warnings and the GPU's state to what the worker sent."""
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
            outcome["card"] = card = gpu.state(sharing.workers, sharing.neighbours)
            if "timing" in outcome:
                outcome["timing"]["disturbed"] += gpus.disturbances(card, gpu.default_mhz, gpu.max_mhz)
        return outcome

    def _death(self, ended: Ended) -> Outcome:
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
        environment=target.probe.environment if isinstance(case, ProgramCase) else None,
        broken_rule=case.ignored.message if case.ignored else None,
        **fields,
    )


def process_state(case: Case) -> ProcessState:
    sole_case = case.id if case.setting("compile") or isinstance(case, ProgramCase) else ""
    uses_tensorrt = case.setting("backend") == "tensorrt"
    return ProcessState(sole_case, case.setting("cudnn_benchmark"), case.setting("deterministic"), uses_tensorrt)


def _sharing_a_process(cases: Iterable[Case]) -> list[Case]:
    """The first case, and those right after it that may run in the same process."""
    return list(next(groupby(cases, process_state))[1])


def _with_variables(request: Request, defaults: dict[str, str]) -> Request:
    return request | Request(variables=defaults | request.get("variables", {}))


def _task(case: Case, purpose: Purpose, by_profiler: bool, weighs: bool, checks: bool) -> Task:
    if purpose == "repeat":
        return {"job": case.job, "check": checks, "timer": None}
    return Task(job=case.job, check=purpose == "screen", timer="profiler" if by_profiler else "any", weighs=weighs)
