"""What the lab does around a worker's run of a program: its folders and packages before, and its culprits after."""

import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from layerlab.cases.interface import ProgramCase
from layerlab.cases.script.packages import shown
from layerlab.runner import culprits, protection
from layerlab.runner.culprits import TryOut
from layerlab.runner.target import Target
from layerlab.stacks import added, launch
from layerlab.util.errors import StackError
from layerlab.util.files import keep_out_of_git, write_whole
from layerlab.util.folder import Folder
from layerlab.util.masking import masked, masked_in
from layerlab.worker.protocol import Places

LOG_FOLDER = "build/logs/scripts"
MAX_LOGS = 500  # the oldest go first
LOG_TAIL_CHARACTERS = 4000
Fields = dict[str, Any]


def run(
    case: ProgramCase,
    target: Target,
    folder: Folder,
    in_place: bool,
    ask: Callable[[Places, dict[str, str]], Fields],
    try_out: TryOut,
) -> Fields:
    """Returns the fields of a result. `ask` has a worker run the program, with these folders and variables."""
    try:
        packages = added.add(case.packages, target.stack, target.probe, folder)
    except StackError as error:
        cause = " ".join(str(error).removeprefix("uv failed:").split())
        message = f"{shown(case.packages)} cannot be added to this stack: {cause}"
        return {"status": "skipped", "message": masked(message, case.secrets)}
    with protection.places(folder, in_place, packages.folder, case.folders) as places:
        fields = ask(places, _cache_variables(target, folder))
        if "program" not in fields:
            return fields
        hidden = [*case.secrets, *launch.secrets(target.stack).values()]
        fields |= masked_in({key: fields[key] for key in fields.keys() & {"message", "notes", "program"}}, hidden)
        suspects = [call | {"message": masked(call["message"], hidden)} for call in fields.pop("suspects", [])]
        found = culprits.of_suspects(case, suspects, Path(places["scratch"]), folder, try_out)
    program, log = fields["program"], fields["log"]
    program |= {
        "sources": {case.relative(path): stamp for path, stamp in program.get("sources", {}).items()} | case.sources,
        "packages": packages.versions,
        "invalid_call": next(iter(found.invalid_calls), None),
        "calls": culprits.call_times(fields.pop("profile", [])),
        "memory_by_call": culprits.call_memory(fields.pop("memory_by_call", None)),
        "log_file": _save_log(log, folder) if log else None,
    }
    installed = target.probe.packages | packages.versions
    for key in ("imported", "traceback_packages"):
        program[key] = [name for name in map(canonicalize_name, program.get(key, ())) if name in installed]
    for failure in (program, *program.get("failed_tests", ())):
        name = canonicalize_name(failure.get("raised_in") or "")
        version = target.probe.versions["torch"] if name == "torch" else installed.get(name, "").partition(" ")[0]
        failure["raised_in"] = f"{name} {version}".strip() or None
    program["tests"] = {masked(test, hidden): outcome for test, outcome in program.get("tests", {}).items()}
    notes = [*found.invalid_calls, *fields.get("notes", [])]
    tail = masked(log[-2 * LOG_TAIL_CHARACTERS :], hidden)[-LOG_TAIL_CHARACTERS:]  # or the cut might halve a secret
    return fields | {"culprits": found.culprits, "notes": notes, "log": tail}


def _save_log(log: str, folder: Folder) -> str:
    """A program's output may hold its data, so it stays where it is neither committed nor published."""
    name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}.log"
    keep_out_of_git(logs := folder.root / LOG_FOLDER)
    write_whole(logs / name, log)
    for old in sorted(logs.glob("*.log"))[:-MAX_LOGS]:
        old.unlink(missing_ok=True)
    return f"{LOG_FOLDER}/{name}"


def _cache_variables(target: Target, folder: Folder) -> dict[str, str]:
    """Each stack keeps what it has compiled for scripts, as a user's own cache would."""
    cache = (folder.build / "compile" / f"{target.probe.fingerprint}-{target.machine.id}" / "scripts").absolute()
    wanted = {"TORCHINDUCTOR_CACHE_DIR": str(cache), "TRITON_CACHE_DIR": str(cache / "triton")}
    return {name: value for name, value in wanted.items() if name not in launch.environment(target.stack)}
