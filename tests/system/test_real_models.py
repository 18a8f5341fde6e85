"""Real models, two of them with their published weights, against a count that the recorder has no part in."""

import json
from collections import Counter

import pytest
from support import NEWEST, ROOT

pytestmark = pytest.mark.system

# From the architectures: they must agree with torch's profiler too.
CALLS = {
    "resnet18": {"conv2d": 20, "batch_norm": 20, "linear": 1},
    "whisper": {"conv1d": 2, "linear": 4 * 6 + 4 * 10 + 1, "layer_norm": 4 * 2 + 4 * 3 + 2, "sdpa": 4 + 4 * 2},
    "gpt2": {"linear": 2 * (12 * 4 + 1), "layer_norm": 2 * (12 * 2 + 1), "sdpa": 2 * 12},
}


def imported(lab, model, seed=0):
    lab(
        "import",
        "script",
        ROOT / "tests/programs/zoo.py",
        "--layers-only",
        "--in-place",  # it writes its own count of the calls
        "-s",
        "model-zoo",
        "-o",
        "suite.yaml",
        "--",
        model,
        seed,
    )
    return lab.suite()


@pytest.mark.parametrize("model", CALLS)
def test_every_call_is_accounted_for_and_passes(lab, model):
    cases, calls = imported(lab, model), Counter()
    for case in cases:
        calls[case.layers[0].op.name] += sum(case.uses.values())
    del calls["relu"], calls["max_pool2d"], calls["adaptive_avg_pool2d"]
    assert calls == json.loads((lab.root / "counted.json").read_text()) == CALLS[model]
    assert {result["status"] for result in lab.run("suite.yaml", "-s", NEWEST, "--values-only")} == {"pass"}
    if model == "resnet18":
        assert all(case.settings.keys() >= {"autocast", "pass"} for case in cases)
        assert imported(lab, model, seed=1) == cases  # from other random weights and data


def test_a_shipped_suite_is_what_its_command_makes(lab):
    lab("import", "script", ROOT / "tools/zoo.py", "--layers-only", "-s", "model-zoo", "-o", "suite.yaml", "--", "unet")
    assert [(case, case.uses) for case in lab.suite()] == [(case, case.uses) for case in lab.suite("unet")]


def test_generating_from_a_padded_batch_gives_no_culprit(lab):
    (result,) = lab.run(ROOT / "tests/programs/generate.py", "-s", "model-zoo")
    assert result["coverage"] > 0.95 and result["program"]["timed_by"] == "module"
