"""Decides by experiment what is at fault. Each test either settles it, or leaves it to the next."""

import math
from dataclasses import dataclass, field

from layerlab import units
from layerlab.cases.case import Case
from layerlab.cases.job import bytes_needed
from layerlab.cases.text import parse_case
from layerlab.cases.values import BYTES_PER_ELEMENT
from layerlab.runner.target import Target
from layerlab.triage import suspects
from layerlab.triage.bugs import Bug, Failure, is_good
from layerlab.triage.edits import with_settings
from layerlab.triage.outcome import Blame
from layerlab.triage.shrinking import Step
from layerlab.verdicts.findings import failure_text

ATTENTION_BACKENDS = {"cuda": ("cudnn", "efficient", "flash", "math"), "cpu": ("flash", "math")}
SPARE_BYTES = 2**30  # for a CUDA context, and the handles and workspaces of cuDNN and cuBLAS
ROUND_LIMITS = (2**15, 2**16, 2**31, 2**32)

_CONVOLUTION = "conv2d input=1x8x8x8 out_channels=8 kernel_size=3"
_RECURRENT = "lstm input=3x2x8 hidden_size=8"
_PRODUCT = "linear input=8x8 out_features=8"


@dataclass
class Verdict:
    blame: Blame
    evidence: str
    suspects: list[str] = field(default_factory=list)


def assign(bug: Bug, edges: list[tuple[Target, Target]]) -> Verdict:
    """`edges` are neighbours in the series, as (bad, good)."""
    if isinstance(bug, Failure) and (verdict := _hardware(bug) or _memory(bug) or _install(bug)):
        return verdict
    forced = _forced(bug)
    if isinstance(forced, Verdict):
        return forced
    found = suspects.find(bug, edges)
    found.evidence += forced
    if bug.seen.warnings and "cudnn" in found.libraries:
        return Verdict("install", " ".join([*found.evidence[:1], f"{bug.seen.warnings[0]}."]), ["cudnn"])
    if bug.seen.status == "unsupported":
        # Whoever refuses, the limit is that of the library that was asked.
        asked = [name for name in found.libraries if name in ("cudnn", "onednn")] or found.libraries
        evidence = ["The case is valid and a trivial one passes, but it is refused as unsupported."]
        evidence += [line for line in found.evidence if not line.startswith("With no good stack")]
        return Verdict("limit", " ".join(evidence), asked)
    return Verdict(
        "library", " ".join(found.evidence) or "The case is valid, and a trivial one passes.", found.libraries
    )


def with_boundary(verdict: Verdict, bug: Bug, minimal: Case, step: Step) -> Verdict:
    """Shrinking may show that a refusal starts just where an index overflows."""
    limit = _round_limit(minimal, step)
    if not limit or verdict.blame == "memory":
        return verdict
    is_refusal = bug.seen.status == "error" and bug.good is None and verdict.blame == "library"
    return Verdict("limit" if is_refusal else verdict.blame, f"{verdict.evidence} {limit}", verdict.suspects)


def trivial_case(case: Case) -> Case:
    """The simplest that needs the same library."""
    families = {layer.op.family for layer in case.layers}
    needs_cudnn = families & {"conv", "conv_transpose", "batch_norm", "sdpa", "ctc_loss"}
    text = _RECURRENT if "rnn" in families else _CONVOLUTION if needs_cudnn else _PRODUCT
    return parse_case(f"{text} backend={case.setting('backend')}")


def _hardware(bug: Failure) -> Verdict | None:
    if "uncorrectable ECC" not in bug.seen.message:
        return None
    return Verdict("hardware", "The card reports an error in its memory that it cannot correct.")


def _memory(bug: Failure) -> Verdict | None:
    """cuDNN and cuBLAS report a full card in many other words, so the card is asked."""
    if bug.good or bug.seen.status in ("wrong", "timeout"):
        return None
    needed = bytes_needed(bug.case.job)
    used = [card for card in bug.bad.cards if bug.seen.card and card.uuid == bug.seen.card.uuid]
    free = used[0].free_memory() if used else None
    room = "" if free is None else f", and the card has {units.size(free)} free"
    if bug.seen.status == "out_of_memory" or (free is not None and free < needed + SPARE_BYTES):
        return Verdict("memory", f"Its tensors alone need {units.size(needed)}{room}. No stack that was run has room.")
    return None


def _install(bug: Failure) -> Verdict | None:
    trivial = trivial_case(bug.case)
    result = bug.trials.run(trivial, bug.bad)
    if not result.failed or is_good(result, bug.seen):
        return None
    evidence = f"Even `{trivial.text}` fails on {bug.bad.stack.name} ({failure_text(result)})."
    return Verdict("install", " ".join([evidence, *(f"{warning}." for warning in result.warnings)]))


def _forced(bug: Bug) -> Verdict | list[str]:
    """Dispatch is to blame where a backend has the bug on both stacks, and torch keeps clear of it on the good one.

    Otherwise this gives what forcing the backend has shown.
    """
    if bug.good is None or bug.case.setting("backend") != "torch":
        return []
    usual = bug.trials.bench.history(bug.case, bug.good)
    chosen, good = usual.screen.backend if usual else None, bug.good.stack.name
    if chosen and chosen == bug.seen.backend:
        return []
    for setting, forced in _routes(bug):
        on_bad = bug.appears(forced, bug.bad)
        if not on_bad or on_bad.backend != bug.seen.backend:
            continue
        if bug.appears(forced, bug.good):
            evidence = (
                f"With {setting} it shows on both {bug.bad.stack.name} and {good}. "
                f"Left to choose, torch avoids it on {good} by taking its {chosen} backend."
            )
            return Verdict("dispatch", evidence, ["torch"])
        if setting.startswith("sdpa_backend"):
            return [f"With {setting} on both, it still shows only on {bug.bad.stack.name}."]
    return []


def _routes(bug: Bug) -> list[tuple[str, Case]]:
    """The ways of forcing a backend."""
    case, device = bug.case, bug.bad.machine.device
    settings = [("cudnn" if device == "cuda" else "onednn", "false")]
    if case.setting("sdpa_backend") == "auto" and any(layer.op.family == "sdpa" for layer in case.layers):
        settings = [("sdpa_backend", name) for name in ATTENTION_BACKENDS[device] if name in (bug.seen.backend or name)]
    forced = {f"{key}={value}": with_settings(case, **{key: value}) for key, value in settings}
    return [(setting, one) for setting, one in forced.items() if one and one != case]


def _round_limit(minimal: Case, step: Step) -> str | None:
    if step.axis is None or step.axis.below is None:
        return None
    if any(step.axis.below in (limit - 1, limit) for limit in ROUND_LIMITS):
        return f"It starts between {step.axis.below} and {step.axis.value} in {step.axis}."
    for what, size in (("elements", _largest_elements), ("bytes", _largest_bytes)):
        for limit in ROUND_LIMITS[2:]:
            if size(step.case) <= limit <= size(minimal):
                return f"It starts where its largest tensor reaches 2^{limit.bit_length() - 1} {what}."
    return None


def _largest_elements(case: Case) -> int:
    layers = case.job["layers"]
    shapes = [spec["shape"] for layer in layers for spec in layer["tensors"].values()]
    return max(map(math.prod, [*shapes, *(shape for layer in layers for shape in layer["outputs"].values())]))


def _largest_bytes(case: Case) -> int:
    return _largest_elements(case) * BYTES_PER_ELEMENT[case.setting("dtype")]
