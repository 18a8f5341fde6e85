"""The real TensorRT-RTX builder, which needs no GPU."""

import json
import random
import signal
from pathlib import Path

import onnx
import pytest
from onnx_models import model
from random_cases import valid_cases
from support import ROOT, in_stack, linear, python_of, run_repro

from layerlab.cases.ops import OPS
from layerlab.cases.suite import load_cases
from layerlab.cases.text import parse_case
from layerlab.util.folder import Folder

pytestmark = pytest.mark.system

OLD, NEW = "tensorrt-rtx-1.4", "tensorrt-rtx-1.7"
ASYMMETRIC = (
    "conv3d input=1x1x64x64x64 out_channels=2 kernel_size=3 padding=1 backend=tensorrt workspace=8GiB"
    " | conv3d out_channels=2 kernel_size=3 stride=2 post_padding=1"
)
SMALL = f"onnx path={ROOT}/benchmarks/small.onnx shapes=image:2x3x16x16,shift:2x8x1x1"
TAKEN = [name for name, op in OPS.items() if "tensorrt" in op.libraries]


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def interpreted(cases, damage=0, timer=None, stack=NEW):
    request = {"jobs": [case.job for case in cases], "damage": damage, "timer": timer}
    return in_stack("interpreted_engine.py", request, stack)


def test_a_build_that_cannot_be_run_is_said_to_be_just_that(lab):
    results = lab.run(ASYMMETRIC, SMALL, "-s", OLD, "-s", NEW, code=3)
    assert [result["versions"]["tensorrt-rtx"] for result in results] == ["1.4.0", "1.7.1"] * 2
    for result in results:
        assert (result["status"], result["checked"], result["timing"]) == ("skipped", "none", None)
        assert result["message"].startswith("built, but not run")
        build = result["build"]
        assert build["passed"] and build["seconds"] > 0 and build["engine_bytes"] > 1000 and build["tactics"]
        assert "Engine generation completed" in result["log"]
    assert lab.compare(OLD, NEW, ASYMMETRIC, code=3)["summary"]["only_built"] == 1


def test_the_stack_s_torch_cases_do_not_fall_back_to_the_cpu(lab):
    (result,) = lab.run(linear(5), "-s", NEW, code=3)
    assert "give --device cpu" in result["message"]
    assert lab.run(linear(5), "-s", NEW, "--device", "cpu")[0]["status"] == "pass"


def test_triage_of_a_failed_build_gives_a_script_for_the_builder(lab):
    outcome = lab.triage(f"{ASYMMETRIC} compute_capability=7.5", OLD, NEW)
    assert (outcome["blame"], outcome["library"]) == ("limit", "tensorrt-rtx")
    assert " | " not in outcome["minimal"] and "compute_capability=7.5" in outcome["matters"]
    assert outcome["workarounds"] == [] and any("dtype=float16 it builds" in note for note in outcome["notes"])
    assert "FP32 3D convolution is not supported" in run_repro(outcome, NEW).stderr
    assert run_repro(outcome, OLD).returncode == 0
    assert sorted(path.name for path in Path(outcome["bundle"]).iterdir()) == ["issue.md", "pins", "repro.py"]


def test_triage_does_not_call_a_build_a_pass(lab):
    assert "no engine could be run" in lab.triage(linear(5, "backend=tensorrt"), NEW, code=3)["evidence"]


def test_a_model_is_reduced_to_its_node_and_then_to_a_layer(lab):
    outcome = lab.triage(SMALL, lab.planted("faulty", "segfault=4", python=python_of(NEW)), NEW)
    assert outcome["reduction"]["nodes"] == ["Conv features"]
    assert outcome["minimal"].startswith("conv2d input=1x1x") and "backend=tensorrt" in outcome["minimal"]
    assert [proof["exit_status"] for proof in outcome["proofs"]] == [-signal.SIGSEGV, 0]
    assert [node.op_type for node in onnx.load(Path(outcome["bundle"]) / "model/reduced.onnx").graph.node] == ["Conv"]
    assert not any(str(ROOT) in (Path(outcome["bundle"]) / name).read_text() for name in ("issue.md", "repro.py"))


def test_a_model_that_the_parser_refuses_is_reduced_to_the_first_such_node(lab):
    nodes = "a = Relu (x) b = Neg (a) c = custom.Odd (b) d = Relu (c) y = custom.Odd (d)"
    onnx.save(model(f"odd (float[2] x) => (float[2] y) {{ {nodes} }}"), lab.root / "odd.onnx")
    outcome = lab.triage("onnx path=odd.onnx", NEW)
    assert outcome["reduction"]["nodes"] == ["Odd c"] and outcome["proofs"][0]["as_expected"]


def test_a_release_that_no_longer_builds_for_turing_broke(lab):
    (finding,) = lab.compare(OLD, NEW, f"{ASYMMETRIC} compute_capability=7.5", code=1)["findings"]
    assert (finding["verdict"], finding["new_status"]) == ("broke", "unsupported")
    assert "FP32 3D convolution is not supported" in finding["evidence"]


def test_a_crash_while_building_and_then_a_good_build_is_fixed_on_the_site_and_in_asv(lab):
    stacks = [lab.planted("crashing", "segfault=6", python=python_of(OLD)), NEW]
    lab.with_workflow(f"series:\n  builds:\n    when: asked\n    stacks: {stacks}\n    suites: suite.yaml\n")
    lab.write("suite.yaml", f"- {linear(6, 'backend=tensorrt')}\n")
    assert f"fixed between crashing and {NEW}" in lab.snakemake(env={"LAYERLAB_SERIES": "builds"}).stdout

    crash = lab.results()[0]
    assert (crash.status, crash.phase, crash.build.passed) == ("crash", "build", False)
    assert "Engine generation completed" in crash.log
    page = next(lab.root.glob("build/site/*/index.html")).read_text()
    assert '<span class="word built">built</span>' in page and "1 only built, not run" in page
    assert 'class="word pass"' not in page
    index = json.loads((lab.root / "build/asv/index.json").read_text())
    graphs = {
        index["benchmarks"][path.stem]["pretty_name"].partition(":")[0]: [y for _, y in json.loads(path.read_text())]
        for path in (lab.root / "build/asv/graphs").glob("branch-builds/*/linear.*.json")
    }
    assert graphs.keys() == {"build pass/fail", "build time"}
    assert graphs["build pass/fail"] == [1, 0] and graphs["build time"][-1] > 0


def test_what_the_builder_or_the_parser_refuses_carries_their_words(lab):
    onnx.save(model("odd (float[2] x) => (float[2] y) { y = custom.Odd (x) }"), lab.root / "odd.onnx")
    cases = ("onnx path=odd.onnx", f"{ASYMMETRIC.replace('8GiB', '1KiB')}", f"{ASYMMETRIC} compute_capability=9.0")
    unparsed, cramped, hopper = lab.run(*cases, "-s", NEW, code=1)
    assert "could not parse the model" in unparsed["message"] and "Odd" in unparsed["message"]
    assert (cramped["status"], cramped["phase"], cramped["build"]["passed"]) == ("out_of_memory", "build", False)
    assert "has no compute capability 9.0" in hopper["message"]


@pytest.mark.parametrize("stack", [OLD, NEW])
def test_the_networks_that_we_build_compute_what_the_reference_does(stack):
    rng, settings = random.Random(2), {"backend": ["tensorrt"], "dtype": ["float32", "float16"]}
    cases = [case for op in TAKEN for case in valid_cases(rng, op, 10, **settings)]
    cases += [case for case in load_cases(["tensorrt"], Folder(ROOT)) if case.setting("dtype") != "bfloat16"]
    outcomes = dict(zip((case.text for case in cases), interpreted(cases, stack=stack), strict=True))
    failed = {text: found for text, found in outcomes.items() if found["status"] != "pass"}
    assert {text: found["message"] for text, found in failed.items() if found["status"] != "unsupported"} == {}
    uneven = [text for text, found in failed.items() if "output_size must divide" in found["message"]]
    assert len(failed) - len(uneven) < 0.1 * len(cases)
    assert {text.split()[0] for text in outcomes.keys() - failed.keys()} == {*TAKEN, "onnx"}


def test_an_engine_s_output_is_checked_and_timed():
    chain = "conv2d input=2x4x9x9 out_channels=4 kernel_size=3 | relu | max_pool2d kernel_size=2 backend=tensorrt"
    cases = [parse_case(text) for text in (chain, SMALL, f"{SMALL} tolerance=0.2")]
    *wrong, tolerated = interpreted(cases, damage=0.1, timer="any")
    assert [(found["status"], found["wrong"][0]["count"]) for found in wrong] == [("wrong", 1)] * 2
    assert (tolerated["status"], tolerated["checked"], tolerated["backend"]) == ("pass", "full", "tensorrt")
    assert tolerated["timing"]["device_samples"]
