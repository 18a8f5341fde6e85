"""What a stack really loaded, and whether that is what it should have."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePosixPath

from packaging.utils import canonicalize_version
from pydantic import BaseModel

from layerlab.stacks import locks
from layerlab.stacks.model import Stack
from layerlab.util.digest import digest

# For each library that reports its version: the package that pins it, and how many version components must match.
_PINNED_BY = {
    "torch": (r"(py)?torch", 3),
    "cuda": (r"nvidia-cuda-runtime(-cu\d+)?", 2),
    "cudnn": (r"nvidia-cudnn-cu\d+", 3),
    "cublas": (r"nvidia-cublas(-cu\d+)?", 3),
    "tensorrt": (r"tensorrt(-cu\d+)?-libs", 3),
    "tensorrt-rtx": (r"tensorrt-rtx-cu\d+-libs", 3),
}


class Probe(BaseModel):
    """The versions, libraries and packages of a stack, as reported by a process in it that has imported torch."""

    versions: dict[str, str]  # as the loaded libraries report them
    libraries: dict[str, int]  # sizes by path
    packages: dict[str, str]
    prefix: str
    torch_folder: str
    import_path: list[str]
    variables: dict[str, str] = {}  # the libraries' settings, and the stack's other variables with values hidden
    rocm: str | None = None  # the ROCm version, if torch is built for AMD GPUs
    source: str | None = None  # a digest of the code that differs from what its packages installed
    changed_files: list[str] = []  # the first few of that code's files
    # A digest of the start-up code that the stack's file puts on PYTHONPATH. The fingerprint has only that path.
    own_startup: str | None = None
    launcher: str | None = None  # a digest of the command that the stack starts behind
    sealed_fingerprint: str | None = None  # the fingerprint, computed before the values of variables were hidden

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the stack's contents. It leaves paths out, so that a moved stack keeps its results."""
        files = sorted((os.path.basename(path), size) for path, size in self.libraries.items())
        parts = [self.versions, files, self.packages, self.variables]
        return self.sealed_fingerprint or digest([*parts, self.source] if self.source else parts)

    @cached_property
    def environment(self) -> str:
        """Tells apart two installs with one fingerprint. A program may use any package, and one may be patched."""
        return digest([self.prefix, self.own_startup, self.launcher])


def broken_pins(stack: Stack, probe: Probe) -> list[str]:
    """How a built stack differs from its locks. A user's file may name a torch that uses the machine's libraries."""
    reasons = [] if stack.source else _outside([probe.torch_folder, *probe.libraries], probe)
    for name, pin in locks.pins(stack).items():
        found = probe.packages.get(f"conda:{name}", "").partition(" ")[0] or probe.packages.get(name)
        if canonicalize_version(found or "") != canonicalize_version(pin):
            reasons.append(f"{name} is pinned at {pin}, but {found or 'nothing'} is installed")
    for library, pin in ({} if stack.source else library_pins(stack)).items():
        found, release = probe.versions.get(library), _release(pin)[: _PINNED_BY[library][1]]
        if _release(found or "")[: len(release)] != release:
            reasons.append(f"{library} is pinned at {pin}, but {found or 'none'} was loaded")
    return reasons


def library_pins(stack: Stack) -> dict[str, str]:
    pins = locks.pins(stack)
    return {library: pins[wheel] for library in _PINNED_BY if (wheel := wheel_of(library, pins))}


def wheel_of(library: str, packages: Iterable[str]) -> str | None:
    """Which of these packages holds the library."""
    return next((name for name in packages if re.fullmatch(_PINNED_BY[library][0], name)), None)


def foreign_libraries(paths: Iterable[str], probe: Probe) -> list[str]:
    """Of the libraries that a case loaded. The folders that the probe showed have been judged by `broken_pins`."""
    judged = set(map(os.path.dirname, probe.libraries))
    return _outside([path for path in paths if os.path.dirname(path) not in judged], probe)


def _outside(paths: Iterable[str], probe: Probe) -> list[str]:
    foreign = [path for path in paths if not PurePosixPath(path).is_relative_to(probe.prefix)]
    if not foreign:
        return []
    return [f"it loaded {', '.join(foreign)} from outside the stack (see LD_PRELOAD and LD_LIBRARY_PATH)"]


def mixed_cudnn(paths: Iterable[str]) -> list[str]:
    """A warning if cuDNN's sub-libraries come from several installs. A spare libcudnn.so alone does no harm."""
    cudnn = [path for path in map(PurePosixPath, paths) if path.name.startswith("libcudnn")]
    parts = [path for path in cudnn if path.name.startswith("libcudnn_")]
    installs = {_install(path) for path in parts}
    fronts = {_install(path) for path in cudnn if path not in parts}
    if parts and not fronts & installs:
        installs |= fronts
    if len(installs) < 2:
        return []
    return [f"cuDNN is mixed from {' and '.join(sorted(installs))}, which can itself cause failures"]


def _install(path: PurePosixPath) -> str:
    return f"{path.parent}/libcudnn*.so{path.name.partition('.so')[2]}"


def _release(version: str) -> list[str]:
    return re.findall(r"\d+", version)
