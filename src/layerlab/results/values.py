"""The stored comparison of what a program computed on two stacks. It holds distances, and no values but losses."""

from typing import Literal, get_args

from pydantic import BaseModel

Agreement = Literal["identical", "rounding", "random", "undecided", "changed"]  # the worst last
AGREEMENTS: tuple[Agreement, ...] = get_args(Agreement)
DifferenceKind = Literal["input", "weights", "shape", "dtype", "output", "gradient", "update", "result"]


class Difference(BaseModel):
    """A value that differs between the stacks, although all that it is computed from agrees."""

    kind: DifferenceKind
    where: str  # the value, its module or parameter, and the user's own file and line
    step: int
    size: float  # the norm of the difference over that of the old value; 1 where that has no meaning
    noise: float  # how far rounding alone moves the value, on the same scale
    how: str = ""  # where the size does not say it, as in "float32 → bfloat16"
    settings: list[str] = []  # the module's attributes that differ too, as in "eps 1e-05 → 0.001"
    module: str = ""
    line: str = ""
    function: str = ""  # of torch, if that line called it
    address: str = ""
    is_repair: bool = False  # the value was NaN or infinite on the old stack, and is finite now

    @property
    def place(self) -> str:
        """Names the difference in a file of accepted findings. A module's name survives edits that move lines."""
        return f"{self.kind} in {self.module or self.line}"


class Distance(BaseModel):
    """The largest difference in a stretch of the program, for a plot."""

    label: str  # the module, the line or the step
    size: float
    noise: float


class ValueComparison(BaseModel):
    against: str  # the `Result.identity` of the old stack's screening
    agreement: Agreement
    reason: str = ""  # why it is undecided, or where the stacks draw other random numbers
    differences: list[Difference] = []  # the first one at each place, in the program's order
    counts: dict[str, int] = {}  # of the values that were compared, by kind
    unaligned: int = 0  # values of the old stack that have no counterpart
    renamed: int = 0  # modules
    steps: int = 0
    replayed_steps: int | None = None  # if only the first steps could be replayed
    largest: Difference | None = None  # of those that are within the noise
    losses: tuple[list[tuple[int, float | None]], list[tuple[int, float | None]]] = ([], [])  # None: not finite
    along_model: list[Distance] = []
    over_steps: list[Distance] = []
    not_covered: list[str] = []
    packages: dict[str, tuple[str, str]] = {}  # the old and the new version of each package that changed
    runs: int = 0  # of the program, for this comparison
