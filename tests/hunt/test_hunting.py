"""The hunt's own logic, on stand-in stacks."""

import json
import math
import os
import re
import signal
import tempfile
from collections import Counter

import pytest
from standin import IMPRECISE, UNSUPPORTED, dying, failing, on, passing, wrong

import layerlab
from layerlab.cases.random.generator import Generator
from layerlab.cli import hunt as printing
from layerlab.hunt import confirming, grouping, known, record, reporting, search, start, suite
from layerlab.hunt.steering import Steering
from layerlab.triage.shrink.shrinker import Shrinker


@pytest.fixture(autouse=True)
def without_rush(monkeypatch):
    """A hunt here ends after some batches, and not at some time, so a busy machine does not change what it finds."""
    draw = search.Search._draw

    def counted(self):
        draw(self)
        if self._drawn >= without_rush.batches:
            self.steering.batch = list
            self._learn = lambda count, learn=self._learn: learn(count) and False

    without_rush.batches = 3
    monkeypatch.setattr(search.Search, "_draw", counted)
    monkeypatch.setattr(Steering, "compiled", lambda self: [])
    return without_rush


def hunt(lab, stacks, *more, code=1, ops="linear"):
    return json.loads(lab("hunt", "--json", *on(stacks), "--budget", 600, "--ops", ops, *more, code=code).stdout)


def when(condition, outcome):
    return lambda call: outcome if condition(call) else None


def test_many_failing_cases_are_one_shrunk_bug_and_no_passing_case_is_stored(standin):
    found = hunt(standin, [standin.stack("a", when(lambda call: call.width >= 20, wrong()))], "-o", "bugs.yaml")
    (bug,) = found["bugs"]
    assert re.fullmatch("linear input=1(x1)* out_features=20", bug["case"])
    assert (bug["status"], bug["stacks"], bug["known"]) == ("wrong", ["a"], None)
    assert 20 < bug["count"] < found["tried"] and standin.results() == []
    assert [result["status"] for result in standin.run("bugs.yaml", "-s", "a", code=1)] == ["wrong"]
    assert standin.triage("bugs.yaml", "a")["minimal"] == bug["case"]


def test_a_healthy_stack_has_no_bug(standin):
    printed = standin("hunt", "-s", standin.stack("a"), "--budget", 600).stdout
    assert printed.startswith("No bug was found in ")


def test_bugs_of_one_op_that_need_other_keys_or_fail_otherwise_stay_apart_and_are_ranked(standin):
    def rule(call):
        if call.setting("dtype") == "float64":
            return IMPRECISE
        if call.setting("dtype") in ("float16", "bfloat16"):
            return wrong()
        return dying() if call.setting("pass") == "backward" else None

    bugs = hunt(standin, [standin.stack("a", rule)])["bugs"]
    assert [(bug["status"], bug["severity"]) for bug in bugs] == [
        ("wrong", "gross"),
        ("crash", None),
        ("wrong", "imprecise"),
    ]


def test_an_error_that_is_gross_in_large_cases_and_imprecise_in_small_ones_is_one_bug(standin):
    stack = standin.stack("a", lambda call: wrong() if call.width >= 20 else IMPRECISE)
    assert [bug["severity"] for bug in hunt(standin, [stack])["bugs"]] == ["gross"]


@pytest.mark.parametrize(
    ("message", "layout", "count"),
    [("CUDNN_STATUS_BAD_PARAM", "channels_last", 1), ("CUDNN_STATUS_BAD_PARAM", None, 2), ("no kernel found", None, 1)],
)
def test_one_error_is_one_bug_whatever_else_it_needs_unless_it_says_too_little(
    standin, without_rush, message, layout, count
):
    def rule(call):
        has_cause = call.setting("pass") == "backward" or call.setting("dtype") in ("float16", "bfloat16")
        return failing("error", message) if has_cause and layout in (None, call.setting("layout")) else None

    without_rush.batches = 6
    assert len(hunt(standin, [standin.stack("a", rule)], ops="softmax")["bugs"]) == count


def test_the_variants_of_an_operator_share_a_bug(standin):
    stack = standin.stack("a", when(lambda call: "tanh" in call.op, wrong()))
    assert len(hunt(standin, [stack], ops="aten.tanh,aten.tanh_,sort")["bugs"]) == 1


def test_regressions_come_first_and_what_was_fixed_is_none(standin):
    def rule(**outcomes):
        return lambda call: outcomes.get(call.op)

    stacks = standin.series(
        rule(relu=wrong(), softmax=wrong()),
        rule(relu=wrong(), linear=UNSUPPORTED, add=passing(5e-3), cat=passing(peak_memory=2**25)),
    )
    bugs = hunt(standin, stacks, ops="relu,softmax,linear,add,cat,matmul")["bugs"]
    seen = [(bug["case"].split()[0], bug["status"], bug["is_regression"], bug["stacks"]) for bug in bugs]
    assert seen[:3] == [
        ("linear", "unsupported", True, ["v1"]),
        ("add", "slower", True, ["v1"]),
        ("cat", "more_memory", True, ["v1"]),
    ]
    assert sorted(seen[3:]) == [("relu", "wrong", False, ["v0", "v1"]), ("softmax", "wrong", False, ["v0"])]


def test_a_bug_in_the_middle_of_a_series_gets_its_range(standin, monkeypatch):
    monkeypatch.setattr(search, "BATCHES_PER_PAIR", 1)
    (bug,) = hunt(standin, standin.series(None, wrong(), None, None))["bugs"]
    assert bug["is_regression"] and [
        (one["last_good"], one["first_bad"], one["fixed_in"]) for one in bug["ranges"]
    ] == [("v0", "v1", "v2")]


def test_an_operator_that_gives_other_values_on_the_new_stack_is_a_bug(standin):
    stacks = standin.series(*(passing(sketches={"output": [value, 0, 1e-6]}) for value in (1, 2)))
    assert [bug["status"] for bug in hunt(standin, stacks, ops="aten.sort")["bugs"]] == ["changed"]


@pytest.mark.parametrize(("message", "count"), [("RuntimeError: no such mode", 0), ("INTERNAL ASSERT FAILED", 1)])
def test_an_operator_may_turn_a_random_call_down(standin, message, count):
    found = hunt(standin, [standin.stack("a", failing("error", message))], ops="aten.tanh", code=count)
    assert len(found["bugs"]) == count


@pytest.mark.parametrize(("op", "count"), [("aten.tanh", 0), ("relu", 1)])
def test_a_kernel_s_own_assertion_is_a_bug_only_where_the_lab_knows_every_rule(standin, op, count):
    stack = standin.stack("a", failing("crash", "CUDA error: device-side assert triggered"))
    assert len(hunt(standin, [stack], ops=op, code=count)["bugs"]) == count


def test_a_crash_in_the_check_keeps_its_dtype_if_float64_does_not_crash(standin):
    stack = standin.stack("a", when(lambda call: call.setting("dtype") == "bfloat16", dying(phase="check")))
    (bug,) = hunt(standin, [stack], ops="aten.tanh")["bugs"]
    assert bug["status"] == "crash" and "dtype=bfloat16" in bug["case"]


def test_a_failure_that_does_not_repeat_is_counted_and_is_no_bug(standin):
    calls = iter(range(10**9))
    found = hunt(standin, [standin.stack("a", lambda call: dying() if next(calls) == 5 else None)], code=0)
    assert (found["bugs"], len(found["not_repeated"])) == ([], 1)


def test_a_glance_at_the_older_stack_does_not_make_a_case_partly_checked(standin):
    stacks = standin.series(passing(checked="none"), None)
    assert hunt(standin, stacks, ops="relu", code=0)["partly_checked"] == 0


@pytest.mark.parametrize("seconds", [1, 0.1], ids=["linear work", "quadratic work that outgrows a cache"])
def test_a_case_that_is_only_long_is_listed_as_that(standin, seconds):
    def rule(call):
        return dying(timed_out=True) if math.prod(call.shape) > 512 else passing(seconds=seconds)

    found = hunt(standin, [standin.stack("a", rule)], code=None)
    assert found["too_long"] and not found["not_repeated"]


def test_a_case_that_runs_out_of_time_has_hung_if_a_smaller_one_is_quick(standin):
    found = hunt(standin, [standin.stack("a", when(lambda call: math.prod(call.shape) > 512, dying(timed_out=True)))])
    assert {bug["status"] for bug in found["bugs"]} == {"timeout"} and not found["too_long"]


@pytest.mark.parametrize(
    ("listed", "versions", "is_known"),
    [
        ("linear input=4x8 out_features=30 dtype=float64", "torch 2.0", True),
        ("linear input=4x8 out_features=30 dtype=float64 bias=false", "torch 2.0", True),
        ("linear input=4x8 out_features=30 dtype=float64", "torch 2.1", False),
        ("linear input=4x8 out_features=30 dtype=float64", "torch 2.0, status: crash", False),
        ("linear input=4x8 out_features=30", "torch 2.0", False),
        ("matmul input=4x8 other=8x30 dtype=float64", "torch 2.0", False),
    ],
)
def test_a_bug_is_known_only_if_a_listed_one_needs_the_same_keys_and_is_declared(standin, listed, versions, is_known):
    standin.write(
        "benchmarks/known-bugs.yaml", f"- {{name: it, case: {listed}, known_failure: {{versions: {versions}}}}}"
    )
    stack = standin.stack("a", when(lambda call: call.setting("dtype") == "float64", wrong()))
    assert [bug["known"] for bug in hunt(standin, [stack], code=int(not is_known))["bugs"]] == [
        "it" if is_known else None
    ]


@pytest.mark.parametrize(
    ("listed", "declared", "found", "is_known"),
    [
        (wrong(), "status: wrong", IMPRECISE, True),
        (wrong(), "status: [wrong, crash]", dying(), True),
        (dying(), "status: [wrong, crash]", wrong(), True),
        (wrong(), "status: wrong", dying(), False),
        (wrong(), "severity: gross", IMPRECISE, False),
        (IMPRECISE, "status: wrong", wrong(), False),
    ],
)
def test_a_known_bug_is_told_in_each_form_that_is_declared(standin, listed, declared, found, is_known):
    known = f"known_failure: {{versions: torch 2.0, {declared}}}"
    standin.write("benchmarks/known-bugs.yaml", f"- {{name: it, case: linear input=4x8 out_features=12345, {known}}}")
    stack = standin.stack("a", lambda call: listed if call.width == 12345 else found)
    (bug,) = hunt(standin, [stack], code=int(not is_known))["bugs"]
    assert bug["known"] == ("it" if is_known else None)


def drawn(standin, monkeypatch, **options):
    cases, batch = [], Steering.batch
    with monkeypatch.context() as patch:
        patch.setattr(Steering, "batch", lambda self: cases.append(batch(self)) or cases[-1])
        layerlab.hunt(["a"], budget=600, **options)
    return [case for own in cases for _, case in own]


def test_a_seed_gives_the_same_cases_on_any_number_of_cores_and_a_later_hunt_others(standin, monkeypatch, without_rush):
    standin.stack("a", lambda call: passing(kernels=[f"{call.op} {len(call.shape)}"]))
    monkeypatch.setattr(search, "LAG", 2)
    without_rush.batches, runs = 5, []
    for cores, seed in ((1, 0), (2, 0), (2, None)):
        monkeypatch.setattr(start, "_device_count", lambda target, cores=cores: cores)
        runs.append(drawn(standin, monkeypatch, seed=seed))
    assert len(runs[0]) > 100 and runs[0] == runs[1] and len(set(runs[0]) & set(runs[2])) < 5


def test_an_op_that_reaches_new_kernels_gets_more_cases_and_one_that_is_slow_fewer(standin, monkeypatch, without_rush):
    def rule(call):
        more = {"softmax": {"kernels": [str(call.job)]}, "add": {"seconds": {"forward": 2.0}}}
        return passing() | more.get(call.op, {})

    standin.stack("a", rule)
    monkeypatch.setattr(search, "LAG", 1)
    without_rush.batches = 10
    counts = Counter(case.ops[0] for case in drawn(standin, monkeypatch, ops="softmax,relu,add")[150:])
    assert counts["softmax"] > 2 * counts["relu"] > 20 * counts["add"]


def test_near_draws_only_variants_of_the_suite(standin, monkeypatch):
    standin.stack("a")
    standin.write("model.yaml", "- conv2d input=2x16x14x14 out_channels=24 kernel_size=3 dilation=2\n- gelu input=8x40")
    cases = drawn(standin, monkeypatch, near="model.yaml")
    assert {case.ops[0] for case in cases} == {"conv2d", "gelu"} and len(set(cases)) > len(cases) / 2


def test_ctrl_c_keeps_what_was_found(standin, without_rush):
    def watch(outcome):
        if outcome.bugs and not outcome.interrupted:
            os.kill(os.getpid(), signal.SIGINT)

    without_rush.batches = 1000
    outcome = layerlab.hunt(standin.stack("a", wrong()), ops="linear", output="bugs.yaml", watch=watch)
    assert outcome.exit_code() == 130 and record.stored(standin.folder) == [outcome]
    assert len(standin.suite("bugs.yaml")) == len(outcome.bugs) == 1


@pytest.fixture
def plant(monkeypatch, tmp_path):
    """Plants a bug in a function of layerlab: it raises wherever the text of its arguments matches a pattern."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def plant(owner, name, pattern=""):
        original = getattr(owner, name)

        def broken(*arguments, **keywords):
            if re.search(pattern, repr([arguments, keywords])):
                raise ZeroDivisionError("planted")
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, broken)

    return plant


OF_SOFTMAX = "name='softmax'"
BOTH = ["linear", "softmax"]


@pytest.mark.parametrize(
    ("owner", "name", "pattern", "doing", "kept"),
    [
        (Generator, "draw", "'softmax'", "drawing a case", ["linear"]),
        (Steering, "learn", OF_SOFTMAX, "drawing a case", BOTH),
        (search, "screen", OF_SOFTMAX, "running a case", ["linear"]),
        (search, "suspects", OF_SOFTMAX, "grouping a case", ["linear"]),
        (grouping, "_group", OF_SOFTMAX, "grouping a case", ["linear"]),
        (grouping, "merged", "", "grouping a case", BOTH),
        (confirming, "confirm", OF_SOFTMAX, "confirming a case", ["linear"]),
        (known, "name_of", "", "confirming a case", BOTH),
        (Shrinker, "_fewer_parts", "", "shrinking a case", BOTH),
        (reporting, "place_in_series", "", "reporting a case", BOTH),
        (reporting, "ranges_of", "", "reporting a case", BOTH),
        (reporting, "FoundBug", "softmax", "reporting a case", ["linear"]),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_an_own_error_is_reported_once_and_the_other_bugs_are_kept(standin, plant, owner, name, pattern, doing, kept):
    plant(owner, name, pattern)
    done = standin("hunt", "-s", standin.stack("a", wrong()), "--budget", 600, "--ops", "linear,softmax", code=1)
    (stored,) = record.stored(standin.folder)
    assert sorted({bug.case.split()[0] for bug in stored.bugs}) == kept and stored.tried > 20
    assert list(stored.own_errors) == [f"layerlab itself failed with ZeroDivisionError while {doing}"]
    assert all(words in done.stdout for words in (*stored.own_errors, *(bug.case for bug in stored.bugs)))
    assert stored.is_finished and not stored.not_repeated
    (saved,) = standin.root.glob("layerlab-*.log")
    assert "ZeroDivisionError: planted" in saved.read_text() and done.stderr.count(saved.name) == 1


def test_a_bug_whose_shrinking_failed_is_reported_as_it_was_found(standin, plant):
    plant(Shrinker, "run")
    (bug,) = hunt(standin, [standin.stack("a", wrong())])["bugs"][:1]
    assert bug["case"] == bug["found_as"] and not bug["is_shrunk"]


def test_an_own_error_costs_no_other_case_of_its_batch_and_is_no_pass(standin, plant):
    whole = hunt(standin, [standin.stack("a")], "--seed", 1, code=0)
    lost = []

    def rule(call):
        if call.width == 17:
            lost.append(json.dumps(call.job))
            raise KeyError("planted")

    found = hunt(standin, [standin.stack("a", rule)], "--seed", 1, code=3)
    (cases,) = found["own_errors"].values()
    assert found["bugs"] == [] and 0 < len(cases) == len(set(lost)) == whole["tried"] - found["tried"]
    assert "layerlab itself failed on some cases" in record.Hunt(**found).sentence


@pytest.mark.parametrize(("owner", "name"), [(suite, "case_of"), (printing, "print_bug")], ids=["writing", "printing"])
def test_a_bug_that_cannot_be_written_or_printed_hides_no_other(standin, plant, owner, name):
    plant(owner, name, "softmax")
    stack = standin.stack("a", wrong())
    printed = standin("hunt", "-s", stack, "--budget", 600, "--ops", "linear,softmax", "-o", "bugs.yaml", code=1).stdout
    assert "linear input=" in printed and "layerlab itself failed with ZeroDivisionError" in printed
    assert "linear" in [case.ops[0] for case in standin.suite("bugs.yaml")]


def test_a_hunt_in_which_nothing_ran_is_no_pass(standin):
    assert hunt(standin, [standin.stack("a", UNSUPPORTED)], code=3)["tried"] == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--ops", "conv2"], "--ops: no random cases of 'conv2' can be made for these stacks. Did you mean 'conv2d'?"),
        (["--near", "train.py"], "first make a suite with `layerlab import`"),
        (["-o", "train.py"], "train.py: it exists, and no hunt wrote it"),
        (["--budget", "0"], "must be above 0"),
    ],
)
def test_bad_usage_names_its_cause(standin, words, cause):
    standin.write("train.py", "print(1)")
    assert cause in standin("hunt", "-s", standin.stack("a"), *words, code=2).stderr


@pytest.mark.parametrize(
    ("text", "budget", "seeds"), [("", 300, 1), ("45", 45, 1), ("{Budget: 9, seeds: 3}", 9, 3), ("false", None, 0)]
)
def test_the_ways_to_write_a_hunt_in_the_lab_file(standin, text, budget, seeds):
    from layerlab.workflow.config import read_config

    standin.write("lab.yaml", f"series:\n  {standin.stack('a')}:\n    suites: tour\n    hunt: {text}\n")
    (series,) = read_config(standin.folder)
    assert (series.hunt and series.hunt.budget, series.seeds) == (budget, seeds)
