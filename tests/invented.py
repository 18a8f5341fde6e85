"""Results with invented numbers, for the code that only judges or stores them."""

import json

from layerlab.cases.text import parse_case
from layerlab.results.history import History
from layerlab.results.records import Card, Machine, Result, StackRecord, Timing
from layerlab.results.store import Store
from layerlab.stacks.loaded import Probe
from layerlab.verdicts.model import Side

CASE = parse_case("linear input=4x8 out_features=2")
GPU = Machine(cpu="a CPU", gpu="a GPU", driver="1")


def result(status="pass", seconds=1e-4, disturbed=(), timer="events", card="A", **fields):
    timing = Timing(timer=timer, stopped="tight", device_samples=[seconds] * 5, disturbed=list(disturbed))
    key = {"case": CASE.text, "case_id": CASE.id, "stack": "s", "fingerprint": "f", "machine": GPU, "run": "r"}
    return Result(**key | fields, status=status, timing=timing if status == "pass" else None, card=Card(uuid=card))


def steady(name, status, **fields):
    return Side(name, History(result(status, **fields), [result(status, purpose="repeat")] * 2))


def timed(name, screen, rounds=(), **fields):
    later = [result(seconds=value, purpose="round", round=str(n), **fields) for n, value in enumerate(rounds)]
    return Side(name, History(result(seconds=screen, **fields), later))


class Filler:
    """Fills a lab folder as if a series had been run and confirmed in it."""

    def __init__(self, lab):
        self.lab = lab

    def configure(self, stacks, cases):
        self.lab.write("lab.yaml", json.dumps({"series": {"mine": {"suites": "suite.yaml"}}}))
        self.lab.write("envs/mine.yaml", json.dumps({"python": "python", "stacks": [{"name": s} for s in stacks]}))
        self.lab.write("suite.yaml", json.dumps(list(cases)))

    def series(self, stacks, outcomes, cases=(), machine=GPU, torch="2.0", **more):
        """`outcomes` gives each case, stack by stack, a time, or a status with its message after a colon."""
        self.configure(stacks, cases or outcomes)
        store = Store(self.lab.folder.results)
        for index, stack in enumerate(stacks):
            versions = {"torch": torch, "cudnn": f"9.{ord(stack[0]) - ord('a')}"}
            parts = {"libraries": {}, "packages": {}, "prefix": "/", "torch_folder": "/", "import_path": []}
            probe = Probe(versions=versions, **parts | more)
            store.append(StackRecord(stack=stack, probe=probe, machine=machine))
            for text, each in outcomes.items():
                case, outcome = parse_case(text), each[index]
                key = {"case": case.text, "case_id": case.id, "stack": stack, "fingerprint": probe.fingerprint}
                key |= {"machine": machine, "run": store.run, "phase": "forward"}
                if isinstance(outcome, str):
                    status, _, message = outcome.partition(": ")
                    key |= {"status": status, "message": message}
                    later = [{"purpose": "repeat"}] * 2
                else:
                    key |= {"seconds": outcome}
                    later = [{"purpose": "round", "round": f"{store.run} {n}"} for n in range(3)]
                for purpose in ({}, *later):
                    store.append(result(**key, **purpose))
