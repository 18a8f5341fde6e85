"""Finds in cuDNN's log the engines that ran, and blocks them with an errata file until the bug is gone."""

import json
import re
from collections.abc import Callable
from dataclasses import replace

from layerlab.cases.case import Case
from layerlab.runner.supervisor import Experiment
from layerlab.stacks import swaps
from layerlab.triage.bugs import Bug
from layerlab.triage.remedies import Remedy
from layerlab.triage.trials import ONCE

FILE_NAME = "cudnn-errata.json"
VARIABLE = "CUDNN_ERRATA_JSON_FILE"
MAX_LOG_BYTES = 2**25
MAX_ROUNDS = 4  # of blocking the engine that took the last one's place

_LOGGING = {"CUDNN_LOGLEVEL_DBG": "3", "CUDNN_LOGINFO_DBG": "1", "CUDNN_LOGDEST_DBG": "stderr"}  # 9 and 8
_OPERATIONS = {"FORWARD": "ConvFwd", "BACKWARD_DATA": "ConvBwdData", "BACKWARD_FILTER": "ConvBwdFilter"}

Engine = tuple[str, int]  # an operation as an errata file names it, and the engine's number


def api_log(bug: Bug, case: Case, errata: str | None = None) -> str:
    """Of one call on the bad stack. Empty if cuDNN was not called."""
    logging = replace(bug.bad, stack=swaps.with_variables(bug.bad.stack, _LOGGING, bug.trials.bench.folder))
    log = bug.trials.run(case, logging, with_errata(replace(ONCE, log_bytes=MAX_LOG_BYTES), errata)).log
    return log if "CuDNN (v" in log else ""


def with_errata(how: Experiment, errata: str | None) -> Experiment:
    return replace(how, files={VARIABLE: errata}) if errata else how


def engines(log: str) -> list[Engine]:
    """Those that were executed; the log has many more that were only considered."""
    found = []
    for entry in re.split(r"^I! ", log, flags=re.MULTILINE):
        if "function cudnnBackendExecute()" in entry.partition("\n")[0]:
            operation = re.search(rf"OPERATION_CONVOLUTION_({'|'.join(_OPERATIONS)})_DESCRIPTOR", entry)
            number = re.search(r"engine_id: type=int; val=(\d+)", entry)
            if operation and number:
                found.append((_OPERATIONS[operation[1]], int(number[1])))
    return list(dict.fromkeys(found))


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
    """The first that works, with no rule that it can do without. Otherwise the last that was tried."""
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
