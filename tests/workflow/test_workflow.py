"""Real Snakemake and real asv, on real torch releases."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import NEWEST, ROOT, broken_links, linear, python_of, wait_for

from layerlab.triage.outcome import stored

STACKS = ["torch-cpu-2.1.2", "torch-cpu-2.3.1", NEWEST]
CONFIG = f"series:\n  torch-cpu:\n    stacks: {STACKS}\n    suites: mine\n"
SUITE = "- {name: <script>window</script>, case: 'sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16'}\n"
RANGE = "works on torch-cpu-2.1.2, fails on torch-cpu-2.3.1; fixed between torch-cpu-2.3.1 and torch-cpu-2.13.0"


@pytest.fixture(scope="module")
def finished(shared_lab):
    shared_lab.with_workflow(CONFIG).write("benchmarks/mine.yaml", SUITE)
    assert RANGE in shared_lab.snakemake().stdout
    return shared_lab


def page(lab):
    return (lab.root / "build/site/index.html").read_text()


def graphs(lab):
    """Each benchmark's values by stack name, as asv published them."""
    index = json.loads((lab.root / "build/asv/index.json").read_text())
    names = {revision: name for name, revision in index["tags"].items()}
    return {
        index["benchmarks"][path.stem]["pretty_name"].partition(":")[0]: {
            names[revision]: value for revision, value in json.loads(path.read_text())
        }
        for path in (lab.root / "build/asv/graphs").glob("branch-torch-cpu/*/sdpa.*.json")
    }


def test_the_page_gives_the_range_and_keeps_names_as_text(finished):
    assert RANGE in page(finished)
    assert "&lt;script&gt;window" in page(finished) and "<script>" not in page(finished)


def test_the_new_finding_is_triaged_once_and_shown_with_its_bundle(finished):
    (outcome,) = stored(finished.folder)
    assert "sdpa query=1x1x513x1" in page(finished) and "sdpa_backend=math" in page(finished)
    (link,) = re.findall(r'href="([^"]*repro.py)"', page(finished))
    assert (finished.root / "build/site" / link).read_text() == (Path(outcome.bundle) / "repro.py").read_text()


def test_a_budget_takes_the_most_severe_finding_first_and_leaves_the_rest_for_the_next_run(lab):
    stacks = [lab.planted("old"), lab.planted("new", "error=5", "wrong=6", "segfault=7")]
    config = f"series:\n  mine:\n    stacks: {stacks}\n    suites: mine\n    triage_budget: "
    known = f"{{case: {linear(7)}, known_failure: {{versions: torch 2}}}}"
    lab.with_workflow(config + "0").write("benchmarks/mine.yaml", f"[{linear(5)}, {linear(6)}, {known}]")
    lab.snakemake()
    assert stored(lab.folder) == []

    lab.write("lab.yaml", config + "0.000001")  # too little for any trial, however fast the machine is
    for cases in ([linear(6)], [linear(6), linear(5)]):
        lab.snakemake()
        assert [outcome.case for outcome in stored(lab.folder)] == cases
    assert "Nothing to be done" in lab.snakemake().stderr and "out of time" in page(lab)


def test_bare_asv_publish_shows_time_and_failures_by_version(finished):
    shutil.rmtree(finished.root / "build/asv")
    finished("publish", module="asv")
    published = graphs(finished)
    assert published["pass/fail"] == dict(zip(STACKS, [0, 1, 0], strict=True))
    assert [name for name, seconds in published["device time"].items() if seconds] == [STACKS[0], NEWEST]


def test_the_store_decides_what_runs_again(finished):
    assert "Nothing to be done" in finished.snakemake().stderr

    before = len(finished.results())
    shutil.rmtree(finished.root / "build")
    finished.snakemake()
    assert len(finished.results()) == before and RANGE in page(finished) and len(stored(finished.folder)) == 1

    finished.write("benchmarks/mine.yaml", f"{SUITE}- {linear(5, 'in_features=1')}\n")
    finished.snakemake()
    assert [r.status for r in finished.results()[before:]] == ["invalid"] * 3
    assert "1 more could not be compared" in page(finished)
    rows = re.findall(r"<article.*?</article>", page(finished), re.S)  # a change in time may have one too
    assert sum('"word broke"' in row for row in rows) == 1 and not any("linear" in row for row in rows)
    assert "<p>invalid: linear: in_features is 1" in next(finished.root.glob("build/site/*/index.html")).read_text()

    known = SUITE.replace("}", ", known_failure: {versions: torch 2.3}}")
    finished.write("benchmarks/mine.yaml", f"{known}- {linear(5, 'in_features=1')}\n")
    finished.snakemake()
    assert "1 broke as known" in page(finished)

    shutil.rmtree(finished.root / "results")
    assert "shard" in finished.snakemake("--dry-run").stdout


def test_a_stack_that_cannot_be_used_still_gives_a_report(lab):
    lab.with_workflow("series:\n  broken:\n    stacks: [python3, gone]\n    suites: tour\n")
    lab.write("envs/gone.yaml", "python: /nowhere/python")
    lab.snakemake(code=3)
    assert "gone could not be used: cannot start /nowhere/python" in page(lab)
    assert "Nothing was established" in page(lab)


def test_a_mistake_in_lab_yaml_names_its_line(lab):
    lab.with_workflow("series:\n  torch-cpu:\n    suite: [tour]\n")
    assert "lab.yaml:3: unknown key 'suite' in the series 'torch-cpu'. Did you mean" in lab.snakemake(code=1).stderr


def test_asv_run_measures_an_existing_environment_and_leaves_the_history_alone(lab):
    stacks = [lab.planted("old"), lab.planted("new", "wrong=6")]
    lab.with_workflow(f"series:\n  mine:\n    stacks: {stacks}\n    suites: mine\n")
    lab.write("benchmarks/mine.yaml", f"[{{name: five, case: {linear(5)}}}, {{name: six, case: {linear(6)}}}]")
    lab.run(linear(5), "-s", "old")
    before = lab.results(), lab("show", "old", module="asv").stdout

    existing = lab("run", "-E", f"existing:{python_of(NEWEST)}", "--bench", "time_five", module="asv").stdout
    assert re.search(r"linear.track_time_five_\w+ +[\d.]+[μm]s", existing)
    bare = lab("run", "--bench", "failing", module="asv").stdout
    assert re.findall(r"track_failing_(five|six)_\w+ +([\d.]+)", bare) == [("five", "0.0"), ("six", "1.0")]
    assert (lab.results(), lab("show", "old", module="asv").stdout) == before


def test_report_shows_stages_and_findings_and_keeps_snakemake_s_chatter_in_a_log(lab):
    python = lab.root / "env/bin/python"
    python.parent.parent.symlink_to(python_of(NEWEST).parents[1])
    lab.with_workflow(f"series:\n  mine:\n    stacks: {lab.planted('only', python=python)}\n    suites: mine\n")
    lab.write("benchmarks/mine.yaml", f"- {linear(5)}")
    done = lab("report")
    assert done.stderr.splitlines()[0] == "mine: running and checking the cases" and "job" not in done.stderr
    assert "1 of 1 cases ran" in done.stdout and "build/site/index.html" in done.stdout
    assert "Finished job" in (lab.root / "build/logs/workflow.log").read_text()

    python.parent.parent.unlink()
    done = lab("report", code=3)
    assert "cannot start" in done.stderr and "It is incomplete: only could not be used" in done.stdout
    assert "the results shown are old" in page(lab)


def test_ctrl_c_in_report_exits_with_130_and_a_lost_case_with_3(lab):
    stack = lab.planted("stuck", "hang=6", "killed=7")
    lab.with_workflow(f"series:\n  mine:\n    stacks: {stack}\n    suites: mine\n")
    lab.write("benchmarks/mine.yaml", f"- {linear(6)}")
    process = lab.start("report")
    wait_for((lab.root / "hanging").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    wait_for(lambda: not lab.processes(), seconds=20)

    lab.write("benchmarks/mine.yaml", f"[{linear(7)}, {linear(5)}]")
    assert "mine has no confirmed result for 1 case" in lab("report", code=3).stdout


@pytest.mark.slow
def test_a_lab_folder_of_the_first_release_runs_after_the_changelog_s_step(lab):
    shutil.copytree(ROOT / "tests/data/format-1-init", lab.root, dirs_exist_ok=True)
    lab.write("benchmarks/tour.yaml", f"- {linear(5)}")  # its lab.yaml names this suite
    step = re.search(r"`(rm -r Snakefile .*?) && layerlab init`", (ROOT / "CHANGELOG.md").read_text())[1]
    subprocess.run(step.split(), cwd=lab.root, check=True)
    lab("init")
    assert "1 case compared" in lab.snakemake(env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert broken_links(lab.root / "build") == []
