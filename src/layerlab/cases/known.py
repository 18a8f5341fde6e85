"""Known failures: what a suite says about the versions on which a case fails."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, get_args

from layerlab.cases.values import BOOLEAN, Kind, choice
from layerlab.util.errors import LabError, suggest
from layerlab.util.yamlnode import Node
from layerlab.worker.protocol import FAILING, LIBRARIES, Phase, Severity

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet


@dataclass(frozen=True)
class KnownFailure:
    ranges: "tuple[tuple[str, SpecifierSet], ...]"  # (library, version range) pairs; all must match
    link: str | None = None
    statuses: tuple[str, ...] = FAILING
    phase: str | None = None
    always: bool = True  # False if the failure depends on the hardware, so that a pass is no surprise
    severities: tuple[str, ...] = ()  # severities of wrong values; empty matches any

    def covers(self, versions: Mapping[str, str]) -> bool:
        """Whether the versions are in range. A build suffix, as in 2.3.1.post100 or 2.11.0+cu130, is ignored."""
        return all(_is_in_range(versions.get(library, ""), str(wanted)) for library, wanted in self.ranges)

    @property
    def versions(self) -> str:
        return " with ".join(f"{library} {_ordered(wanted)}".strip() for library, wanted in self.ranges)

    def __str__(self) -> str:
        return f"{self.versions}, {self.link}" if self.link else self.versions


@cache
def _is_in_range(version: str, wanted: str) -> bool:
    """Cached, since a report asks this thousands of times of a few versions, and parsing them is slow."""
    from packaging.specifiers import SpecifierSet

    release = re.match(r"\d+(\.\d+)*", version)
    return release is not None and SpecifierSet(wanted).contains(release[0])


def read_known(node: Node) -> tuple[KnownFailure, ...]:
    """Reads one known failure, or a list of them."""
    return tuple(map(_known, node.value if isinstance(node.value, list) else [node]))


def _known(node: Node) -> KnownFailure:
    keys = node.fields("a known failure", {"versions", "link", "status", "phase", "always", "severity"})
    if "versions" not in keys or not keys["versions"].value:
        raise LabError("a known failure needs its versions, as in 'versions: torch >=2.3, <2.4.1'", node.place)
    link = keys["link"].text("link") if "link" in keys else None
    if link is not None and not re.fullmatch(r"https?://[^\s<>\"]+", link, re.IGNORECASE):
        raise LabError("link must be a web address that starts with https://", keys["link"].place)
    ranges = tuple(map(_range, keys["versions"].items("versions")))
    _refuse_impossible(ranges, keys["versions"].place)
    statuses, severities = (
        tuple(parsed_as(choice(*words), key, item) for item in keys[key].items(key)) if key in keys else ()
        for key, words in (("status", FAILING), ("severity", get_args(Severity)))
    )
    phase = parsed_as(choice(*get_args(Phase)), "phase", keys["phase"]) if "phase" in keys else None
    always = parsed_as(BOOLEAN, "always", keys["always"]) if "always" in keys else True
    return KnownFailure(ranges, link, statuses or FAILING, phase, always, severities)


def parsed_as(kind: Kind, key: str, node: Node) -> Any:
    try:
        return kind.parse(node.text(key))
    except ValueError as error:
        raise LabError(f"{key}: {error}", node.place) from None


def _range(node: Node) -> "tuple[str, SpecifierSet]":
    """Parses a version range as in a requirements file. A bare `cudnn 9.14` means every 9.14 release."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    name, wanted = re.split(r"(?![\w-])", node.text("versions"), maxsplit=1)
    library, wanted = name.lower().replace("_", "-"), wanted.strip()
    if library not in LIBRARIES:
        raise LabError(f"versions must start with a library's name. {suggest(library, LIBRARIES)}", node.place)
    try:
        return library, SpecifierSet(f"=={wanted.removesuffix('.*')}.*" if wanted[:1].isdigit() else wanted)
    except InvalidSpecifier:
        raise LabError(f"'{wanted}' is not a range of versions such as >=2.3, <2.4.1", node.place) from None


def _refuse_impossible(ranges: "Sequence[tuple[str, SpecifierSet]]", place: str) -> None:
    """Rejects ranges that no version satisfies. It is enough to try 0, each bound, and the versions just above it."""
    for library in dict(ranges):
        wanted = [specifier for name, several in ranges if name == library for specifier in several]
        bounds = [re.findall(r"\d+", specifier.version) or ["0"] for specifier in wanted]
        near = [near for b in bounds for near in (b, [*b, "0", "0", "1"], [*b[:-1], str(int(b[-1]) + 1)])]
        if not any(all(specifier.contains(version) for specifier in wanted) for version in ["0", *map(".".join, near)]):
            remedy = "To cover two releases, give a range such as '>=2.3, <2.5', or two known failures"
            raise LabError(f"no {library} version can be {' and '.join(map(str, wanted))} at once. {remedy}", place)


def _ordered(wanted: "SpecifierSet") -> str:
    return ", ".join(sorted(map(str, wanted), reverse=True))
