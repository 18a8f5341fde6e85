"""What triage can vary about a case that has a bug, and the functions that a kind of case supplies for that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, Literal

from layerlab.cases.interface import Case, CaseKind
from layerlab.cases.repro.script import Repro
from layerlab.cases.symptom import Symptom

RemedyKind = Literal["setting", "variable", "errata", "split", "pad", "version", "pin"]
ReproStyle = Literal["random_inputs", "exact_inputs", "with_worker"]  # the shortest script first


@dataclass(frozen=True)
class Variants:
    """The variants of a case that triage runs to find out what is to blame."""

    libraries: frozenset[str] = frozenset()  # which of cudnn, onednn and blas torch may use to run the case
    library_off: Case | None = None  # the case without cuDNN on a GPU, or without oneDNN on a CPU
    trivial: Case | None = None  # the simplest case that needs the same library; if it fails too, blame the install
    # Variants that go through more and more of torch.compile, by the last part of it that they use.
    compiler_stages: Mapping[str, Case] = field(default_factory=dict)
    # Variants that leave torch no choice of backend, by the setting that forces it.
    forced_backends: Mapping[str, Case] = field(default_factory=dict)
    takes_errata: bool = False  # a cuDNN errata file could change how the case runs


@dataclass(frozen=True)
class Remedy:
    """A candidate workaround, which has not been tried yet."""

    kind: RemedyKind
    change: str  # what it changes, in a few words
    line: str  # the code or the command that applies it
    case: Case
    variables: dict[str, str] = field(default_factory=dict)
    rewrite: tuple[int, str] | None = None  # a layer's index, and the lines that replace its call
    errata: str | None = None  # the text of a cuDNN errata file
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class TriageSupport(Generic[CaseKind]):
    variants: Callable[[CaseKind, Symptom], Variants]
    # Returns workarounds worth trying, the easiest to apply first. The third argument is the shrunk case.
    remedies: Callable[[CaseKind, Symptom, Case], list[Remedy]]
    # Returns a script that shows the symptom, or None. The style "with_worker" must always give a script.
    repro: Callable[[CaseKind, Symptom, ReproStyle], Repro | None]
