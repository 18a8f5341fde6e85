"""The Python API, on stand-in stacks."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from standin import KILLED, SECONDS, passing, wrong
from support import ROOT, linear

import layerlab


def test_run_returns_a_result_for_each_case_and_stack_and_prints_nothing(standin, capsys):
    stacks = standin.series(None, lambda call: {5: wrong(), 6: KILLED}.get(call.width))
    results = layerlab.run([linear(5), linear(6), linear(7, "in_features=1")], stacks)
    assert [one.status for one in results] == ["pass", "wrong", "pass", "skipped", "invalid", "invalid"]
    assert (results[0].case, results[0].stack, results[0].device_time) == (linear(5), "v0", SECONDS)
    assert (results[1].severity, results[3].is_lost, results[3].device_time) == ("gross", True, None)
    assert list(map(str, results.series[0].ranges)) == ["broke in v1; no newer release was tried"]
    assert isinstance(results, list) and results.exit_code() == 1
    assert capsys.readouterr() == ("", "")


def test_compare_gives_findings_and_a_frame_with_names_and_suites(standin):
    stacks = standin.series(None, lambda call: passing(3 * SECONDS) if call.width == 6 else None)
    suite = standin.write("model.yaml", f"[{{name: head, case: {linear(5)}}}, {{name: body, case: {linear(6)}}}]")
    comparison = layerlab.compare(*stacks, suite)
    assert [one.verdict for one in comparison.findings] == ["same", "slower"] and comparison.exit_code() == 1
    assert json.loads(comparison.format("json"))["summary"]["regressions"] == len(comparison.regressions) == 1
    worst = comparison.to_frame().iloc[0]
    assert (worst["name"], worst.suite, worst.new_stack, worst.ratio) == ("body", "model", "v1", pytest.approx(3))
    assert layerlab.compare(*stacks, suite, thresholds={"device_time": "4x"}).exit_code() == 0
    assert set(layerlab.load_results()[["name", "suite"]].itertuples(index=False, name=None)) == {
        ("head", "model"),
        ("body", "model"),
    }


def test_frames_take_today_s_names_from_lab_yaml(standin):
    stacks = standin.series(None, wrong())
    layerlab.compare(*stacks, linear(5))
    assert layerlab.load_results()["name"].isna().all()
    standin.write("benchmarks/mine.yaml", f"- {{name: head, case: {linear(5)}}}")
    standin.write("lab.yaml", json.dumps({"series": {"upgrade": {"stacks": stacks, "suites": "mine"}}}))
    assert set(layerlab.load_results()["name"]) == {"head"}
    (finding,) = layerlab.load_findings().itertuples()
    assert (finding.series, finding.name, finding.suite, finding.verdict) == ("upgrade", "head", "mine", "broke")


def test_triage_is_a_function_and_still_a_package(standin):
    import layerlab.triage.stages

    outcome = layerlab.triage(linear(90), standin.series(None, lambda call: wrong() if call.width > 20 else None))
    assert (outcome.blame, outcome.minimal) == ("library", "linear input=1x1 out_features=21")
    assert layerlab.triage(linear(5, "in_features=1")).blame == "config"


def test_another_folder_can_be_named(standin, tmp_path_factory, monkeypatch):
    standin.write("suite.yaml", f"- {linear(5)}")
    stack = standin.stack("only")
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert layerlab.run(Path("suite.yaml"), stack, folder=standin.root)[0].status == "pass"
    assert len(standin.results()) == 1 and not list(Path().iterdir())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: layerlab.run("liner input=4", "only"), "Did you mean 'linear'"),
        (lambda: layerlab.run(linear(5), []), "at least one stack"),
        (lambda: layerlab.run([], "only"), "at least one case"),
        (lambda: layerlab.run(linear(5), "only", device="tpu"), "device must be"),
        (lambda: layerlab.compare("only", "gone"), "no stack or series is called 'gone'"),
        (lambda: layerlab.triage(linear(5), "only", metric="speed"), "unknown metric"),
    ],
)
def test_bad_input_raises_and_never_exits(standin, call, cause):
    standin.stack("only")
    with pytest.raises(layerlab.LabError, match=cause):
        call()


def test_every_declared_name_exists_and_importing_loads_no_other_package(standin):
    assert all(getattr(layerlab, name) for name in layerlab.__all__)
    assert standin("--version").stdout == f"layerlab {layerlab.__version__}\n"
    program = "import sys, layerlab; sys.exit('pydantic' in sys.modules or 'yaml' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_new_lab_folder_uses_only_declared_names():
    text = (ROOT / "Snakefile").read_text() + (ROOT / "asv.conf.json").read_text()
    assert set(re.findall(r"layerlab\.([\w.]+)", text)) == {"workflow_file", "asv_plugin"} <= set(layerlab.__all__)
