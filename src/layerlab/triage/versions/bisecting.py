"""Chooses which stack of a series to run next, and infers the states of the others. It runs nothing itself."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from layerlab.verdicts.ranges import State

States = Sequence[State | None]  # None: not run


def next_to_explore(run: Collection[int], built: Sequence[bool], count: int = 1) -> list[int]:
    """The stacks farthest from any that was run, since a bug may affect only a few releases.

    Built stacks go first. Only the first may need building, since it may make the others needless.
    """
    chosen: list[int] = []

    def worth(index: int) -> tuple[bool, int, int]:
        return built[index], min((abs(index - other) for other in (*run, *chosen)), default=0), index

    for _ in range(count):
        waiting = [i for i in range(len(built)) if i not in (*run, *chosen) and (built[i] or not chosen)]
        chosen += sorted(waiting, key=worth)[-1:]
    return chosen


def next_to_narrow(states: States, built: Sequence[bool]) -> int | None:
    """The next stack to bisect: one between a bad stack and a good one, or between a bad one and the series' end."""
    for before, after in pairwise([-1, *_good_or_bad(states), len(states)]):
        sides = {states[index] for index in (before, after) if 0 <= index < len(states)}
        waiting = [index for index in range(before + 1, after) if not states[index]]
        is_inner = before >= 0 and after < len(states)
        if waiting and (sides == {"good", "bad"} if is_inner else sides == {"bad"}):
            aim = (before + after) / 2 if is_inner else waiting[0] if before < 0 else waiting[-1]
            return min(waiting, key=lambda index: (not built[index], abs(index - aim)))
    return None


def next_to_confirm(seems_bad: Mapping[int, bool], is_bad: Mapping[int, bool]) -> int | None:
    """The next stack whose single run needs rounds. One that seems bad, between two that are bad, needs none."""
    order = sorted(seems_bad)
    believed = [is_bad.get(index, seems_bad[index]) for index in order]
    is_inside = [believed[max(0, place - 1) : place + 2] == [True] * 3 for place in range(len(order))]
    return next((i for i, inside in zip(order, is_inside, strict=True) if i not in is_bad and not inside), None)


def inferred(states: States) -> dict[int, State | None]:
    """The inferred state, by index, of each stack that was not run and lies between two stacks with the same state."""
    return {
        index: states[before]
        for before, after in pairwise(_good_or_bad(states))
        for index in range(before + 1, after)
        if states[before] == states[after] and not states[index]
    }


def edges(states: States) -> list[tuple[int, int]]:
    """The (bad, good) pairs of indices between which the state changes, the latest first."""
    pairs = [
        (a, b) if states[a] == "bad" else (b, a) for a, b in pairwise(_good_or_bad(states)) if states[a] != states[b]
    ]
    return pairs[::-1]


def _good_or_bad(states: States) -> list[int]:
    return [index for index, state in enumerate(states) if state in ("good", "bad")]
