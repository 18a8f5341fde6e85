"""Makes a case of each suspect call of a program, and runs it alone to find the simplest that shows the bug."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from layerlab.cases.interface import Case
from layerlab.cases.recorded.candidates import Candidate, as_case, candidates
from layerlab.results.program import INVALID_CALL, CallMemory, CallTime, Culprit
from layerlab.results.records import Result
from layerlab.util.files import keep_out_of_git
from layerlab.util.folder import Folder
from layerlab.util.printable import printable
from layerlab.worker.described_calls import Description
from layerlab.worker.protocol import NO_SUCH_PACKAGE

MAX_KEPT_BYTES = 2**31  # of all saved tensors; the oldest go first
TryOut = Callable[[Case, bool], Result]  # runs a case in a fresh worker; the flag says whether its call was on a GPU


@dataclass
class Found:
    culprits: list[Culprit] = field(default_factory=list)
    invalid_calls: list[str] = field(default_factory=list)  # a sentence on each call that torch rightly rejects
    files: list[Path] = field(default_factory=list)  # those that the culprits' cases read


def of_suspects(program: Case, suspects: list[Description], scratch: Path, folder: Folder, try_out: TryOut) -> Found:
    """`scratch` holds the saved tensors. Those that a culprit's case needs are moved to build/tensors."""
    found, kept = Found(), (folder.build / "tensors").absolute()

    def keep(*names: str) -> None:
        for name in names:
            keep_out_of_git(kept)
            found.files.append(Path(shutil.copyfile(scratch / name, kept / name)))

    for call in suspects:
        fields: dict[str, Any] = {"status": call["status"], "severity": call["severity"]}
        fields |= {"where": printable(call["where"]), "message": printable(call["message"])}
        if ranks := call.get("ranks"):
            named = f"ranks {', '.join(map(str, ranks))}" if ranks[1:] else f"rank {ranks[0]}"
            fields |= {"ranks": ranks, "message": f"on {named}, {fields['message']}"}
        if "graph" in call:
            keep(call["graph"])
            graph = str((kept / call["graph"]).relative_to(folder.root.absolute()))
            fields |= {"graph_number": call["graph_number"], "graph_call": call["graph_call"]}
            found.culprits.append(Culprit(case=program.text, op="graph", graph=graph, reproduces=True, **fields))
            continue
        name = call.get("name") or f"aten.{call['op']}"
        if call.get("is_unwritten"):
            found.culprits.append(Culprit(case=program.text, op=name, is_unwritten=True, **fields))
            continue
        chosen, result = _simplest(call, scratch, try_out)
        reproduces = result is not None and _shows(call, result)
        if result and result.status == "invalid" and call["status"] != "wrong":
            found.invalid_calls.append(f"{fields['where']}: {INVALID_CALL} of {name}")
        elif reproduces or not call.get("is_doubtful"):
            keep(*chosen.files.values() if chosen else ())
            is_unknown = result is not None and NO_SUCH_PACKAGE in result.message  # the program defines it
            case = (chosen and not is_unknown and as_case(chosen, kept)) or program
            op = call["layer"]["op"] if "layer" in call else name
            if all((other.case, other.where) != (case.text, fields["where"]) for other in found.culprits):
                found.culprits.append(Culprit(case=case.text, op=op, reproduces=reproduces, **fields))
    _trim(kept, found.files)
    return found


def call_times(profile: list[Description]) -> list[CallTime]:
    return [CallTime.model_validate(_with_case(call)) for call in profile]


def call_memory(rows: list[Description] | None) -> list[CallMemory] | None:
    return None if rows is None else [CallMemory.model_validate(_with_case(call)) for call in rows]


def _with_case(call: Description) -> dict[str, Any]:
    case = next(filter(None, (as_case(candidate, Path()) for candidate in candidates(call))), None)
    return {**call, "case": case.text if case and not case.problem else None}


def _simplest(call: Description, scratch: Path, try_out: TryOut) -> tuple[Candidate | None, Result | None]:
    """The first candidate that shows the bug, or else the one nearest to the call, and its result."""
    nearest, last = None, None
    for candidate in candidates(call):
        if (case := as_case(candidate, scratch)) and not case.problem:
            nearest, last = candidate, try_out(case, call["on_gpu"])
            if _shows(call, last):
                break
    return nearest, last


def _shows(call: Description, result: Result) -> bool:
    if call["status"] in ("wrong", "crash"):  # a bad read may give either
        is_as_bad = call["severity"] == "imprecise" or result.severity != "imprecise"
        return result.status in ("wrong", "crash") and is_as_bad
    return bool(result.status == call["status"])


def _trim(kept: Path, needed: list[Path]) -> None:
    total = 0
    for path in sorted(kept.glob("*.safetensors"), key=lambda path: -path.stat().st_mtime) if needed else ():
        total += path.stat().st_size
        if total > MAX_KEPT_BYTES and path not in needed:
            path.unlink(missing_ok=True)
