"""The suites' known failures by library release: where each was seen, and where it is only declared."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from layerlab.cases.interface import Case
from layerlab.report.model.addresses import Addresses
from layerlab.report.model.views import View
from layerlab.verdicts.known import known_failure
from layerlab.verdicts.model import Side

# The first that applies counts, since a bug may show on only one of the machines that ran a release.
State = Literal["seen", "passes", "other_failure", "declared", "not_run"]
SIGNS: dict[State, tuple[str, str]] = {
    "seen": ("✕", "fails"),
    "passes": ("·", "passes"),
    "other_failure": ("⊘", "fails in another way, or is not supported"),
    "declared": ("○", "known to fail, but not run here"),
    "not_run": ("", "not run"),
}


class Release(NamedTuple):
    library: str
    number: tuple[int, ...]

    @classmethod
    def of(cls, library: str, version: str) -> "Release":
        """Drops a build's suffix, as in 2.3.1.post100 or 2.11.0+cu130."""
        found = re.match(r"\d+(\.\d+)*", version)
        return cls(library, (*map(int, found[0].split(".") if found else ()), 0, 0, 0)[:3])

    @property
    def version(self) -> str:
        return ".".join(map(str, self.number))

    def __str__(self) -> str:
        return f"{self.library} {self.version}"


@dataclass(frozen=True)
class Bug:
    case: Case
    address: str
    states: dict[Release, State]  # for the releases of the libraries that its known failures name

    @property
    def failing(self) -> list[Release]:
        return [release for release, state in self.states.items() if state in ("seen", "declared")]


@dataclass(frozen=True)
class Library:
    name: str
    releases: list[Release]
    bugs: list[Bug]

    def answer(self, release: Release) -> str:
        states = [bug.states[release] for bug in self.bugs]
        seen, declared, untried = (states.count(state) for state in ("seen", "declared", "not_run"))
        unseen = f"; {declared:,} of those are declared by a suite, but were not run here" if declared else ""
        rest = f" Another {untried:,} were not run on it, so it may have those too." if untried else ""
        return f"{release} has {seen + declared:,} of the {len(states):,} known bugs{unseen}.{rest}"


def libraries(views: Sequence[View]) -> list[Library]:
    """The libraries that have known failures, the one with the most first."""
    sides: dict[Case, list[Side]] = {}
    addresses: dict[Case, str] = {}
    for view in views:
        for series in (series for series in view.by_case if series.case.known):
            if series.case not in addresses or (series.ran and not sides[series.case]):
                addresses[series.case] = Addresses.of(view).case(series.case)
            sides.setdefault(series.case, []).extend(series.ran)
    loaded = {Release.of(*pair) for view in views for c in view.columns if c.probe for pair in c.probe.versions.items()}
    found = []
    for name in {library for case in sides for known in case.known for library, _ in known.ranges}:
        cases = [case for case in sides if any(name in dict(known.ranges) for known in case.known)]
        releases = [release for release in loaded if release.library == name]
        releases = sorted({*releases, *_only_declared(name, cases, releases)})
        bugs = [Bug(case, addresses[case], {r: _state(case, sides[case], r) for r in releases}) for case in cases]
        found.append(Library(name, releases, sorted(bugs, key=lambda bug: "seen" not in bug.states.values())))
    return sorted(found, key=lambda library: (-len(library.bugs), library.name))


def _only_declared(library: str, cases: Iterable[Case], loaded: Sequence[Release]) -> Iterator[Release]:
    """The first release of each declared range in which no stack lies."""
    for name, wanted in (pair for case in cases for known in case.known for pair in known.ranges):
        if name == library and not any(wanted.contains(release.version) for release in loaded):
            yield from (Release.of(name, bound.version) for bound in wanted if bound.operator in ("==", ">=", "~="))


def _state(case: Case, sides: Sequence[Side], release: Release) -> State:
    on_release = [
        side.history
        for side in sides
        if side.history
        and Release.of(release.library, side.history.result.versions.get(release.library, "")) == release
    ]
    if any(known_failure(case, history) for history in on_release):
        return "seen"
    if on_release and not all(history.only_built for history in on_release):
        return "other_failure" if all(history.failures for history in on_release) else "passes"
    ranges = (wanted for known in case.known for name, wanted in known.ranges if name == release.library)
    return "declared" if any(wanted.contains(release.version) for wanted in ranges) else "not_run"
