"""`compare` exits with 0 only if nothing regressed and nothing was lost. The stacks are stand-ins."""

import csv
import json
import signal
import tempfile
import time
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from standin import IMPRECISE, KILLED, NAN, SECONDS, UNSUPPORTED, dying, failing, on, passing, wrong
from support import linear

from layerlab.cli import compare as compare_command
from layerlab.lab import screening
from layerlab.runner import supervisor

CASES = [linear(width) for width in range(1, 9)]
ERROR, CRASH, GROSS = failing("error"), dying(), wrong()


def only_finding(lab, old, new, code):
    (finding,) = lab.compare(*lab.series(old, new), linear(5), code=code)["findings"]
    return finding


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (UNSUPPORTED, GROSS),
        (UNSUPPORTED, IMPRECISE),
        (ERROR, CRASH),
        (failing("out_of_memory"), NAN),
        (CRASH, GROSS),
        (GROSS, CRASH),
        (IMPRECISE, NAN),
        (IMPRECISE, ERROR),
        (wrong(tensor="grad_input"), GROSS),
    ],
)
def test_a_failure_that_becomes_worse_is_a_regression(standin, old, new):
    assert only_finding(standin, old, new, code=1)["verdict"] == "broke"


@pytest.mark.parametrize(
    ("old", "new"),
    [(GROSS, NAN), (NAN, IMPRECISE), (GROSS, UNSUPPORTED), (CRASH, ERROR), (CRASH, dying(signal.SIGABRT))],
)
def test_a_failure_that_is_no_worse_is_still_failing(standin, old, new):
    assert only_finding(standin, old, new, code=0)["verdict"] == "still_failing"


@pytest.mark.parametrize("flakes", [{0}, {1}, {0, 2}])
def test_flakes_on_the_old_stack_do_not_hide_a_steady_break(standin, flakes):
    finding = only_finding(standin, lambda call: ERROR if call.number in flakes else None, ERROR, code=1)
    assert finding["verdict"] == "broke" and f"{len(flakes)} of" in finding["evidence"]


def test_a_case_that_mostly_failed_already_is_flaky_and_no_regression(standin):
    assert only_finding(standin, lambda call: ERROR if call.number != 1 else None, ERROR, code=0)["verdict"] == "flaky"


def test_a_flake_on_the_old_stack_does_not_hide_a_slowdown(standin):
    stacks = standin.series(lambda call: None if call.number else ERROR, passing(3 * SECONDS))
    assert [one["verdict"] for one in standin.compare(*stacks, linear(5), code=1)["findings"]] == ["flaky", "slower"]


def test_the_cases_after_a_killed_worker_still_run(standin):
    stacks = standin.series(None, lambda call: {3: KILLED, 5: GROSS}.get(call.width))
    summary = standin.compare(*stacks, *CASES, code=1)["summary"]
    assert (summary["counts"], summary["lost"]) == ({"broke": 1, "same": 6, "not_compared": 1}, 1)


@pytest.mark.parametrize(
    "fault",
    [
        lambda call: KILLED,
        lambda call: KILLED if call.number else GROSS,  # seen, and never confirmed
        lambda call: KILLED if call.number else passing(3 * SECONDS),
        lambda call: dying(signal.SIGKILL, "check", timed_out=True),
    ],
)
def test_a_lost_case_gives_3_and_an_error_in_junit(standin, fault):
    stacks = standin.series(None, lambda call: fault(call) if call.width == 3 else None)
    last_line = standin("compare", *stacks, *CASES, "-o", "gate.xml", code=3).stdout.splitlines()[-1]
    assert "1 case lost" in last_line and "no regression" not in last_line
    suite = ElementTree.parse("gate.xml").getroot()
    assert suite.get("errors") == "1" and suite.find("*/error/..").get("name") == linear(3)


def test_a_case_that_is_skipped_by_its_own_declaration_is_not_lost(standin):
    arguments = [*standin.series(None, None), linear(5), linear(6, "device=cuda")]
    assert standin.compare(*arguments)["summary"]["lost"] == 0
    standin("compare", *arguments, "--strict", code=3)


def test_a_result_that_could_not_be_taken_again_does_not_stand_in_for_the_new_one(standin):
    stacks = standin.series(None, lambda call: KILLED if (call.width, call.number) == (3, 1) else None)
    standin("compare", *stacks, *CASES)
    standin("compare", *stacks, *CASES, "--again", code=3)


def test_a_time_out_in_the_reference_is_not_the_library_s(standin):
    slow_reference = standin.stack("slow", dying(signal.SIGKILL, "check", timed_out=True))
    (result,) = standin.run(linear(5), "-s", slow_reference, code=3)
    assert result["status"] == "skipped" and "own reference" in result["message"]
    standin.run(linear(5), "-s", slow_reference, "--timeout", 500, code=3)
    assert [one.time_limit for one in standin.results()] == [120, 500]


def first_line(lab, *arguments, code):
    return lab(*arguments, code=code).stdout.splitlines()[0]


def test_no_timing_is_no_pass_and_the_next_command_measures_again(standin):
    is_busy = True
    stacks = standin.series(None, lambda call: passing(disturbed=["a neighbour"] * is_busy))
    assert "a neighbour" in first_line(standin, "compare", *stacks, *CASES[:2], code=3)
    is_busy = False
    assert standin.compare(*stacks, *CASES[:2])["summary"]["counts"] == {"same": 2}


def test_a_time_that_was_too_noisy_is_measured_again(standin):
    spread = [1, 3, 0.4]
    stacks = standin.series(None, lambda call: passing(1.3 * SECONDS * spread[call.number % 3]))
    assert "varies too much" in first_line(standin, "compare", *stacks, linear(1), code=3)
    spread = [2, 2, 2]
    standin("compare", *stacks, linear(1), code=1)


@pytest.mark.parametrize(("spread", "code"), [([1, 3, 0.4], 0), ([2, 6, 0.8], 3)])
def test_among_other_cases_an_open_time_counts_only_if_it_seems_slower(standin, spread, code):
    def noisy(call):
        return passing(SECONDS * (spread[call.number % 3] if call.number else 2)) if call.width == 1 else None

    assert standin.compare(*standin.series(None, noisy), *CASES[:2], code=code)["summary"]["counts"]["unclear"] == 1


@pytest.mark.parametrize(("cpu_time", "code"), [(1.02, 0), (1.5, 1)])
def test_a_call_on_a_shared_core_is_judged_by_its_cpu_time(standin, cpu_time, code):
    def shared(wall, cpu):
        outcome = passing(wall * SECONDS, disturbed=["another process was using the core"])
        return outcome | {"timing": outcome["timing"] | {"cpu_time": cpu * SECONDS}}

    standin("compare", *standin.series(shared(2, 1), shared(8, cpu_time)), linear(1), code=code)


def test_it_says_when_results_come_from_the_store(standin):
    arguments = "compare", *standin.series(None, None), linear(1)
    assert "store" not in standin(*arguments).stdout and "2 results from the store" in standin(*arguments).stdout
    assert [one["stored"] for one in standin.run(linear(1), linear(2), "-s", "v0")] == [True, False]


def test_a_stricter_check_runs_old_passes_again(standin, monkeypatch):
    stacks = standin.series(None, lambda call: GROSS if call.number else None)
    standin("compare", *stacks, linear(1))
    monkeypatch.setattr(screening, "CHECK", screening.CHECK + 1)
    monkeypatch.setattr(supervisor, "CHECK", screening.CHECK)
    standin("compare", *stacks, linear(1), code=1)


@pytest.mark.parametrize("name", ["TORCHINDUCTOR_MAX_AUTOTUNE", "TORCHDYNAMO_DISABLE", "TRITON_INTERPRET"])
def test_the_compiler_s_variables_belong_to_the_stack(standin, monkeypatch, name):
    def fingerprint():
        return standin.run(linear(1), "-s", standin.stack("own"))[0]["fingerprint"]

    before = fingerprint()
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "/elsewhere")
    assert fingerprint() == before
    monkeypatch.setenv(name, "1")
    assert fingerprint() != before


@pytest.mark.parametrize("purpose", ["screen", "repeat"])
def test_an_error_of_layerlab_s_own_costs_one_case(standin, monkeypatch, tmp_path, purpose):
    def new_result(case, *arguments, real=supervisor.new_result, **fields):
        return 1 / 0 if (case.text, fields.get("purpose")) == (linear(3), purpose) else real(case, *arguments, **fields)

    monkeypatch.setattr(supervisor, "new_result", new_result)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stacks = standin.series(None, lambda call: GROSS if call.width in (3, 7) else None)
    done = standin("compare", *stacks, *CASES, "--format", "json", code=1)
    summary = json.loads(done.stdout)["summary"]
    assert (summary["counts"], summary["lost"]) == ({"broke": 1, "same": 6, "not_compared": 1}, 1)
    assert "layerlab itself failed" in done.stderr and "ZeroDivisionError" in next(tmp_path.glob("*.log")).read_text()


@pytest.mark.parametrize(("threshold", "said"), [("off", "device_time not compared"), ("4x", "less than 4x")])
def test_a_threshold_never_turns_a_slowdown_into_no_change(standin, threshold, said):
    standin.write("model.yaml", f"- {{case: {linear(5)}, uses: {{head: 1}}}}")
    arguments = [*standin.series(None, passing(2.8 * SECONDS)), "model.yaml"]
    standin("compare", *arguments, code=1)
    printed = standin("compare", *arguments, "--threshold", f"device_time={threshold}").stdout
    assert said in printed and "no confirmed change" not in printed


def test_a_slower_first_call_says_when_it_pays_back(standin):
    stacks = standin.series(passing(first_call_time=0.101), passing(0.75 * SECONDS, first_call_time=1.30075))
    slower, faster = standin.compare(*stacks, linear(5), code=1)["findings"]
    assert (slower["verdict"], faster["verdict"]) == ("slower", "faster")
    assert slower["payback_calls"] == pytest.approx(1.2 / (0.25 * SECONDS), abs=1)
    assert "25% less time, which pays back the first after 4,80" in slower["evidence"]


def test_every_format_says_that_the_two_are_one_stack(standin):
    standin.stack("old")
    standin.write("envs/new.yaml", (standin.root / "envs/old.yaml").read_text())
    for name in ("table", *compare_command.SUFFIXES.values()):
        done = standin("compare", "old", "new", linear(5), "--format", name, code=3)
        assert "the same environment" in done.stdout
        assert ("the same environment" in done.stderr) == (name != "table")  # the others go to a file or a pipe


def test_escape_characters_reach_no_output(standin):
    standin.write("suite.yaml", f'- {{name: "red\\e[31m", case: {linear(5)}}}')
    stacks = standin.series(None, failing("error", "\x1b]0;title\x07Error: \x1b[2Jgone\x9b1m\x08"))
    for name in ("table", "markdown", "csv", "junit"):
        printed = standin("compare", *stacks, "suite.yaml", "--format", name, code=1).stdout
        assert "Error: gone" in printed and printed.replace("\n", "").isprintable()


def test_an_accepted_imprecision_does_not_cover_a_nan(standin):
    standin.write("accepted.json", json.dumps(standin.compare(*standin.series(None, IMPRECISE), linear(5), code=1)))
    standin("compare", "v0", "v1", linear(5), "--accept", "accepted.json")
    standin("compare", "v0", standin.stack("v2", NAN), linear(5), "--accept", "accepted.json", code=1)


def test_a_suite_whose_program_died_cannot_pass(standin):
    standin.write("model.yaml", f"left_out: whatever the program would have called after it died\ncases: {linear(5)}")
    stacks = standin.series(None, None)
    assert "The program died" in standin("compare", *stacks, "model.yaml", "-o", "gate.csv", code=3).stdout
    assert "The program died" in standin("run", "model.yaml", *on(stacks), code=3).stdout
    assert "after it died" in list(csv.DictReader((standin.root / "gate.csv").read_text().splitlines()))[-1]["evidence"]


def test_results_from_a_clock_that_is_ahead_are_confirmed_and_replaced(standin):
    stacks = standin.series(None, lambda call: None if call.number > 3 else ERROR)
    standin("run", linear(5), *on(stacks[:1]))
    standin("run", linear(5), *on(stacks[1:]), code=1)
    for path in standin.folder.results.glob("*.jsonl"):
        records = [json.loads(line) for line in path.read_text().splitlines()]
        path.write_text("".join(json.dumps(one | {"recorded": one["recorded"] + 86400}) + "\n" for one in records))
    assert standin.results()[0].recorded > time.time()
    standin("compare", *stacks, linear(5), code=1)
    standin("compare", *stacks, linear(5), "--again")


# What a case may do on a stack, each time it is run, and how harmful that is if it does so every time.
HARM = {"pass": 0, "slow": 0, "unsupported": 1, "error": 1, "crash": 2, "wrong": 3}
OUTCOMES = {"slow": passing(3 * SECONDS), "unsupported": UNSUPPORTED, "error": ERROR, "crash": CRASH, "wrong": GROSS}
OUTCOMES |= {"killed": KILLED, "no reference": dying(signal.SIGKILL, "check", timed_out=True)}
# What it usually does, and what it does instead at one of its first runs.
histories = st.tuples(
    st.sampled_from(["pass"] * 4 + list(HARM)),
    st.dictionaries(st.integers(0, 3), st.sampled_from(["error", "killed", "no reference"]), max_size=1),
)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(histories, histories, st.booleans()), min_size=1, max_size=2))
def test_exit_0_means_no_unaccepted_regression_and_no_lost_case(standin, invented):
    for path in standin.folder.results.glob("*.jsonl"):
        path.unlink()
    standin.calls.clear()
    happened = []

    def rule(side):
        def outcome(call):
            usual, unusual = invented[call.width - 1][side]
            happened.append((call.number, unusual.get(call.number, usual)))
            return OUTCOMES.get(happened[-1][1])

        return outcome

    cases = CASES[: len(invented)]
    standin.write("accepted.yaml", json.dumps([case for case, one in zip(cases, invented, strict=True) if one[2]]))
    code = standin(
        "compare", *standin.series(rule(0), rule(1)), *cases, "--accept", "accepted.yaml", code=None
    ).returncode
    pairs = [(old, new) for (old, _), (new, _), is_accepted in invented if not is_accepted]
    regressed = any(HARM[new] > HARM[old] or (old, new) == ("pass", "slow") for old, new in pairs)
    lost = bool({(0, "killed"), (1, "killed"), (0, "no reference")} & set(happened))  # later runs may be spare ones
    if regressed or lost:
        assert code in (1, 3)
    if not any(unusual for old, new, _ in invented for _, unusual in (old, new)):
        assert code == (regressed or ("wrong", "crash") in pairs)


def test_values_only_times_nothing_and_is_not_taken_for_a_timed_result(standin):
    old, new = standin.series(passing(1e-3), passing(2e-3))
    assert "time and memory not compared, as asked" in standin("compare", old, new, linear(1), "--values-only").stdout
    assert not any(result.timing for result in standin.results())
    assert standin.compare(old, new, linear(1), code=1)["findings"][0]["verdict"] == "slower"


def test_what_a_budget_leaves_unconfirmed_is_unclear_and_cannot_pass(standin):
    stacks = standin.series(passing(1e-3), passing(2e-3))
    (finding,) = standin.compare(*stacks, linear(1), "--budget", 1e-9, code=3)["findings"]
    assert finding["verdict"] == "unclear" and "budget of 1e-09 s ran out" in finding["evidence"]
    assert standin.compare(*stacks, linear(1), "--budget", 600, code=1)["findings"][0]["verdict"] == "slower"


def test_running_a_confirmed_slowdown_again_confirms_it_again(standin):
    old, new = standin.series(passing(1e-3), passing(2e-3))
    standin.compare(old, new, linear(1), code=1)
    assert "slower in v1: device time" in standin("run", linear(1), "-s", old, "-s", new, "--again").stdout
