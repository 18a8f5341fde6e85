"""Stacks that need no torch: a stand-in for the supervisor's worker answers from rules, within the test's process."""

import json
import signal
import sys
from collections import Counter
from dataclasses import dataclass

import pytest
from support import Lab

from layerlab.cli import main
from layerlab.runner import pool
from layerlab.triage.bundle import proving
from layerlab.triage.versions import survey
from layerlab.worker.tracing.records import Point

SECONDS = 1e-3
OPERATORS = [
    {"name": name, "overload": name, "arguments": [("self", "Tensor", False, None, True)]}
    for name in ("aten.tanh", "aten.tanh_", "aten.sort")
]


def wrong(severity="gross", tensor="output"):
    where = {"count": 1, "of": 8, "bounds": [[0, 0]], "index": [0], "expected": "1", "tolerance": 1e-4}
    values = where | {"tensor": tensor, "severity": severity, "not_finite": int(severity == "not_finite")}
    values["seen"] = {"not_finite": "nan", "gross": "2", "imprecise": "1.001"}[severity]
    return {"status": "wrong", "phase": "check", "message": f"{tensor}: 1 of 8 values are wrong", "wrong": [values]}


def failing(status, message="RuntimeError: planted"):
    return {"status": status, "phase": "forward", "message": message}


def passing(seconds=SECONDS, disturbed=(), **more):
    timing = {"timer": "clock", "stopped": "tight", "device_samples": [seconds] * 10, "disturbed": list(disturbed)}
    return {"status": "pass", "phase": "timing", "checked": "full", "peak_memory": 64, "timing": timing} | more


def dying(sent=signal.SIGSEGV, phase="forward", timed_out=False):
    return {"code": -sent, "phase": phase, "timed_out": timed_out, "oom_killed": False, "log": ""}


KILLED = dying(signal.SIGKILL)
NAN, IMPRECISE, UNSUPPORTED = wrong("not_finite"), wrong("imprecise"), failing("unsupported", "not implemented")


@dataclass
class Call:
    """What a rule is told."""

    job: dict
    number: int  # how often this stack has run this job before

    @property
    def shape(self):
        return self.job["layers"][-1]["outputs"]["output"]

    @property
    def width(self):
        return self.shape[-1]

    def setting(self, name):
        return self.job["settings"][name]

    @property
    def op(self):
        return self.job["layers"][0]["op"]


class StandInLab(Lab):
    """Runs commands in this process. A stack's rule takes a Call, and gives an outcome or None for a pass."""

    def __init__(self, root, monkeypatch, capsys):
        super().__init__(root)
        self.rules, self.versions, self.calls, self.monkeypatch, self.capsys = {}, {}, Counter(), monkeypatch, capsys
        self.packages, self.open_parents = {}, Counter()
        self.processes_started = []  # for each worker that ran cases: the requests that it got
        monkeypatch.chdir(root)
        monkeypatch.setenv("LAYERLAB_LOCKS", str(root / "locks"))
        monkeypatch.setattr(pool, "Parent", lambda stack, folder, is_lean: _Parent(self, stack, folder))
        monkeypatch.setattr(proving, "prove", lambda *arguments: [])  # that takes a real torch
        monkeypatch.setattr(survey, "CHEAP_SECONDS", 0)

    def stack(self, name, rule=None, packages=None, **versions):
        """A rule may also be one outcome for every case."""
        self.rules[name] = rule if callable(rule) else lambda call: rule
        self.versions[name] = {"torch": "2.0.0"} | versions
        self.packages[name] = packages or {}
        self.write(f"envs/{name}.yaml", json.dumps({"python": sys.executable, "env": {"TORCH_STAND_IN": name}}))
        return name

    def series(self, *rules):
        return [self.stack(f"v{number}", rule) for number, rule in enumerate(rules)]

    def __call__(self, *arguments, code=0):
        self.monkeypatch.setattr(sys, "argv", ["layerlab", *map(str, arguments)])
        with pytest.raises(SystemExit) as leaving:
            main()
        printed = self.capsys.readouterr()
        assert code is None or leaving.value.code == code, printed.out + printed.err
        return Done(leaving.value.code, printed.out, printed.err)


@dataclass
class Done:
    returncode: int
    stdout: str
    stderr: str


def on(stacks):
    return [word for stack in stacks for word in ("-s", stack)]


class _Parent:
    def __init__(self, lab, stack, folder):
        self.lab, self.stack, self.folder = lab, stack, folder
        self.has_waiting_worker, self.is_ready = False, True
        lab.open_parents[stack.name] += 1

    def wait_until_ready(self):
        pass

    def interrupt(self):
        pass

    def close(self):
        self.lab.open_parents[self.stack.name] -= 1

    def ask(self, request):
        if request["do"] == "run":
            if not self.has_waiting_worker:
                self.requests = []
                self.lab.processes_started.append(self.requests)
            self.requests.append(request)
        self.has_waiting_worker = False
        name = self.stack.recipe.env["TORCH_STAND_IN"]
        if request["do"] == "probe":
            places = {"prefix": "/stand-in", "torch_folder": "/stand-in", "import_path": [], "source_folders": []}
            nothing = {key: {} for key in ("libraries", "changed", "startup")} | {"packages": self.lab.packages[name]}
            yield {"probe": {"versions": self.lab.versions[name], **places, **nothing}, "log": ""}
        if request["do"] == "list_operators":
            yield {"operators": OPERATORS, "log": ""}
        for task in request.get("tasks", ()):
            if "trace" in task:  # every stand-in computes the same
                point = Point("main||train.py:1|a sum", 0, "output", "a sum", "", "train.py:1", 1, 1, True, bits="0")
                yield {"outcome": {"status": "pass", "points": [point]}, "log": ""}
                continue
            key = name, json.dumps(task["job"])
            outcome = json.loads(json.dumps(self.lab.rules[name](Call(task["job"], self.lab.calls[key])) or passing()))
            self.lab.calls[key] += 1
            if "code" in outcome:
                yield {"ended": outcome}
                return
            if outcome["status"] == "wrong" and not task["check"]:
                outcome = outcome | {"status": "pass", "suspects": []} if "program" in outcome else passing()
            if outcome.get("phase") == "check" and "program" in outcome and not task["check"]:
                outcome["status"] = "pass"
            if not task["timer"]:
                outcome.pop("timing", None)
            yield {"outcome": {"kernels": [], "started": 0} | outcome, "log": ""}
            if outcome["status"] not in ("pass", "unsupported", "skipped"):
                break
        else:
            self.has_waiting_worker = request.get("stays", False)
        yield {"waiting": True, "log": ""} if self.has_waiting_worker else {"ended": dying(0)}
