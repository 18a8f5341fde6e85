"""The judging of a run against a baseline's traces, on invented ones."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerlab.lab.baselines import file, saving
from layerlab.lab.values.comparing import Reference, compare_values
from layerlab.runner.tracing import Trace
from layerlab.util.digest import digest
from layerlab.verdicts.values import sealing
from layerlab.worker.tracing.records import Point, Traced

ROUNDING = 2.0**-8
ENDED = [Traced(1, [], True, 0)]


def point(module, off=0.0, kind="output", **fields):
    """A value of norm 1 that lies `off` from the usual one."""
    usual = {"dtype": "bfloat16", "shape": [100, 100], "rounding": ROUNDING, "norm": 1.0}
    usual |= {"bits": digest([module, off]), "sums": [1.0, off, *[0.0] * 30]}
    return Point(f"main|{module}||{kind}", 0, kind, "the output", module, "train.py:1", 1, 1, False, **usual | fields)


def model(offs):
    return Trace([point(f"m{n}", ROUNDING * off) for n, off in enumerate(offs)], ENDED)


def saved(tmp_path, run):
    traces = {name: file.packed(trace) for name, trace in saving.saved_traces(run).items()}
    return Reference(file.Baseline.model_construct(traces=traces).trace, str(tmp_path))


def compared(tmp_path, sizes, grown, again=None):
    """Each module's output lies `size` roundings from the old one. Rounding moves it by 2, or by `grown` in all."""
    reference = saved(tmp_path, lambda options: model(grown if options["jitter"] else [0] * len(grown)))
    sketched = iter([sizes, again or sizes])

    def run_new(options):
        if options["mode"] == "replay":
            return Trace([each._replace(distance=2 * ROUNDING) for each in model(sizes).points], ENDED)
        return model(next(sketched) if options["mode"] == "sketch" else sizes)

    return compare_values(reference, run_new, "")


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(2, 200)), min_size=1, max_size=6))
def test_a_module_that_moved_by_many_roundings_is_never_called_rounding_however_the_noise_has_grown(
    tmp_path_factory, modules
):
    sizes, grown = zip(*modules, strict=True)
    found = compared(tmp_path_factory.mktemp("r"), sizes, grown)
    first = next((n for n, size in enumerate(sizes) if size), None)
    if first is None:
        assert found.agreement == "identical"
    elif sizes[first] > 8:
        assert (found.agreement, found.differences[0].module) == ("changed", f"m{first}")
    elif max(sizes) > 8:
        assert found.agreement in ("changed", "undecided")
    elif sizes[first] <= 2 and all(size <= noise for size, noise in modules):
        assert found.agreement == "rounding"


def test_a_difference_that_a_second_run_does_not_show_is_undecided(tmp_path):
    found = compared(tmp_path, [0, 50], [2, 2], again=[0, 0])
    assert found.agreement == "undecided" and "only one of two runs" in found.reason


def test_a_small_tensor_keeps_no_value_and_its_hash_cannot_be_tried_without_the_data():
    def traced(batch):
        label = point("label", kind="input", shape=[1], dtype="int64", rounding=0.0, sums=[7.0], norm=7.0)
        bias = point("bias", kind="weights", shape=[2], sums=[0.25, 0.5], norm=0.56, moments=[[0.375, 0.1]])
        token = point("printed", kind="result", shape=[], sums=[4711.0], norm=4711.0)
        return Trace([point("batch", batch, "input"), label, bias, token], ENDED)

    raw, sealed, other = traced(0), sealing.sealed(traced(0)), sealing.sealed(traced(1))
    assert len(sealed.points[0].sums) == 8 and len(sealed.points[0].bits) <= len(raw.points[0].bits) / 2
    for plain, small, with_other_data in list(zip(raw.points, sealed.points, other.points, strict=True))[1:]:
        assert not (small.sums or small.norm or small.moments)
        assert small.bits not in (plain.bits[:8], with_other_data.bits)
    relabelled = replace(
        raw, points=[each._replace(bits="8") if each.module == "label" else each for each in raw.points]
    )
    differ = [a.module for a, b in zip(sealed.points, sealing.sealed(relabelled, sealed).points, strict=True) if a != b]
    assert differ == ["label"]


def test_a_trace_is_read_back_as_it_was_packed():
    trace = Trace(
        [point("a", 0.5, distance=None), point("b", setting=0.1)], [Traced(2, [(1, math.inf)], False, 3)], "no"
    )
    (read,) = file.Baseline.model_construct(traces={"one": file.packed(trace)}).unpacked.values()
    assert read == trace


@pytest.mark.parametrize(("flipped_by_rounding", "agreement"), [("tokens", "rounding"), ("others", "undecided")])
def test_other_tokens_are_a_near_tie_only_where_rounding_flips_them_too(tmp_path, flipped_by_rounding, agreement):
    def run(off, flipped):
        whole = {"dtype": "int64", "rounding": 0.0}
        indices = [point(name, float(name == flipped), **whole) for name in ("others", "tokens")]
        return Trace([point("logits", off * ROUNDING), *indices], ENDED)

    reference = saved(tmp_path, lambda options: run(2, flipped_by_rounding) if options["jitter"] else run(0, None))
    found = compare_values(reference, lambda _: run(1, "tokens"), "")
    assert found.agreement == agreement and "near tie" in found.not_covered[0]
