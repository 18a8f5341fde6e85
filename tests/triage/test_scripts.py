"""Repro scripts of every op, run by real torch: they compute what the worker does, and their reference agrees."""

import random

import pytest
from invented import result
from random_cases import GENERATORS, suspected_bug, valid_cases
from support import in_stack, run_repro

from layerlab.cases.symptom import WrongValues
from layerlab.cases.text import parse_case
from layerlab.results.records import Machine
from layerlab.triage.bundle import repro
from layerlab.triage.bundle.repro import Subject
from layerlab.verdicts.metrics import METRICS

CPU = Machine(cpu="a CPU")
CHAINS = [
    "conv2d input=2x3x9x9 out_channels=4 kernel_size=3 | batch_norm | relu | conv2d out_channels=2 kernel_size=1",
    "gru input=4x2x3 hidden_size=5 | linear out_features=2",
    "linear input=4x8 out_features=3 input.strides=20,2 input.offset=3 weight.offset=1 input.mean=2 seed=7",
    "conv2d input=2x3x5x5 out_channels=4 kernel_size=3 layout=channels_last onednn=false deterministic=true",
    "sdpa query=2x2x5x4 key=2x2x6x4 mask=padding:2 mask.dtype=float64 sdpa_backend=math",
]


def checks(case):
    """A script for each of a few outputs and gradients, as if that one had been wrong."""
    for index, layer in enumerate(case.job["layers"]):
        gradients = [f"grad_{name}" for name, spec in layer["tensors"].items() if spec["requires_grad"]]
        flowing = [f"grad_{layer['input']}"] * (index > 0)
        for tensor in dict.fromkeys(["output", list(layer["outputs"])[-1], *flowing, *gradients[:1], *gradients[-1:]]):
            name = f"layer {index + 1} {tensor}" if len(case.layers) > 1 else tensor
            figures = {"count": 1, "of": 1, "not_finite": 0, "bounds": [], "index": [], "seen": "1", "expected": "2"}
            wrong = WrongValues(tensor=name, tolerance=1e-5, nearby_error=1, **figures)
            seen = result("wrong", machine=CPU, checked="full", wrong=[wrong])
            text = repro.short(Subject(case, seen, "", wrong)).text
            yield {"job": case.job, "text": text, "layer": index, "tensor": tensor}


def is_fully_checked(case):
    args, keys = case.job["layers"][0]["args"], case.layers[0].given
    is_random = args.get("dropout") or args.get("dropout_p")
    may_be_partial = keys.get("mask") or keys.get("scale_factor") or case.layers[0].op.name == "ctc_loss"
    return not (is_random or may_be_partial or suspected_bug(case, "cpu"))


def assert_ok(requests, **options):
    outcomes = in_stack("scripts.py", requests, **options)
    failed = [f"{outcome}\n{one['text']}" for one, outcome in zip(requests, outcomes, strict=True) if outcome != "ok"]
    assert not failed, f"{len(failed)} of {len(requests)}:\n" + "\n".join(failed[:2])


@pytest.mark.real
def test_a_script_checks_the_very_values_that_the_worker_got():
    rng, settings = random.Random(0), {"dtype": ["float64"], "pass": ["backward"]}
    cases = [case for op in GENERATORS for case in valid_cases(rng, op, 5, **settings) if is_fully_checked(case)]
    others = ["ctc_loss input=9x2x5 target_lengths=2", "interpolate input=1x2x5x4 scale_factor=2.5 mode=bicubic"]
    cases += [parse_case(f"{text} dtype=float64 pass=backward") for text in CHAINS + others]
    assert {case.layers[0].op.name for case in cases} == set(GENERATORS)
    assert_ok([request for case in cases for request in checks(case)])


@pytest.mark.real
@pytest.mark.parametrize("stack", ["torch-cpu-2.0.0", "torch-cpu-2.13.0"])
def test_every_kind_of_script_passes_on_a_healthy_release(stack):
    requests = []
    for text in [*CHAINS[:4], "linear input=4x8 out_features=3 autocast=bfloat16 | layer_norm"]:
        case, seen = parse_case(f"{text} pass=backward"), result("crash", machine=CPU)
        metrics = [None, *(METRICS[name] for name in ("device_time", "memory", "first_call_time"))]
        for metric in metrics if "autocast" not in text or stack.endswith("13.0") else ():
            script = repro.shortest(Subject(case, seen, "", metric=metric))
            requests.append({"job": case.job, "text": script.text, "layer": 0, "tensor": None})
    assert_ok(requests, stack=stack)


def test_a_script_holds_only_what_its_case_needs():
    case = parse_case("conv2d input=1x2x5x5 out_channels=2 kernel_size=3")
    text = repro.shortest(Subject(case, result("crash", machine=CPU), "")).text
    assert len(text.splitlines()) < 30
    assert "F.pad" not in text and "layerlab" not in text


def test_the_script_that_takes_the_worker_along_shows_wrong_values_and_too_much_memory(lab):
    case = parse_case("interpolate input=2x8x400 scale_factor=1.5 mode=linear dtype=bfloat16")
    seen = result("wrong", machine=CPU, time_limit=60)
    for stack, subject, said in (
        ("torch-cpu-2.0.0", Subject(case, seen, ""), "BUG: output: "),
        ("torch-cpu-2.1.2", Subject(case, seen, ""), ""),
        ("torch-cpu-2.1.2", Subject(case, seen, "", metric=METRICS["memory"], limit=100), "bytes is over 100"),
    ):
        script = repro.whole(subject)
        for name, text in {"repro.py": script.text, **script.files}.items():
            lab.write(name, text)
        done = run_repro({"bundle": lab.root}, stack)
        assert done.returncode == bool(said) and said in done.stderr
