"""Finds the engines that ran in cuDNN's log, and blocks them with an errata file until the bug is gone."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from layerlab.cases.interface import Case
from layerlab.cases.variants import Remedy
from layerlab.importers.cudnn.api_log import DATA, FILTER, FORWARD, Log
from layerlab.runner.supervisor import Experiment
from layerlab.runner.target import Target
from layerlab.stacks import swaps
from layerlab.triage.bugs import Bug
from layerlab.triage.trials import ONCE

FILE_NAME = "cudnn-errata.json"
VARIABLE = "CUDNN_ERRATA_JSON_FILE"
MAX_LOG_BYTES = 2**25
MAX_ROUNDS = 4  # cuDNN replaces a blocked engine with another, which may need blocking too

_LOGGING = {"CUDNN_LOGLEVEL_DBG": "3", "CUDNN_LOGINFO_DBG": "1", "CUDNN_LOGDEST_DBG": "stderr"}  # cuDNN 9, 8
_OPERATIONS = {FORWARD: "ConvFwd", DATA: "ConvBwdData", FILTER: "ConvBwdFilter"}

Engine = tuple[str, int]  # an operation as an errata file names it, and the engine's number


def api_log(bug: Bug, case: Case, errata: str | None = None) -> str:
    """cuDNN's API log of one run of the case on the bad stack. Empty if cuDNN was not called."""
    log = bug.trials.run(case, _logging(bug), with_errata(replace(ONCE, log_bytes=MAX_LOG_BYTES), errata)).log
    return log if "CuDNN (v" in log else ""


def start_importing(bug: Bug) -> None:
    """Lets the stack for `api_log` import torch in the background."""
    bug.trials.bench.start_importing(_logging(bug).stack)


def _logging(bug: Bug) -> Target:
    return replace(bug.bad, stack=swaps.with_variables(bug.bad.stack, _LOGGING, bug.trials.bench.folder))


def with_errata(how: Experiment, errata: str | None) -> Experiment:
    return replace(how, files={VARIABLE: errata}) if errata else how


def engines(log: str) -> list[Engine]:
    """The engines that the log shows being executed. It names many more that were only considered."""
    executed = (work for work in Log(Path(), log.splitlines()).work() if work.engine is not None) if log else ()
    found = ((_OPERATIONS.get(name), work.engine or 0) for work in executed for name, _ in work.operations)
    return list(dict.fromkeys((operation, engine) for operation, engine in found if operation))


def blocking(blocked: list[Engine], case: Case) -> Remedy:
    rules = [{"rule_id": f"{name}-{number}", "operation": name, "engine": number} for name, number in blocked]
    return Remedy(
        "errata",
        "an errata file that blocks " + " and ".join(f"{name} engine {number}" for name, number in blocked),
        f"export {VARIABLE}=$PWD/{FILE_NAME}",
        case,
        errata=json.dumps({"version": 1, "rules": rules}, indent=1) + "\n",
        notes=("it applies to every convolution, and engine numbers differ between cuDNN releases",),
    )


def find(bug: Bug, works: Callable[[Remedy], bool]) -> Remedy | None:
    """Returns the first errata file that works, without needless rules, or else the last one that was tried."""
    blocked: list[Engine] = []
    remedy = None
    for _ in range(MAX_ROUNDS):
        ran = engines(api_log(bug, bug.case, remedy.errata if remedy else None))
        if not (new := [engine for engine in ran if engine not in blocked]):
            break
        blocked += new
        if works(remedy := blocking(blocked, bug.case)):
            for engine in list(blocked):
                if (rest := [other for other in blocked if other != engine]) and works(blocking(rest, bug.case)):
                    blocked = rest
            return blocking(blocked, bug.case)
    return remedy
