"""Runs a script plainly for its status, time and memory, and then again to check, time or weigh its calls."""

from __future__ import annotations

import os
import statistics
import traceback
from functools import partial
from typing import Any

from ..backends.compiler import find_conda
from ..device import Device
from ..process.failures import message
from ..process.progress import Progress
from ..protocol import Task
from . import checked_runs, launching
from .endings import side_failure, status_of
from .launching import Run
from .step_times import samples_of, warm_up_steps

PROFILED_STEPS = 12
PROFILE_SLACK = 3  # a profiled run may take this many times the time limit


def measure(task: Task, device: Device, progress: Progress, outcome: dict[str, Any]) -> None:
    try:
        _measure(task, device, progress, outcome)
    except Exception as error:  # the script runs in other processes, so this is not its failure
        outcome.clear()
        outcome.update(status="skipped", phase="check", message=f"layerlab itself failed with {message(error)}")
        outcome["traceback"] = traceback.format_exc()


def _measure(task: Task, device: Device, progress: Progress, outcome: dict[str, Any]) -> None:
    keys, limit = task["job"]["keys"], progress.time_limit
    find_conda()
    if not device.is_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    progress.enter("forward")
    run = partial(launching.run, places=task["places"], progress=progress)
    plain = run(keys, seconds=limit, purpose="plain")
    outcome.update(status_of(plain, limit), output=plain.output, program=_program(plain))
    if outcome["status"] == "pass":
        _add_figures(outcome, plain, keys["measure"])
    if outcome["status"] == "pass" and (failure := side_failure(plain)):
        outcome.update(failure[0], program=outcome["program"] | failure[1])
    outcome.setdefault("notes", []).extend(
        f"{os.path.basename(path)} ({size / 2**30:.1f} GiB) is copied for each run, as it is opened for writing"
        for path, size in plain.copied.items()
    )
    if task["check"] and outcome["status"] not in ("timeout", "skipped", "invalid"):
        progress.enter("check")
        checked_runs.add_check(outcome, partial(run, keys), limit)
    if task["timer"] == "profiler" and outcome["status"] == "pass":
        progress.enter("timing")
        shorter = {"steps": min(keys["steps"] or PROFILED_STEPS, PROFILED_STEPS)} if outcome["program"]["steps"] else {}
        profiled = run(keys | shorter, seconds=PROFILE_SLACK * limit, purpose="profile")
        outcome["profile"] = max(profiled.journals.entries["profile"], key=len, default=[])
    if task.get("weighs") and outcome["status"] == "pass":
        progress.enter("timing")
        _add_weights(outcome, run(keys, seconds=PROFILE_SLACK * limit, purpose="weigh"), PROFILE_SLACK * limit)


def _add_weights(outcome: dict[str, Any], run: Run, limit: float) -> None:
    """A run that ended early may not have reached its peak, so its figures would blame the wrong calls."""
    found, ending = run.journals.entries["memory"], status_of(run, limit)
    if ending["status"] != "pass":
        outcome["program"]["why_not_weighed"] = ending["message"].partition("\n")[0]
    elif not found:
        outcome["program"]["why_not_weighed"] = "no call of a torch operator was seen"
    else:
        outcome["memory_by_call"] = max(found, key=lambda rows: sum(row["at_peak"] for row in rows))


def _program(run: Run) -> dict[str, Any]:
    figures, error = run.journals.figures(run.pid), run.journals.exception(run.pid) if run.code > 0 else None
    return {
        "exit_status": None if run.timed_out else run.code,
        "exception": error and error["type"],
        "failed_at": error and error["line"],
        "traceback_packages": error["packages"] if error else [],
        "imported": figures.get("imported", []),
        "steps": figures.get("steps", 0),
        "was_cut_short": run.was_stopped,
        "memory_growth": figures.get("memory_growth"),
        "timed_by": figures.get("steps_from", "whole"),
        "graphs": figures["graphs"],
        "has_compiled": bool(figures["graphs"] or run.journals.entries["compiling"]),
    }


def _add_figures(outcome: dict[str, Any], run: Run, pattern: str | None) -> None:
    figures, program = run.journals.figures(run.pid), outcome["program"]
    if pattern and not run.printed_times:
        outcome.update(status="invalid", message=f"the script printed no number that matches measure={pattern}")
        return
    samples = figures.get("samples") or ([figures["seconds"]] if "seconds" in figures else [])
    if samples:
        program["seconds"] = statistics.fmean(samples)
        outcome["peak_memory"] = figures["gpu_memory"] or figures["host_memory"]
    if pattern:
        samples = samples_of(run.printed_times[warm_up_steps(run.printed_times) :])
        program["timed_by"] = "printed"
    if not samples:
        outcome["notes"] = ["the script left by exec, so its time and memory are unknown"]
        return
    outcome["timing"] = {"timer": "clock", "stopped": "limit", "device_samples": samples, "statistic": "mean"}
    outcome["timing"]["disturbed"] = []
    if "in_steps" in figures:  # as for a layer, this includes one step
        outcome["first_call_time"] = max(0, figures["seconds"] - figures["in_steps"]) + statistics.fmean(samples)
