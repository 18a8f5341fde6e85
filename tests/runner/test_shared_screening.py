"""Several workers check at once, time alone, and give the answers that one would."""

import json
import os
import random
import signal
from itertools import groupby

import pytest
import standin as rules
from support import linear, wait_for

from layerlab.lab import shared_screening
from layerlab.runner import leases, machine

CASES = [linear(size) for size in range(10, 22)]


def test_workers_check_at_once_and_none_runs_while_one_times(lab):
    stack = lab.planted("watched", rules=["linear logged True"])
    results = lab.run(*CASES, "-s", stack, "--workers", 2, **lab.with_cores(4))
    assert [result["case"] for result in results] == CASES
    assert all(one["checked"] == "full" and one["timing"]["device_samples"] for one in results)
    assert sum(one["workers"] == 2 for one in results) > len(CASES) / 2  # a disturbed timing is taken again alone

    calls = [tuple(line.split()) for line in (lab.root / "calls").read_text().splitlines()]
    spells = [call for call, _ in groupby(calls) if call[2] == "timing"]
    assert len(spells) == len(set(spells)) >= len(CASES)
    assert all(
        calls.index((worker, size, "checking")) < calls.index((worker, size, "timing")) for worker, size, _ in spells
    )


def test_a_fault_costs_only_its_own_case(lab):
    faults = {11: "segfault", 13: "wrong", 15: "hang", 17: "error", 19: "killed", 20: "parent_killed"}
    stack = lab.planted("faulty", *(f"{fault}={size}" for size, fault in faults.items()))
    results = lab.run(*CASES, "-s", stack, "--workers", 2, "--timeout", 2, code=1, **lab.with_cores(4))
    expected = {11: "crash", 13: "wrong", 15: "timeout", 17: "error", 19: "skipped", 20: "skipped"}
    assert [result["status"] for result in results] == [expected.get(size, "pass") for size in range(10, 22)]
    assert {(one.purpose, one.workers, one.fresh) for one in lab.results() if one.status == "crash"} == {
        ("screen", 2, False),
        ("repeat", 1, True),
    }
    assert not any(result.get("flaky") for result in results)


def test_on_a_card_only_what_others_cannot_cause_counts_against_a_case(lab):
    once = {11: "out_of_memory", 12: "ecc", 13: "wrong", 14: "segfault"}
    planted = [f"linear {fault} y.shape[-1] == {size} and first_time('{fault}')" for size, fault in once.items()]
    how = lab.with_cores(4, gpus=1)
    done = lab("run", *CASES, "-s", lab.planted("crowded", rules=planted), "--workers", 2, "--json", code=1, **how)
    results = list(map(json.loads, done.stdout.splitlines()))[-len(CASES) :]
    assert {one["case"]: one["status"] for one in results if one["status"] != "pass" and one["flaky"]} == {
        linear(13): "wrong",
        linear(14): "crash",
    }
    assert {one.case for one in lab.results() if one.failed} == {linear(13), linear(14)}
    (warning,) = (line for line in done.stderr.splitlines() if "beside other workers" in line)
    assert linear(12) in warning


def test_ctrl_c_ends_every_worker(lab):
    process = lab.start("run", *CASES, "-s", lab.planted("stuck", "hang=12"), "--workers", 2, **lab.with_cores(4))
    wait_for((lab.root / "hanging").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 130
    wait_for(lambda: not lab.processes(), seconds=20)


@pytest.fixture
def roomy(standin, monkeypatch):
    monkeypatch.setattr(leases, "physical_cores", lambda: dict.fromkeys("abcd", 0))
    monkeypatch.setattr(machine, "host_memory", lambda: 2**34)
    return standin


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_faults_gives_the_statuses_of_one_worker(roomy, monkeypatch, seed):
    monkeypatch.setattr(shared_screening, "CHECKING_SECONDS", 0.002)
    kinds = [None] * 6 + [rules.NAN, rules.UNSUPPORTED, rules.dying(), rules.dying(timed_out=True), rules.KILLED]
    drawn = random.Random(seed).choices([*kinds, rules.failing("out_of_memory"), rules.failing("error")], k=30)
    cases = [linear(size + 1) for size in range(len(drawn))]
    words = []
    for workers in (1, 3):
        stack = roomy.stack(f"with-{workers}", lambda call: drawn[call.width - 1])
        results = roomy.run(*cases, "-s", stack, "--workers", workers, code=1)
        words.append([(one["status"], one.get("flaky"), bool(one.get("timing"))) for one in results])
    assert words[0] == words[1]
    assert {one.workers for one in roomy.results() if one.stack == "with-3"} == {1, 3}


@pytest.mark.parametrize(
    ("cases", "memory", "workers"), [(40, 2**36, 4), (40, 2**33, 2), (12, 2**36, 3), (7, 2**36, 1)]
)
def test_cores_memory_and_cases_bound_the_workers(roomy, monkeypatch, cases, memory, workers):
    monkeypatch.setattr(machine, "host_memory", lambda: memory)
    results = roomy.run(*map(linear, range(1, cases + 1)), "-s", roomy.stack("one"), "--workers", 8, "--values-only")
    assert {(one["workers"], one["timing"]) for one in results} == {(workers, None)}


def test_a_process_is_replaced_after_its_share_of_cases_and_loses_none(roomy, monkeypatch):
    monkeypatch.setattr(shared_screening, "MAX_CASES_PER_WORKER", 2)
    results = roomy.run(*CASES, "-s", roomy.stack("one"), "--workers", 2)
    assert [(result["workers"], bool(result["timing"])) for result in results] == [(2, True)] * len(CASES)
    checks = [sum(task["check"] for asked in process for task in asked["tasks"]) for process in roomy.processes_started]
    assert checks == [2] * 6


def test_deterministic_cases_share_no_process_with_others(roomy):
    roomy.run(*CASES, *(f"{case} deterministic=true" for case in CASES), "-s", roomy.stack("one"), "--workers", 2)
    jobs = [[task["job"] for asked in process for task in asked["tasks"]] for process in roomy.processes_started]
    kinds = [{job["settings"]["deterministic"] for job in process} for process in jobs]
    assert kinds == [{False}, {False}, {True}]


def test_large_cases_and_those_that_tune_themselves_run_alone(roomy):
    apart = ["linear input=65536x4096 out_features=1", linear(1, "cudnn_benchmark=true"), linear(1, "threads=2")]
    results = roomy.run(*apart, *CASES, "-s", roomy.stack("one"), "--workers", 2)
    assert [one["workers"] for one in results] == [1] * len(apart) + [2] * len(CASES)


@pytest.mark.parametrize("timed", [rules.passing(kernels=["another"]), rules.passing(disturbed=["a neighbour"])])
def test_a_timing_of_other_kernels_or_a_disturbed_one_is_taken_again_with_its_check(roomy, timed):
    stack = roomy.stack("moody", lambda call: timed if (call.width, call.number) == (10, 1) else None)
    first, *others = roomy.run(*CASES, "-s", stack, "--workers", 2)
    assert (first["workers"], first["kernels"], first["timing"]["disturbed"]) == (1, [], [])
    assert {one["workers"] for one in others} == {2}


def test_a_card_that_admits_one_process_gets_one_worker(roomy, monkeypatch):
    def ask(parent, request, usual=rules._Parent.ask):
        is_shared = request.get("sharing", 1) > 1
        return iter([{"no_device": "all CUDA-capable devices are busy"}]) if is_shared else usual(parent, request)

    monkeypatch.setattr(rules._Parent, "ask", ask)
    done = roomy("run", *CASES, "-s", roomy.stack("one"), "--workers", 2)
    assert "are busy. Going on with one worker" in done.stderr
    assert [(one.status, one.workers) for one in roomy.results()] == [("pass", 1)] * len(CASES)


def test_a_card_gets_several_workers_unasked_and_they_confirm_a_slowdown(lab):
    old, new = lab.planted("old"), lab.planted("new", *(f"slow={size}" for size in range(10, 16)))
    options = ["--format", "json", "--threshold", "device_time=5x"]
    done = lab("compare", old, new, *CASES, *options, code=1, **lab.with_cores(4, gpus=1))
    findings = json.loads(done.stdout)["findings"]
    assert {one["case"] for one in findings if one["verdict"] == "slower"} == set(CASES[:6])
    assert {("screen", 4), ("round", 4)} <= {(one.purpose, one.workers) for one in lab.results()}
