"""What is compared between two passing results, and how large a change must be to count."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from layerlab.cases.interface import Case, ProgramCase
from layerlab.results.records import Result
from layerlab.util import units
from layerlab.util.errors import LabError, suggest
from layerlab.worker.protocol import Device

LEAST_GROWTH_BYTES = 2**17
_VALUES_OFF = "values=off"
MetricName = Literal[
    "status", "values", "device_time", "host_time", "first_call_time", "build_time", "memory", "memory_growth"
]


@dataclass(frozen=True)
class Metric:
    name: MetricName
    label: str
    read: Callable[[Result], float | None]
    factor: dict[Device, float]  # a change must be at least this factor,
    least: dict[Device, float]  # and at least this much, in seconds or bytes
    show: Callable[[float], str] = units.seconds
    cold: bool = False  # measured in a fresh process, since earlier cases leave less to load and compile
    short_label: str | None = None  # for a headline, if `label` is too long


def _both(value: float) -> dict[Device, float]:
    return {"cuda": value, "cpu": value}


def _first_call_extra(result: Result) -> float | None:
    """The first call's time minus a warm call's, so that a slower kernel is not reported twice."""
    if result.first_call_time is None or result.device_time is None:
        return None
    return max(0.0, result.first_call_time - result.device_time)


def _memory_growth(result: Result) -> float | None:
    """The bytes that each step adds. Growth far below the threshold counts as 0, since its ratio would be noise."""
    growth = result.program.memory_growth if result.program else None
    return growth if growth is None or growth >= LEAST_GROWTH_BYTES / 2 else 0


DEVICE_TIME = Metric(
    "device_time",
    "device time",
    lambda r: r.device_time,
    {"cuda": 1.05, "cpu": 1.25},
    {"cuda": 1e-6, "cpu": 10e-6},
)
# On a virtual host, one process often takes 1.6 times as long as the next to make the same call.
HOST_TIME = Metric("host_time", "host time", lambda r: r.host_time, _both(2), _both(30e-6))
FIRST_CALL = Metric(
    "first_call_time",
    "extra time of the first call",
    _first_call_extra,
    _both(2),
    _both(0.2),
    cold=True,
    short_label="first call",
)
BUILD_TIME = Metric("build_time", "build time", lambda r: r.build_time, _both(1.5), _both(0.5), cold=True)
MEMORY = Metric("memory", "peak memory", lambda r: r.peak_memory, _both(1.1), _both(2**20), units.size)
MEMORY_GROWTH = Metric(
    "memory_growth", "memory that each step adds", _memory_growth, _both(2), _both(LEAST_GROWTH_BYTES), units.size
)

METRICS = {metric.name: metric for metric in (DEVICE_TIME, HOST_TIME, FIRST_CALL, BUILD_TIME, MEMORY, MEMORY_GROWTH)}

# For a script. Its steps are longer and steadier than one call, and the process holds more than its tensors.
_OF_PROGRAMS = {
    DEVICE_TIME.name: replace(DEVICE_TIME, label="step time", factor=_both(1.08), least=_both(1e-4)),
    FIRST_CALL.name: replace(
        FIRST_CALL,
        label="time outside the steps",
        least=_both(1),
        cold=False,
        short_label=None,
    ),
    MEMORY.name: replace(MEMORY, least={"cuda": 2**20, "cpu": 2**25}),
}
# Without steps, the time includes each kernel's first call, which loads code and varies by tens of milliseconds.
_OF_WHOLE_PROGRAMS = replace(_OF_PROGRAMS[DEVICE_TIME.name], label="time after imports", least=_both(0.05))


def of_case(
    case: Case, metrics: Mapping[MetricName, Metric] = METRICS, timed: Result | None = None
) -> Mapping[MetricName, Metric]:
    """Adapts labels and thresholds to a program, which was timed as in `timed`. The user's thresholds stay."""
    if not isinstance(case, ProgramCase):
        return metrics
    adapted = {name: _OF_PROGRAMS.get(name, metric) for name, metric in metrics.items()}
    if timed and timed.program and timed.program.timed_by == "whole" and DEVICE_TIME.name in adapted:
        adapted[DEVICE_TIME.name] = _OF_WHOLE_PROGRAMS
    changed = [name for name in metrics if metrics[name] is not METRICS[name]]
    adapted |= {name: replace(adapted[name], factor=metrics[name].factor) for name in changed}
    step, outside = adapted.get(DEVICE_TIME.name), adapted.get(FIRST_CALL.name)
    if timed and (share := share_after_steps(timed)) and step and outside and outside.name not in changed:
        # Start-up is paid once, but what follows the steps is work like theirs.
        factor = {device: (1 - share) * outside.factor[device] + share * step.factor[device] for device in step.factor}
        adapted[outside.name] = replace(outside, factor=factor)
    return adapted


def share_after_steps(result: Result) -> float:
    """Of a program's time outside its steps. It is 0 if that time is too short to matter."""
    after, outside = result.program.seconds_after_steps if result.program else 0, FIRST_CALL.read(result)
    return min(1, after / outside) if outside and after >= _OF_PROGRAMS[FIRST_CALL.name].least["cpu"] else 0


def compares_values(texts: Iterable[str]) -> bool:
    return _VALUES_OFF not in map(_plain, texts)


def _plain(text: str) -> str:
    return text.lower().replace(" ", "").replace("-", "_")


def with_thresholds(texts: Iterable[str]) -> dict[MetricName, Metric]:
    """The metrics with thresholds changed by texts such as `device_time=20%` or `first_call_time=off`."""
    metrics = dict(METRICS)
    for text in (text for text in texts if _plain(text) != _VALUES_OFF):
        name, _, value = _plain(text).partition("=")
        if name == "values":
            raise LabError("values are held to their measured noise, so the only choice is off", f"--threshold {text}")
        metric = next((metric for metric in METRICS.values() if metric.name == name), None)
        if metric is None:
            raise LabError(f"expected METRIC=SIZE. {suggest(name, METRICS)}", f"--threshold {text}")
        found = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?)(%|x)", value, re.ASCII)
        factor = 0 if not found else 1 + float(found[1]) / 100 if found[2] == "%" else float(found[1])
        if value == "off":
            for turned_off in (metric, MEMORY_GROWTH) if metric is MEMORY else (metric,):
                metrics.pop(turned_off.name, None)
        elif factor > 1:
            metrics[metric.name] = replace(metric, factor=_both(factor))
        else:
            raise LabError("expected an increase such as 20% or 1.2x, or off", f"--threshold {text}")
    return metrics
