"""Does one job of py-rattler in a process of its own, with JSON in and out. conda.py starts it.

py-rattler's threads can abort an interpreter that exits soon after a job, and a notebook cannot start its event loop.
"""

import asyncio
import json
import os
import sys
from typing import Any

import rattler


async def solve(specs: list[str], system: dict[str, str]) -> str:
    """Returns the lock for a machine whose virtual packages have the versions in `system`."""
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in system.items()
    ]
    records = await rattler.solve([_channel()], specs, platforms=["linux-64", "noarch"], virtual_packages=virtual)
    lines = [
        f"{record.subdir}/{record.file_name} {(record.sha256 or b'').hex()}"
        + (" python" if record.noarch.python else "")
        for record in records
    ]
    return "".join(f"{line}\n" for line in sorted(lines))


async def install(entries: list[dict[str, str]], prefix: str, show_progress: bool) -> None:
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
        for entry in entries
    ]
    await rattler.install(records, prefix, show_progress=show_progress)


def _channel() -> rattler.Channel:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    return rattler.Channel(f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge")


if __name__ == "__main__":
    job: Any = {"solve": solve, "install": install}[sys.argv[1]]
    try:
        reply = {"result": asyncio.run(job(**json.load(sys.stdin)))}
    except Exception as error:  # rattler's exceptions share no base class
        reply = {"error": str(error)}
    print(json.dumps(reply), flush=True)
    os._exit(0)
