"""Says which calls account for a rise in a script's memory, from a round in which each was weighed on both stacks."""

from collections import Counter

from layerlab.results.history import History
from layerlab.results.program import CallMemory
from layerlab.util import units
from layerlab.verdicts.slow_calls import LEAST_SHARE, MAX_CULPRITS, Key, Placed, by_call, culprit_of, share_in_words
from layerlab.verdicts.statistics import Change

Round = tuple[list[CallMemory], list[CallMemory]]


def weighed_round(old: History, new: History) -> Round | None:
    for a, b in ((x.program, y.program) for x, y in old.rounds_with(new)):
        if a and b and a.memory_by_call is not None and b.memory_by_call is not None:
            return a.memory_by_call, b.memory_by_call
    return None


def why_not_weighed(old: History, new: History) -> str | None:
    programs = (result.program for pair in old.rounds_with(new) for result in pair)
    return next((program.why_not_weighed for program in programs if program and program.why_not_weighed), None)


def place(round: Round, change: Change, program: str) -> Placed:
    """Finds the calls behind a rise in memory. Each counts by its growth, up to what it held at the peak."""
    old, new = ({(record.line, record.call): record for record in side} for side in round)
    before, after = (Counter({key: record.most for key, record in side.items()}) for side in (old, new))
    growth: dict[Key, float] = {
        key: min(after[key] - before[key], new[key].at_peak if key in new else 0) for key in sorted(old | new)
    }
    grown = by_call(growth)
    in_calls = sum(sum(lines.values()) for lines in grown.values())
    rise, culprits = max(change.new - change.old, in_calls), []
    for call, lines in list(grown.items())[:MAX_CULPRITS]:
        largest = new[max(lines, key=lines.__getitem__), call]
        if (share := sum(lines.values()) / rise) >= LEAST_SHARE and largest.where:
            was, now = (sum(side[line, call] for line in lines) for side in (before, after))
            sizes = f"{units.size(was)} → " if was else "it now takes "
            message = f"{sizes}{units.size(now)}, {share:.0%} of the rise"
            culprits.append(culprit_of(largest, program, "more_memory", share, message))
    parts = [share_in_words(culprit) for culprit in culprits[:2]]
    if (outside := 1 - in_calls / rise) >= 2 * LEAST_SHARE:
        rest = f"{outside:.0%} of it is outside the operators' tensors and workspaces"
        parts.insert(0 if outside > 0.5 else len(parts), rest)
    return Placed(tuple(culprits), "; ".join(parts) or "it is spread over many calls")
