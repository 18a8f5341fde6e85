"""What a case is told of its bug, to propose workarounds and to write a repro script."""

import math
import re
from collections.abc import Mapping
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


class WrongValues(BaseModel):
    tensor: str  # as it is shown: in a chain, with the number of its layer
    count: int
    of: int
    not_finite: int
    bounds: list[tuple[int, int]]  # the first and last wrong index in each dimension
    index: list[int]
    seen: str
    expected: str
    tolerance: float
    nearby_error: float | None = None  # the largest around `index`, in the same tile
    widest_tolerance: float | None = None  # of any row of the tensor
    tile: Tile | None = None  # the one that holds `index`
    layer: int = 0  # the index of its layer
    name: str = ""  # its name within that layer
    severity: Severity = "gross"
    error_share: float | None = None  # the largest error, over the tensor's largest right value
    reading: dict[str, Any] = {}  # the arguments as the kernel's forward pass understood them, where kernels differ
    by_identity: bool = False  # `seen` and `expected` are sums that tie a gradient to the kernel's own output

    @model_validator(mode="after")
    def _fill_in_an_older_record(self) -> Self:
        if not self.name:
            found = re.fullmatch(r"layer (\d+) (.*)", self.tensor)
            self.layer, self.name = (int(found[1]) - 1, found[2]) if found else (0, self.tensor)
        if "severity" not in self.model_fields_set:  # by its one example; generated inputs keep values near 1 or above
            error = max(abs(float(self.seen) - float(self.expected)), self.nearby_error or 0)
            is_small = error <= GROSS_ERROR * max(1, abs(float(self.expected)))
            self.severity = "not_finite" if self.not_finite else "imprecise" if is_small else "gross"
        return self


class WrongDtype(BaseModel):
    layer: int
    name: str  # of the output
    right: list[str]  # the dtypes that it may have


@dataclass(frozen=True)
class Symptom:
    """Of one case on one stack."""

    device: Device
    status: Status
    phase: Phase
    backend: str | None = None  # the one that torch chose
    versions: Mapping[str, str] = field(default_factory=dict)  # of the libraries that were loaded
    variables: Mapping[str, str] = field(default_factory=dict)  # of the environment
    time_limit: float | None = None
    wrong: WrongValues | None = None
    wrong_dtype: WrongDtype | None = None
    compared_all: bool = True  # the check left no element out
    metric: str | None = None  # where the bug is too much time or memory
    limit: float = math.inf  # of that metric: above it, the bug is there
