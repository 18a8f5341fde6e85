"""The parts of a result that only a program has."""

from typing import Literal

from pydantic import BaseModel

from layerlab.worker.protocol import Severity, Status

INVALID_CALL = "the script makes an invalid call"  # in a note


class Culprit(BaseModel):
    """A call of a script that is at fault."""

    case: str  # the call's text form, or the script's if the call is a compiled graph or cannot be a case
    where: str  # the module, the file and the line
    message: str
    op: str
    status: Status | Literal["slower", "more_memory"]
    severity: Severity | None = None
    reproduces: bool | None = None  # whether the case shows the bug alone; None if that was not tried
    share: float | None = None  # of the script's slowdown, or of its rise in memory
    graph: str | None = None  # the file with a compiled graph's code, from the lab folder
    graph_number: int | None = None  # in the order in which the program compiles its graphs
    graph_call: int = 0  # how often that graph had been called
    ranks: list[int] = []  # on which its values were wrong
    is_unwritten: bool = False  # it allocated memory that reached a result unwritten, so no kernel is at fault


class CallTime(BaseModel):
    """The time that one distinct call, made from one line, takes in a step."""

    call: str  # the operator and its shapes; "" for the time before this line's calls, outside any operator
    line: str
    where: str
    seconds: float
    case: str | None = None


class CallMemory(BaseModel):
    """The bytes that one distinct call, made from one line, takes: its workspace, and its results while they live."""

    call: str
    line: str
    where: str
    most: int
    at_peak: int  # when the script's memory was highest
    case: str | None = None


class Caught(BaseModel):
    """An exception that a script caught, by the innermost of its own lines in the traceback."""

    line: str
    type: str
    text: str
    count: int
    is_from_torch: bool  # an operator raised it, so it is not just the script probing for a feature


class FailedTest(BaseModel):
    test: str  # pytest's node id; that of a file, if the file could not be imported
    message: str
    exception: str | None = None
    failed_at: str | None = None
    raised_in: str | None = None


class Program(BaseModel):
    """How a script's plain run ended and was timed, and what its other runs found out."""

    exit_status: int | None = None  # minus the signal, if one killed it; None after a time-out
    exception: str | None = None  # its type
    failed_at: str | None = None  # the innermost line of the user's own files in its traceback
    raised_in: str | None = None  # the package and its version, unless the user's own code raised the exception
    missing_module: str | None = None  # the package whose absence caused the exception
    failed_rank: int | None = None
    failed_test: str | None = None  # the first that failed, or the one in which the program crashed or hung
    ranks: list[int] = []
    tests: dict[str, Literal["passed", "failed", "skipped"]] = {}  # by pytest's node id
    failed_tests: list[FailedTest] = []
    only_tests_failed: bool = False  # pytest came to its end in good order, though its exit status is not 0
    traceback_packages: list[str] = []  # the installed packages in that traceback, the innermost first
    imported: list[str] = []  # the installed packages that it imported
    log_file: str | None = None  # its output, from the lab folder
    steps: int = 0
    was_cut_short: bool = False  # by --steps
    started_warm: bool = False  # it was forked from a process that had imported its libraries
    memory_growth: int | None = None  # bytes that each step adds; None with too few steps
    caught: list[Caught] = []
    not_finite: str | None = None  # the call at which its values stopped being finite, though that call was right
    invalid_call: str | None = None  # the call at which the script failed, if torch was right to reject it
    why_unchecked: str | None = None  # the main reason why its coverage is not full
    timed_by: Literal["optimizer", "module", "printed", "whole"] = "whole"
    timed_model: str | None = None  # whose calls are the steps, if there are several models and no optimizer
    model_calls: dict[str, int] = {}  # of each of those
    seconds: float | None = None  # the time of a step or of the whole run, even if a printed time is compared
    seconds_after_steps: float = 0.0  # such as a second phase of training, or an evaluation
    graphs: int = 0  # how many graphs torch.compile compiled
    has_compiled: bool = False  # it called compiled code, even if it died before any graph was counted
    calls_made: int = 0  # a call that is checked stands for those like it
    calls_checked: int = 0
    check_seconds: float = 0.0
    sources: dict[str, str] = {}  # a stamp of each of the user's modules that it imported, by its path from the script
    packages: dict[str, str] = {}  # the versions that were added to the stack
    calls: list[CallTime] = []  # only in the rounds that look for the calls that became slower
    memory_by_call: list[CallMemory] | None = None  # only in the round that looks for the calls that grew
    why_not_weighed: str | None = None  # if that round failed

    def has_other_steps(self, other: "Program") -> bool:
        """Whether the two runs' step times are of different things."""
        return self.timed_by != other.timed_by or len({self.timed_model, other.timed_model} - {None}) > 1
