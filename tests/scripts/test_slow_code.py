"""Where a slowdown lies when it is in Python code, or in a call that torch makes of many operators."""

import os

import pytest
from support import NEWEST, python_of

from layerlab.results.program import CallTime, Program
from layerlab.runner import culprits, protection
from layerlab.verdicts import slow_calls
from layerlab.verdicts.statistics import Change
from layerlab.worker.scripts import launching
from layerlab.worker.scripts.journal import CallTimes
from layerlab.worker.scripts.settings import Settings

TRAIN = """import time, torch
def tokenize(): time.sleep(0.05)
class Attend(torch.nn.Module):
    def forward(self, x):
        tokenize()
        return torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)
@torch.jit.script
def scripted(x): return torch.nn.functional.scaled_dot_product_attention(x, x, x)
scripted(torch.ones(1, 2, 4))
model, x = Attend(), torch.randn(2, 512, 16, requires_grad=True)
for _ in range(8): model(x).backward(torch.ones_like(x))
"""


def program(python):
    """`python` has the seconds of each sampled site. One operator takes a second."""
    rows = [("aten.mm [[2, 2]]", "train.py:9", 1), ("", "train.py:9", sum(python.values()))]
    rows += [("", f"|{site}", seconds) for site, seconds in python.items()]
    return Program(calls=[CallTime(call=call, line=line, where=line, seconds=time) for call, line, time in rows])


@pytest.mark.parametrize(
    ("grown", "place"),
    [
        (
            {"train.py:9|Block|rotate (rope.py)": 3},
            "the function rotate (rope.py) under the module Block, at train.py:9",
        ),
        (
            {f"train.py:9|Block|{name} (m.py)": 1 for name in "abc"},
            "the Python code under the module Block, at train.py:9",
        ),
        ({f"train.py:{line}||encode (t.py)": 1 for line in "123"}, "the function encode (t.py)"),
    ],
)
def test_python_code_is_named_as_exactly_as_its_growth_allows(grown, place):
    steady = {"train.py:4||decode (images.py)": 5}
    change = Change(old=6, new=9, ratio=1.5, low=1.4, high=1.6, rounds=3)
    placed = slow_calls.place([(program(steady), program(steady | grown))] * 3, change, "")
    assert placed.sentence == f"100% of it lies outside the operators, mostly in {place}"


@pytest.mark.parametrize("stack", [NEWEST, pytest.param("torch-cpu-2.0.0", marks=pytest.mark.slow)])
def test_a_profile_has_attention_as_one_call_and_the_python_functions(lab, stack):
    python = str(python_of(stack))
    with protection.places(lab.folder, in_place=True) as places:
        command = launching.Command([python, str(lab.write("train.py", TRAIN))], os.environ, python)
        run = launching.launch(command, places, Settings("profile"), launching.Unattended(300, lambda: None))
    assert run.code == 0, run.output
    rows = culprits.call_times(run.all(CallTimes)[0].calls)
    (attention,) = (row for row in rows if row.call and row.line == "train.py:6")
    assert attention.case.startswith("sdpa query=2x512x16 ") and attention.where == "Attend at train.py:6"
    assert "is_causal=true" in attention.case and "pass=backward" in attention.case
    assert "|train.py:2|Attend|tokenize (train.py)" in [row.line for row in rows]
