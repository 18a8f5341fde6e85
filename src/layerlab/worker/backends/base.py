"""The interface of a backend. All backends share the code for inputs, checking and timing."""

from __future__ import annotations

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch

from .. import inputs, malloc
from ..checking.check import check
from ..checking.reference import Observed
from ..checking.verdict import Verdict
from ..device import Device
from ..ops.base import Tensors
from ..process.progress import Progress
from ..protocol import Job


class Backend(ABC):
    name: str | None = None  # if None, the profiler's trace shows which backend torch chose
    may_use_cudnn = True
    fuses_attention = True  # attention scores stay in float32, unless the profiler shows the math backend
    shows_memory = True  # False if it allocates outside torch, where the lab cannot see
    held_memory = 0  # bytes that the backend keeps between calls, and that torch would allocate in each call
    poisons_scratch = True  # False where the first call is only timed

    def __init__(self, job: Job, device: Device) -> None:
        self.layers, self.settings, self.device = job["layers"], job["settings"], device
        self.random: set[int] = set()  # the layers that were seen to draw random numbers
        self.tensors: list[Tensors] = [
            {
                name: inputs.make(spec, f"{index} {name}", self.settings["seed"], device.kind)
                for name, spec in layer["tensors"].items()
            }
            for index, layer in enumerate(self.layers)
        ]

    @abstractmethod
    def first_call(self, progress: Progress) -> list[Observed]:
        """Runs the case once, each phase under `progress.first_call`, and returns the inputs and results to check."""

    @abstractmethod
    def call(self) -> object:
        """Runs the case again. This is the call that is timed."""

    def call_without_graph(self) -> object:
        """Runs the case again without a CUDA graph, which would hide ops and allocations from the profiler."""
        return self.call()

    def observe_again(self) -> list[Observed]:
        """Returns the results of another call, or [] if the backend does not promise identical bits."""
        return []

    def add_dropout_masks(self, observed: list[Observed]) -> None:  # noqa: B027
        """Adds to the tensors that `first_call` observed what its dropout kept, where that can be found out."""

    def check(self, observed: list[Observed], is_fused: bool) -> Verdict:
        """Checks what `first_call` observed. `is_fused` says that attention kept its scores in float32."""
        return check(self.for_check(observed), self.settings, is_fused, self.device)

    def for_check(self, observed: list[Observed]) -> list[Observed]:
        """Returns what `first_call` observed, in the form in which it is checked."""
        return observed

    def restore(self) -> None:  # noqa: B027
        """Puts back the inputs that calls have overwritten."""

    def vet(self) -> None:  # noqa: B027
        """Raises InvalidCall if the case breaks a rule that the lab could not check."""

    def rewrite(self, index: int, lines: str) -> None:
        raise NotImplementedError("only torch's calls can be rewritten")

    def incoming_gradient(self, index: int, name: str, output: torch.Tensor) -> torch.Tensor:
        """Returns the grad_output for an output, in that output's dtype, which autocast may have changed."""
        spec = self.layers[index]["gradients"][name]
        return inputs.make(spec, f"{index} grad_{name}", self.settings["seed"], self.device.kind, output.dtype)

    def poison(self, sizes: list[int], like: torch.Tensor) -> None:
        """Fills and frees blocks that the allocator will reuse for results, so that unwritten elements are NaN."""
        dtype = like.dtype if like.is_floating_point() else torch.float32
        blocks = [like.new_full((size,), math.nan, dtype=dtype) for size in sizes]
        del blocks

    @contextlib.contextmanager
    def poisoning_scratch(self) -> Iterator[None]:
        """Has malloc fill new memory with NaN, so that a CPU kernel that reads it unwritten fails every time."""
        malloc.fill_new_memory_with_nan(self.poisons_scratch and not self.device.is_gpu)
        try:
            yield
        finally:
            malloc.fill_new_memory_with_nan(False)
