"""What a stack is made of, and how it differs from another."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from layerlab.report.model.addresses import Addresses
from layerlab.report.model.runs import Run
from layerlab.report.model.views import Column, View
from layerlab.results.records import Machine
from layerlab.stacks import locks
from layerlab.stacks.loaded import Probe
from layerlab.triage.blame import suspects
from layerlab.triage.bundle.privacy import public_packages, public_variables
from layerlab.util import units
from layerlab.util.errors import StackError

NAMES = suspects.NAMES | {"cuda": "CUDA", "python": "Python"}

Difference = tuple[str, str | None, str | None]  # a name, and its old and new value


@dataclass(frozen=True)
class PastRun:
    run: Run
    address: str
    changes: str  # what changed since the previous run


def versions(probe: Probe) -> dict[str, str]:
    return {NAMES.get(name, name): version for name, version in probe.versions.items()}


def main_versions(probe: Probe) -> list[str]:
    """The versions to show in a column's header."""
    main = ("torch", "cudnn", "tensorrt", "tensorrt-rtx", *(["onnxruntime"] if "cuda" not in probe.versions else []))
    return [f"{NAMES.get(name, name)} {version}" for name, version in probe.versions.items() if name in main]


def account(probe: Probe) -> dict[str, str]:
    return versions(probe) | public_variables(probe) | {"Fingerprint": probe.fingerprint}


def libraries(probe: Probe) -> dict[str, str]:
    """The size of each loaded library, by path. Paths inside the stack's prefix are relative to it."""
    return {path.removeprefix(f"{probe.prefix}/"): units.size(size) for path, size in probe.libraries.items()}


def machine(hardware: Machine) -> dict[str, str]:
    power = hardware.power_limit_watts and f"{hardware.power_limit_watts} W"
    parts = {"GPU": hardware.gpu, "Power limit": power, "Driver": hardware.driver, "CPU": hardware.cpu}
    return {name: value for name, value in parts.items() if value}


def packages(column: Column) -> dict[str, str]:
    if column.probe is None:
        return {}
    return dict(sorted(column.probe.packages.items())) if is_public(column) else public_packages(column.probe)


def pins(column: Column) -> dict[str, str]:
    try:
        return locks.pins(column.stack) if is_public(column) else {}
    except StackError:  # the page says that it has no lock
        return {}


def differences(old: Column, new: Column) -> dict[str, list[Difference]]:
    """The differences between two stacks, by kind. Empty if either has not run on this machine."""
    if old.probe is None or new.probe is None:
        return {}
    kinds = {
        "Versions": _changed(versions(old.probe), versions(new.probe)),
        "Variables": _changed(public_variables(old.probe), public_variables(new.probe)),
        "Library files": _changed(_files(old.probe), _files(new.probe)),
        "Packages": _changed(packages(old), packages(new)),
    }
    return {kind: changed for kind, changed in kinds.items() if changed}


def what_differs(old: Probe, new: Probe) -> str:
    """A one-line summary of how two stacks differ, or "" if they are the same."""
    if old.fingerprint == new.fingerprint:
        return ""
    changed = _changed(versions(old), versions(new)) or _changed(public_variables(old), public_variables(new))
    listed = ", ".join(f"{name} {before or 'none'} → {after or 'none'}" for name, before, after in changed)
    if not listed and old.source != new.source:
        return f"the source of {', '.join(dict.fromkeys(old.changed_files + new.changed_files))}"
    return listed or "other packages, files or variables, at the same library versions"


def past(stack: str, machines: Sequence[View]) -> list[PastRun]:
    """The stack's runs on all machines of the series, newest first."""
    runs = [(run, Addresses.of(view).run(run)) for view in machines for run in view.runs[stack]]
    runs.sort(key=lambda pair: pair[0].started)
    earlier = [None, *(run for run, _ in runs)]
    return [
        PastRun(run, address, _changes(before, run)) for (run, address), before in zip(runs, earlier, strict=False)
    ][::-1]


def _changes(before: Run | None, run: Run) -> str:
    if before is None:
        return "the first run"
    changes = [
        f"{units.count(len(run.broken), 'case')} began to fail" if run.broken else "",
        f"{units.count(len(run.fixed), 'case')} stopped failing" if run.fixed else "",
        what_differs(before.probe, run.probe),
        "another machine or driver" if before.machine.id != run.machine.id else "",
    ]
    return "; ".join(filter(None, changes)) or "no status changed"


def _files(probe: Probe) -> dict[str, str]:
    """Lists the loaded libraries by name without version, so that an upgraded library is one row."""
    found: dict[str, list[str]] = {}
    for path, size in probe.libraries.items():
        name = os.path.basename(path)
        found.setdefault(re.sub(r"(-[0-9a-f]{8}|-r[\d.]+)?\.so.*", "", name), []).append(f"{name}, {size:,} bytes")
    return {name: "; ".join(sorted(files)) for name, files in found.items()}


def _changed(old: Mapping[str, str], new: Mapping[str, str]) -> list[Difference]:
    return [(name, old.get(name), new.get(name)) for name in {**old, **new} if old.get(name) != new.get(name)]


def is_public(column: Column) -> bool:
    """The user's own requirements file or lock may name private packages, as an existing interpreter may hold them."""
    return column.stack.pinned and not column.stack.source
