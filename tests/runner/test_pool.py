"""The pool's two promises: a job that asks for the device alone gets it, and so does a fresh worker."""

import random
import threading

import pytest
from support import linear

from layerlab.cases.text import parse_case
from layerlab.lab.bench import Bench, Options
from layerlab.runner import leases, machine, pool
from layerlab.runner.supervisor import Experiment
from layerlab.stacks.catalog import Catalog

CASE = parse_case(linear(1))


@pytest.fixture
def bench(standin, monkeypatch):
    monkeypatch.setattr(leases, "physical_cores", lambda: {name: core for core, name in enumerate("abcd")})
    monkeypatch.setattr(machine, "host_memory", lambda: 2**40)
    with Bench(standin.folder, Options(workers=3)) as bench:
        bench.prepare([Catalog(standin.folder).resolve(name)[0] for name in standin.series(None, None, None)])
        yield bench


@pytest.mark.parametrize("seed", range(3))
def test_jobs_overlap_but_never_with_one_that_asks_to_be_alone(bench, monkeypatch, seed):
    """A job ends only once the pool waits for it, so any overlap that the pool allows does happen."""
    running, may_end, real_wait = {}, [], pool.wait

    def end_jobs(futures):
        for event in may_end:
            event.set()
        return real_wait(futures)

    def job(number, alone, started, ended):
        running[number] = alone
        started.set()
        ended.wait()
        del running[number]

    monkeypatch.setattr(pool, "wait", end_jobs)
    seen = []
    for number, alone in enumerate(random.Random(seed).choices([False, False, True], k=40)):
        started, ended = threading.Event(), threading.Event()
        bench.pool.submit(lambda given=(number, alone, started, ended): job(*given), alone)
        may_end.append(ended)
        started.wait()
        seen.append(list(running.values()))
    end_jobs([])
    assert [True] in seen and [False, False] in seen
    assert all(jobs == [True] for jobs in seen if any(jobs))


def test_warm_workers_stay_until_a_fresh_one_needs_the_device(bench, standin):
    target = bench.targets["v0"]
    with bench.reserve([target], [CASE], shared=True):
        for _ in range(2):
            with bench.pool.warm_workers([target], 3) as workers:
                assert [worker.prepare([CASE], check=True)[0].workers for worker in workers] == [3] * 3
        assert len(standin.processes_started) == 3 and all(worker.is_alive for worker in workers)
        (result,) = bench.fresh_worker(target).try_out([CASE], Experiment())
        assert not any(worker.is_alive for worker in workers)
    assert (result.fresh, result.workers, len(standin.processes_started)) == (True, 1, 4)


def test_jobs_on_a_reserved_device_get_their_own_cores_and_know_whether_they_share_it(bench, standin):
    target = bench.targets["v0"]

    def trial(slot):
        view = bench.in_slot(slot)
        with view.reserve([target], [CASE]):
            view.fresh_worker(target).try_out([CASE], Experiment())

    with bench.reserve_for_jobs([target]):
        for slot, alone in ((0, False), (1, False), (2, True)):
            bench.pool.submit(lambda slot=slot: trial(slot), alone).result()
    asked = [(request["cores"], request["sharing"]) for (request,) in standin.processes_started]
    assert asked == [([0], 3), ([1], 3), ([2], 1)]


def test_only_two_stacks_keep_a_parent_in_every_slot(bench, standin):
    targets = list(bench.targets.values())
    with bench.reserve(targets, [CASE], shared=True):
        for target in targets:
            with bench.pool.warm_workers([target], 3):
                pass
    assert standin.open_parents == {"v0": 1, "v1": 3, "v2": 3}
