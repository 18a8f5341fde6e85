"""What every kind of case answers. Code outside cases/ and worker/ knows a case only through this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from layerlab.cases.known import KnownFailure
from layerlab.cases.settings import SETTINGS
from layerlab.cases.typed import Draft, Form
from layerlab.worker.protocol import Device, Job, Shape

if TYPE_CHECKING:
    from layerlab.cases.remedy import Remedy
    from layerlab.cases.repro.script import Repro
    from layerlab.cases.symptom import Symptom, WrongValues

AFTER_DEATH = "whatever the program would have called after it died"  # a line of a suite's `left_out`

Key = tuple[int | None, str]  # the index of a part of the case and one of its keys, or None and a setting
ReproStyle = Literal["random_inputs", "exact_inputs", "with_worker"]  # the shortest script first


@dataclass(frozen=True)
class Problem:
    """The rule that an invalid case breaks."""

    message: str
    key: str
    place: str | None


@dataclass(frozen=True)
class Bundled:
    """A case as a bug report holds it, with its files beside repro.py."""

    text: str
    job: Job
    files: dict[str, Path] = field(default_factory=dict)  # by their names in the bundle
    paths: dict[str, str] = field(default_factory=dict)  # each way in which the user's paths are written, and that name


@dataclass(frozen=True, eq=False)
class Case(ABC):
    """Something to run and judge. A kind must give the abstract members; each of the others improves its triage."""

    form: ClassVar[Form]  # the first word of its text and its keys, unless it is written as layers

    problem: Problem | None = None
    name: str | None = None
    uses: dict[str, int] = field(default_factory=dict)  # calls by module
    known: tuple[KnownFailure, ...] = ()
    ignored: Problem | None = None  # the rule that it breaks, if it is to be run anyway
    left_out: tuple[str, ...] = ()  # the parts of its model that its suite does not cover
    suspect: str | None = None  # why it may be the call that a program died in
    suites: tuple[str, ...] = ()  # the names of those that list it

    # What it is

    @classmethod
    @abstractmethod
    def read(cls, drafts: Sequence[Draft], home: Path) -> "Case":
        """From typed keys; relative paths start from `home`. A case that breaks a rule comes back with a `problem`."""

    @property
    @abstractmethod
    def text(self) -> str:
        """The text form, which parses back to this case."""

    @property
    @abstractmethod
    def id(self) -> str:
        """The same for every spelling of the case. Stored results are keyed by it, so it must never change."""

    @property
    def ops(self) -> tuple[str, ...]:
        """The name of each of its parts."""
        return (self.form.name,)

    @property
    def families(self) -> tuple[str, ...]:
        """As `ops`, but with one name for those that share their code, such as conv1d and conv2d."""
        return self.ops

    def setting(self, name: str) -> Any:
        return SETTINGS[name].default

    def problem_on(self, device: Device) -> Problem | None:
        """The rule that a valid case breaks on one kind of device."""
        return None

    def anyway(self) -> "Case":
        """The case that calls the library in spite of its problem, if there can be one."""
        return self

    @property
    def program_died(self) -> bool:
        """Whether its suite was recorded from a program that died."""
        return any(line.endswith(AFTER_DEATH) for line in self.left_out)

    # Running it

    @property
    @abstractmethod
    def job(self) -> Job:
        """What the worker runs. Only a case without a problem has one."""

    @property
    def bytes_needed(self) -> int:
        """A lower bound on its memory."""
        return 0

    @property
    def output_shape(self) -> Shape | None:
        return None

    @property
    def shapes(self) -> dict[str, Shape]:
        """Of the outputs and gradients that are known before it runs, by the names that results give them."""
        return {}

    def op_with(self, wrong: "WrongValues") -> str:
        """The op that computed a wrong tensor, or nothing if that cannot be told."""
        return self.ops[wrong.layer]

    # Smaller variants. Each is None where it would break a rule.

    @property
    def keys(self) -> dict[Key, str]:
        """Those that it gives, with their values as written."""
        return {}

    @property
    def sizes(self) -> dict[Key, Shape]:
        """The numbers that shrinking may lower."""
        return {}

    def label(self, key: Key) -> str:
        return key[1]

    def resized(self, sizes: Mapping[Key, Shape]) -> "Case | None":
        return None

    def without_key(self, key: Key) -> "Case | None":
        return None

    def without_parts(self) -> "Iterable[Case | None]":
        """The smallest first."""
        return ()

    def dropped_from(self, original: "Case") -> list[str]:
        """In words: the parts and keys of the original that this smaller variant does without."""
        return []

    # Blame, workarounds and the bug report

    @property
    def libraries(self) -> set[str]:
        """Those of cudnn, onednn and blas that torch may pass it to."""
        return set()

    def with_settings(self, **settings: Any) -> "Case | None":
        return None

    def trivial(self) -> "Case | None":
        """The simplest case that needs the same library. If that fails too, the install is at fault."""
        return None

    def forced_backends(self, symptom: "Symptom") -> "dict[str, Case]":
        """Variants that leave torch no choice of backend, each by the setting that does so."""
        return {}

    def remedies(self, symptom: "Symptom", minimal: "Case") -> "list[Remedy]":
        """Workarounds that are worth trying, the cheapest to apply first. `minimal` is its shrunk form."""
        return []

    def takes_errata(self, symptom: "Symptom") -> bool:
        """Whether a cuDNN errata file could change how it runs."""
        return False

    @property
    def bundled(self) -> Bundled:
        return Bundled(self.text, self.job)

    def repro(self, symptom: "Symptom", style: ReproStyle) -> "Repro | None":
        """A script that shows the symptom. Any case can have one that calls a copy of the worker."""
        from layerlab.cases.repro.script import with_worker

        return with_worker(self, symptom) if style == "with_worker" else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)
