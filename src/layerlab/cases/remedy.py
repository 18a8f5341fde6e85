"""A candidate workaround, which has not been tried yet."""

from dataclasses import dataclass, field
from typing import Literal

from layerlab.cases.interface import Case


@dataclass(frozen=True)
class Remedy:
    kind: Literal["setting", "variable", "errata", "split", "pad", "version"]
    change: str
    line: str
    case: Case
    variables: dict[str, str] = field(default_factory=dict)
    rewrite: tuple[int, str] | None = None
    errata: str | None = None
    notes: tuple[str, ...] = ()
