"""The interface of every kind of case. Code outside cases/ and worker/ uses a case only through this module."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from layerlab.cases.known import KnownFailure
from layerlab.cases.settings import SETTINGS
from layerlab.cases.typed import Draft, Form, Typed
from layerlab.worker.protocol import Device, Job, Shape

if TYPE_CHECKING:
    from layerlab.cases.remedy import Remedy
    from layerlab.cases.repro.script import Repro
    from layerlab.cases.symptom import Symptom, WrongValues

AFTER_DEATH = "whatever the program would have called after it died"  # a line of a suite's `left_out`

Key = tuple[int | None, str]  # (index of a part of the case, key of that part), or (None, name of a setting)
ReproStyle = Literal["random_inputs", "exact_inputs", "with_worker"]  # the shortest script first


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


@dataclass(frozen=True, eq=False)
class Case(ABC):
    """Something to run and check. A subclass must define the abstract members; overriding others improves triage."""

    form: ClassVar[Form]  # the name and keys of the text form; not set for cases made of layers
    is_program: ClassVar[bool] = False  # it is the user's own code, which runs in processes of its own

    problem: Problem | None = None
    name: str | None = None
    uses: dict[str, int] = field(default_factory=dict)  # number of calls, by the name of the model's module
    known: tuple[KnownFailure, ...] = ()
    ignored: Problem | None = None  # the rule that the case breaks, if it is run with --anyway
    left_out: tuple[str, ...] = ()  # the parts of the model that the case's suite does not cover
    suspect: str | None = None  # why this may be the call in which a recorded program died
    suites: tuple[str, ...] = ()  # the names of the suites that list the case
    shares: dict[str, float] = field(default_factory=dict)  # by suite file: its share of that program's operator time

    # Identity

    @classmethod
    @abstractmethod
    def read(cls, drafts: Sequence[Draft], home: Path) -> "Case":
        """Builds a case from typed keys. Relative paths start from `home`. An invalid case gets a `problem`."""

    @property
    @abstractmethod
    def text(self) -> str:
        """The text form, which parses back to this case unless it hides `secrets`."""

    @property
    @abstractmethod
    def id(self) -> str:
        """An id that all spellings of the case share. Stored results are keyed by it, so it must never change."""

    @property
    def ops(self) -> tuple[str, ...]:
        """The op name of each part of the case."""
        return (self.form.name,)

    @property
    def subject(self) -> str:
        """What is run, in a word or two for a heading."""
        return " + ".join(self.ops)

    @property
    def families(self) -> tuple[str, ...]:
        """Like `ops`, but ops that share their code, such as conv1d and conv2d, have the same name."""
        return self.ops

    @property
    def stems(self) -> tuple[str, ...]:
        """Like `families`, but an operator's variants, such as its in-place form, have the same name too."""
        return self.families

    @property
    def traits(self) -> frozenset[str]:
        """The stems, and the keys that are more than a size, in coarse words."""
        return frozenset(self.stems)

    @property
    def has_all_rules(self) -> bool:
        """Whether the lab knows every rule of the case, so that no exception can be the case's own fault."""
        return False

    def setting(self, name: str) -> Any:
        return SETTINGS[name].default

    def problem_on(self, device: Device) -> Problem | None:
        """Returns the rule that an otherwise valid case breaks on this kind of device, or None."""
        return None

    def anyway(self) -> "Case":
        """Returns a variant that calls the library despite the case's `problem`, if such a call can be built."""
        return self

    @property
    def program_died(self) -> bool:
        """Whether the case's suite was recorded from a program that died."""
        return any(line.endswith(AFTER_DEATH) for line in self.left_out)

    # Running

    @property
    @abstractmethod
    def job(self) -> Job:
        """What the worker runs. Only a case without a problem has one."""

    @property
    def bytes_needed(self) -> int:
        """A lower bound on the memory that the case needs."""
        return 0

    @property
    def output_shape(self) -> Shape | None:
        return None

    @property
    def shapes(self) -> dict[str, Shape]:
        """The shapes of the outputs and gradients that are known before a run, by the names that results use."""
        return {}

    def op_with(self, wrong: "WrongValues") -> str:
        """Returns the op that computed a wrong tensor, or "" if that is unknown."""
        return self.ops[wrong.layer]

    def tensor_with(self, wrong: "WrongValues") -> str:
        """Returns the name of a wrong tensor, or "" if that does not tell one bug from another."""
        return wrong.name

    # Programs

    def with_keys(self, pairs: Sequence[Typed], home: Path) -> "Case":
        """Returns a program with more keys, such as those of the command line. Any other case stays as it is."""
        return self

    @property
    def packages(self) -> tuple[str, ...]:
        """The requirements to add to a stack."""
        return ()

    def relative(self, path: str) -> str:
        """The name under which a result lists a file that the program read."""
        return path

    @property
    def folders(self) -> tuple[Path, ...]:
        """The folders that hold the program's own code."""
        return ()

    @property
    def secrets(self) -> set[str]:
        """The values that `text` hides, such as a token among the program's arguments."""
        return set()

    def under(self, remedy: "Remedy") -> "Case | None":
        """Returns the program with a workaround of one of its calls, or None if that cannot be applied from outside."""
        return None

    # Smaller variants, for shrinking. A variant that would break a rule is None.

    @property
    def keys(self) -> dict[Key, str]:
        """The keys that the case sets, with their values as written."""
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
        """Yields variants with some parts removed, the smallest first."""
        return ()

    def plainer_forms(self) -> "Iterable[Case | None]":
        """Yields variants that ask for much the same work by a more usual key. None of them leads back to this case."""
        return ()

    def dropped_from(self, original: "Case") -> list[str]:
        """Lists, as text, the parts and keys of `original` that this smaller variant no longer has."""
        return []

    # Blame, workarounds and the bug report

    @property
    def libraries(self) -> set[str]:
        """Which of cudnn, onednn and blas torch may use to run the case."""
        return set()

    def with_settings(self, **settings: Any) -> "Case | None":
        return None

    def trivial(self) -> "Case | None":
        """Returns the simplest case that needs the same library. If that case fails too, the install is at fault."""
        return None

    def compiler_stages(self) -> "dict[str, Case]":
        """For a compiled case: variants that go through more and more of the compiler, by the last part they use."""
        return {}

    def forced_backends(self, symptom: "Symptom") -> "dict[str, Case]":
        """Returns variants that leave torch no choice of backend, keyed by the setting that forces it."""
        return {}

    def remedies(self, symptom: "Symptom", minimal: "Case") -> "list[Remedy]":
        """Returns workarounds worth trying, the easiest to apply first. `minimal` is the shrunk case."""
        return []

    def takes_errata(self, symptom: "Symptom") -> bool:
        """Whether a cuDNN errata file could change how the case runs."""
        return False

    @property
    def bundled(self) -> Bundled:
        return Bundled(self.text, self.job)

    def repro(self, symptom: "Symptom", style: ReproStyle) -> "Repro | None":
        """Returns a script that shows the symptom, or None. Every case supports the style "with_worker"."""
        from layerlab.cases.repro.script import with_worker

        return with_worker(self, symptom) if style == "with_worker" else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)
