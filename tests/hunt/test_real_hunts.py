"""Hunts on real torch."""

import re
import signal
import tempfile

import pytest
from support import NEWEST, ROOT, broken_links, linear, wait_for

from layerlab.cases.text import parse_case
from layerlab.hunt.confirming import confirm
from layerlab.hunt.grouping import explains
from layerlab.hunt.record import stored
from layerlab.hunt.suspects import VETTED, run_all, suspects
from layerlab.lab.bench import Bench, Options
from layerlab.lab.own_errors import OwnErrors
from layerlab.runner.supervisor import Supervisor
from layerlab.stacks.catalog import Catalog
from layerlab.triage.budget import Budget
from layerlab.triage.trials import Trials


def test_planted_faults_are_found_as_regressions_and_ctrl_c_keeps_them(lab):
    """It waits for the bugs, since what a fixed budget finds depends on the machine's speed."""
    planted = {("linear", "wrong"), ("aten.silu", "crash")}
    rules = ["linear off_by_one y.numel()", "aten.silu segfault x.dtype == torch.bfloat16"]
    stacks = "-s", lab.planted("old"), "-s", lab.planted("new", rules=rules)

    def regressions():
        bugs = [bug for hunt in stored(lab.folder) for bug in hunt.bugs]
        return {(bug.case.split()[0], bug.status) for bug in bugs if bug.is_regression}

    process = lab.start("hunt", *stacks, "--ops", "linear,silu", "--budget", 600, "-o", "b.yaml")
    try:
        wait_for(lambda: planted <= regressions(), 400)
    finally:
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert process.returncode == 130 and "Traceback" not in err and "aten.silu self=" in out
    assert {"linear", "aten.silu"} <= {case.text.split()[0] for case in lab.suite("b.yaml")}
    wait_for(lambda: not lab.processes())


def test_the_workflow_hunts_each_seed_once_and_tracks_what_it_found(lab):
    stacks = [lab.planted("old"), lab.planted("new", rules=["aten.silu off_by_one x.numel()"])]
    hunt = "{budget: 600, seeds: 2, ops: silu}"
    lab.with_workflow(f"series:\n  mine:\n    stacks: {stacks}\n    triage_budget: 0\n    hunt: {hunt}\n")
    env = {"PYTHONPATH": str(ROOT / "tests/planted/one_batch")}
    assert re.search(r"^broke +silu-wrong", lab.snakemake(env=env).stdout, re.MULTILINE)
    assert sorted(hunt.seed for hunt in stored(lab.folder)) == [0, 1]
    page = next(lab.root.glob("build/site/*/index.html")).read_text()
    assert "Found by hunting" in page and re.search(r"[1-9] broke", page) and broken_links(lab.root / "build") == []
    assert "aten.silu self=" in (lab.root / "build/asv/index.json").read_text()
    assert "Nothing to be done" in lab.snakemake(env=env).stderr


@pytest.mark.parametrize("found_as", ["float32", "bfloat16", "float64"])
def test_a_crash_of_the_float64_rerun_is_not_blamed_on_another_dtype(lab, monkeypatch, found_as):
    monkeypatch.chdir(lab.root)
    name = lab.planted("new", rules=["aten.silu segfault x.dtype == torch.float64 and x.numel() > 2"])
    case = parse_case(f"aten.silu self=8 dtype={found_as}")
    with Bench(lab.folder, Options()) as bench:
        trials, (target,) = Trials(bench, Budget(600)), bench.prepare(Catalog(lab.folder).resolve(name))
        (suspect,) = suspects(case, {target: trials.run(case, target, VETTED)}, [target])
        assert ("or its reference crashed" in suspect.seen.message) == (found_as != "float64")
        bug = confirm(trials, suspect, [target], 60, OwnErrors())
    assert (bug.smallest.case.text, bug.found_as) == ("aten.silu self=3 dtype=float64", case)
    assert explains(bug, suspect)


def test_after_an_own_error_in_reading_a_reply_each_case_still_gets_its_own_result(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    monkeypatch.setattr(tempfile, "tempdir", str(lab.root))
    name, fields, faults = lab.planted("new", "error=6"), Supervisor._fields, [KeyError("planted")]

    def broken_once(*arguments):
        if faults:
            raise faults.pop()
        return fields(*arguments)

    monkeypatch.setattr(Supervisor, "_fields", broken_once)
    cases, found, errors = [parse_case(linear(width)) for width in (5, 6)], {}, OwnErrors()
    with Bench(lab.folder, Options()) as bench:
        trials, (target,) = Trials(bench, Budget(600)), bench.prepare(Catalog(lab.folder).resolve(name))
        errors.run_batch(trials.bench, cases, lambda some: found.update(run_all(trials, some, target, VETTED)))
    assert [found[case].status for case in cases] == ["pass", "error"] and errors.cases


def test_an_index_into_an_empty_dimension_is_not_tried(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    texts = ["aten.index_add self=1x0 dim=1 index=1 source=1x1", "aten.index_add self=0x2 dim=1 index=1 source=0x1"]
    with Bench(lab.folder, Options()) as bench:
        trials, (target,) = Trials(bench, Budget(600)), bench.prepare(Catalog(lab.folder).resolve(NEWEST))
        results = [trials.run(parse_case(f"{text} pass=backward"), target, VETTED) for text in texts]
    assert [one.status for one in results] == ["skipped", "pass"]


def test_only_a_case_that_the_user_chose_gives_nan_to_a_solver(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    texts = [
        "aten.linalg_eigvals self=2x2 self.mean=nan",
        "aten.linalg_eigvals self=2x2",
        "aten.neg self=2 self.mean=nan",
    ]
    with Bench(lab.folder, Options()) as bench:
        trials, (target,) = Trials(bench, Budget(600)), bench.prepare(Catalog(lab.folder).resolve(NEWEST))
        assert [trials.run(parse_case(text), target, VETTED).status for text in texts] == ["skipped", "pass", "pass"]
    assert lab.run("aten.linalg_inv self=2x2 self.mean=nan", "-s", NEWEST, code=None)[0]["status"] == "pass"
