"""Finds the libraries that may have the bug: those that the case uses, except any unchanged on a good stack."""

from dataclasses import dataclass, field

from layerlab.runner.target import Target
from layerlab.stacks import swaps
from layerlab.triage.bugs import Bug, Failure, is_good
from layerlab.util import units
from layerlab.util.errors import StackError

NAMES = {
    "torch": "torch",
    "cudnn": "cuDNN",
    "cublas": "cuBLAS",
    "cuda": "the CUDA runtime",
    "onednn": "oneDNN",
    "mkl": "MKL",
    "dynamo": "Dynamo",
    "aot_autograd": "AOTAutograd",
    "inductor": "Inductor",
    "tensorrt": "TensorRT",
    "tensorrt-rtx": "TensorRT-RTX",
    "onnxruntime": "ONNX Runtime",
}
SWAPPED = ("cudnn", "cublas")  # each of these can be tried under another torch


@dataclass
class Suspects:
    libraries: list[str]
    evidence: list[str] = field(default_factory=list)


def components(target: Target) -> dict[str, str]:
    probe = target.probe
    mkl = probe.packages.get("conda:mkl", probe.packages.get("mkl", "")).partition(" ")[0]
    return {name: version for name in NAMES if (version := {**probe.versions, "mkl": mkl}.get(name))}


def differing(target: Target, other: Target) -> list[str]:
    a, b = components(target), components(other)
    return [name for name in NAMES if a.get(name) != b.get(name)]


def in_words(libraries: list[str], joint: str = "and") -> str:
    *first, last = [NAMES.get(name, name) for name in libraries]
    return f"{', '.join(first)} {joint} {last}" if first else last


def find(bug: Bug, edges: list[tuple[Target, Target]]) -> Suspects:
    """Narrows down the suspects. `edges` are the (bad, good) pairs of neighbouring stacks in the series."""
    suspects = involved(bug)
    if not edges:
        if len(suspects.libraries) > 1 and bug.seen.status != "unsupported":  # `unsupported` is blamed on one library
            more = "; --try-cudnn may narrow it down" if "cudnn" in suspects.libraries else ""
            either = in_words(suspects.libraries, "or")
            suspects.evidence.append(f"With no good stack to compare with, the bug could be in {either}{more}.")
        return suspects
    bad, good = min(edges, key=lambda pair: len(set(differing(*pair)) & set(suspects.libraries)) or len(NAMES))
    changed, a, b = differing(bad, good), components(bad), components(good)
    if not changed:
        suspects.evidence.append(same_versions(bad, good))
        return suspects
    left = [name for name in suspects.libraries if name in changed] or changed
    versions = ", ".join(f"{NAMES[name]} ({a.get(name, 'none')} → {b.get(name, 'none')})" for name in left)
    scope = "" if left == changed else ", among the libraries that the case uses,"
    suspects.evidence.append(f"The bug is gone on {good.stack.name}, which differs{scope} only in {versions}.")
    suspects.libraries = left
    for library in SWAPPED:
        if library in suspects.libraries and len(suspects.libraries) > 1:
            swap(library, bug, bad, good, suspects)
    return suspects


def involved(bug: Bug) -> Suspects:
    """The libraries that the case uses, judged by the backend that ran and by turning cuDNN or oneDNN off."""
    case, present, ran = bug.case, components(bug.bad), bug.seen.backend
    if case.setting("backend") != "torch":
        library = next(name for name in present if name.startswith(case.setting("backend")))
        return Suspects([library], [f"The case calls {NAMES[library]} directly."])
    optional, blas = ("cudnn", "cublas") if bug.bad.machine.gpu else ("onednn", "mkl")
    suspects = Suspects(["torch"], [f"The {ran} backend ran."] if ran else [])
    takes_part = bool(ran and optional in ran)
    # The profiler does not name every call into a library: it hides oneDNN's backward convolutions, for one.
    may_take_part = takes_part or not ran or optional in bug.variants.libraries
    can_turn_off = case.setting(optional) and optional in present
    if isinstance(bug, Failure) and may_take_part and can_turn_off and bug.variants.library_off:
        takes_part = bug.appears(bug.variants.library_off, bug.bad) is None
        if not takes_part:
            suspects.evidence.insert(0, f"The bug stays with {NAMES[optional]} off.")
        elif is_good(bug.trials.run(bug.variants.library_off, bug.bad), bug.seen):
            suspects.evidence = [f"The bug goes away with {NAMES[optional]} off."]
    if takes_part:
        suspects.libraries.append(optional)
    elif "blas" in (ran or "") or "math" in (ran or "") or (not ran and "blas" in bug.variants.libraries):
        suspects.libraries += [blas] if blas in present else []
    return suspects


def swap(library: str, bug: Bug, bad: Target, good: Target, suspects: Suspects) -> None:
    """Tests a library alone, by running the bad stack's torch with the good stack's release if the two fit."""
    stack = swaps.with_library_of(good.probe, library, bad.stack, bad.probe, bug.trials.bench.folder)
    swapped = stack and bug.trials.target(stack)
    if not swapped or differing(bad, swapped) != [library] or library in differing(good, swapped):
        return
    try:
        stays = bug.appears(bug.case, swapped) is not None
        passes = not stays and is_good(bug.trials.run(bug.case, swapped), bug.seen)
    except StackError:
        return
    if stays or passes:
        suspects.libraries = [library] if passes else [name for name in suspects.libraries if name != library]
        does, release = "goes away" if passes else "stays", f"{NAMES[library]} {components(good)[library]}"
        suspects.evidence.append(f"The bug {does} when {bad.stack.name} is run with {release}.")


def same_versions(bad: Target, good: Target) -> str:
    return f"{good.stack.name} has the same library versions, and {_other_differences(bad, good)}."


def _other_differences(bad: Target, good: Target) -> str:
    names = [
        name
        for a, b in ((bad.probe.packages, good.probe.packages), (bad.probe.variables, good.probe.variables))
        for name in sorted(a.keys() | b.keys())
        if a.get(name) != b.get(name)
    ]
    if bad.probe.source != good.probe.source:
        names += [f"the source of {name}" for name in dict.fromkeys(bad.probe.changed_files + good.probe.changed_files)]
    return f"differs in {units.listed(names, 5)}" if names else "differs only in its files"
