"""What a real program runs between its layers."""

import pytest
from support import CUDA_PYTHON, NEWEST, ROOT, SEEDED, needs_gpu

LLAMA = ROOT / "tools/llama.py"


@pytest.mark.parametrize(
    ("stack", "size"), [(NEWEST, (64, 16)), pytest.param(CUDA_PYTHON, (1024, 512), marks=needs_gpu, id="gpu")]
)
def test_a_llama_step_is_covered_and_passes(lab, stack, size):
    printed = lab("import", "script", LLAMA, "-s", stack, "-o", "suite.yaml", "--", *size).stdout
    assert "of the program's operator time" in printed
    names = {case.ops[0].split(".")[1] for case in lab.suite() if "." in case.ops[0]}
    assert {"embedding", "rsqrt", "silu_backward", "nll_loss_forward", "_foreach_addcdiv_"} <= names
    lab("run", "suite.yaml", "-s", stack, "--min-coverage", "0.95")


@pytest.mark.parametrize("stack", ["torch-cpu-2.1.2", NEWEST])
def test_a_compiled_program_is_recorded_eagerly_and_says_so(lab, stack):
    lab.write("train.py", SEEDED + "f = torch.compile(lambda x: torch.relu(x).exp())\nf(torch.randn(3, 40))")
    assert "recorded eagerly" in " ".join(lab("import", "script", "train.py", "-s", stack).stdout.split())
    assert [case.ops[0] for case in lab.suite("train-layers.yaml")] == ["relu", "aten.exp"]


def test_with_layers_only_the_operators_count_as_not_covered(lab):
    lab.write("train.py", SEEDED + "torch.relu(torch.randn(4))\ntorch.randn(2000, 500).sort()")
    lab("import", "script", "train.py", "-s", NEWEST, "-o", "suite.yaml", "--layers-only")
    assert "below the 50%" in lab("run", "suite.yaml", "-s", NEWEST, "--min-coverage", "0.5", code=3).stdout
