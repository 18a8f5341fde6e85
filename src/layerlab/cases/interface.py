"""The interfaces through which code outside cases/ and worker/ uses a case.

Every kind of case is a `Case`. A kind also implements each of the other three interfaces that applies to it.
What triage needs beyond them is in cases/variants.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from layerlab.cases.known import KnownFailure
from layerlab.cases.settings import SETTINGS
from layerlab.cases.typed import Draft, Form, Typed
from layerlab.worker.protocol import Device, Job, Shape

Key = tuple[int | None, str]  # (index of a part of the case, key of that part), or (None, name of a setting)


@dataclass(frozen=True)
class Problem:
    """The rule that an invalid case breaks."""

    message: str
    key: str
    place: str | None


@dataclass(frozen=True)
class Bundled:
    """A case as it appears in a bug report, with the files that go beside repro.py."""

    text: str
    job: Job
    files: dict[str, Path] = field(default_factory=dict)  # source files, by their names in the bundle
    paths: dict[str, str] = field(default_factory=dict)  # each spelling of a user's path -> its name in the bundle
    runs_user_code: bool = False  # so repro.py may leave the user's data, such as weights, in the bundle


@dataclass(frozen=True, eq=False)
class Case(ABC):
    """Something to run and check. Two cases are equal if their ids are."""

    form: ClassVar[Form]  # the name and keys of the text form; not set for cases made of layers

    problem: Problem | None = None
    name: str | None = None
    uses: dict[str, int] = field(default_factory=dict)  # number of calls, by the name of the model's module
    known: tuple[KnownFailure, ...] = ()
    ignored: Problem | None = None  # the rule that the case breaks, if it is run with --anyway
    left_out: tuple[str, ...] = ()  # the parts of the model that the case's suite does not cover
    program_died: bool = False  # the case's suite was recorded from a program that died
    suspect: str | None = None  # why this may be the call in which that program died
    suites: tuple[str, ...] = ()  # the names of the suites that list the case
    shares: dict[str, float] = field(default_factory=dict)  # by suite file: its share of that program's operator time

    @classmethod
    @abstractmethod
    def read(cls, drafts: Sequence[Draft], home: Path) -> "Case":
        """Builds a case from typed keys. Relative paths start from `home`. An invalid case gets a `problem`."""

    @property
    @abstractmethod
    def text(self) -> str:
        """The text form. It parses back to this case, unless it hides a program's secrets."""

    @property
    @abstractmethod
    def id(self) -> str:
        """An id that all spellings of the case share. Stored results are keyed by it, so it must never change."""

    @property
    @abstractmethod
    def job(self) -> Job:
        """What the worker runs. Only a case without a problem has one."""

    @property
    def ops(self) -> tuple[str, ...]:
        """The op name of each part of the case."""
        return (self.form.name,)

    @property
    def families(self) -> tuple[str, ...]:
        """Like `ops`, but ops that share their code, such as conv1d and conv2d, have the same name."""
        return self.ops

    @property
    def subject(self) -> str:
        """What is run, in a word or two for a heading."""
        return " + ".join(self.ops)

    @property
    def short_name(self) -> str:
        """What a sentence calls the case."""
        return self.name or self.text

    def setting(self, name: str) -> Any:
        return SETTINGS[name].default

    @property
    def bytes_needed(self) -> int:
        """A lower bound on the memory that the case needs."""
        return 0

    def origin_of(self, part: int, tensor: str) -> tuple[str, str]:
        """Returns the op and the tensor by which to tell wrong values from those of another bug. "" matches any."""
        return self.ops[part], tensor

    @property
    def bundled(self) -> Bundled:
        return Bundled(self.text, self.job)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)


CaseKind = TypeVar("CaseKind", bound=Case)


class PlannedCase(Case):
    """A case whose rules and shapes the lab works out before running it."""

    @property
    @abstractmethod
    def has_all_rules(self) -> bool:
        """Whether the lab knows every rule of the case, so that no exception can be the case's own fault."""

    @abstractmethod
    def problem_on(self, device: Device) -> Problem | None:
        """Returns the rule that an otherwise valid case breaks on this kind of device, or None."""

    @abstractmethod
    def anyway(self) -> Self:
        """Returns a variant that calls the library despite the case's `problem`, if such a call can be built."""

    @property
    @abstractmethod
    def output_shape(self) -> Shape | None:
        """None if only a run can tell."""

    @property
    @abstractmethod
    def shapes(self) -> dict[str, Shape]:
        """The shapes of the outputs and gradients that are known before a run, by the names that results use."""


class ShrinkableCase(Case):
    """A case that has smaller variants. A variant that would break a rule is None."""

    @property
    @abstractmethod
    def keys(self) -> dict[Key, str]:
        """The keys that the case sets, with their values as written."""

    @property
    @abstractmethod
    def sizes(self) -> dict[Key, Shape]:
        """The numbers that shrinking may lower."""

    @abstractmethod
    def resized(self, sizes: Mapping[Key, Shape]) -> Self | None: ...

    @abstractmethod
    def without_key(self, key: Key) -> Self | None: ...

    @abstractmethod
    def without_parts(self) -> Iterable[Self | None]:
        """Yields variants with some parts removed, the smallest first."""

    @abstractmethod
    def plainer_forms(self) -> Iterable[Self | None]:
        """Yields variants that ask for much the same work by a more usual key. None of them leads back to this case."""

    @abstractmethod
    def dropped_from(self, original: "ShrinkableCase") -> list[str]:
        """Lists, as text, the parts and keys of `original` that this smaller variant no longer has."""

    def label(self, key: Key) -> str:
        """A key's name in a report. In a chain, it includes the layer's number."""
        index, name = key
        return name if index is None or len(self.ops) == 1 else f"layer {index + 1} {name}"


class ProgramCase(Case):
    """The user's own code, which is launched in processes of its own."""

    deselected: tuple[str, ...]  # the ids of pytest's tests that are not run

    @property
    def short_name(self) -> str:
        return self.name or self.subject

    @abstractmethod
    def with_keys(self, pairs: Sequence[Typed], home: Path) -> Self:
        """Returns the program with more keys, such as those of the command line."""

    @abstractmethod
    def with_switch(self, setting: str) -> Self | None:
        """Returns the program under a setting such as `cudnn=false`, or None if only an edit could apply it."""

    @property
    @abstractmethod
    def packages(self) -> tuple[str, ...]:
        """The requirements to add to a stack."""

    @property
    @abstractmethod
    def gpus(self) -> int:
        """How many GPUs the program asks for. It gets as many of them as there are."""

    @property
    @abstractmethod
    def may_run_tests(self) -> bool: ...

    @property
    @abstractmethod
    def portable_text(self) -> str:
        """The text form without the program's folder, so that it is the same wherever the program is copied."""

    @property
    @abstractmethod
    def sources(self) -> dict[str, str]:
        """A stamp of each script or configuration file that the command line names, by its `relative` name."""

    @property
    @abstractmethod
    def folders(self) -> tuple[Path, ...]:
        """The folders that hold the program's own code."""

    @property
    @abstractmethod
    def secrets(self) -> set[str]:
        """The values that `text` hides, such as a token among the program's arguments."""

    @abstractmethod
    def relative(self, path: str) -> str:
        """The name under which a result lists a file that the program read."""
