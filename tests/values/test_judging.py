"""The judging of traces, on invented ones."""

import itertools
import math
import random
import statistics
from functools import partial
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerlab.lab.values.comparing import Reference, compare_values
from layerlab.runner.tracing import Trace
from layerlab.verdicts.values import replays, traces
from layerlab.verdicts.values.noise import Noise
from layerlab.worker.scripts.traced_runs import trace_fields
from layerlab.worker.tracing import printed
from layerlab.worker.tracing.records import Point, Traced

ROUNDING = 2.0**-8
ENDED = [Traced(1, [], True, 0)]


def point(module, kind="output", **fields):
    usual = {"dtype": "bfloat16", "shape": [100, 100], "rounding": ROUNDING, "norm": 1.0}
    return Point(f"main|{module}||{kind}", 0, kind, "the output", module, "train.py:1", 1, 1, False, **usual | fields)


def compared(tmp_path, sizes, noises, again=None, fails=None):
    """A model with one module for each size, which is how far its output lies from the recorded one."""

    def runner(name):
        def run(options):
            distances = noises if name == "old" else again if options["in_float64"] and again else sizes
            if options["mode"] == "summarize":
                return Trace([point(f"m{n}", bits=name) for n in range(len(sizes))], ENDED)
            found = [point(f"m{n}", distance=size) for n, size in enumerate(distances)]
            return Trace(found, ENDED, "it died" if (name, options["mode"]) == fails else None)

        return run

    return compare_values(Reference(runner("old"), str(tmp_path)), runner("new"), "")


@given(st.lists(st.tuples(st.floats(0, 100), st.floats(1, 40)), min_size=1, max_size=6))
def test_what_is_far_beyond_its_noise_is_changed_and_what_is_well_within_it_never_is(tmp_path_factory, modules):
    sizes, noises = ([ROUNDING * value for value in column] for column in zip(*modules, strict=True))
    found = compared(tmp_path_factory.mktemp("r"), sizes, noises)
    plain = [f"m{n}" for n, (size, noise) in enumerate(modules) if size > 5 * max(noise, 1.5)]
    if plain:
        assert found.agreement == "changed" and set(plain) <= {difference.module for difference in found.differences}
    if all(size <= noise for size, noise in modules):
        assert found.agreement != "changed"
    if any(size > 8 and size > 1.6 * noise for size, noise in modules):
        assert found.agreement in ("changed", "undecided")


@pytest.mark.parametrize(
    ("old_steps", "new_steps", "step", "agreement"),
    [
        ([9, 5], [8, 4], 5, "undecided"),
        ([9, 9], [8, 8, 8, 7], 9, "undecided"),
        ([9, 5], [8, 4], 3, "changed"),
        ([9, 9], [8, 8], 9, "changed"),
    ],
    ids=["the old varies", "the new varies", "before either ends", "the upgrade ends it sooner"],
)
def test_what_follows_a_loop_that_a_clock_ends_is_no_change(tmp_path, old_steps, new_steps, step, agreement):
    def runner(name, counts):
        steps = itertools.chain(counts, itertools.repeat(counts[-1]))
        found = point("m", bits=name, distance=float(name == "new"))._replace(step=step)
        return lambda _: Trace([found], [Traced(next(steps), [], True, 0)])

    found = compare_values(Reference(runner("old", old_steps), str(tmp_path)), runner("new", new_steps), "")
    assert found.agreement == agreement and ("give --steps" in found.reason) == (agreement == "undecided")


@pytest.mark.parametrize("varies_in", ["both", "the first", "the second"])
def test_a_shape_that_varies_on_the_old_stack_too_is_undecided_whichever_replay_shows_it(tmp_path, varies_in):
    def run(name, options):
        is_replay, which = options["mode"] == "replay", "the second" if options["in_float64"] else "the first"
        other_call = None if not is_replay else 0 if name == "old" else 1 if varies_in in ("both", which) else None
        calls = [point("m", bits=name, distance=0.0)._replace(call=call, is_public=True) for call in range(2)]
        calls = [one._replace(shape=[3, 100], distance=None) if one.call == other_call else one for one in calls]
        return Trace([*calls, point("later", bits=name, distance=float(name == "new"))], ENDED)

    found = compare_values(Reference(partial(run, "old"), str(tmp_path)), partial(run, "new"), "")
    assert found.agreement == "undecided" and "has other shapes from run to run" in found.reason


def of_drawn_weights(old, new):
    """The differences between two stacks that draw other numbers."""

    def trace(values, **fields):
        powers = [[value**power for value in values] for power in (1, 2, 4)]
        moments = [[statistics.fmean(x), statistics.pstdev(x) / len(x) ** 0.5] for x in powers]
        drawn = {"is_drawn": True, "rounding": 2**-24, "norm": math.hypot(*old), "shape": [len(values)]}
        return Trace(
            [
                point("", "draw", is_drawn=True, distance=1.0),
                point("head", "weights", moments=moments, **drawn, **fields),
            ]
        )

    return replays.judge(trace(old), trace(new, distance=math.dist(old, new)), Noise([])).differences


@pytest.mark.parametrize("count", [1, 2, 3, 4, 8, 16])
def test_a_few_weights_that_are_drawn_anew_are_no_change(count):
    draw = random.Random(count)
    for _ in range(300):
        assert of_drawn_weights(*([draw.uniform(-1, 1) for _ in range(count)] for _ in range(2))) == []


@pytest.mark.parametrize("count", [8, 16])
def test_a_few_weights_that_are_drawn_around_another_mean_are_a_change(count):
    draw = random.Random(count)
    (found,) = of_drawn_weights(*([draw.gauss(mean, 0.02) for _ in range(count)] for mean in (0, 1)))
    assert "another distribution" in found.how


def test_a_run_that_leaves_out_some_of_the_users_lines_is_undecided_although_the_rest_is_identical(tmp_path):
    lines = [point(f"m{n}", bits="0")._replace(is_public=True) for n in range(4)]
    found = compare_values(
        Reference(lambda _: Trace(lines, ENDED), str(tmp_path)), lambda _: Trace(lines[:3], ENDED), ""
    )
    assert found.agreement == "undecided" and "cannot be aligned" in found.reason


@pytest.mark.parametrize("is_handed_on", [False, True])
def test_a_gross_difference_with_no_effect_is_excused_only_between_a_packages_own_modules(tmp_path, is_handed_on):
    def run(name, options):
        fields = {"bits": name, "distance": float(name == "new"), "is_handed_on": is_handed_on}
        points = [point("first", **fields), point("second", bits="same", distance=0.0)]
        return Trace([each for each in points if each.address not in options["skipped"]], ENDED)

    found = compare_values(Reference(partial(run, "old"), str(tmp_path)), partial(run, "new"), "")
    assert found.agreement == ("rounding" if is_handed_on else "changed")


@pytest.mark.parametrize(("own_distance", "agreement"), [(0.0, "changed"), (0.7, "undecided")])
def test_a_result_is_not_blamed_if_the_inputs_vary_on_the_old_stack_too(tmp_path, own_distance, agreement):
    def run(is_new, options):
        batch = point("m", "input", distance=own_distance)._replace(is_public=True)
        return Trace([batch, point("m"), point("", "result", bits=str(is_new), distance=float(is_new))], ENDED)

    assert compare_values(Reference(partial(run, False), str(tmp_path)), partial(run, True), "").agreement == agreement


def test_the_processes_of_a_pipeline_are_judged_in_the_order_in_which_they_compute():
    def log(pid, name, kind="output"):
        points = [point("m", kind)._replace(address=f"{name}|m||{kind}")]
        return SimpleNamespace(identity=SimpleNamespace(pid=pid), all=lambda _: points)

    logs = [log(5, "train.py 0"), log(4, "train.py 1"), log(7, "eval.py"), log(6, "train.py 0.1", "result")]
    found = trace_fields(SimpleNamespace(logs=logs[::-1], all=lambda _: []))["points"]
    assert found == [one.all(Point)[0] for one in logs]


def test_noise_that_could_hide_anything_is_undecided(tmp_path):
    found = compared(tmp_path, [0.3], [0.4])
    assert found.agreement == "undecided" and "could hide" in found.reason


def test_a_difference_that_a_second_replay_does_not_show_is_none(tmp_path):
    assert compared(tmp_path, [0.2], [ROUNDING], again=[ROUNDING]).agreement == "rounding"


@pytest.mark.parametrize("fails", [("old", "record"), ("old", "replay"), ("new", "replay")])
def test_a_run_that_fails_leaves_it_undecided(tmp_path, fails):
    found = compared(tmp_path, [6 * ROUNDING], [4 * ROUNDING], fails=fails)
    assert found.agreement == "undecided" and "it died" in found.reason


@pytest.mark.parametrize("seed", range(20))
def test_modules_are_paired_after_any_renaming_and_an_inserted_layer(seed):
    draw, count = random.Random(seed), 12
    weights = [{"bits": str(draw.random()), "shape": [draw.choice([4, 8])]} for _ in range(count)]
    names = [
        draw.choice([f"Net.{n}", f"Net.{n + 1}", f"Net.part{n}"]) if seed % 2 else f"Net.{n + 1}" for n in range(count)
    ]
    names = [name if name not in names[:n] else f"Net.other{n}" for n, name in enumerate(names)]
    old = Trace([point(f"Net.{n}", "weights", **fields) for n, fields in enumerate(weights)])
    new = [point(name, "weights", **fields) for name, fields in zip(names, weights, strict=True)]
    new = Trace([point("Net.inserted", "weights", bits="new"), *new])
    pairs = traces.pairs(old, traces.renamed(new, traces.renames(old, new)))
    assert len(pairs) == count and all(before.bits == after.bits for before, after in pairs)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("step 3: loss 0.52, 41.5 ms, 980 tokens/s", "step 3: loss 0.52, 7.25 ms, 5012 tokens/s"),
        ("torch 2.1.2+cu121, CUDA 12.1, pid 77", "torch 2.13.0, CUDA 13.0, pid 31007"),
        ("saved to /tmp/tmpa8x/best.pt", "saved to /var/tmp/tmp_k2/best.pt"),
        ("saved to runs/2026-01-02_a/best.pt", "saved to runs/2027-03-04_b/best.pt"),
        ("2026-03-01 10:22:01,120 epoch 2 [00:12<01:03]", "2027-01-02 08:00:59,004 epoch 2 [00:03<00:10]"),
        ("{'eval_loss': 0.7, 'eval_runtime': 1.25, 'eval_samples_per_second': 25.6}",
         "{'eval_loss': 0.7, 'eval_runtime': 0.5, 'eval_samples_per_second': 64.0}"),
        ("[0.5, 0.25]", "[np.float64(0.5), np.float64(0.25)]"),
        ("tensor(1.5, grad_fn=<AddBackward0>)", "tensor(1.5, grad_fn=<AddmmBackward0>)"),
        ("peak memory: 1203.5, elapsed=3", "peak memory: 998.0, elapsed=14"),
        ("model 140234567890112 at 93824992236880", "model 139887766554432 at 94110022334464"),
        ("numpy==1.26\ntoolkit @ file:///wheels/toolkit-1", "numpy==2.0\ntoolkit==2\ntriton==3.1"),
        ("Sat Jan  2 13:04:23 2027", "Mon Feb 15 03:00:00 2027"),
    ],
)  # fmt: skip
def test_times_versions_ids_and_paths_are_no_part_of_what_is_printed(one, other):
    assert printed.split(one) == printed.split(other)


def test_a_timestamp_is_no_part_of_it_but_another_large_number_is(monkeypatch):
    monkeypatch.setattr(printed, "time", SimpleNamespace(time=lambda: 1.8e9))
    _, numbers = printed.split("began 1799990000.25, or 1799990000250000000, with 1300000000 parameters")
    assert [number.value for number in numbers] == [1.3e9]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("epoch 2/10 train/loss 0.5210 acc=91.5% time 3.2s", [(2, 0), (10, 0), (0.521, 1e-4), (91.5, 0.1)]),
        ("loss: 1.25e-03, lr 0.001", [(1.25e-3, 1e-5), (0.001, 0.001)]),
        ("12345678 tokens, perplexity 0.12345678", [(12345678, 0), (0.12345678, 1e-8)]),
        ("sentiment 0.93, timeseries error 0.25", [(0.93, 0.01), (0.25, 0.01)]),
        ("recall @ 10: 0.25", [(10, 0), (0.25, 0.01)]),
        ("loss 0.5 s2 0.25", [(0.5, 0.1), (0.25, 0.01)]),
    ],
)
def test_results_stay_with_the_unit_of_their_last_digit(text, numbers):
    assert [number[:2] for number in printed.split(text)[1]] == numbers


def test_a_field_that_a_release_adds_to_a_dict_moves_no_other():
    (words, before), (new_words, after) = printed.split("{'loss': 0.7}"), printed.split("{'step': 2, 'loss': 0.7}")
    assert words == new_words and set(before) < set(after)
