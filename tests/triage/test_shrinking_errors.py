"""Shrinking when layerlab itself fails on some candidates."""

import tempfile
from types import SimpleNamespace

import onnx
import pytest
from onnx_models import model

from layerlab.cases.layers.case import LayerCase
from layerlab.cases.text import parse_case
from layerlab.lab.own_errors import OwnErrors
from layerlab.triage.budget import Budget, OutOfTime
from layerlab.triage.shrink.reducer import Reducer
from layerlab.triage.shrink.shrinker import Shrinker
from layerlab.util.errors import StackError


@pytest.fixture(autouse=True)
def tracebacks_in_the_test_s_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


class Invented:
    """A bug of every case that has a softmax. Like a worker, it takes many candidates at once."""

    rejected = frozenset()
    trials = SimpleNamespace(bench=SimpleNamespace(targets={}), budget=Budget(1e6))

    def __init__(self, text):
        self.case = parse_case(text)

    def holds(self, case):
        return "softmax" in case.ops

    def spares_good(self, case):
        return True

    def cleared_together(self, cases):
        return [*map(self.holds, cases), True].index(True), False


def fail_on(monkeypatch, owner, name, condition, error=ZeroDivisionError):
    """Makes a method raise if the case that it takes, or else the one that it returns, meets the condition."""
    original = getattr(owner, name)

    def broken(self, *arguments):
        answer = original(self, *arguments)
        if (case := arguments[0] if owner is Invented else answer) and condition(case):
            raise error("planted")
        return answer

    monkeypatch.setattr(owner, name, broken)


def shrunk(text):
    shrinker = Shrinker(Invented(text))
    shrinker.run()
    return shrinker


@pytest.mark.parametrize(("owner", "name"), [(LayerCase, "edited"), (Invented, "holds"), (Invented, "spares_good")])
def test_a_candidate_that_raises_costs_only_itself(monkeypatch, tmp_path, owner, name):
    def is_broken(case):
        return case.ops == ("relu",) or case.input_shape(0)[0] == 1 or case.setting("seed") == 0

    fail_on(monkeypatch, owner, name, is_broken)
    shrinker = shrunk("relu input=9x9 | softmax | relu dtype=float64 seed=3")
    assert shrinker.best.text == "softmax input=2x1 seed=3" and shrinker.has_left_out
    assert shrinker.steps() == []  # a candidate that was not tried does not show what the bug needs
    assert list(shrinker.errors.cases) == ["layerlab itself failed with ZeroDivisionError while shrinking a case"]
    assert len(list(tmp_path.iterdir())) == 1


def test_a_plainer_form_is_tried_after_one_that_raises(monkeypatch):
    fail_on(monkeypatch, LayerCase, "edited", lambda case: case.setting("dtype") == "bfloat16")
    monkeypatch.setattr(Invented, "holds", lambda self, case: "bfloat16" in case.text and "=float16" in case.text)
    best = shrunk("softmax input=1 input.dtype=bfloat16 autocast=float16").best
    assert best.text == "softmax input=1 dtype=float16 input.dtype=bfloat16"


def test_a_part_of_a_model_that_raises_costs_only_itself(monkeypatch, tmp_path):
    def nodes(case):
        return [node.op_type for node in onnx.load(case.model_path).graph.node]

    graph = "g (float[2] x) => (float[2] y) { a = Relu (x) b = Tanh (a) c = Neg (b) y = Abs (c) }"
    onnx.save(model(graph), tmp_path / "whole.onnx")
    monkeypatch.setattr(Invented, "holds", lambda self, case: "Tanh" in nodes(case))
    fail_on(monkeypatch, Invented, "holds", lambda case: nodes(case) == ["Relu", "Tanh"])
    reducer = Reducer(Invented(f"onnx path={tmp_path}/whole.onnx"), tmp_path, OwnErrors())
    reducer.run()
    assert nodes(reducer.graph.case) == ["Tanh"] and reducer.errors.cases


@pytest.mark.parametrize("error", [OutOfTime, StackError])
def test_the_end_of_the_budget_or_of_a_stack_still_ends_shrinking(monkeypatch, error):
    fail_on(monkeypatch, Invented, "holds", lambda case: True, error)
    with pytest.raises(error):
        shrunk("softmax input=9")
