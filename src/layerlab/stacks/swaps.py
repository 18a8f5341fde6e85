"""Variants of a stack that leave it unmodified: with other variables, or as a mix with other packages."""

import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.version import Version

from layerlab.stacks import installed, launch, loaded, locks, mixes
from layerlab.stacks.catalog import Catalog
from layerlab.stacks.index import Index
from layerlab.stacks.installed import Installed, Package
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import OnDemand, Recipe, Stack
from layerlab.util.digest import digest
from layerlab.util.errors import LabError
from layerlab.util.folder import Folder

SERIES = "cudnn"  # the series whose cuDNN releases are tried
_CUDNN_IN_WHEEL = "nvidia/cudnn/lib"


def with_variables(stack: Stack, variables: dict[str, str], folder: Folder) -> Stack:
    """A variant of the stack that starts with these variables set, for those that a library reads only at load time."""
    apart = {"PYTHONPATH": "", **launch.isolation()} if stack.pinned else {}  # from the user's own packages
    recipe = Recipe(
        python=launch.interpreter(stack, folder),
        cudnn=str(stack.path(stack.recipe.cudnn)) if stack.recipe.cudnn else None,
        env=apart | stack.recipe.env | variables,
        launcher=stack.recipe.launcher,
    )
    return Stack(f"{stack.name}+variables", recipe, stack.home)


def as_mix(stack: Stack, name: str, mix: mixes.Mix, versions: Mapping[str, str | None], folder: Folder) -> Stack:
    """A variant that starts as the stack does, but in a mix whose changed packages have these versions."""
    update = {"python": str(mix.root / "bin/python")}
    if parts_cudnn_from_torch(versions):  # which may find another by LD_LIBRARY_PATH, or refuse an older one
        update["cudnn"] = str(mix.site / _CUDNN_IN_WHEEL)
    recipe = with_variables(stack, mix.variables(versions), folder).recipe
    return Stack(name, recipe.model_copy(update=update), stack.home)


def parts_cudnn_from_torch(versions: Mapping[str, str | None]) -> bool:
    wheel = loaded.wheel_of("cudnn", versions)
    return "torch" not in versions and wheel is not None and (versions[wheel] or "").startswith("9.")


def can_be_mixed(stack: Stack, probe: Probe) -> bool:
    """A baseline has no files, and a container's cannot be read from here."""
    return bool(probe.import_path) and not stack.recipe.launcher


def with_cudnn_releases(stack: Stack, probe: Probe, folder: Folder) -> list[Stack]:
    """The stack plus a variant for each other release in the cuDNN series, oldest first. Each is made on demand."""
    if not _is_cudnn_9(probe):
        found = f"cuDNN {probe.versions['cudnn']}" if "cudnn" in probe.versions else "no cuDNN"
        raise LabError(f"--try-cudnn needs a torch that was built for cuDNN 9, and this one has {found}", stack.name)
    index, wheel = Index(folder, probe.versions["python"], probe.prefix), f"nvidia-cudnn-cu{_cuda_major(probe)}"
    own = installed.read(probe.import_path) if can_be_mixed(stack, probe) else None
    stacks = {probe.versions["cudnn"]: stack}
    for pins in (locks.pins(listed) for listed in Catalog(folder).resolve(SERIES) if listed.pinned):
        if pin := pins.get(loaded.wheel_of("cudnn", pins) or ""):
            release, place = ".".join(pin.split(".")[:3]), index.place(wheel, pin)
            name, fetch = f"{stack.name}+cudnn-{release}", partial(index.fetch, wheel, Version(pin))
            if own:
                variant = _with_wheel(stack, name, probe, own, (wheel, pin, place), fetch, folder)
            else:
                variant = replace(
                    _on_cudnn(stack, name, place / _CUDNN_IN_WHEEL, folder), on_demand=OnDemand((place,), fetch)
                )
            stacks.setdefault(release, variant)
    return [stacks[release] for release in sorted(stacks, key=Version)]


def with_library_of(other: Probe, library: str, stack: Stack, probe: Probe, folder: Folder) -> Stack | None:
    """A variant of `stack` with the cuDNN or cuBLAS of `other`, or None if that does not fit its torch."""
    if not (library in other.versions and other.import_path and _cuda_major(probe) == _cuda_major(other)):
        return None
    if library == "cudnn" and not (_is_cudnn_9(probe) and _is_cudnn_9(other)):
        return None
    release, wheel = other.versions[library], loaded.wheel_of(library, other.packages) or ""
    name, is_from_wheel = f"{stack.name}+{library}-{release}", f"{other.packages.get(wheel)}.".startswith(f"{release}.")
    if is_from_wheel and can_be_mixed(stack, probe):
        own, package = installed.read(probe.import_path), installed.read(other.import_path).packages.get(wheel)
        if package:
            key = wheel, package.version, package.folder
            return _with_wheel(stack, name, probe, own, key, lambda: package, folder)
    places = [os.path.dirname(path) for path in other.libraries if os.path.basename(path).startswith("libcudnn_graph")]
    return _on_cudnn(stack, name, Path(places[0]), folder) if library == "cudnn" and places else None


def _with_wheel(
    stack: Stack,
    name: str,
    probe: Probe,
    own: Installed,
    wheel: tuple[str, str, Path],
    get: Callable[[], Package],
    folder: Folder,
) -> Stack:
    """`wheel` is the name, version and folder of the package. The mix is kept, so that its results are used again."""
    root = mixes.home(folder) / digest([probe.fingerprint, probe.import_path, *map(str, wheel)])
    mix = mixes.Mix(root, Path(probe.prefix), probe.versions["python"], own)

    def make() -> None:
        package = get()
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            replace(mix, root=Path(scratch, "new")).lay_out({package.name: package})
            if not root.exists():  # or another job was quicker
                Path(scratch, "new").rename(root)

    return replace(as_mix(stack, name, mix, {wheel[0]: wheel[1]}, folder), on_demand=OnDemand((root, wheel[2]), make))


def _on_cudnn(stack: Stack, name: str, libraries: Path, folder: Folder) -> Stack:
    """For a container, or a cuDNN that is no wheel: the stack as if its file named that folder under `cudnn`."""
    recipe = with_variables(stack, {}, folder).recipe
    return Stack(name, recipe.model_copy(update={"cudnn": str(libraries)}), stack.home)


def _is_cudnn_9(probe: Probe) -> bool:
    return probe.versions.get("cudnn", "").startswith("9.") and "cuda" in probe.versions


def _cuda_major(probe: Probe) -> str:
    return probe.versions.get("cuda", "").partition(".")[0]
