"""Real Snakemake and real workers, scheduled over dummy cards."""

from itertools import pairwise

import pytest
from support import assert_sides_share_cards, linear

from layerlab.runner import gpus, leases
from layerlab.workflow.steps import Steps


@pytest.mark.skipif(len(leases.physical_cores()) < 2, reason="two jobs need two cores")
def test_shards_spread_over_the_visible_cards_and_both_sides_share_one(lab):
    stacks = [lab.planted("old"), lab.planted("new", "slow=12")]
    lab.with_workflow(f"series:\n  mine: {{stacks: {stacks}, suites: mine, when: gpu, triage_budget: 0}}")
    lab.write("benchmarks/mine.yaml", str([linear(size) for size in range(10, 14)]))
    lab.snakemake(env=lab.dummy_gpus(4) | {"CUDA_VISIBLE_DEVICES": "3,1"})

    results = lab.results()
    assert_sides_share_cards(results)
    assert {result.card.uuid for result in results if result.purpose == "screen"} == {"GPU-1", "GPU-3"}
    for card in ("GPU-1", "GPU-3"):
        spans = sorted((r.started, r.started + sum(r.seconds.values())) for r in results if r.card.uuid == card)
        assert all(end <= start + 0.01 for (_, end), (start, _) in pairwise(spans))


def test_a_side_from_another_card_is_measured_again_beside_the_first(lab):
    old, new, env = lab.planted("old"), lab.planted("new", "error=99"), lab.dummy_gpus(2)
    lab.run(linear(5), "-s", old, env=env | {"CUDA_VISIBLE_DEVICES": "0"})
    lab.compare(old, new, linear(5), code=None, env=env | {"CUDA_VISIBLE_DEVICES": "1"})
    assert lab.results()[0].card.uuid == "GPU-0"
    rounds = [result for result in lab.results() if result.round]
    assert len(rounds) >= 6 and {result.card.uuid for result in rounds} == {"GPU-1"}


@pytest.mark.parametrize(
    ("cards", "cases", "more", "shards"),
    [
        ("", 501, "", 2),
        ("AAAA", 3, "", 3),
        ("AAAA", 501, "", 4),
        ("AAAA", 501, "shard_size: 100", 8),
        ("AAAA", 501, "device: cpu", 2),
        ("ABA", 10, "", 2),
    ],
)
def test_each_card_of_the_first_kind_gets_as_many_shards(lab, monkeypatch, cards, cases, more, shards):
    dummies = [gpus.Gpu(f"GPU-{index}", kind, "1", None, None, None, None) for index, kind in enumerate(cards)]
    monkeypatch.setattr(gpus, "visible", lambda wanted=None: dummies)
    lab.write("lab.yaml", f"series:\n  cudnn: {{suites: mine, {more}}}")
    lab.write("benchmarks/mine.yaml", str([linear(size + 1) for size in range(cases)]))
    assert len(Steps(lab.folder).shard_markers("cudnn")) == shards
