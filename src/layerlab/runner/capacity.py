"""The one rule for how many workers may share a device, and which cases they may run there."""

from collections.abc import Sequence
from dataclasses import dataclass

from layerlab.cases.interface import Case
from layerlab.runner import machine
from layerlab.runner.leases import Lease
from layerlab.runner.supervisor import process_state

BYTES_PER_PROCESS = 2**32  # of the host and of the GPU, for torch, a CUDA context and a reference
BYTES_PER_TENSOR_BYTE = 16  # a reference is computed in float64, and keeps its intermediates
MIN_CASES_PER_WORKER = 4  # with fewer, importing torch once more takes longer than another worker saves


@dataclass(frozen=True)
class Capacity:
    """The cores and memory of a lease, cut into slots. A slot is a set of cores, for one worker of each stack."""

    cores: list[list[int]]  # by slot
    memory: int  # the device's free bytes, before any worker started
    max_processes: int

    @classmethod
    def of(cls, lease: Lease, cores_per_slot: int, max_slots: int) -> "Capacity":
        cores, host = [*lease.cores, *lease.spare_cores], machine.host_memory()
        memory = (lease.gpu.free_memory() or host) if lease.gpu else host
        starts = range(0, len(cores) - cores_per_slot + 1, cores_per_slot)[:max_slots]
        slots = [cores[start : start + cores_per_slot] for start in starts]
        return cls(slots, memory, min(host, memory) // BYTES_PER_PROCESS)

    def slots(self, stacks: int = 1) -> int:
        """How many slots there are cores and memory for, if each holds a worker of that many stacks."""
        return min(len(self.cores), self.max_processes // stacks)

    def fits(self, case: Case, processes: int) -> bool:
        """Whether a case may run while that many workers share the device.

        Compilers, TensorRT and cuDNN's benchmark mode choose kernels by timing them, so they need the device alone.
        A deterministic case needs a process that has run only such cases.
        """
        return (
            not any(process_state(case))
            and case.setting("backend") in ("torch", "cudnn")
            and "layers" in case.job
            and case.setting("threads") <= len(self.cores[0])
            and case.bytes_needed * BYTES_PER_TENSOR_BYTE * processes <= self.memory
        )

    def plan(self, cases: Sequence[Case], stacks: int = 1) -> tuple[int, list[Case]]:
        """Returns how many slots are worth starting for these cases, and the cases that fit in them."""
        slots = min(self.slots(stacks), len(cases) // MIN_CASES_PER_WORKER)
        fitting = [case for case in cases if self.fits(case, slots * stacks)] if slots > 1 else []
        return min(slots, len(fitting) // MIN_CASES_PER_WORKER), fitting
