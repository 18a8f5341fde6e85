"""Runs a script plainly for its status, time and memory, and then again under each observer that the task needs."""

from __future__ import annotations

import os
import statistics
import time
import traceback

from ..compile_tools import find_conda
from ..device import Device
from ..outcome import Outcome
from ..process.failures import message
from ..process.progress import Progress
from ..protocol import MAX_SECONDS, Task
from . import causes, checked_runs
from .endings import (
    Ending,
    ending_of,
    failure_fields,
    figures_of,
    only_tests_failed,
    ranks_of,
    side_ending,
    test_fields,
    why_not_started,
)
from .journal import CalledCompiled, CallMemory, CallTimes, Figures, Source
from .launching import NoSuchProgram, Run
from .running import Script
from .settings import Settings
from .step_times import samples_of, warm_up_steps
from .traced_runs import TRACE_SLACK, TRACE_VARIABLES, trace_fields

PROFILED_STEPS = 12
PROFILE_SLACK = 3  # a profiled run may take this many times the time limit
SHRINK_SLACK = 5  # the seconds by which a trial of a graph may run past the deadline


def measure(task: Task, device: Device, progress: Progress, outcome: Outcome) -> None:
    try:
        _measure(task, device, progress, whole := Outcome())
        outcome |= whole
    except NoSuchProgram as error:
        outcome |= {"status": "skipped", "phase": "set-up", "message": why_not_started(error.filename)}
    except Exception as error:  # the script runs in other processes, so this is not its failure
        outcome |= {"status": "skipped", "phase": "check", "message": f"layerlab itself failed with {message(error)}"}
        outcome["traceback"] = traceback.format_exc()


def _measure(task: Task, device: Device, progress: Progress, outcome: Outcome) -> None:
    find_conda()
    if not device.is_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    script, limit = Script(task, progress), progress.time_limit
    progress.enter("forward")
    if graph := task.get("shrink"):
        checking = {"check_seconds": MAX_SECONDS, "steps": 0, "skipped": [], "saving": [], "saved": graph["folder"]}
        script.run(graph["deadline"] - time.time() + SHRINK_SLACK, Settings("shrink", checking | {"graph": graph}))
        outcome["status"] = "pass"
        return
    if options := task.get("trace"):
        script.command = script.command._replace(env={**TRACE_VARIABLES, **script.command.env})
        run = script.run(TRACE_SLACK * limit, Settings("trace", options))
        ending = Ending("pass") if only_tests_failed(run) else ending_of(run, TRACE_SLACK * limit)
        outcome |= ending.as_outcome() | trace_fields(run) | {"output": run.output}
        return
    _add_plain_run(outcome, script.run(limit, Settings()), limit, script.keys["measure"])
    script.timed_model = outcome["program"]["timed_model"]
    if task["check"] and outcome["status"] not in ("timeout", "skipped", "invalid"):
        progress.enter("check")
        checked_runs.add_check(outcome, script.run, limit, task["places"]["scratch"])
    if task["timer"] == "profiler" and outcome["status"] == "pass":
        progress.enter("timing")
        steps = min(script.keys["steps"] or PROFILED_STEPS, PROFILED_STEPS) if outcome["program"]["steps"] else None
        profiles = script.run(PROFILE_SLACK * limit, Settings("profile", steps=steps)).all(CallTimes)
        outcome["profile"] = max((profile.calls for profile in profiles), key=len, default=[])
    if task.get("weighs") and outcome["status"] == "pass":
        progress.enter("timing")
        _add_memory_by_call(outcome, script.run(PROFILE_SLACK * limit, Settings("memory")), PROFILE_SLACK * limit)


def _add_plain_run(outcome: Outcome, run: Run, limit: float, pattern: str | None) -> None:
    ending, figures = ending_of(run, limit), figures_of(run)
    outcome |= ending.as_outcome()
    outcome |= {"phase": "set-up" if ending.status == "skipped" else "forward", "output": run.output}
    outcome["program"] = {
        "exit_status": None if run.timed_out else run.code,
        **failure_fields(
            causes.cause_of(run) if ending.status != "pass" and run.code >= 0 and not run.timed_out else None
        ),
        **test_fields(run),
        "ranks": ranks_of(run),
        "sources": dict(run.all(Source)),
        "imported": figures.imported,
        "steps": figures.steps,
        "was_cut_short": run.was_stopped,
        "started_warm": run.is_warm,
        "memory_growth": figures.memory_growth,
        "timed_by": figures.steps_from,
        "timed_model": figures.timed_model,
        "model_calls": dict(figures.model_calls),
        "graphs": figures.graphs,
        "has_compiled": bool(figures.graphs or run.all(CalledCompiled)),
    }
    outcome["notes"] = [
        f"{os.path.basename(path)} ({size / 2**30:.1f} GiB) is copied for each run, as it is opened for writing"
        for path, size in run.copied.items()
    ]
    if ending.status != "pass":
        if run.code < 0 or run.timed_out:
            outcome["program"]["failed_test"] = causes.unfinished_test(run)
        return
    if run.was_stopped and (late := sorted({*ranks_of(run)} - {*ranks_of(run, with_figures=True)})):
        outcome["notes"] += [f"rank {rank} had not reached the last step, and was ended" for rank in late]
    if pattern and not run.printed_times:
        outcome |= {"status": "invalid", "message": f"the script printed no number that matches measure={pattern}"}
        return
    _add_timing(outcome, figures, run.printed_times)
    if failure := causes.side_failure_of(run):
        outcome |= side_ending(failure).as_outcome()
        outcome["program"] |= failure_fields(failure)


def _add_timing(outcome: Outcome, figures: Figures, printed_times: list[float]) -> None:
    samples = figures.samples or ([] if figures.seconds is None else [figures.seconds])
    if samples:
        outcome["program"]["seconds"] = statistics.fmean(samples)
        outcome["peak_memory"] = figures.gpu_memory or figures.host_memory
    if printed_times:
        samples = samples_of(printed_times[warm_up_steps(printed_times) :])
        outcome["program"]["timed_by"] = "printed"
    if not samples:
        outcome["notes"].append("the script replaced its process with exec, so its time and memory are unknown")
        return
    outcome["timing"] = {"timer": "clock", "stopped": "limit", "device_samples": samples, "statistic": "mean"}
    outcome["timing"]["disturbed"] = []
    if figures.steps and figures.seconds is not None:  # as for a layer, this includes one step
        outcome["program"]["seconds_after_steps"] = figures.after_steps
        outcome["first_call_time"] = max(0, figures.seconds - figures.in_steps) + statistics.fmean(samples)


def _add_memory_by_call(outcome: Outcome, run: Run, limit: float) -> None:
    """A run that ended early may not have reached its peak, so its figures would blame the wrong calls."""
    processes, ending = [record.calls for record in run.all(CallMemory)], ending_of(run, limit)
    if ending.status != "pass":
        outcome["program"]["why_not_weighed"] = ending.message.partition("\n")[0]
    elif not processes:
        outcome["program"]["why_not_weighed"] = "no call of a torch operator was seen"
    else:
        outcome["memory_by_call"] = max(processes, key=lambda calls: sum(call["at_peak"] for call in calls))
