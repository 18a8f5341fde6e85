"""What a hunt is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from layerlab.cases.interface import Case


@dataclass(frozen=True)
class HuntOptions:
    budget: float
    seed: int | None = None  # None: one that no stored hunt had, steered away from the kernels that those reached
    ops: Sequence[str] = ()
    near: Sequence[Case] = ()
    devices: int | None = None  # the cores or GPUs to use; None: all
    series: str | None = None

    @property
    def near_names(self) -> list[str]:
        return sorted({suite for case in self.near for suite in case.suites or [case.text]})
