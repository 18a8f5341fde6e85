"""An outcome in words, the same for the terminal, issue.md and the site."""

import re
from itertools import groupby

from layerlab.results.program import Culprit
from layerlab.triage.blame.suspects import NAMES, in_words
from layerlab.triage.bundle.repro import Subject
from layerlab.triage.outcome import Cost, Outcome, Workaround
from layerlab.triage.packages import wording as package_wording
from layerlab.util import units

MAX_PACKAGES = 12
_FAILURES = {
    "wrong": "wrong values",
    "crash": "crash",
    "error": "error",
    "timeout": "hang",
    "out_of_memory": "out of memory",
    "unsupported": "not supported",
}
_BLAMES = {
    "config": "the config",
    "install": "the install",
    "memory": "lack of memory",
    "hardware": "the hardware",
    "dispatch": "torch's dispatch",
    "not_reproduced": "not reproduced",
    "unknown": "unknown",
}
_INFERRED = {"good": "the releases on both sides pass", "bad": "the releases on both sides have the bug"}


def blame(outcome: Outcome) -> str:
    if outcome.blame in _BLAMES:
        return _BLAMES[outcome.blame]
    if _is_of_packages(outcome):
        return " and ".join(map(package_wording.release, outcome.packages))
    named = in_words(outcome.suspects, "or") if outcome.suspects else "a library"
    return f"a limit of {named}" if outcome.blame == "limit" else named


def _is_of_packages(outcome: Outcome) -> bool:
    return bool(outcome.packages) and outcome.suspects == [package.name for package in outcome.packages]


def title(outcome: Outcome, subject: Subject) -> str:
    if first := outcome.first_difference:
        where = f"with {blame(outcome)}" if _is_of_packages(outcome) else f"on {outcome.bad} than on {outcome.good}"
        return f"{first.function or first.module or 'script'}: other values {where}"
    ops = " + ".join(subject.case.ops)
    what = f"{subject.metric.label} regression" if subject.metric else _FAILURES[subject.seen.status]
    what = "imprecise values" if subject.seen.severity == "imprecise" else what
    if _is_of_packages(outcome):
        return f"{ops}: {what} with {blame(outcome)}"
    if outcome.blame == "unknown" and subject.seen.program:
        return f"{ops}: {what} on {outcome.bad}"
    blamed = [name for name in outcome.suspects if name in subject.seen.versions] or ["torch"]
    return f"{ops}: {what} with " + " and ".join(f"{NAMES[name]} {subject.seen.versions[name]}" for name in blamed)


def expected(outcome: Outcome, subject: Subject) -> str:
    if outcome.first_difference:
        return f"the same values as on {outcome.good}, within rounding."
    if subject.metric:
        return f"the same {subject.metric.label} as on {outcome.good}."
    what = (
        "it runs to its end, and its calls are right"
        if subject.seen.program
        else "it builds"
        if subject.seen.phase == "build"
        else f"it runs, and agrees with {'its' if subject.case.ops == ('onnx',) else 'a float64'} reference"
    )
    return what + (f", as on {outcome.good}." if outcome.good else ".")


def culprit_lines(culprit: Culprit) -> list[str]:
    lines = [
        f"{culprit.where}: {culprit.message}",
        f"its code is in {culprit.graph}" if culprit.graph else culprit.case,
    ]
    return lines + (["this case does not show the bug when it is run alone"] if culprit.reproduces is False else [])


def reduction_lines(outcome: Outcome) -> list[str]:
    if not (left := outcome.reduction):
        return []
    more = f" and {left.count - len(left.nodes)} more" if left.count > len(left.nodes) else ""
    lines = [f"{left.count:,} of {units.count(left.of, 'node')}: {', '.join(left.nodes)}{more}"]
    if not (outcome.minimal or "onnx").startswith("onnx"):
        return [*lines, left.case]
    return lines + ([f"in torch, that node is {left.layer}"] if left.layer else [])


def graph_code(outcome: Outcome) -> str:
    """A shrunk graph's script, with single empty lines."""
    code = re.sub(r"\n{3,}", "\n\n", (outcome.reduction and outcome.reduction.code) or "").strip()
    is_proven = not code or any(proof.is_plain_torch for proof in outcome.proofs)
    return code if is_proven else f"# These lines have shown the bug only inside the program.\n{code}"


def packages(outcome: Outcome) -> str:
    listed = units.listed(outcome.changed_packages, MAX_PACKAGES)
    return listed and f"from good to bad: {listed}"


def ranges(outcome: Outcome) -> list[str]:
    """Between two stacks, the releases of a package say more than the stacks do."""
    least = 3 if any(package.is_bisected for package in outcome.packages) else 2
    return list(map(str, outcome.ranges)) if len(outcome.versions) >= least else []


def blamed_packages(outcome: Outcome) -> list[list[str]]:
    return [package_wording.package_lines(package) for package in outcome.packages]


def capitalized(words: object) -> str:
    return str(words)[:1].upper() + str(words)[1:]


def version_rows(outcome: Outcome) -> list[tuple[str, str, str]]:
    """The version table, as rows of (stacks, state, detail). Consecutive stacks that were not judged share a row."""
    rows = []
    for (is_settled, was_run, state), group in groupby(
        outcome.versions, lambda one: (bool(one.state) and not one.inferred, bool(one.fingerprint), one.state)
    ):
        versions = list(group)
        if is_settled:
            rows += [(version.stack, str(state).replace("_", " "), version.detail) for version in versions]
        else:
            stacks = _span(versions[0].stack, versions[-1].stack) if len(versions) > 1 else versions[0].stack
            rows.append((stacks, "unconfirmed" if was_run else "not run", _INFERRED[state] if state else ""))
    return rows


def _span(first: str, last: str) -> str:
    """Two stack names without repeating their prefix, as in "torch-cpu-2.7.0 to 2.8.0"."""
    prefix, _, version = last.rpartition("-")
    return f"{first} to {version if prefix == first.rpartition('-')[0] else last}"


def cost(workaround: Workaround, baseline: Cost | None) -> str:
    measured, parts = workaround.cost, []
    for value, base, show in (
        (measured.device_time, baseline and baseline.device_time, units.seconds),
        (measured.peak_memory, baseline and baseline.peak_memory, units.size),
    ):
        if value is not None:
            parts.append(show(value) + (f" ({value / base:.2f}x)" if base else ""))
    return ", ".join(parts)


def remarks(workaround: Workaround, baseline: Cost | None) -> str:
    return "; ".join(filter(None, [cost(workaround, baseline), *workaround.notes]))


def baseline(outcome: Outcome) -> str:
    if [workaround.kind for workaround in outcome.workarounds] == ["pin"]:
        return "The program gave the old result on the bad stack with only these lines of requirements.txt applied."
    base = outcome.baseline
    against = ""
    if base and base.device_time is not None:
        memory = "" if base.peak_memory is None else f" and {units.size(base.peak_memory)}"
        against = f", against {units.seconds(base.device_time)}{memory} for the unchanged case on {base.stack}"
    checked = "Each workaround passed the value check on the original case, unless noted."
    return f"{checked} Time and peak memory are from one run{against}."


def proofs(outcome: Outcome) -> str:
    if not outcome.proofs:
        return "repro.py has not been run."
    ran = "; ".join(
        f"{'passes' if proof.exit_status == 0 else 'fails'} on {proof.stack}"
        + (f" ({proof.output})" if proof.exit_status else "")
        for proof in outcome.proofs
    )
    is_sound = all(proof.as_expected for proof in outcome.proofs)
    return f"repro.py {ran}." if is_sound else f"repro.py does NOT show the bug that layerlab saw: it {ran}."
