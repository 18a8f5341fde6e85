"""Which drivers and GPUs the CUDA build in a stack's lock can use."""

from dataclasses import dataclass

from layerlab.stacks import loaded
from layerlab.stacks.model import Stack
from layerlab.util.errors import StackError

Capability = tuple[int, int]


@dataclass(frozen=True)
class _Needs:
    driver: int  # the oldest driver that works, by NVIDIA's minor version compatibility
    oldest: Capability  # the lowest compute capability that torch's wheels have kernels for
    newest_major: int


# Each key is the first CUDA release that its requirements apply to. The newest comes first.
_NEEDS = {
    (13, 0): _Needs(580, (7, 5), 12),
    (12, 8): _Needs(525, (7, 0), 12),
    (12, 0): _Needs(525, (5, 0), 9),
    (11, 8): _Needs(450, (3, 7), 9),
    (11, 0): _Needs(450, (3, 7), 8),
}


def locked_libraries(stack: Stack) -> dict[str, str]:
    """The versions of CUDA and the other libraries that a stack's torch will load, as far as its lock says."""
    try:
        pins = loaded.library_pins(stack) if stack.pinned else {}
    except StackError:  # the stack has no valid lock; building it will report that
        return {}
    return {} if pins.get("torch", "").endswith("+cpu") else pins


def misfit(stack: Stack, driver: str | None, capability: Capability | None) -> str | None:
    """The reason why a pinned stack cannot use this GPU, or None. Existing interpreters are not checked."""
    cuda = locked_libraries(stack).get("cuda")
    release = tuple(map(int, cuda.split(".")[:2])) if cuda else (0, 0)
    needs = next((needs for first, needs in _NEEDS.items() if release >= first), None)
    if needs is None:
        return None
    built = f"{stack.name} is built for CUDA {release[0]}.{release[1]}, which"
    if driver and int(driver.partition(".")[0]) < needs.driver:
        return f"{built} needs driver {needs.driver} or later, and this machine has {driver}"
    if capability and not needs.oldest <= capability < (needs.newest_major + 1, 0):
        return f"{built} has no kernels for this GPU's compute capability, {capability[0]}.{capability[1]}"
    return None
