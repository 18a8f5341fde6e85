"""Decides by experiment what is at fault. The experiments run in order, until one gives an answer."""

import math
from dataclasses import dataclass, field

from layerlab.cases.interface import Case, PlannedCase, ProgramCase
from layerlab.cases.values import BYTES_PER_ELEMENT
from layerlab.runner.target import Target
from layerlab.triage.blame import packages, suspects
from layerlab.triage.bugs import Bug, Failure, is_good
from layerlab.triage.outcome import Blame
from layerlab.triage.shrink.shrinker import Step
from layerlab.util import units
from layerlab.verdicts.findings import failure_text

SPARE_BYTES = 2**30  # for a CUDA context, and the handles and workspaces of cuDNN and cuBLAS
_STAGES = {"eager": "in eager mode", "dynamo": "with Dynamo alone", "aot_autograd": "with AOTAutograd added"}
ROUND_LIMITS = (2**15, 2**16, 2**31, 2**32)


@dataclass
class Verdict:
    blame: Blame
    evidence: str
    suspects: list[str] = field(default_factory=list)


def assign(bug: Bug, edges: list[tuple[Target, Target]]) -> Verdict:
    """Decides what is to blame. `edges` are the (bad, good) pairs of neighbouring stacks in the series."""
    if isinstance(bug, Failure) and (verdict := _hardware(bug) or _memory(bug) or _install(bug)):
        return verdict
    compiler = _compiler(bug)
    if isinstance(compiler, Verdict):
        return compiler
    if isinstance(bug.case, ProgramCase) and (verdict := _blame_outside_libraries(bug, edges)):
        return verdict
    forced = _forced(bug)
    if isinstance(forced, Verdict):
        return forced
    found = suspects.find(bug, edges)
    found.evidence += compiler + forced
    if bug.seen.warnings and "cudnn" in found.libraries:
        return Verdict("install", " ".join([*found.evidence[:1], f"{bug.seen.warnings[0]}."]), ["cudnn"])
    if bug.seen.status == "unsupported":
        # Even if torch raises the error, the limit belongs to the library that was asked to run the case.
        asked = [name for name in found.libraries if name in ("cudnn", "onednn")] or found.libraries
        rejected = "The case is valid and a trivial case passes, but the library rejects it as unsupported."
        return Verdict("limit", " ".join([rejected, *found.evidence]), asked)
    return Verdict(
        "library", " ".join(found.evidence) or "The case is valid, and a trivial one passes.", found.libraries
    )


def with_boundary(verdict: Verdict, bug: Bug, minimal: Case, step: Step) -> Verdict:
    """Adds to the verdict that the bug starts at a size where an index overflows, if shrinking showed that."""
    limit = _round_limit(minimal, step)
    if not limit or verdict.blame == "memory":
        return verdict
    is_refusal = bug.seen.status == "error" and bug.good is None and verdict.blame == "library"
    return Verdict("limit" if is_refusal else verdict.blame, f"{verdict.evidence} {limit}", verdict.suspects)


def _hardware(bug: Failure) -> Verdict | None:
    if "uncorrectable ECC" not in bug.seen.message:
        return None
    return Verdict("hardware", "The GPU reports an uncorrectable ECC error in its memory.")


def _memory(bug: Failure) -> Verdict | None:
    """Blames lack of memory. It also reads the GPU's free memory: cuDNN and cuBLAS report running out in many ways."""
    if bug.good or bug.seen.status in ("wrong", "timeout"):
        return None
    needed = bug.case.bytes_needed
    used = [card for card in bug.bad.cards if bug.seen.card and card.uuid == bug.seen.card.uuid]
    free = used[0].free_memory() if used else None
    room = "" if free is None else f", and the GPU has {units.size(free)} free"
    if bug.seen.status == "out_of_memory" or (free is not None and free < needed + SPARE_BYTES):
        evidence = f"The case's tensors alone need {units.size(needed)}{room}. It passed on no stack that was run."
        return Verdict("memory", evidence)
    return None


def _install(bug: Failure) -> Verdict | None:
    if (trivial := bug.variants.trivial) is None:
        return None
    result = bug.trials.run(trivial, bug.bad)
    if not result.failed or is_good(result, bug.seen):
        return None
    evidence = f"Even `{trivial.text}` fails on {bug.bad.stack.name} ({failure_text(result)})."
    return Verdict("install", " ".join([evidence, *(f"{warning}." for warning in result.warnings)]))


def _compiler(bug: Bug) -> Verdict | list[str]:
    """Runs a compiled case through more and more of the compiler, and blames the part with which the bug starts."""
    stages = bug.variants.compiler_stages
    if not stages:
        return []
    cleared = []
    for name, variant in stages.items():
        if variant == bug.case or bug.shows_in_any_way(variant):
            break
        cleared.append(_STAGES[name])
    if not cleared:
        return ["The bug stays without torch.compile, so the compiler is not at fault."]
    *others, last = cleared
    gone = f"{', '.join(others)} and {last}" if others else last
    evidence = f"The bug is not there {gone}. It starts when {suspects.NAMES[name]} takes part."
    return Verdict("limit" if bug.seen.status == "unsupported" else "library", evidence, [name])


def _blame_outside_libraries(bug: Bug, edges: list[tuple[Target, Target]]) -> Verdict | None:
    """Blames no library unless a call gave wrong values: a script's bug may be in any package, or in the script."""
    if bug.seen.program and bug.seen.program.invalid_call and not bug.good:
        return Verdict("config", f"{bug.seen.program.invalid_call}.")
    is_unwritten = bool(bug.seen.culprits) and all(culprit.is_unwritten for culprit in bug.seen.culprits)
    if isinstance(bug, Failure) and bug.seen.status == "wrong" and not is_unwritten:
        return None
    no_call = "Some code reads memory that nothing has filled" if is_unwritten else "No call was shown to be at fault"
    if not edges:
        return Verdict(
            "unknown", f"{no_call}, and the script passed on no stack. The mistake may be in the script itself."
        )
    if changed := packages.changed(bug, edges):
        names = [package.name for package in changed]
        return Verdict("unknown", f"{no_call}. {packages.in_words(bug, changed)}", names)
    bad, good = edges[-1]
    return Verdict("unknown", f"{no_call}. {suspects.same_versions(bad, good)}")


def _forced(bug: Bug) -> Verdict | list[str]:
    """Forces the bad stack's backend on both stacks, to see whether torch's choice of backend is to blame.

    It is if the backend has the bug on both, and torch picks another on the good stack. Otherwise this returns what
    the experiment showed, as sentences of evidence.
    """
    if bug.good is None or bug.case.setting("backend") != "torch":
        return []
    usual = bug.trials.bench.history(bug.case, bug.good)
    chosen, good = usual.screen.backend if usual else None, bug.good.stack.name
    if chosen and chosen == bug.seen.backend:
        return []
    for setting, forced in bug.variants.forced_backends.items():
        on_bad = bug.appears(forced, bug.bad)
        if not on_bad or on_bad.backend != bug.seen.backend:
            continue
        if bug.appears(forced, bug.good):
            evidence = (
                f"With {setting} the bug shows on both {bug.bad.stack.name} and {good}. "
                f"By default, torch avoids it on {good} by choosing its {chosen} backend."
            )
            return Verdict("dispatch", evidence, ["torch"])
        if setting.startswith("sdpa_backend"):
            return [f"With {setting} on both stacks, the bug still shows only on {bug.bad.stack.name}."]
    return []


def _round_limit(minimal: Case, step: Step) -> str | None:
    if step.axis is None or step.axis.below is None:
        return None
    if any(step.axis.below in (limit - 1, limit) for limit in ROUND_LIMITS):
        return f"The bug starts when {step.axis} goes from {step.axis.below} to {step.axis.value}."
    for what, size in (("elements", _largest_elements), ("bytes", _largest_bytes)):
        for limit in ROUND_LIMITS[2:]:
            if size(step.case) <= limit <= size(minimal):
                return f"The bug starts when the largest tensor reaches 2^{limit.bit_length() - 1} {what}."
    return None


def _largest_elements(case: Case) -> int:
    return max(map(math.prod, case.shapes.values()), default=0) if isinstance(case, PlannedCase) else 0


def _largest_bytes(case: Case) -> int:
    return _largest_elements(case) * BYTES_PER_ELEMENT[case.setting("dtype")]
