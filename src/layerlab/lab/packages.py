"""The packages that differ between the stacks that a program ran on."""

from layerlab.cases.interface import Case
from layerlab.lab.bench import Bench
from layerlab.results.program import Program
from layerlab.runner.target import Target


def changed(bench: Bench, case: Case, old: Target, new: Target, program: Program) -> dict[str, tuple[str, str]]:
    """Those in the program's traceback come first, then torch, then the others that it imported."""
    before, after = _installed(bench, case, old), _installed(bench, case, new)
    order = [*program.traceback_packages, "torch", *sorted(program.imported), *sorted(before | after)]
    versions = {name: (before.get(name, "none"), after.get(name, "none")) for name in order}
    return {name: pair for name, pair in versions.items() if pair[0] != pair[1]}


def _installed(bench: Bench, case: Case, target: Target) -> dict[str, str]:
    history, installed = bench.history(case, target), target.probe.packages
    added = history.screen.program.packages if history and history.screen.program else {}
    versions = {name.removeprefix("conda:"): version.partition(" ")[0] for name, version in installed.items()}
    loaded = {name: version for name, version in target.probe.versions.items() if name in ("python", "torch", "cudnn")}
    return loaded | versions | added
