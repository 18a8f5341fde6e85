"""Variants of a stack that leave it unmodified: with another cuDNN loaded first, or with other packages."""

import os
from pathlib import Path

from packaging.version import Version

from layerlab.stacks import build, launch, loaded
from layerlab.stacks.catalog import Catalog
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Recipe, Stack
from layerlab.util.errors import LabError
from layerlab.util.folder import Folder

SERIES = "cudnn"  # the series whose cuDNN releases are tried


def with_releases(stack: Stack, probe: Probe, folder: Folder) -> list[Stack]:
    """The stack plus a variant for each other release in the cuDNN series, oldest first. Wheels download on demand."""
    if not _is_cudnn_9(probe):
        found = f"cuDNN {probe.versions['cudnn']}" if "cudnn" in probe.versions else "no cuDNN"
        raise LabError(f"--try-cudnn needs a torch that was built for cuDNN 9, and this one has {found}", stack.name)
    stacks = {probe.versions["cudnn"]: stack}
    for listed in Catalog(folder).resolve(SERIES):
        if listed.pinned and (pin := loaded.library_pins(listed).get("cudnn")):
            release = ".".join(pin.split(".")[:3])
            wheel = f"nvidia-cudnn-cu{_cuda_major(probe)}=={release}.*"
            stacks.setdefault(release, _on(stack, release, build.cudnn_folder(wheel, folder), folder, wheel))
    return [stacks[release] for release in sorted(stacks, key=Version)]


def with_cudnn_of(other: Probe, stack: Stack, probe: Probe, folder: Folder) -> Stack | None:
    """A variant of `stack` that loads the cuDNN of `other`, or None if that cuDNN is incompatible with its torch."""
    places = [os.path.dirname(path) for path in other.libraries if os.path.basename(path).startswith("libcudnn_graph")]
    if not (places and _is_cudnn_9(probe) and _is_cudnn_9(other) and _cuda_major(probe) == _cuda_major(other)):
        return None
    return _on(stack, other.versions["cudnn"], Path(places[0]), folder)


def with_variables(stack: Stack, variables: dict[str, str], folder: Folder) -> Stack:
    """A variant of the stack that starts with these variables set, for those that a library reads only at load time."""
    cudnn = str(stack.path(stack.recipe.cudnn)) if stack.recipe.cudnn else None
    return Stack(f"{stack.name}+variables", _existing(stack, cudnn, variables, folder), stack.home)


def with_interpreter(stack: Stack, name: str, python: str, variables: dict[str, str], folder: Folder) -> Stack:
    """A variant that starts as the stack does, but with the Python of a mix of packages."""
    recipe = with_variables(stack, variables, folder).recipe.model_copy(update={"python": python})
    return Stack(name, recipe, stack.home, has_added_packages=True)


def _on(stack: Stack, release: str, libraries: Path, folder: Folder, wheel: str | None = None) -> Stack:
    recipe = _existing(stack, str(libraries.absolute()), {}, folder)
    return Stack(f"{stack.name}+cudnn-{release}", recipe, stack.home, cudnn_wheel=wheel)


def _existing(stack: Stack, cudnn: str | None, variables: dict[str, str], folder: Folder) -> Recipe:
    """A recipe that reuses the stack's interpreter. A built stack stays isolated from the user's packages."""
    apart = {"PYTHONPATH": "", **launch.isolation()} if stack.pinned else {}
    env = apart | stack.recipe.env | variables
    return Recipe(python=launch.interpreter(stack, folder), cudnn=cudnn, env=env, launcher=stack.recipe.launcher)


def _is_cudnn_9(probe: Probe) -> bool:
    return probe.versions.get("cudnn", "").startswith("9.") and "cuda" in probe.versions


def _cuda_major(probe: Probe) -> str:
    return probe.versions["cuda"].partition(".")[0]
