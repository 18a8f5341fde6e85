"""Runs the comparison on invented values. Each request has Python expressions of `x`, which runs from 1 to 2."""

import json
import sys

import torch

from layerlab.worker.checking.comparison import Comparison, Witness
from layerlab.worker.checking.rounding import Precision
from layerlab.worker.checking.verdict import Verdict

x = torch.linspace(1, 2, 128, dtype=torch.float64).view(4, 32)
places = torch.arange(128).view(4, 32)


def value(expression):
    return eval(expression, {"x": x, "at": lambda place, size: torch.where(places == place, float(size), 0.0).double()})


def compare(seen, exact="x", witness=None, scope="element", left_out=None, dtype="float32"):
    def allowances(*_):
        return [("it is allowed", value(left_out) > 0)] if left_out else []

    seen, exact = value(seen).to(getattr(torch, dtype)), value(exact)
    comparison = Comparison({"y": seen}, Precision.of({torch.float32}, False), scope)
    witnesses = [Witness({"y": value(witness)})] if witness else []
    comparison.add({"y": exact if seen.is_floating_point() else exact.to(seen.dtype)}, witnesses, allowances)
    verdict = Verdict(comparison.tallies, ["float64"])
    return [[round(share * x.numel()) for share in verdict.shares], verdict.as_outcome()["checked"]]


print(json.dumps([compare(**request) for request in json.load(sys.stdin)]))
