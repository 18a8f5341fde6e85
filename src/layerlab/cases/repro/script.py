"""Code shared by all repro scripts. A script exits with 0 unless the bug shows."""

import json
import math
import pprint
import textwrap
from dataclasses import dataclass, field
from typing import Any

from layerlab.cases.interface import Case
from layerlab.cases.repro import excerpt
from layerlab.cases.symptom import Symptom
from layerlab.util.worker_source import worker_files

SIGN = "BUG:"  # starts the line with which a script reports wrong values, or too much time or memory


MEASURED = "measured:"


@dataclass(frozen=True)
class Repro:
    text: str
    files: dict[str, str] = field(default_factory=dict)  # other files that the script needs beside it
    arguments: tuple[str, ...] = ()  # arguments that hold a secret, and so cannot be written into the script


def with_worker(case: Case, symptom: Symptom) -> Repro:
    """Returns a script that runs the case through a copy of the worker, just as the lab does."""
    job = json.loads(json.dumps(case.bundled.job))  # tuples become lists, as when a job is sent to the worker
    lines = [
        "import sys\nfrom math import inf, nan  # noqa: F401\n",
        "from worker.process.standalone import run\n",
        f"JOB = {pprint.pformat(job, width=110, sort_dicts=False)}\n",
        f"outcome = run(JOB, {symptom.device!r}, time_limit={symptom.time_limit})",
        f"if outcome['status'] == 'wrong':\n    sys.exit(f\"{SIGN} {{outcome['message']}}\")",
        "if outcome['status'] not in ('pass', 'skipped'):\n    sys.exit(outcome['message'])",
    ]
    if symptom.metric:
        lines += [f"value = outcome[{symptom.metric!r}]", *against_limit(symptom)]
    files = {path.replace(excerpt.ROOT, "worker", 1): text for path, text in worker_files().items()}
    return Repro(heading(case) + "\n".join([*lines, "print('ok')\n"]), files)


def heading(case: Case) -> str:
    text = case.bundled.text
    lines = [*textwrap.wrap(text, 110, break_on_hyphens=False), "Exits with 0 unless the bug is there. See issue.md."]
    return "".join(f"# {line}\n" for line in lines)


def against_limit(symptom: Symptom) -> list[str]:
    unit = "bytes" if symptom.metric == "memory" else "seconds"
    return [
        f"limit = {literal(float(f'{symptom.limit:.3g}'))}  # between good and bad, on the reporter's machine",
        f"print(f'{MEASURED} {{value:.4g}} {unit}')",
        f"if value > limit:\n    sys.exit(f'{SIGN} {{value:.4g}} {unit} is over {{limit:.4g}}')",
    ]


def keywords(args: dict[str, Any]) -> list[str]:
    return [f"{name}={literal(value)}" for name, value in args.items()]


def literal(value: Any) -> str:
    """Returns Python source for a value. Tuples become lists, as they do when a job is sent to the worker."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {literal(item)}' for key, item in value.items())}}}"
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
