"""What is now known of one case on one stack on one machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from layerlab.results.records import Result
from layerlab.results.values import ValueComparison

FLAKY_REPEATS = 3
CONCLUSIVE_RUNS = 8  # enough runs to tell a case that passes half the time from one that always fails


def mostly_passes(runs: Sequence[Result]) -> bool:
    """Whether the case failed, but only once in several runs, or in at most half of many runs."""
    failures = sum(run.failed for run in runs)
    return (failures == 1 and len(runs) > FLAKY_REPEATS) or 0 < 2 * failures <= len(runs) >= CONCLUSIVE_RUNS


@dataclass(frozen=True)
class History:
    """The latest screening, and the repeats and rounds that have been run since."""

    screen: Result
    later: Sequence[Result] = ()

    @classmethod
    def of(cls, results: Sequence[Result]) -> "History | None":
        """The current history, from results in the order in which they were recorded. None if there is no screening."""
        screens = [index for index, result in enumerate(results) if result.purpose == "screen"]
        return cls(results[screens[-1]], results[screens[-1] + 1 :]) if screens else None

    @classmethod
    def all_of(cls, results: Sequence[Result]) -> "list[History]":
        """One history for each screening. If a run screened the case twice, only the second counts."""
        screens = [index for index, result in enumerate(results) if result.purpose == "screen"]
        found = (cls(results[start], results[start + 1 : end]) for start, end in pairwise([*screens, len(results)]))
        return list({history.screen.run: history for history in found}.values())

    @cached_property
    def repeats(self) -> list[Result]:
        return [result for result in self.later if result.purpose == "repeat"]

    @cached_property
    def rounds(self) -> dict[str, Result]:
        return {result.round: result for result in self.later if result.round}

    def rounds_with(self, other: "History") -> list[tuple[Result, Result]]:
        """This history's result and the other's, for each round that both were in."""
        return [(result, other.rounds[key]) for key, result in self.rounds.items() if key in other.rounds]

    def values_against(self, old: "History") -> ValueComparison | None:
        found = (result.values for result in reversed(self.later) if result.values)
        return next((values for values in found if values.against == old.screen.identity), None)

    @cached_property
    def runs(self) -> list[Result]:
        """The results that show a status. A round's values are not checked, so a round counts only if it failed."""
        return [
            result
            for result in (self.screen, *self.later)
            if result.failed or ((result.status == "pass" or result.only_built) and result.purpose != "round")
        ]

    @cached_property
    def failures(self) -> list[Result]:
        return [result for result in self.runs if result.failed]

    @property
    def is_flaky(self) -> bool:
        return 0 < len(self.failures) < len(self.runs)

    @property
    def fails_steadily(self) -> bool:
        return 0 < len(self.failures) == len(self.runs)

    @property
    def is_partly_checked(self) -> bool:
        return self.result.status == "pass" and self.result.checked == "partial"

    @property
    def is_disturbed(self) -> bool:
        """Whether the case was timed, but every timing was disturbed by other work."""
        timings = [result.timing for result in (self.screen, *self.rounds.values()) if result.timing]
        return bool(timings) and all(timing.disturbed for timing in timings)

    @property
    def only_built(self) -> bool:
        return self.result.only_built

    @property
    def got_past_build(self) -> bool:
        """Whether any run got past set-up and build, and so shows how the case executes."""
        return any(not run.only_built and run.phase not in ("set-up", "build") for run in self.runs)

    @property
    def result(self) -> Result:
        """The result to report: the last failure, since that one ran alone, or else the screening.

        A program always runs alone, and a repeat whose calls were not checked has no culprits.
        """
        last = self.failures[-1] if self.failures else self.screen
        return self.screen if last.status == self.screen.status and not self.needs_check else last

    @property
    def needs_check(self) -> bool:
        """Whether a repeat must check values. A program that fails by itself shows that in a plain run."""
        if self.screen.program is None or (self.failures and not self.screen.failed):
            return True
        return any(run.phase == "check" or any(c.status == "wrong" for c in run.culprits) for run in self.failures)

    @property
    def word(self) -> str:
        return "flaky" if self.is_flaky else self.result.status

    @property
    def needs_repeat(self) -> bool:
        """Whether a repeat is due. Every failure is run again alone, and a flaky one several times."""
        return bool(self.failures) and len(self.repeats) < (FLAKY_REPEATS if self.is_flaky else 1)
