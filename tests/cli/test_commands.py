import csv
import io
from xml.etree import ElementTree

import pytest
from support import NEWEST, linear

PLANTED = ["error=10", "slow=12", "hungry=13", "unsupported=14", "after_others=15"]


@pytest.fixture(scope="module")
def upgrade(shared_lab):
    names = {10: "=cmd|<img src=x>"}
    shared_lab.write(
        "suite.yaml", "".join(f"- {{case: {linear(n)}, name: '{names.get(n, n)}'}}\n" for n in [9, 15, *range(10, 15)])
    )
    return shared_lab.planted("old", "wrong=11", "unsupported=14"), shared_lab.planted("new", *PLANTED), "suite.yaml"


def test_compare_finds_each_planted_change(shared_lab, upgrade):
    report = shared_lab.compare(*upgrade, code=1)
    found = {(f["case"], f["verdict"], f["metric"]) for f in report["findings"]}
    assert found >= {
        (linear(10), "broke", "status"),
        (linear(11), "fixed", "status"),
        (linear(12), "slower", "device_time"),
        (linear(13), "more_memory", "memory"),
        (linear(14), "still_failing", "status"),
        (linear(15), "flaky", "status"),
    }
    assert sum(report["summary"]["counts"].values()) == report["summary"]["cases"] == 7
    assert report["summary"]["regressions"] == 4


def test_findings_are_confirmed_in_fresh_processes_that_take_turns(shared_lab, upgrade):
    shared_lab.compare(*upgrade, code=1)
    rounds = [r for r in shared_lab.results() if r.case == linear(12) and r.purpose == "round"]
    assert [r.stack for r in rounds[:6]] == ["old", "new", "new", "old", "old", "new"]
    assert all(r.fresh for r in rounds) and rounds[0].round == rounds[1].round != rounds[2].round
    repeats = [(r.stack, r.status) for r in shared_lab.results() if r.case == linear(10) and r.purpose == "repeat"]
    assert repeats.count(("old", "pass")) >= 2 and repeats.count(("new", "error")) >= 2


def test_a_rerun_does_only_what_is_missing(shared_lab, upgrade):
    shared_lab.compare(*upgrade, code=1)
    before = len(shared_lab.results())
    shared_lab.compare(*upgrade, code=1)
    assert len(shared_lab.results()) == before
    shared_lab.run(linear(9), linear(20), "-s", "old")
    shared_lab.run(linear(20), "-s", "old", "--again")
    assert [result.case for result in shared_lab.results()[before:]] == [linear(20)] * 2


def test_a_fix_is_no_regression(shared_lab, upgrade):
    assert shared_lab.compare("old", "new", linear(11), linear(14))["summary"]["regressions"] == 0


def test_users_text_stays_text_in_every_format(shared_lab, upgrade):
    def printed(format):
        return shared_lab("compare", *upgrade, "--format", format, code=1).stdout

    assert "=cmd|<img src=x>" in printed("table") and "[red]`text`" in printed("table")
    assert next(csv.DictReader(io.StringIO(printed("csv"))))["name"] == "'=cmd|<img src=x>"
    assert r"| broke | =cmd\|\<img src=x\><br>" in printed("markdown")
    suite = ElementTree.fromstring(printed("junit"))
    assert (suite.get("tests"), suite.get("failures"), suite[0].get("classname")) == ("7", "4", "=cmd|<img src=x>")


def test_an_invalid_case_needs_no_stack(lab):
    (result,) = lab.run(linear(5, "in_features=3"), "-s", "cuda-12.1", code=1, env={"LAYERLAB_ENVS": "envs"})
    assert result["status"] == "invalid" and "in_features is 3, but the input has 8" in result["message"]
    assert not (lab.root / "envs").exists()


def test_what_cannot_run_here_is_skipped_and_never_green(lab):
    cases = [linear(5, "device=cuda"), linear(5, "threads=9999"), "linear input=999999x999999 out_features=1"]
    results = lab.run(*cases, "-s", NEWEST, code=3)
    assert {result["status"] for result in results} == {"skipped"}
    assert "its tensors need 3.64 TiB" in results[2]["message"]
    lab.run(*cases, linear(5), "-s", NEWEST, code=0)
    lab.run(*cases, linear(5), "-s", NEWEST, "--strict", code=3)
    assert len(lab.results()) == 4
    assert "Nothing was established" in lab("compare", NEWEST, "torch-cpu-2.3.1", *cases, code=3).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", linear(5), "-s", "torch-cpu-2.3"], "no stack or series is called 'torch-cpu-2.3'. Did you mean"),
        (["run", linear(5), "-s", "./nowhere/python"], "./nowhere/python: no such Python interpreter"),
        (["run", linear(5, "bais=no"), "-s", NEWEST], "Did you mean 'bias'?"),
        (["compare", "torch-cpu", NEWEST], "'torch-cpu' is a series"),
        (["stacks", "remove", "python3"], "existing interpreter, which layerlab never changes"),
    ],
)
def test_bad_usage_exits_with_2(lab, arguments, message):
    assert message in lab(*arguments, code=2).stderr


def test_a_terminal_that_has_only_ascii_still_gets_the_answer(lab):
    assert "4x5" in lab("validate", linear(5), env={"PYTHONIOENCODING": "ascii"}).stdout
