"""Solves and installs layerlab's own locks of Python packages."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from layerlab.stacks.uv import Uv

PLATFORM = "x86_64-manylinux_2_28"
PIN = re.compile(r"^([\w.-]+)==(\S+).*\n(?: .*\n)*", re.MULTILINE)  # with its hashes

_uv = Uv()


def solve(
    requirements: list[str],
    overrides: list[str],
    python_version: str,
    constraints: Sequence[str] = (),
    preferred: Mapping[str, str] | None = None,
    unlisted: Sequence[str] = (),
    more: Sequence[str | Path] = (),
    uv: Uv = _uv,
) -> str:
    """Returns a lock. It keeps the `preferred` versions where it can, and leaves the `unlisted` packages out.

    `more` holds other files of requirements, and options for them.
    """
    with tempfile.TemporaryDirectory() as scratch:
        wanted, forced, limits, lock = (
            Path(scratch, name) for name in ("wanted.in", "forced.in", "limits.in", "lock.txt")
        )
        limits.write_text("\n".join(constraints))
        lock.write_text("".join(f"{name}=={version}\n" for name, version in (preferred or {}).items()))
        wanted.write_text("\n".join(requirements))
        forced.write_text("\n".join(overrides))
        uv(
            *("pip", "compile", wanted, *more, "--output-file", lock, "--quiet"),
            *(("--override", forced) if overrides else ()),
            *(("--constraint", limits) if constraints else ()),
            *(f"--no-emit-package={name}" for name in unlisted),
            *("--python-version", python_version, "--python-platform", PLATFORM),
            *("--generate-hashes", "--no-header", "--no-annotate"),
        )
        return lock.read_text()


def create(prefix: Path, python_version: str) -> None:
    _uv("venv", "--no-project", "--quiet", "--python", python_version, prefix)


def install(lock: Path, prefix: Path) -> None:
    # Not `sync`, which would remove what a conda lock has put there.
    _uv("pip", "install", "--python", prefix / "bin/python", "--require-hashes", "--no-deps", "-r", lock)
