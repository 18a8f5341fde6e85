"""Says which calls account for a script's slowdown, from rounds in which each call was timed on both stacks."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from layerlab.results.history import History
from layerlab.results.program import CallMemory, CallTime, Culprit, Program
from layerlab.util import units
from layerlab.verdicts.statistics import Change
from layerlab.worker.protocol import DATA_LOADER, SAMPLED

ROUNDS = 3
LEAST_SHARE = 0.1  # of the slowdown, for a call to be named
MAX_CULPRITS = 5
MAX_DRIFT = 1.5
Round = tuple[Program, Program]
Key = tuple[str, str]  # a line, and a call that it makes


@dataclass(frozen=True)
class Placed:
    culprits: tuple[Culprit, ...]
    sentence: str


def timed_rounds(old: History, new: History) -> list[Round]:
    pairs = ((a.program, b.program) for a, b in old.rounds_with(new))
    return [(a, b) for a, b in pairs if a and b and a.calls and b.calls]


def by_the_slowest_call(rounds: Sequence[Round]) -> list[tuple[float, float]]:
    """For each round: the old step time, and that time plus the growth of the call that slowed down most.

    On a shared machine a step may differ by a fifth between two processes. One call's growth is far steadier.
    """
    step = statistics.median(old.seconds or 0 for old, _ in rounds)
    each = [_growth_of_each_call(old, new) for old, new in rounds if old.timed_by != "printed"]
    calls = sorted({call for growth in each for call in growth})
    slowest = max(calls, key=lambda call: statistics.median(growth.get(call, 0) for growth in each), default=None)
    return [(step, step + growth.get(slowest, 0)) for growth in each] if slowest else []


def _growth_of_each_call(*pair: Program) -> dict[str, float]:
    """How much slower each call became, corrected for the machine's speed and for the calls that it replaces."""
    old, new = defaultdict[str, float](float), defaultdict[str, float](float)
    for totals, run in zip((old, new), pair, strict=True):
        for timed in (timed for timed in run.calls if timed.call):
            totals[timed.call] += timed.seconds
    replaced = sum(seconds for call, seconds in old.items() if call not in new)
    before, after = (sum(totals[call] for call in old.keys() & new.keys()) for totals in (old, new))
    growth = {}
    for call, seconds in new.items():
        others = (before - old[call], after - seconds) if call in old else (before, after)
        speed = others[1] / others[0] if others[0] > before / 2 and others[1] > 0 else 1
        growth[call] = seconds / speed - old.get(call, replaced)
    return growth


def place(rounds: Sequence[Round], change: Change, program: str) -> Placed:
    """Finds the calls behind a slowdown. `program`, the script's text, stands in for a call that is no case."""
    lost = change.old * (change.ratio - 1)
    if rounds[0][0].timed_by == "printed":  # the calls are timed in a step, or in the whole
        lost = statistics.median((new.seconds or 0) - (old.seconds or 0) for old, new in rounds)
    if lost <= 0:
        return Placed((), "no call could be identified as the cause")
    olds, news = ([_times(run) for run in side] for side in zip(*rounds, strict=True))
    total = statistics.median(sum(times.values()) for times in olds)
    old, new = _medians(olds, total), _medians(news, total + lost)
    growth = {key: new.get(key, 0) - old.get(key, 0) for key in sorted(old.keys() | new.keys())}
    described = {(timed.line, timed.call): timed for _, new_run in rounds for timed in new_run.calls}
    grown = by_call({key: seconds for key, seconds in growth.items() if key[1]})
    in_operators = sum(seconds for key, seconds in growth.items() if key[1])
    lost = max(lost, in_operators)  # on a GPU, kernels may also slow down behind the host's work
    culprits = []
    for call, lines in list(grown.items())[:MAX_CULPRITS]:
        slowest = described[max(lines, key=lines.__getitem__), call]
        if (share := min(1.0, sum(lines.values()) / lost)) >= LEAST_SHARE and slowest.where:
            before, after = (sum(side.get((line, call), 0) for line in lines) for side in (old, new))
            times = f"{units.seconds(before)} → " if before else "a new call, of "
            message = f"{times}{units.seconds(after)}, {share:.0%} of the slowdown"
            culprits.append(culprit_of(slowest, program, "slower", share, message))
    outside = min(1.0, 1 - in_operators / lost)
    parts = [share_in_words(culprit) for culprit in culprits[:2]]
    if outside >= 2 * LEAST_SHARE:
        key = max((key for key in growth if not key[1]), key=growth.__getitem__, default=None)
        is_one_gap = key is not None and growth[key] > outside * lost / 2
        before_it = f", mostly just before the calls {_at(described[key].where)}" if key and is_one_gap else ""
        if is_one_gap and key and key[0] == DATA_LOADER:
            before_it = f", mostly in {DATA_LOADER}"
        if code := _slower_python(rounds, outside * lost / 2):
            before_it = f"{before_it}: in {code}" if DATA_LOADER in before_it else f", mostly in {code}"
        parts.insert(0 if outside > 0.5 else len(parts), f"{outside:.0%} of it lies outside the operators{before_it}")
    return Placed(tuple(culprits), "; ".join(parts) or "it is spread over many calls")


def _times(run: Program) -> dict[Key, float]:
    return {(timed.line, timed.call): timed.seconds for timed in run.calls if not timed.line.startswith(SAMPLED)}


def _slower_python(rounds: Sequence[Round], least: float) -> str | None:
    """The function, or else the module, or else the user's line, whose Python code grew by at least that much."""
    growths = [defaultdict[tuple[str, ...], float](float) for _ in rounds]
    for growth, pair in zip(growths, rounds, strict=True):
        for sign, run in zip((-1, 1), pair, strict=True):
            for timed in (timed for timed in run.calls if timed.line.startswith(SAMPLED)):
                line, module, function = timed.line.split(SAMPLED, 3)[1:]
                for place in set(product((function, ""), (module, ""), (line, ""))):
                    growth[place] += sign * timed.seconds
    medians = {place: statistics.median(growth[place] for growth in growths) for place in set().union(*growths)}
    grown = [place for place, seconds in medians.items() if seconds >= least and any(place)]
    if not grown:
        return None
    function, module, line = max(grown, key=lambda place: (tuple(map(bool, place)), medians[place]))
    words = [f"the function {function}" if function else "the Python code", module and f"under the module {module}"]
    return " ".join(filter(None, words)) + (f", at {line}" if line else "")


def _medians(runs: Sequence[dict[Key, float]], total: float) -> dict[Key, float]:
    """Each call's median time. Runs whose total is off only by the machine's varying speed are rescaled first."""
    scales = [total / sum(run.values()) for run in runs]
    scales = [scale if 1 / MAX_DRIFT < scale < MAX_DRIFT else 1 for scale in scales]
    pairs = list(zip(runs, scales, strict=True))
    return {key: statistics.median(times.get(key, 0) * scale for times, scale in pairs) for run in runs for key in run}


def by_call(growth: dict[Key, float]) -> dict[str, dict[str, float]]:
    """Each call's growth by line, the largest call first.

    A line's growth is shared among its calls that grew, since a release may do its work by other operators.
    """
    net, gross = defaultdict[str, float](float), defaultdict[str, float](float)
    for (line, _), seconds in growth.items():
        net[line] += seconds
        gross[line] += max(0, seconds)
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for (line, call), seconds in growth.items():
        if seconds > 0 and net[line] > 0:
            found[call][line] = seconds * net[line] / gross[line]
    return dict(sorted(found.items(), key=lambda pair: -sum(pair[1].values())))


def culprit_of(
    call: CallTime | CallMemory, program: str, status: Literal["slower", "more_memory"], share: float, message: str
) -> Culprit:
    op = (call.case or call.call).split()[0] if call.case or call.call.endswith("]") else "a compiled graph"
    case = call.case or program
    return Culprit(case=case, where=call.where, message=message, op=op, status=status, share=round(share, 3))


def share_in_words(culprit: Culprit) -> str:
    return f"{culprit.share or 0:.0%} of it is in {culprit.op}, {_at(culprit.where)}"


def _at(where: str) -> str:
    return f"in {where}" if " at " in where else f"at {where}"
