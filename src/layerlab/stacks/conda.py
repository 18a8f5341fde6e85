"""Solves and installs conda-forge packages with py-rattler; no conda is needed.

A line of a conda lock is `SUBDIR/FILE SHA256`, followed by `python` for a noarch Python package.
"""

import json
import logging
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from layerlab.util.child_processes import die_with_parent
from layerlab.util.errors import StackError

log = logging.getLogger(__name__)

OLDEST_GLIBC = "2.28"

_LINE = re.compile(
    r"(?P<subdir>[\w-]+)/(?P<file>(?P<name>[\w.-]+)-(?P<version>[\w.!+]+)-(?P<build>[\w.+]+)\.(conda|tar\.bz2))"
    r" (?P<sha256>[0-9a-f]{64})( (?P<noarch>python))?"
)


def solve(specs: list[str]) -> str:
    # Fixed virtual packages keep the lock independent of the machine that makes it.
    system = {"__glibc": OLDEST_GLIBC, "__unix": "0", "__linux": "4.18"}
    try:
        return str(_rattler("solve", specs=specs, system=system))
    except StackError as error:
        raise StackError(f"cannot solve {', '.join(specs)}: {error}") from None


def versions(lock: str) -> dict[str, str]:
    return {entry["name"]: entry["version"] for entry in _entries(lock)}


def install(lock: str, prefix: Path) -> None:
    entries = [entry.groupdict() for entry in _entries(lock)]
    show_progress = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    _rattler("install", entries=entries, prefix=str(prefix), show_progress=show_progress)


def _entries(lock: str) -> list[re.Match[str]]:
    entries = []
    for number, line in enumerate(lock.splitlines(), 1):
        if line.strip() and not line.startswith("#"):
            if not (entry := _LINE.fullmatch(line.strip())):
                raise StackError(f"line {number} of the conda lock is not 'SUBDIR/FILE SHA256'")
            entries.append(entry)
    return entries


def _rattler(job: str, **arguments: object) -> Any:
    done = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("rattler_process.py"), job],
        input=json.dumps(arguments),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # so that Ctrl-C reaches only the lab, which then ends it
        preexec_fn=die_with_parent,
    )
    if done.returncode:
        raise StackError(f"py-rattler was stopped (exit status {done.returncode})")
    reply = json.loads(done.stdout)
    if "error" in reply:
        raise StackError(reply["error"])
    return reply["result"]
