"""Saving a baseline, and what it is refused for. A stand-in answers for the worker."""

import codecs
import json
import shutil
import socket

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from standin import passing

import layerlab
from layerlab.lab.baselines import file, yardstick
from layerlab.lab.values import storing
from layerlab.results.values import Difference, ValueComparison
from layerlab.util.errors import LabError

SAVE = ("run", "-s", "old", "--save-baseline", "old.json")
COMPARE = ("compare", "old.json", "new")


def ran(seconds=0.1, suspects=(), **program):
    found = passing(seconds, coverage=1.0, program={"exit_status": 0, "timed_by": "optimizer", **program})
    return found | ({"status": "wrong", "phase": "check", "suspects": list(suspects)} if suspects else {})


def raised(text="RuntimeError: planted"):
    program = {"exit_status": 1, "exception": "RuntimeError", "failed_at": "train.py:1"}
    return {"status": "error", "phase": "forward", "message": text, "program": program}


WRONG = ran(suspects=[{"op": "exp", "where": "train.py:1", "status": "wrong", "severity": "gross", "message": "no"}])


@pytest.fixture(autouse=True)
def project(standin, monkeypatch):
    standin.write("train.py", "import model\n")
    standin.write("model.py", "width = 8\n")
    standin.stack("old", ran(sources={str(standin.root / "model.py"): "0"}), {"timm": "1.0"})
    standin.stack("new", ran(), {"timm": "2.0"})
    monkeypatch.setattr(yardstick, "_seconds", lambda: 0.1)


def verdicts(standin, code):
    found = standin.compare(*COMPARE[1:], "train.py", code=code)["findings"]
    return [(finding["verdict"], finding["metric"]) for finding in found]


def test_it_stands_for_its_stack_in_another_folder_and_with_other_line_ends(standin, monkeypatch):
    assert "Saved the baseline old.json" in standin(*SAVE, "train.py").stdout
    (standin.root / "envs/old.yaml").unlink()
    for name in ("train.py", "model.py", "old.json", "envs/new.yaml"):
        content = (standin.root / name).read_bytes().replace(b"\n", b"\r\n")
        standin.write(f"copy/{name}", codecs.BOM_UTF8 + content)
    monkeypatch.chdir(standin.root / "copy")
    printed = standin(*COMPARE, "train.py").stdout
    assert "bit for bit" in printed and "timm 1.0 → 2.0" in printed


def test_it_can_be_compared_with_its_own_stack_which_cannot_be_compared_with_itself(standin):
    assert layerlab.run("train.py", "old", save_baseline="old.json").exit_code() == 0
    assert layerlab.compare("old.json", "old", "train.py").summary.values == "identical"
    assert "--save-baseline" in standin("compare", "old", "old", "train.py", code=3).stdout


@pytest.mark.parametrize(
    ("old", "new", "verdict", "code"),
    [
        (ran(), raised(), "broke", 1),
        (ran(), WRONG, "broke", 1),
        (WRONG, ran(), "fixed", 0),
        (raised(), ran(), "fixed", 0),
        (WRONG, WRONG, "still_failing", 0),
        (lambda call: raised() if call.number == 2 else ran(), raised(), "broke", 1),
    ],
)
def test_a_change_of_status_is_reported_as_for_a_live_stack(standin, old, new, verdict, code):
    standin.stack("old", old)
    standin.stack("new", new)
    standin(*SAVE, "train.py", code=None)
    assert verdicts(standin, code)[0] == (verdict, "status")


def test_an_accepted_difference_shows_nothing_about_what_follows_it(standin, monkeypatch):
    first = Difference(kind="output", where="a sum", step=1, size=1, noise=0)

    def changed(reference, run_new, against):
        return ValueComparison(against=against, agreement="changed", differences=[first])

    standin(*SAVE, "train.py")
    monkeypatch.setattr(storing, "compare_values", changed)
    standin.write("accepted.yaml", "- train.py")
    standin(*COMPARE, "train.py", code=1)
    assert "Save a new one" in standin(*COMPARE, "train.py", "--accept", "accepted.yaml", code=3).stdout
    standin("compare", "old", "new", "train.py", "--accept", "accepted.yaml")


def test_triage_takes_it_as_the_good_stack(standin):
    standin(*SAVE, "train.py")
    standin.stack("new", raised(), {"timm": "2.0"})
    outcome = standin.triage("train.py", "old.json", "new")
    assert (outcome["good"], outcome["bad"], outcome["changed_packages"]) == ("old.json", "new", ["timm 1.0 → 2.0"])


@pytest.mark.parametrize(
    ("seconds", "load", "host", "expected"),
    [
        ([0.2], 1, None, "slower"),
        ([0.05], 1, None, "faster"),
        ([0.12], 1, None, "same"),
        ([0.2, 0.2, 0.1, 0.2], 1, None, "same"),
        ([0.2], 1.5, None, "same"),
        ([0.9], 1.5, None, "slower"),
        ([0.9], 1, "elsewhere", "same"),
    ],
)
def test_time_counts_on_the_same_machine_if_every_run_shows_more_than_its_load_explains(
    standin, monkeypatch, seconds, load, host, expected
):
    standin(*SAVE, "train.py")
    standin.stack("new", lambda call: ran(seconds[call.number % len(seconds)]))
    monkeypatch.setattr(yardstick, "_seconds", lambda: 0.1 * load)
    if host:
        monkeypatch.setattr(socket, "gethostname", lambda: host)
    assert verdicts(standin, int(expected == "slower")) == [(expected, "device_time")]
    assert not host or "saved on another machine" in standin(*COMPARE, "train.py").stdout


def test_another_kind_of_processor_still_compares_status_and_values(standin, monkeypatch):
    standin(*SAVE, "train.py")
    monkeypatch.setattr("layerlab.runner.machine._cpu", lambda: "another")
    standin.stack("new", ran() | {"peak_memory": 2**30})
    assert standin.compare(*COMPARE[1:], "train.py")["summary"]["values"] == "identical"


@pytest.mark.parametrize(
    ("arguments", "edited", "cause"),
    [
        (["other.py"], "other.py", "another program"),
        (["train.py", "--", "--lr", "2"], None, "other arguments"),
        (["train.py", "--steps", "3"], None, "another --steps"),
        (["train.py"], "train.py", "train.py has changed"),
        (["train.py"], "model.py", "model.py has changed"),
        (["linear input=2x2 out_features=2"], None, "name that program"),
    ],
)
def test_it_is_refused_for_what_it_does_not_hold(standin, arguments, edited, cause):
    standin(*SAVE, "train.py")
    if edited:
        standin.write(edited, "pass\n")
    assert cause in " ".join(standin(*COMPARE, *arguments, code=2).stderr.split())
    assert not any(name == "new" for name, _ in standin.calls)


def test_it_is_refused_as_the_new_stack_and_if_it_is_newer_than_layerlab(standin):
    standin(*SAVE, "train.py")
    assert "name it first" in standin("compare", "new", "old.json", "train.py", code=2).stderr
    assert "name it first" in standin("run", "train.py", "-s", "old.json", code=2).stderr
    standin.write("old.json", json.dumps(json.loads((standin.root / "old.json").read_text()) | {"format": 2}))
    assert "newer layerlab" in standin(*COMPARE, "train.py", code=2).stderr


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.floats(0, 1, exclude_max=True), st.sampled_from([None, b"7", b"\xff", b"", b'"']))
def test_damage_anywhere_is_refused_or_changes_nothing(standin, share, byte):
    whole = standin.root / "old.json"
    if not whole.exists():
        standin(*SAVE, "train.py")
    content = whole.read_bytes()
    at = int(share * len(content))
    damaged = standin.write("damaged.json", content[:at] + (b"" if byte is None else byte + content[at + 1 :]))
    try:
        layerlab.compare("damaged.json", "new", "train.py")
    except LabError as error:
        assert "damaged" in str(error).partition(":")[2] or "newer" in str(error)
    else:
        assert file.read(damaged, "").model_dump() == file.read(whole, "").model_dump()


def test_it_overwrites_only_a_baseline_and_only_with_a_run_that_ended_well(standin):
    for name in ("model.py", "envs"):
        assert "not overwritten" in standin(*SAVE[:-1], name, "train.py", code=2).stderr
    assert not standin.calls
    standin(*SAVE, "train.py")
    first = shutil.copy(standin.root / "old.json", standin.root / "first.json").read_bytes()
    standin.stack("old", raised())
    assert "is kept" in standin(*SAVE, "train.py", code=1).stdout
    assert (standin.root / "old.json").read_bytes() == first
    standin.stack("old", ran())
    standin(*SAVE, "train.py")
    assert (standin.root / "old.json").read_bytes() != first


def test_it_holds_no_secret_and_no_folder_of_the_users(standin):
    standin.stack("old", raised(f"OSError: {standin.root}/data/a.bin, /mnt/acme-private/b.bin: hunter2hunter2"))
    arguments = ["train.py", "--", "--token", "hunter2hunter2", "--data", "/mnt/acme-private/b.bin"]
    standin(*SAVE, *arguments, code=1)
    text = (standin.root / "old.json").read_text()
    assert not any(word in text for word in ("hunter2", "acme", standin.root.name, socket.gethostname()))
    assert "data/a.bin" in text
    standin(*COMPARE, *arguments)
    standin(*COMPARE, *arguments[:-1], "/mnt/other/b.bin", code=2)


def test_each_test_keeps_its_outcome_and_a_new_test_file_is_a_changed_source(standin):
    def tested(**outcomes):
        failed = [{"test": test, "message": "no"} for test, outcome in outcomes.items() if outcome == "failed"]
        fields = {"tests": outcomes, "failed_tests": failed, "only_tests_failed": True, "exit_status": 1}
        return ran(**fields, sources={str(first): "0"}) | {"status": "error", "phase": "forward"}

    first, command = standin.write("tests/test_a.py", ""), ["--", "pytest", "tests"]
    standin.write("tests/test_ignored.py", "")
    standin.stack("old", tested(one="failed", two="passed"))
    standin.stack("new", tested(one="failed", two="failed"))
    standin(*SAVE, *command, code=1)
    tests = standin.compare(*COMPARE[1:], *command, code=1)["findings"][0]["tests"]
    assert (tests["broke"], tests["still_failing"]) == (["two"], ["one"])
    assert layerlab.triage(command=command[1:], stacks=["old.json", "new"]).good == "old.json"
    standin.write("tests/test_b.py", "")
    assert "tests/test_b.py is new" in " ".join(standin(*COMPARE, *command, code=2).stderr.split())
