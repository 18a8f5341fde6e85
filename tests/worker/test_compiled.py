"""torch.compile on real releases."""

import pytest
from support import CUDA_PYTHON, NEWEST, needs_gpu, python_of

CHAIN = "conv2d input=2x8x12x12 out_channels=8 kernel_size=3 | batch_norm | relu pass=backward compile=true"
LATEST = pytest.param("torch-cpu-2.14.1", marks=pytest.mark.slow)


@pytest.mark.parametrize("stack", ["torch-cpu-2.4.1", LATEST, pytest.param(CUDA_PYTHON, marks=needs_gpu, id="gpu")])
def test_a_compiled_chain_passes_and_is_proven_to_have_compiled(lab, stack):
    (result,) = lab.run(CHAIN, "-s", stack, "--timeout", 300)
    assert (result["status"], result["checked"], result["backend"]) == ("pass", "full", "inductor")
    assert result["build"]["graphs"] == 1 and result["build_time"] > 0


@pytest.mark.parametrize("python", [None, pytest.param(CUDA_PYTHON, marks=needs_gpu)], ids=["cpu", "cuda"])
def test_a_compiled_chain_with_dropout_is_checked_in_full_as_it_was_compiled(lab, python):
    stack = lab.planted("new", python=python, variables={"PLANTED_INDUCTOR": "1"})
    chains = (f"dropout input=64x65 p=0.3 | {last} pass=backward compile=true" for last in ("silu", "relu"))
    healthy, spoiled = lab.run(*chains, "-s", stack, "--timeout", 300, code=1)
    assert (healthy["status"], healthy["checked"], spoiled["status"]) == ("pass", "full", "wrong")


def test_a_fallback_to_eager_never_passes_and_a_missing_compiler_is_skipped(lab):
    lab.planted("disabled", variables={"TORCHDYNAMO_DISABLE": "1"})
    lab.planted("bare", variables={"CXX": "/no/such/compiler"})
    disabled, bare = lab.run("aten.silu self=64 compile=true", "-s", "disabled", "-s", "bare", code=1)
    assert disabled["status"] == "unsupported" and "compiled nothing" in disabled["message"]
    assert bare["status"] == "skipped" and "Install g++" in bare["message"]


@pytest.mark.parametrize("device", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=needs_gpu)])
def test_a_fault_in_inductor_alone_is_blamed_on_inductor(lab, device):
    python = CUDA_PYTHON if device == "cuda" else python_of(NEWEST)
    lab.planted("new", python=python, variables={"PLANTED_INDUCTOR": "1"})
    outcome = lab.triage("relu input=2 compile=true", "new")
    assert (outcome["blame"], outcome["library"]) == ("library", "inductor")
    assert "compile_backend=aot_eager" in [one["change"] for one in outcome["workarounds"]]
    assert "dynamic=true" in outcome["did_not_help"]
    assert [proof["exit_status"] for proof in outcome["proofs"]] == [1]
