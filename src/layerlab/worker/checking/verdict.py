"""What a comparison found: how many values are wrong, right and undecided, where, and why."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from ..outcome import Outcome
from ..protocol import GROSS_ERROR, WEAK_CHECK, Compared, Severity

TOO_WIDE = f"rounding alone moves some values {WEAK_CHECK}"
SAME_KERNEL = "the only reference runs the same kernel in float64, and would share a bug of it"
MAP_CELLS = (16, 32)
IN_WORDS = {
    "float64": "the operator in float64",
    "cpu": "the CPU",
    "decomposition": "torch's decomposition",
    "python": "Python's math module",
}


@dataclass
class Tally:
    """The findings for one output or gradient."""

    name: str  # within its layer
    shape: tuple[int, ...]
    layer: int = 0
    is_whole: bool = False  # it holds whole numbers, so any error is gross
    cancels: bool = False  # its terms are known to add up to about zero
    squared_error: float = 0.0
    squared_exact: float = 0.0
    largest: float = 0.0  # of the exact values
    widest_tolerance: float = 0.0
    needed_witnesses: bool = False  # rounding the result alone did not explain its errors
    sketch: list[float] = field(default_factory=list)  # two weighted sums of the exact values, to compare stacks by
    undecided: Counter[str] = field(default_factory=Counter)  # counts of elements, by reason
    wrong: int = 0
    not_finite: int = 0  # this and the rest describe the wrong elements
    largest_error: float = 0.0
    bounds: list[tuple[int, int]] = field(default_factory=list)  # the first and last index in each dimension
    cells: set[tuple[int, int]] = field(default_factory=set)  # of a coarse map
    example: dict[str, Any] = field(default_factory=dict)

    @property
    def right(self) -> int:
        return max(0, math.prod(self.shape) - self.wrong - sum(self.undecided.values()))

    @property
    def error_share(self) -> float:
        return self.largest_error / self.largest if self.largest else math.inf

    @property
    def severity(self) -> Severity:
        is_gross = self.error_share > GROSS_ERROR or self.is_whole
        return "not_finite" if self.not_finite else "gross" if is_gross else "imprecise"

    def add_wrong(self, origin: list[int], wrong: torch.Tensor, *values: torch.Tensor) -> None:
        """Adds a block that starts at `origin`. `values` are its seen and exact values, errors and tolerances."""
        flags = wrong.byte()  # these have quicker kernels than booleans
        shape, errors, first = wrong.shape, values[2], int(flags.flatten().argmax())
        index = tuple(first // math.prod(shape[dim + 1 :]) % size for dim, size in enumerate(shape))
        self.wrong += count_of(wrong)
        largest = float(torch.where(wrong, errors, 0.0).max())
        self.not_finite += count_of(wrong & errors.isinf()) if largest == math.inf else 0
        self.largest_error = max(self.largest_error, largest)
        seen, exact, _, tolerance = (float(tensor[index]) for tensor in values)
        digits = next((n for n in range(4, 17) if f"{seen:.{n - 1}g}" != f"{exact:.{n - 1}g}"), 17)
        self.example = self.example or {
            "index": [start + place for start, place in zip(origin, index)],
            "seen": f"{seen:.{digits}g}",
            "expected": f"{exact:.{digits}g}",
            "tolerance": tolerance,
            "nearby_error": min(float(errors.max()), torch.finfo(torch.float64).max),
        }
        bounds = []
        for dim, start in enumerate(origin):
            hit = flags.view(math.prod(shape[:dim]), shape[dim], -1).amax((0, 2)).nonzero()
            bounds.append((start + int(hit[0]), start + int(hit[-1])))
        self.bounds = [(min(a, c), max(b, d)) for (a, b), (c, d) in zip(bounds, self.bounds or bounds)]
        if axes := self._map_axes():
            hits = flags.movedim([dim for dim, _ in axes], (0, 1))
            hits = hits.reshape(*hits.shape[:2], -1).amax(2)
            for place, (dim, cells) in enumerate(axes):  # leaves a row, and then a column, for each cell
                starts = [max(0, -(-cell * self.shape[dim] // cells) - origin[dim]) for cell in range(1, cells)]
                pieces = hits.tensor_split(starts, place)
                hits = torch.stack([x.amax(place) if x.numel() else x.sum(place).byte() for x in pieces], place)
            self.cells.update(map(tuple, hits.nonzero().tolist()))

    def as_record(self) -> dict[str, Any]:
        """Returns the fields of the lab's `WrongValues`."""
        picture = None
        if self.cells:
            (down, rows), (across, columns) = self._map_axes()
            marks = ["".join(".#"[(y, x) in self.cells] for x in range(columns)) for y in range(rows)]
            picture = {"dimensions": [down, across], "rows": marks}
        keys = ("layer", "name", "not_finite", "severity", "bounds", "widest_tolerance")
        share = self.error_share if math.isfinite(self.error_share) else None
        counts = {"count": self.wrong, "of": math.prod(self.shape), "error_share": share, "map": picture}
        return {key: getattr(self, key) for key in keys} | counts | self.example

    def _map_axes(self) -> list[tuple[int, int]]:
        """The last two dimensions that are longer than 1, each with the map's count of cells; or none."""
        long = [dim for dim, size in enumerate(self.shape) if size > 1][-2:]
        return [(dim, min(self.shape[dim], most)) for dim, most in zip(long, MAP_CELLS)] if long[1:] else []


class Shares(NamedTuple):
    wrong: float
    right: float
    undecided: float


@dataclass
class Verdict:
    tallies: dict[str, Tally] = field(default_factory=dict)  # by the name that the user sees
    references: list[str] = field(default_factory=list)  # the one that decided comes first
    remarks: list[str] = field(default_factory=list)  # on what is in no tally, such as a result that was not compared

    @property
    def wrong(self) -> dict[str, Tally]:
        """The tallies with wrong values. Those that are only imprecise come last."""
        found = [(name, tally) for name, tally in self.tallies.items() if tally.wrong]
        return dict(sorted(found, key=lambda pair: pair[1].severity == "imprecise"))

    @property
    def undecided(self) -> dict[str, float]:
        """The share of the values that each reason leaves undecided. The check is partial if there is any."""
        counts = sum((tally.undecided for tally in self.tallies.values() if tally.undecided), Counter[str]())
        return dict.fromkeys(self.remarks, 0.0) | {reason: n / self._elements() for reason, n in counts.most_common()}

    @property
    def shares(self) -> Shares:
        if not (total := self._elements()):
            return Shares(0, 0, 1) if self.remarks else Shares(0, 1, 0)
        wrong, right = (sum(getattr(tally, key) for tally in self.tallies.values()) for key in ("wrong", "right"))
        return Shares(wrong / total, right / total, (total - wrong - right) / total)

    @property
    def compared(self) -> Compared:
        if self.undecided.keys() <= {TOO_WIDE, SAME_KERNEL}:
            return "all"
        return "some" if self.tallies else "none"

    def leave_undecided(self, reason: str) -> None:
        """Takes back every `right`."""
        for tally in self.tallies.values():
            tally.undecided += Counter({reason: tally.right})

    def message(self) -> str:
        (name, tally), *others = self.wrong.items()
        how, example = tally.severity.replace("_", " "), tally.example
        if 0 < tally.not_finite < tally.wrong:
            how = f"{tally.not_finite:,} of them not finite"
        if not tally.not_finite and math.isfinite(tally.error_share):
            how += f": off by up to {tally.error_share:.2g} times the largest value"
        if self.references[0] in IN_WORDS.keys() - {"float64"}:
            how += f"; by {IN_WORDS[self.references[0]]}"
        if "eager" in example:
            how += f"; eager gives {example['eager']}"
        if example.get("by_identity"):
            return (
                f"{name} does not agree with the kernel's own forward pass: weighted by the inputs, "
                f"its column {example['index'][-1]} adds up to {example['seen']}, not {example['expected']} ({how})"
            )
        also = f". Also wrong: {_listed([other for other, _ in others])}" if others else ""
        return (
            f"{name}: {tally.wrong:,} of {math.prod(tally.shape):,} values are wrong; "
            f"at {example['index']} it is {example['seen']}, not {example['expected']} ({how}){also}"
        )

    def as_outcome(self) -> Outcome:
        tallies = self.tallies.items()
        errors = {name: math.sqrt(t.squared_error / t.squared_exact) for name, t in tallies if t.squared_exact}
        return {
            "checked": "partial" if self.undecided else "full",
            "compared": self.compared,
            "notes": list(map(self._note, self.undecided)),
            "references": self.references,
            "errors": {name: float(f"{error:.3g}") for name, error in errors.items() if math.isfinite(error)},
            "wrong": [{"tensor": name, **tally.as_record()} for name, tally in self.wrong.items()],
            "sketches": {tally.name: tally.sketch for _, tally in tallies if tally.sketch},
        }

    def _note(self, reason: str) -> str:
        tallies = {name: tally for name, tally in self.tallies.items() if tally.undecided[reason]}
        count = sum(tally.undecided[reason] for tally in tallies.values())
        if count in (0, self._elements()):
            return reason
        total = sum(math.prod(tally.shape) for tally in tallies.values())
        return f"{count:,} of {total:,} values of {_listed(list(tallies))} are undecided: {reason}"

    def _elements(self) -> int:
        return sum(math.prod(tally.shape) for tally in self.tallies.values())


def count_of(mask: torch.Tensor) -> int:
    """`sum` would first make a copy in int64."""
    return int(mask.count_nonzero())


def _listed(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
