"""How a program's calls are described to the lab, which makes cases of them. This module does not import torch."""

from __future__ import annotations

from typing import Any, TypedDict

from .protocol import Severity, Status


class TensorForm(TypedDict, total=False):
    """Only some tensors have their values summarized."""

    shape: list[int]
    strides: list[int]
    offset: int
    dtype: str
    requires_grad: bool
    mean: float
    std: float
    low: float
    high: float
    kind: str  # of an attention mask: the nearest pattern that a case can have,
    differs: str | None  # and how the real mask differs from it


class RecordedCall(TypedDict, total=False):
    """A call of a layer or of an operator, with all that its case needs."""

    op: str
    params: dict[str, Any]
    settings: dict[str, Any]
    tensors: dict[str, TensorForm]
    gradient: TensorForm | None  # of a layer's output, if the call is its backward pass
    files: dict[str, str]  # the saved tensors, by name
    on_gpu: bool
    site: tuple[str, str, str]  # the outermost module's class, the path of the innermost, and the line


class Description(RecordedCall, total=False):
    """What is known of a call. The recorder gives a `RecordedCall`; the checker and the profiler nest up to two."""

    layer: RecordedCall  # the call as a layer, if it is one
    operator: RecordedCall  # and as an operator, if a case can express it
    name: str
    where: str
    line: str
    id: str  # the same in every run of the program
    count: int  # how often it had been made before

    graph: str  # of a compiled graph: the file with its code,
    graph_number: int
    graph_call: int  # and which of its calls this is, from 1

    status: Status  # these are set for a suspect
    severity: Severity | None
    message: str
    text: str  # of the exception that it raised
    ranks: list[int]
    is_doubtful: bool  # it only came shortly before a crash
    is_unwritten: bool  # it allocated memory that was read, but never written

    call: str  # these are set in a profile: the operator and its shapes,
    seconds: float  # its time in one step,
    most: int  # the most bytes that it took,
    at_peak: int  # and those that it held at the program's peak
