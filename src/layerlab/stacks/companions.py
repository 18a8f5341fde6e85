"""Packages such as torchvision, whose compiled code loads only beside the build of torch that it was made for."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from layerlab.stacks import conda, launch
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Stack
from layerlab.util.errors import StackError
from layerlab.util.folder import Folder

NAMES = ("torchvision", "torchaudio")
IMPORT_SECONDS = 300


def take_from_conda(versions: Mapping[str, str], probe: Probe, target: Path) -> None:
    """Replaces PyPI's builds in `target`, if the stack's torch is conda-forge's. Their patch release may differ."""
    if "conda:pytorch" not in probe.packages or not (names := [name for name in NAMES if name in versions]):
        return
    installed = {name.removeprefix("conda:"): build for name, build in probe.packages.items() if ":" in name}
    wanted = [f"{name} {'.'.join(map(str, Version(versions[name]).release[:2]))}.*" for name in names]
    try:
        lock = conda.solve([*wanted, *(f"{name} =={build}" for name, build in installed.items())])
    except StackError:
        why = "PyPI's build does not load beside conda-forge's torch, and conda-forge gave none for this stack"
        raise StackError(f"it needs {' and '.join(wanted)}. {why}") from None
    # What is pure Python has come from PyPI. The rest stays in a prefix, where it finds its shared libraries.
    lines = [line for line in lock.splitlines() if not (line.startswith("noarch/") or line.endswith(" python"))]
    conda.install("\n".join(line for line in lines if not conda.versions(line).keys() & installed), target / ".conda")
    for name in names:
        for path in target.glob(f"{name}[.-]*"):
            shutil.rmtree(path)
        shutil.rmtree(target / name)
        for path in {path.resolve() for path in target.glob(f".conda/lib/python*/site-packages/{name}*")}:
            (target / path.name).symlink_to(path.relative_to(target.resolve()))


def why_unusable(versions: Mapping[str, str], stack: Stack, folder: Folder, target: Path) -> str | None:
    """Imports each of them on the stack. A program that fails for such a reason has not been broken by torch."""
    for name in filter(versions.__contains__, NAMES):
        env = launch.environment(stack)
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(target.absolute()), env.get("PYTHONPATH")]))
        command = [*launch.command(stack, folder), "-c", f"import {name}"]
        try:
            done = subprocess.run(command, env=env, cwd=target, capture_output=True, text=True, timeout=IMPORT_SECONDS)
        except subprocess.TimeoutExpired:
            raise StackError(f"importing {name} took over {IMPORT_SECONDS} s") from None
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
            return f"{name} {versions[name]} was built for another torch, and does not load ({cause})"
    return None
