"""Results with invented numbers, for the code that only judges or stores them."""

from layerlab.cases.text import parse_case
from layerlab.results.history import History
from layerlab.results.records import Card, Machine, Result, Timing
from layerlab.verdicts.findings import Side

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
