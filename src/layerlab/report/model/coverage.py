"""Coverage: the share of a program's operator time that was checked. A suite gives each case's `time_share`."""

from collections.abc import Iterable, Sequence

from layerlab.cases.interface import Case, ProgramCase
from layerlab.util import units
from layerlab.verdicts.model import Side

DIGITS = 4  # a suite's shares are rounded, so their sum is only this exact


def coverage(cases: Iterable[Case], checked: Iterable[Case]) -> float | None:
    """The lowest coverage of the programs that the cases came from, or None if no suite gives shares."""
    covered = dict.fromkeys((suite for case in cases for suite in case.shares), 0.0)
    for case in checked:
        for suite, share in case.shares.items():
            covered[suite] += share
    return min(1.0, round(min(covered.values()), DIGITS)) if covered else None


def with_scripts(covered: float | None, runs: Iterable[tuple[Case, Sequence[Side]]]) -> float | None:
    """Returns the lowest of `covered` and each script's coverage on each stack. A script that was not run has 0."""
    of_scripts = [
        (side.history and (side.history.result.coverage or side.history.screen.coverage)) or 0.0
        for case, sides in runs
        if isinstance(case, ProgramCase)
        for side in sides
    ]
    return min(of_scripts + ([] if covered is None else [covered]), default=None)


def is_checked(side: Side) -> bool:
    """Whether the case counts towards coverage: its values were compared, or it failed other than as unsupported."""
    if side.history is None or not side.history.runs:
        return False
    result = side.history.result
    return result.status != "unsupported" and (result.failed or result.compared != "none")


def coverage_text(covered: float | None) -> str:
    return "" if covered is None else f"; {units.share(covered)} of the program's operator time was checked"


def below_minimum(covered: float | None, least: float | None) -> str | None:
    """Says so if `--min-coverage` is not met. An unknown coverage is below any minimum."""
    if not least or (covered or 0) >= least:
        return None
    if covered is None:
        return "--min-coverage needs a script, or a suite that `layerlab import script` has made"
    return f"coverage is {units.share(covered)}, below the {units.share(least)} that --min-coverage asks for"
