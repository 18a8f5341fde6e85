"""What changed for one case between two stacks, and what must still be run to be sure."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from layerlab.cases.interface import Case, ProgramCase
from layerlab.results.history import CONCLUSIVE_RUNS, History, mostly_passes
from layerlab.results.records import Result
from layerlab.verdicts import baselines, signature, tests
from layerlab.verdicts.changes import changes
from layerlab.verdicts.metrics import METRICS, Metric, MetricName, of_case
from layerlab.verdicts.model import VERDICTS, Finding, Need, Side, fails_anew
from layerlab.verdicts.shortfalls import changed_behaviour
from layerlab.verdicts.values.finding import of_values

CONFIRMING_REPEATS = 2  # repeats on each of the two stacks, to confirm a change of status


def compare(case: Case, old: Side, new: Side, metrics: Mapping[MetricName, Metric] = METRICS) -> list[Finding]:
    """The findings for one case between two stacks: at least one. If nothing changed, the only finding is `same`."""
    metrics = of_case(case, metrics, old.history.screen if old.history else None)
    finding = partial(Finding, case, old, new, metrics=metrics)
    if case.problem:
        return [finding("unclear", "status", f"invalid: {case.problem.message}", compared=False)]
    a, b = old.history, new.history
    if a and b and a.screen is b.screen:
        why = f"{old.stack} and {new.stack} are the same environment, or identical copies"
        if isinstance(case, ProgramCase):
            why += ". To compare across an upgrade in place, first run: layerlab run PROGRAM --save-baseline FILE"
        return [finding("unclear", "status", why, compared=False)]
    if a and b and a.runs and not a.failures and b.screen.status == "invalid" and b.screen.phase != "set-up":
        return [finding("broke", "status", failure_text(b.screen))]  # torch now rejects a call that it took
    if a is None or b is None or not a.runs or not b.runs:
        absent = old if a is None or not a.runs else new
        why = absent.history.screen.message if absent.history else absent.absence
        return [finding("unclear", "status", f"not run on {absent.stack}: {why}", compared=False)]
    if a.screen.machine.id != b.screen.machine.id and not a.screen.saved_on:
        why = f"the two stacks ran on different machines: {a.screen.machine}, and {b.screen.machine}"
        return [finding("unclear", "status", why, compared=False)]
    for side, built, other in ((old, a, b), (new, b, a)):
        if built.only_built and other.got_past_build:
            return [finding("unclear", "status", f"on {side.stack}: {built.result.message}", compared=False)]
    found = [_status_finding(finding("unclear", "status"), a, b)] if a.failures or b.failures else []
    if not found and (changed := changed_values(a.screen, b.screen)):
        why = "Each stack agrees with its own float64 rerun, so either the operator's meaning changed or one is wrong"
        return [finding("broke", "status", f"{changed} has other values on the same inputs. {why}")]
    values = of_values(finding("unclear", "values"), found[0] if found else None)
    is_standing = all(other.verdict == "still_failing" for other in found) and b.screen.reached_its_end
    if is_standing and a.screen.reached_its_end and (difference := changed_behaviour(a, b)):
        return [*values, finding("unclear", "status", difference)]
    # A flaky failure that is not itself a regression must not hide a regression in time or memory.
    is_final = found and (found[0].verdict != "flaky" or found[0].is_worse or b.fails_steadily or a.fails_steadily)
    # Nor must a wrong call in a script that runs to its end, if it may be excused.
    has_new_error = found and found[0].verdict == "broke" and (b.result.status != "wrong" or found[0].spares_timing)
    if is_final and (found[0].need or has_new_error or not all(run.reached_its_end for run in [*a.runs, *b.runs])):
        return found + values
    if any(run.program and run.program.failed_tests for run in (*a.failures, *b.failures)):
        return found + values  # a failed test ends early, so the times say nothing
    same = finding("same", "build_time" if b.only_built else "device_time")
    return found + values + (baselines.changes if a.screen.saved_on else changes)(same, a, b) or [same]


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    def rank(finding: Finding) -> tuple[object, ...]:
        history, ratio = finding.new.history, finding.change.ratio if finding.change else 1
        failure = signature.rank(history.result) if history and history.failures else 0
        metric = list(METRICS).index(finding.metric) if finding.metric in METRICS else 0
        return (
            not finding.compared,
            VERDICTS.index(finding.verdict),
            finding.known is not None,
            failure,
            metric,
            -max(ratio, 1 / ratio),
            finding.case.text,
        )

    return sorted(findings, key=rank)


def changed_values(old: Result, new: Result) -> str | None:
    """The first tensor whose reference differs between the stacks. Only torch itself defines such a reference."""
    for name in (name for name in old.sketches if name in new.sketches):
        (finite, others, allowed), (new_finite, new_others, new_allowed) = old.sketches[name], new.sketches[name]
        if abs(finite - new_finite) > allowed + new_allowed or not math.isclose(others, new_others, abs_tol=1e-6):
            return name
    return None


def _status_finding(unclear: Finding, a: History, b: History) -> Finding:
    case, old, new = unclear.case, unclear.old, unclear.new
    has_become_steady = a.is_flaky and b.fails_steadily
    broke = bool(b.failures) and (fails_anew(case, a, b) or (has_become_steady and mostly_passes(a.runs)))
    differ = broke or bool(a.failures) != bool(b.failures)
    wanted = CONCLUSIVE_RUNS - 1 if has_become_steady and not broke else CONFIRMING_REPEATS if differ else 0
    if a.needs_repeat or b.needs_repeat or min(len(a.repeats), len(b.repeats)) < wanted:
        reason = f"{a.word} on the old stack, {b.word} on the new one; not confirmed yet"
        return replace(unclear, reason=reason, need=Need("repeat", checks=a.needs_check or b.needs_check))
    if b.is_flaky or (a.is_flaky and not broke):
        side, history = (new, b) if b.is_flaky else (old, a)
        return replace(unclear, verdict="flaky", reason=f"{_rate(side, history)}. {failure_text(history.result)}")
    of_tests = tests.changes(a.runs, b.runs)
    if not b.failures:
        return replace(unclear, verdict="fixed", reason=f"was {failure_text(a.result)}")
    if b.result.program and b.result.program.failed_tests and b.result.status == "error":
        reason = tests.in_words(of_tests, b.result.program)
        return replace(unclear, verdict="broke" if broke else "still_failing", reason=reason)
    before, now = signature.status_text(a.result), signature.status_text(b.result)
    was = f" ({_rate(old, a)} too)" if a.is_flaky else f" (was {before})" if a.failures and before != now else ""
    return replace(unclear, verdict="broke" if broke else "still_failing", reason=failure_text(b.result) + was)


def _rate(side: Side, history: History) -> str:
    return f"{len(history.failures)} of {len(history.runs)} runs on {side.stack} failed"


def failure_text(result: Result) -> str:
    first_line = result.message.partition("\n")[0]
    return f"{result.status}{failure_place(result)}: {first_line}"


def failure_place(result: Result) -> str:
    """The phase of a failure or, for a program, its test, rank, line and package; with a leading space."""
    if program := result.program:
        parts = {" in ": program.failed_test, " on rank ": program.failed_rank, " at ": program.failed_at}
        parts |= {", raised in ": program.raised_in}
        return "".join(f"{link}{part}" for link, part in parts.items() if part is not None and result.failed)
    return "" if result.status in ("wrong", "invalid", "skipped") else f" in {result.phase}"
