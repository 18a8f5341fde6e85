"""What a backend provides. Inputs, the check and timing are the same for all."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import torch

from .. import inputs
from ..checking.reference import Observed
from ..device import Device
from ..ops.base import Tensors
from ..process.progress import Progress
from ..protocol import Job


class Backend(ABC):
    name: str | None = None  # None: the profiler tells what torch chose
    may_use_cudnn = True
    fuses_attention = True  # so that its scores stay in float32, unless the profiler shows otherwise
    held_memory = 0  # bytes that it keeps from call to call, where torch would ask for them in each

    def __init__(self, job: Job, device: Device) -> None:
        self.layers, self.settings, self.device = job["layers"], job["settings"], device
        self.tensors: list[Tensors] = [
            {
                name: inputs.make(spec, f"{index} {name}", self.settings["seed"], device.kind)
                for name, spec in layer["tensors"].items()
            }
            for index, layer in enumerate(self.layers)
        ]

    @abstractmethod
    def first_call(self, progress: Progress) -> list[Observed]:
        """Runs the case once, with each phase under `progress.first_call`."""

    @abstractmethod
    def call(self) -> object:
        """Runs the case again, as it is to be timed."""

    def call_without_graph(self) -> object:
        """Runs it again so that the profiler sees ops and allocations, which a CUDA graph hides."""
        return self.call()

    def observe_again(self) -> list[Observed]:
        """Another call's results, where the backend takes `deterministic` from torch and so promises the same."""
        return []

    def rewrite(self, index: int, lines: str) -> None:
        raise NotImplementedError("only torch's calls can be rewritten")

    def incoming_gradient(self, index: int, name: str, output: torch.Tensor) -> torch.Tensor:
        """In the output's dtype, which autocast decides."""
        spec = self.layers[index]["gradients"][name]
        return inputs.make(spec, f"{index} grad_{name}", self.settings["seed"], self.device.kind, output.dtype)

    def poison(self, sizes: list[int], like: torch.Tensor) -> None:
        """Leaves NaN in the memory that the results will get, so that an unwritten element shows."""
        blocks = [like.new_full((size,), math.nan) for size in sizes]
        del blocks
