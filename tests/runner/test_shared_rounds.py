"""Which of the pool's warm workers get which rounds. The stand-in notes what each of its processes was asked."""

import contextlib
import random
from collections import Counter

import pytest
from support import linear

from layerlab.cases.text import parse_case
from layerlab.lab import shared_rounds
from layerlab.lab.bench import Bench, Options
from layerlab.lab.shared_rounds import run_rounds
from layerlab.runner import leases, machine
from layerlab.stacks.catalog import Catalog

CASES = [parse_case(linear(size)) for size in range(1, 21)]


@pytest.fixture
def with_pairs(standin, monkeypatch):
    """Starts that many pairs, and returns a function that runs rounds in them."""
    monkeypatch.setattr(leases, "physical_cores", lambda: dict.fromkeys("abcdefgh", 0))
    monkeypatch.setattr(machine, "host_memory", lambda: 2**40)
    names = [standin.stack(name) for name in ("old", "new")]
    with contextlib.ExitStack() as cleanup:

        def start(pairs):
            bench = cleanup.enter_context(Bench(standin.folder, Options(workers=pairs)))
            targets = bench.prepare([Catalog(standin.folder).resolve(name)[0] for name in names])
            cleanup.enter_context(bench.reserve(targets, CASES, shared=True))

            def run(wanted, cold=False, profiled=()):
                with bench.pool.warm_workers(targets, pairs) as workers:
                    return list(run_rounds(bench.pool, workers, wanted, cold, profiled))

            return run

        yield start


def first_calls(process):
    """The widths of the cases in each request that made first calls."""
    prepared = ([task for task in request["tasks"] if not task["timer"]] for request in process)
    return [[task["job"]["layers"][0]["outputs"]["output"][-1] for task in tasks] for tasks in prepared if tasks]


@pytest.mark.parametrize("seed", range(12))
def test_every_round_is_taken_and_no_process_gets_a_case_twice(standin, with_pairs, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(shared_rounds, "CASES_PER_BATCH", draw.choice([2, 5, 100]))
    run = with_pairs(draw.randint(2, 8))
    left, profiled = CASES, draw.sample(CASES, 6)
    timers = {str(case.job): "profiler" if case in profiled else "any" for case in CASES}
    for count in (3, 3, 3, 4):
        cold = draw.random() < 0.3
        results = run(dict.fromkeys(left, count), cold, profiled)
        for stack in ("old", "new"):
            taken = Counter((result.case, result.cold) for result in results if result.stack == stack)
            assert taken == {(case.text, cold): count for case in left}
        assert set(Counter((result.case, result.round) for result in results).values()) == {2}
        left = draw.sample(left, len(left) // 2)
    for process in standin.processes_started:
        widths = [width for batch in first_calls(process) for width in batch]
        assert len(widths) == len(set(widths))
        assert {request["cold"] for request in process} == {process[0]["cold"]}
        assert len(first_calls(process)) == 1 or not process[0]["cold"]
        assert all(task["timer"] in (None, timers[str(task["job"])]) for asked in process for task in asked["tasks"])


def test_later_rounds_start_no_process_while_a_pair_has_not_had_the_case(standin, with_pairs):
    run = with_pairs(8)
    run(dict.fromkeys(CASES, 3))
    run(dict.fromkeys(CASES[:5], 3))
    assert len(standin.processes_started) == 16


def test_each_stack_is_timed_first_in_some_round_of_a_case(with_pairs):
    results = with_pairs(8)(dict.fromkeys(CASES, 3))
    assert len({(result.case, result.stack) for result in results[::2]}) == 40


def test_the_rounds_are_spread_evenly_over_the_pairs(standin, with_pairs):
    with_pairs(4)(dict.fromkeys(CASES, 3))
    assert [len(first_calls(process)[0]) for process in standin.processes_started] == [15] * 8
