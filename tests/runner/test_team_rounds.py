"""Which workers get which rounds. Their processes are stood in for, and note what each was asked."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from standin import passing
from support import linear

from layerlab.cases.text import parse_case
from layerlab.runner import team_rounds
from layerlab.runner.members import Member
from layerlab.runner.team_rounds import Pairs, Round


class Side:
    run = timeout = None

    def __init__(self, name, processes):
        self.target, self.processes, self.parent, self.has_waiting_worker = name, processes, self, False

    def in_company(self, tasks, more, company):
        if not self.has_waiting_worker:
            self.process = SimpleNamespace(cold=more["cold"], prepared=[], spells=0)
            self.processes.append(self.process)
        if prepared := [str(task["job"]) for task in tasks if not task["timer"]]:
            assert more["cold"] == self.process.cold
            self.process.prepared += prepared
            self.process.spells += 1
        self.has_waiting_worker = more["stays"]
        return [passing(kernels=[], phase=task["timer"]) for task in tasks]


@pytest.fixture
def team(monkeypatch):
    monkeypatch.setattr(
        team_rounds, "new_result", lambda case, side, run, **more: SimpleNamespace(case=case, side=side, **more)
    )
    with ThreadPoolExecutor(1) as pool:

        def start(pairs):
            members, processes = [], []
            members += [Member(Side(name, processes), None, members) for _ in range(pairs) for name in ("old", "new")]
            return Pairs(members, pool), processes

        yield start


def cases(count):
    return [parse_case(linear(size)) for size in range(1, count + 1)]


@pytest.mark.parametrize("seed", range(12))
def test_every_round_is_taken_and_no_process_gets_a_case_twice(team, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(team_rounds, "CASES_PER_PAIR", draw.choice([2, 5, 100]))
    pairs, processes = team(draw.randint(2, 8))
    left = [Round(case, draw.random() < 0.3, draw.random() < 0.3) for case in cases(20)]
    for count in (3, 3, 4):
        results = list(pairs.run(dict.fromkeys(left, count)))
        for side in ("old", "new"):
            taken = [Round(one.case, one.cold, one.phase == "profiler") for one in results if one.side == side]
            assert Counter(taken) == dict.fromkeys(left, count)
        assert set(Counter((one.case, one.round) for one in results).values()) == {2}
        left = draw.sample(left, len(left) // 2)
    assert all(len(one.prepared) == len(set(one.prepared)) for one in processes)
    assert all(one.spells == 1 for one in processes if one.cold)


def test_later_rounds_start_no_process_while_a_pair_has_not_had_the_case(team):
    pairs, processes = team(8)
    suspects = [Round(case, False, False) for case in cases(20)]
    list(pairs.run(dict.fromkeys(suspects, 3)))
    list(pairs.run(dict.fromkeys(suspects[:5], 3)))
    assert len(processes) == 16


def test_each_stack_is_timed_first_in_some_round_of_a_case(team):
    results = list(team(8)[0].run({Round(case, False, False): 3 for case in cases(20)}))
    assert len({(one.case, one.side) for one in results[::2]}) == 40


def test_slow_first_calls_are_spread_over_the_pairs(team):
    pairs, processes = team(4)
    slow, quick = cases(20)[:4], cases(20)[4:]
    list(pairs.run({Round(case, False, False, 1 if case in slow else 0.01): 3 for case in [*quick, *slow]}))
    assert [sum(str(case.job) in one.prepared for case in slow) for one in processes] == [3] * 8
