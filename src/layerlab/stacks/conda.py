"""Solves and installs conda-forge packages with py-rattler; no conda is needed.

A line of a conda lock is `SUBDIR/FILE SHA256`, followed by `python` for a noarch Python package.
"""

import asyncio
import logging
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from layerlab.util.errors import StackError

if TYPE_CHECKING:
    from rattler import Channel

log = logging.getLogger(__name__)

OLDEST_GLIBC = "2.28"

_LINE = re.compile(
    r"(?P<subdir>[\w-]+)/(?P<file>(?P<name>[\w.-]+)-(?P<version>[\w.!+]+)-(?P<build>[\w.+]+)\.(conda|tar\.bz2))"
    r" (?P<sha256>[0-9a-f]{64})( (?P<noarch>python))?"
)


def solve(specs: list[str]) -> str:
    import rattler

    # Fixed virtual packages keep the lock independent of the machine that makes it.
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in (("__glibc", OLDEST_GLIBC), ("__unix", "0"), ("__linux", "4.18"))
    ]
    try:
        records = asyncio.run(
            rattler.solve([_channel()], specs, platforms=["linux-64", "noarch"], virtual_packages=system)
        )
    except Exception as error:  # rattler's exceptions share no base class
        raise StackError(f"cannot solve {', '.join(specs)}: {error}") from None
    lines = [
        f"{record.subdir}/{record.file_name} {(record.sha256 or b'').hex()}"
        + (" python" if record.noarch.python else "")
        for record in records
    ]
    return "".join(f"{line}\n" for line in sorted(lines))


def versions(lock: str) -> dict[str, str]:
    return {entry["name"]: entry["version"] for entry in _entries(lock)}


def install(lock: str, prefix: Path) -> None:
    import rattler

    base = _channel().base_url.rstrip("/")
    records = [
        rattler.RepoDataRecord(
            rattler.PackageRecord(
                name=entry["name"],
                version=entry["version"],
                build=rattler.BuildString(entry["build"]),
                build_number=0,
                subdir=entry["subdir"],
                noarch="python" if entry["noarch"] else None,
                sha256=bytes.fromhex(entry["sha256"]),
            ),
            entry["file"],
            f"{base}/{entry['subdir']}/{entry['file']}",
            base,
        )
        for entry in _entries(lock)
    ]
    try:
        asyncio.run(
            rattler.install(records, prefix, show_progress=sys.stderr.isatty() and log.isEnabledFor(logging.INFO))
        )
    except Exception as error:  # rattler's exceptions share no base class
        raise StackError(str(error)) from None


def _entries(lock: str) -> list[re.Match[str]]:
    entries = []
    for number, line in enumerate(lock.splitlines(), 1):
        if line.strip() and not line.startswith("#"):
            if not (entry := _LINE.fullmatch(line.strip())):
                raise StackError(f"line {number} of the conda lock is not 'SUBDIR/FILE SHA256'")
            entries.append(entry)
    return entries


def _channel() -> "Channel":
    from rattler import Channel

    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    return Channel(f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge")
