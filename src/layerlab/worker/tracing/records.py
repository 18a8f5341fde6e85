"""What a traced run is told, and what it writes to its journal. The lab imports this module, so it has no torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict

Kind = Literal["input", "weights", "output", "gradient", "update", "result", "draw"]
Mode = Literal["summarize", "record", "replay", "sketch", "capture"]
LEAST_ELEMENTS = 16  # of a value whose moments, or whose relative distance alone, can be taken at face value
LATE_CALLS = 2  # of each address, that a recording or a sketch still takes once it has enough steps


class Capture(TypedDict):
    """One call to save for a repro: that of `function` at `line` or, with no function, that of `module`."""

    module: str
    line: str
    function: str
    step: int
    path: str


class TraceOptions(TypedDict):
    """`summarize` leaves the run alone. `record` saves each value. `replay` compares each with that, and adopts it.

    `sketch` sees the same values as a recording, and keeps a hash and some sums of each, which a baseline can hold.
    """

    mode: Mode
    recording: str  # the folder that `record` writes and `replay` reads
    jitter: int  # if not 0, the seed from which each inexact operator's values are moved by one rounding
    in_float64: bool  # compute float32 sums and products in float64, which takes away a kernel's own error
    renames: dict[str, str]  # the recording's path for each module that has another path on this stack
    skipped: list[str]  # the addresses to pass over
    last_new_tick: int  # a recording that has had enough of the steps goes on until here, for new addresses alone
    capture: Capture | None
    # For a sketch whose random numbers must be the same on every stack: the mean and the spread of each random weight.
    stand_ins: dict[str, tuple[float, float]] | None


class Point(NamedTuple):
    """One value of a program."""

    address: str  # the same on every stack: the process, the module or line, and `what`
    call: int  # how often the address came before
    kind: Kind
    what: str  # such as "the output" or "the gradient of weight"
    module: str  # the path of the module whose code made the value, or ""
    line: str  # the user's own innermost line
    step: int  # from 1
    tick: int  # how many outermost calls the program had made: a clock that another run can share
    is_public: bool  # the user's own code sees the value, so a package cannot change its form unnoticed
    is_handed_on: bool = False  # by a package, to one of its own modules. A release may change what it means
    function: str = ""  # of torch, if the user's line called it
    dtype: str = ""  # "" for a gradient that is None
    shape: Sequence[int] = ()
    rounding: float = 0.0  # the largest relative error of rounding to the dtype
    resolution: float = 0.0  # of a printed number: one unit in its last digit
    setting: float | None = None  # of an optimizer or a dropout, which is no data and so may be shown
    attributes: Mapping[str, str] = {}  # of a module, with its first output: those that are a number or a word
    needs_gradient: bool = False
    is_finite: bool = True
    scope: str = ""  # the test and the rank, if there are any

    # In a summary or a sketch
    tensors: int = 1  # that it stands for
    bits: str = ""  # a hash
    sums: Sequence[float] = ()  # with fixed random signs. The distance of two tensors' sums estimates their own
    not_finite: int = 0  # elements, in a sketch

    # In a recording, a replay or a sketch. In a baseline's sketch, `distance` is the noise that has built up
    norm: float = 0.0  # of the recorded value
    distance: float | None = None  # from the recorded value; None if that is missing or has another shape
    newly_not_finite: int = 0  # the elements that were finite in the recording
    newly_finite: int = 0
    is_late: bool = False  # values before it were left out, so what it is computed from may have drifted
    is_source: bool = False  # it is only an argument of the call that is traced
    is_drawn: bool = False  # it comes from random numbers that the stacks need not share
    moments: Sequence[Sequence[float]] = ()  # of a drawn value: the means of x, x**2 and x**4, each with its error


class Traced(NamedTuple):
    """A traced process has ended, or has computed in another thread or in a pool's worker."""

    steps: int
    losses: list[tuple[int, float]]  # the step and the value of some scalars that backward() was called on
    is_whole: bool  # no limit on the size of the trace was reached
    in_other_threads: int = 0  # 1 if it has called a module there
    trains_elsewhere: bool = False  # an optimizer has stepped there
