"""The sizes of a case, and which of them must change together for it to stay valid."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations

from layerlab.cases.interface import Key, ShrinkableCase
from layerlab.worker.protocol import Shape

MAX_TIED = 3  # most sizes changed together, such as a depthwise convolution's in_channels, out_channels and groups
MAX_LISTED = 16  # a longer list of sequence lengths is not shrunk by itself, only along with the input
MAX_PROBES = 128  # how far to search from a wanted value for a valid one


Slot = tuple[Key, int]  # a key, and an index into its sizes
Resize = Callable[[ShrinkableCase, Mapping[Key, Shape]], ShrinkableCase | None]


@dataclass(frozen=True)
class Axis:
    """Sizes that have the same value and are changed together."""

    sizes: "Sizes"
    slots: tuple[Slot, ...]
    value: int

    def at(self, value: int) -> ShrinkableCase | None:
        return self.sizes.resized(self.slots, value)

    def near(self, wanted: int, low: int, high: int) -> int | None:
        """Returns the valid value nearest to `wanted` and strictly between `low` and `high`, or None."""
        values = (wanted + sign * step for step in range(MAX_PROBES) for sign in (1, -1))
        return next((value for value in values if low < value < high and self.at(value)), None)

    @cached_property
    def lowest(self) -> int | None:
        """The lowest valid value found below `value`. If a rule requires multiples, a lower one may exist."""
        halves = (self.value >> shift for shift in range(1, self.value.bit_length()))
        others = (size for sizes in self.sizes.by_key.values() for size in sizes if size >= 0)
        values = sorted({*range(MAX_PROBES // 4), *halves, *others, self.value - 1})
        found = next((value for value in values if value < self.value and self.at(value)), None)
        return self.near(self.value - 1, 0, self.value) if found is None else found

    @cached_property
    def below(self) -> int | None:
        """The next valid value below `value`."""
        return self.near(self.value - 1, -1, self.value) or self.lowest

    def __str__(self) -> str:
        return " and ".join(map(self.sizes.name, self.slots))


class Sizes:
    def __init__(self, case: ShrinkableCase, resize: Resize = lambda case, sizes: case.resized(sizes)) -> None:
        """Every variant is made by `resize`."""
        self.case, self._resize = case, resize
        self.by_key = case.sizes
        self._resized: dict[tuple[tuple[Slot, ...], int], ShrinkableCase | None] = {}

    @cached_property
    def axes(self) -> list[Axis]:
        """The axes that have a smaller valid value, the largest value first."""
        equal: dict[int, list[Slot]] = defaultdict(list)
        for key, sizes in self.by_key.items():
            if not (_is_list(key) and len(sizes) > MAX_LISTED):
                for place, size in enumerate(sizes):
                    if size > 0:
                        equal[size].append((key, place))
        return [axis for value in sorted(equal, reverse=True) for axis in self._axes(value, equal[value])]

    def resized(self, slots: tuple[Slot, ...], value: int) -> ShrinkableCase | None:
        if (slots, value) not in self._resized:
            self._resized[slots, value] = self._with(slots, value)
        return self._resized[slots, value]

    def in_proportion(self) -> Iterator[ShrinkableCase | None]:
        """Yields variants with two sizes divided by one factor, if one divides the other (groups and channels)."""
        for small, large in permutations(self.axes, 2):
            if large.value > small.value > 1 and large.value % small.value == 0 and large.below != large.value - 1:
                for factor in dict.fromkeys([small.value, *(n for n in (2, 3) if small.value % n == 0)]):
                    values = {slot: axis.value // factor for axis in (small, large) for slot in axis.slots}
                    yield self._resize(self.case, self._changes(values))

    def without_first_sequences(self) -> Iterator[ShrinkableCase | None]:
        """Yields variants without the batch's first sequence. Shrinking the batch otherwise drops only the last."""
        lists = {key: sizes[::-1] for key, sizes in self.by_key.items() if _is_list(key)}
        if lists and (turned := self._resize(self.case, lists)) and turned != self.case:
            batch = max(map(len, lists.values()))
            yield from (axis.at(batch - 1) for axis in Sizes(turned, self._resize).axes if axis.value == batch)

    def name(self, slot: Slot) -> str:
        key, place = slot
        return self.case.label(key) + (f"[{place}]" if self.by_key[key][1:] else "")

    def _axes(self, value: int, slots: list[Slot]) -> list[Axis]:
        alone = [Axis(self, (slot,), value) for slot in slots]
        if value == 1:
            return [axis for axis in alone if axis.at(0)]
        aligned: dict[int, list[Slot]] = defaultdict(list)  # the same dimension of several shapes
        for key, place in slots:
            aligned[len(self.by_key[key]) - place].append((key, place))
        together = [Axis(self, tuple(group), value) for group in (slots, *aligned.values()) if len(group) > 1]
        found = [axis for axis in dict.fromkeys([*together, *alone]) if axis.lowest is not None]
        stuck = [slot for slot in slots if not self.resized((slot,), value - 1)]
        for count in range(2, MAX_TIED + 1):
            for group in combinations(stuck, count):
                if set(group) <= set(stuck) and self.resized(group, value - 1):
                    found.append(Axis(self, group, value))
                    stuck = [slot for slot in stuck if slot not in group]
        return list(dict.fromkeys(found))

    def _changes(self, values: dict[Slot, int]) -> dict[Key, Shape]:
        return {
            key: tuple(values.get((key, place), size) for place, size in enumerate(sizes))
            for key, sizes in self.by_key.items()
        }

    def _with(self, slots: tuple[Slot, ...], value: int) -> ShrinkableCase | None:
        changes = self._changes(dict.fromkeys(slots, value))
        if case := self._resize(self.case, changes):
            return case
        # Cut each list of sequence lengths to fit the new batch size, or else the new number of steps.
        lists = {key: lengths for key, lengths in changes.items() if _is_list(key)}
        if not lists or not value:
            return None
        fewer = {key: lengths[:value] for key, lengths in lists.items()}
        shorter = {key: tuple(min(n, value) for n in lengths) for key, lengths in lists.items()}
        return self._resize(self.case, changes | fewer) or self._resize(self.case, changes | shorter)


def _is_list(key: Key) -> bool:
    """Whether the key holds a length for each sequence of the batch."""
    return key[1].endswith("lengths")
