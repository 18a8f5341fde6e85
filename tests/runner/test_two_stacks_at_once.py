"""On a GPU, two stacks' workers check at once. Neither stack's timings or faults may touch the other's."""

import json
import random
from itertools import groupby

import pytest
import standin as rules
from support import linear

from layerlab.lab import screening, shared_screening
from layerlab.runner import leases, machine
from layerlab.runner.capacity import Capacity

CASES = [linear(size) for size in range(10, 22)]


def test_both_stacks_check_before_either_times_and_nothing_runs_beside_a_timing(lab):
    stacks = [lab.planted(name, rules=["linear logged True"], variables={"NAME": name}) for name in ("old", "new")]
    lab.run(*CASES, *rules.on(stacks), **lab.with_cores(4, gpus=1))
    calls = [tuple(line.split()) for line in (lab.root / "calls").read_text().splitlines()]
    first_timing = [what for _, _, what in calls].index("timing")
    assert len({worker for worker, _, _ in calls[:first_timing]}) == 4
    spells = [call for call, _ in groupby(calls) if call[2] == "timing"]
    assert len(spells) == len(set(spells)) >= 2 * len(CASES)


def test_a_fault_counts_only_against_its_own_stack(lab):
    old = lab.planted("old", "segfault=11")
    new = lab.planted("new", "wrong=13", "segfault=15", rules=["linear ecc y.shape[-1] == 17 and first_time('ecc')"])
    options = ["--values-only", "--format", "json"]
    done = lab("compare", old, new, *CASES, *options, code=1, **lab.with_cores(4, gpus=1))
    changed = {one["case"]: one["verdict"] for one in json.loads(done.stdout)["findings"] if one["verdict"] != "same"}
    assert changed == {linear(11): "fixed", linear(13): "broke", linear(15): "broke"}
    assert {one.workers for one in lab.results() if one.failed and one.purpose == "screen"} == {4}
    assert [(one.stack, one.case) for one in lab.results() if one.warnings] == [("new", linear(17))]


@pytest.mark.parametrize(
    ("cores", "processes", "on_gpu", "stacks"),
    [
        ([[0, 1], [2, 3]], 4, True, 2),
        ([[0, 1], [2, 3]], 3, True, 1),
        ([[0], [1]], 4, True, 2),
        ([[0, 1]], 4, True, 1),
        ([[0, 1], [2, 3]], 4, False, 1),
    ],
)
def test_it_takes_a_gpu_and_memory_for_both(cores, processes, on_gpu, stacks):
    assert screening._stacks_at_once(Capacity(cores, 2**40, processes), on_gpu) == stacks


@pytest.fixture
def paired(standin, monkeypatch):
    monkeypatch.setattr(leases, "physical_cores", lambda: dict.fromkeys("abcd", 0))
    monkeypatch.setattr(machine, "host_memory", lambda: 2**36)
    monkeypatch.setattr(screening, "_stacks_at_once", lambda capacity, on_gpu: 2)
    return standin


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_faults_and_stored_results_gives_the_statuses_of_one_worker(paired, monkeypatch, seed):
    monkeypatch.setattr(shared_screening, "CHECKING_SECONDS", 0.002)
    draw, cases = random.Random(seed), [linear(size + 1) for size in range(20)]
    kinds = [None] * 8 + [rules.NAN, rules.dying(), rules.dying(timed_out=True), rules.failing("out_of_memory")]
    drawn = [draw.choices(kinds, k=len(cases)) for _ in range(3)]
    stored, words = draw.sample(cases, draw.choice([1, 10, 19])), []
    for workers in (1, 3):
        stacks = [
            paired.stack(f"v{number}-with-{workers}", lambda call, own=own: own[call.width - 1])
            for number, own in enumerate(drawn)
        ]
        paired.run(*stored, "-s", stacks[seed % 3], code=None)
        results = paired.run(*cases, *rules.on(stacks), "--workers", workers, code=1)
        words.append([(one["case"], one["status"], one.get("flaky"), bool(one.get("timing"))) for one in results])
    assert words[0] == words[1]
    assert 6 in {one.workers for one in paired.results()}


def test_a_stack_that_cannot_use_the_card_does_not_cost_the_other_its_results(paired, monkeypatch):
    def ask(parent, request, usual=rules._Parent.ask):
        is_refused = parent.stack.name == "old" and request["do"] == "run"
        return iter([{"no_device": "the driver is too old"}]) if is_refused else usual(parent, request)

    monkeypatch.setattr(rules._Parent, "ask", ask)
    done = paired("run", *CASES, *rules.on([paired.stack("old"), paired.stack("new")]), "--workers", 2, code=None)
    assert done.returncode and "old: it cannot use the GPU: the driver is too old" in done.stderr
    assert [(one.stack, one.status) for one in paired.results()] == [("new", "pass")] * len(CASES)
