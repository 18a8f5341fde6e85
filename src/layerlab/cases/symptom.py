"""The description of a bug from which a case proposes workarounds and writes a repro script."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import BaseModel, model_validator

from layerlab.worker.protocol import (
    GROSS_ERROR,
    Device,
    Phase,
    Severity,
    Status,
)


class Tile(BaseModel):
    """A part of a large case whose reference was computed on its own."""

    index: dict[str, list[tuple[int | None, int | None]]]  # by tensor: the start and stop in its first dimensions
    args: dict[str, Any]


class WrongMap(BaseModel):
    """Where the wrong values lie in two of a tensor's dimensions, coarsely."""

    dimensions: tuple[int, int]
    rows: list[str]  # # marks a cell that holds a wrong value, and . any other cell


class WrongValues(BaseModel):
    tensor: str  # the name shown to the user; in a chain, it includes the layer's number
    count: int
    of: int
    not_finite: int
    bounds: list[tuple[int, int]]  # the first and last wrong index in each dimension
    index: list[int]
    seen: str
    expected: str
    tolerance: float
    nearby_error: float | None = None  # the largest error around `index`, in the same tile
    widest_tolerance: float | None = None  # the largest tolerance of any row of the tensor
    tile: Tile | None = None  # the tile that holds `index`
    layer: int = 0  # the index of the tensor's layer
    name: str = ""  # the tensor's name within that layer
    severity: Severity = "gross"
    error_share: float | None = None  # the largest error, divided by the tensor's largest expected value
    reading: dict[str, Any] = {}  # if kernels interpret the arguments differently: this kernel's interpretation
    by_identity: bool = False  # `seen` and `expected` are sums that check a gradient against the kernel's own output
    map: WrongMap | None = None

    @model_validator(mode="after")
    def _fill_in_an_older_record(self) -> Self:
        if not self.name:
            found = re.fullmatch(r"layer (\d+) (.*)", self.tensor)
            self.layer, self.name = (int(found[1]) - 1, found[2]) if found else (0, self.tensor)
        if "severity" not in self.model_fields_set:  # judged by one value; generated inputs are near 1 or above
            error = max(abs(float(self.seen) - float(self.expected)), self.nearby_error or 0)
            is_small = error <= GROSS_ERROR * max(1, abs(float(self.expected)))
            self.severity = "not_finite" if self.not_finite else "imprecise" if is_small else "gross"
        return self


class WrongDtype(BaseModel):
    layer: int
    name: str  # the output's name
    right: list[str]  # the dtypes that the output may have


@dataclass(frozen=True)
class Symptom:
    """How a bug shows in one case on one stack."""

    device: Device
    status: Status
    phase: Phase
    backend: str | None = None  # the backend that torch chose
    versions: Mapping[str, str] = field(default_factory=dict)  # of the libraries that were loaded
    variables: Mapping[str, str] = field(default_factory=dict)  # environment variables
    time_limit: float | None = None
    wrong: WrongValues | None = None
    wrong_dtype: WrongDtype | None = None
    compared_all: bool = True  # the check compared every element
    metric: str | None = None  # set if the bug is too much time or memory
    limit: float = math.inf  # a value of `metric` above this shows the bug
    references: Sequence[str] = ()  # what the values were compared with, the deciding one first
    resolved: Sequence[Mapping[str, Any]] = ()  # the job's layers, as the worker completed them
    sources: Sequence[str] = ()  # the files that a script read, by their paths from it
    has_compiled: bool = False  # a script ran torch.compile
    returned_none: bool = False  # in place of a tensor
