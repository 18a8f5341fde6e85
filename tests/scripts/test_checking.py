"""The check of a running script: healthy calls pass untouched, and a fault is pinned on its own call."""

import re

import pytest
from support import CUDA_PYTHON, NEWEST, ROOT, python_of

from layerlab.worker.scripts import journal

HEAD = "import torch\ntorch.manual_seed(0)\ntorch.set_default_device('cuda' if torch.version.cuda else 'cpu')\n"
MODEL = f"""{HEAD}
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.act, self.pool = torch.nn.Conv2d(3, 4, 3), torch.nn.SiLU(), torch.nn.AvgPool2d(2)
    def forward(self, x):
        return self.pool(self.act(self.stem(x))).tanh()
net = Net()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(12):
    net(torch.randn(2, 3, 10, 10) * (100 if step == 11 else 1)).square().mean().backward()
    optimizer.step()
"""


# The programs that make a call of which only a part can be checked, or which has no reference but its own kernel.
CHECKED_IN_PART = {"attention": "_transformer_encoder_layer_fwd|fully masked rows", "speech": "ctc_loss"}


def assert_covered(result, name, least):
    gaps = [note for note in result["notes"] if note.startswith("not checked:")]
    assert result["coverage"] > least or name in CHECKED_IN_PART, gaps
    assert result["coverage"] > least or all(re.search(CHECKED_IN_PART[name], gap) for gap in gaps), gaps


def culprits(result):
    return [(one["case"].split()[0], one["where"]) for one in result["culprits"]]


@pytest.mark.parametrize("name", ["images", "attention", "recurrent", "speech", "others"])
def test_a_healthy_program_passes_and_computes_the_same_when_checked(lab, python, name):
    (result,) = lab.run(ROOT / "tests/programs/ordinary.py", "-s", python, "--in-place", "--", name, code=None)
    assert (result["status"], result["culprits"]) == ("pass", []), result["log"]
    assert_covered(result, name, 0.95)
    assert result["coverage"] > 0.5 or (name, python) == ("speech", CUDA_PYTHON), result["notes"]  # cuDNN's has none
    plain, checked = (lab.root / "digests").read_text().split()
    assert plain == checked


def test_a_reference_may_be_the_first_to_import_dynamo(lab):
    """With --in-place nothing is imported ahead. The Dynamo of 2.6 and 2.7 needs __torch_function__ as it loads."""
    (result,) = lab.run(ROOT / "tests/programs/ordinary.py", "-s", "torch-cpu-2.7.1", "--in-place", "--", "attention")
    assert_covered(result, "attention", 0.95)


def test_unwritten_scratch_space_of_an_operator_is_no_nan_of_the_script(lab):
    """In deterministic mode torch fills new memory with NaN, and ctc_loss writes only a part of its `log_alpha`."""
    loss = "torch.nn.functional.ctc_loss(x.log_softmax(2), torch.tensor([1, 2, 3, 1]), [9, 5], [3, 1])"
    lines = [
        "torch.use_deterministic_algorithms(True)",
        "x = torch.randn(9, 2, 5, requires_grad=True)",
        f"{loss}.backward()",
    ]
    lab.write("train.py", HEAD + "\n".join(lines))
    (result,) = lab.run("train.py", "-s", NEWEST, "--min-coverage", 0)
    assert result["program"]["not_finite"] is None and not any("finite" in note for note in result["notes"])


def test_a_wrong_gradient_is_pinned_on_its_layer_and_module(lab, planting, python):
    lab.write("train.py", MODEL)
    stack = planting("bad", "pool_gradient(lambda y, x: y * 1.25)", python)
    (result,) = lab.run("train.py", "-s", stack, code=1)
    assert (result["status"], culprits(result)) == ("wrong", [("avg_pool2d", "pool at train.py:10")])
    (culprit,) = result["culprits"]
    assert "pass=backward" in culprit["case"] and ".file" not in culprit["case"]


def test_a_late_nan_is_pinned_on_the_call_that_made_it_and_on_no_later_one(lab, planting, python):
    lab.write("train.py", MODEL)
    stack = planting("bad", "unary('silu', lambda y, x: y.masked_fill(x > 50, torch.nan))", python)
    (result,) = lab.run("train.py", "-s", stack, code=1)
    assert culprits(result) == [("aten.silu", "act at train.py:10")]
    assert not any("from finite inputs" in note for note in result["notes"])


@pytest.mark.parametrize(
    "lines, origin",
    [
        ("x = (torch.randn(8, 64) * 200).exp()\nprint(torch.nn.functional.gelu(x @ x.t()).softmax(1))", "aten.exp"),
        ("x = torch.randn(8, 64) * 1e25\nprint(torch.nn.functional.layer_norm(x @ x.t(), [8]).mean())", "aten.mm"),
    ],
)
def test_a_scripts_own_overflow_is_told_and_blames_no_library(lab, planting, python, lines, origin):
    lab.write("train.py", HEAD + lines)
    (result,) = lab.run("train.py", "-s", planting("good", "", python), "--min-coverage", 0)
    assert result["culprits"] == [] and origin in result["notes"][0] and "was not traced" in result["notes"][0]


@pytest.mark.parametrize("fault, status", [("crashes", "crash"), ("raises", "error")])
def test_a_failure_names_the_call_that_was_running(lab, planting, fault, status):
    lab.write("train.py", MODEL)
    (result,) = lab.run("train.py", "-s", planting("bad", f"unary('silu', {fault})"), code=1)
    assert (result["status"], culprits(result)) == (status, [("aten.silu", "act at train.py:10")])


def test_the_last_calls_are_known_after_more_of_them_than_the_journal_keeps(tmp_path):
    writer = journal.Journal(str(tmp_path))
    for number in range(3):
        writer.add(journal.Call(number, {}))
    for count in range(10_000):
        writer.mark(journal.Running, count % 3, count // 3)
        writer.mark(journal.Idle)
    writer.mark(journal.Checking, 0, 3333)
    (log,) = journal.read_all(str(tmp_path))
    assert type(log.unfinished) is journal.Checking and list(log.latest.values()) == [(1, 3332), (2, 3332), (0, 3333)]


def test_a_call_that_breaks_torchs_rules_is_no_culprit(lab):
    lab.write("train.py", "import torch\ntorch.ones(3, 4) @ torch.ones(5, 6)")
    (result,) = lab.run("train.py", "-s", NEWEST, code=1)
    assert (result["status"], result["culprits"], result["program"]["failed_at"]) == ("error", [], "train.py:2")
    assert "invalid call of aten.mm" in result["notes"][0]


def test_what_cannot_be_checked_lowers_the_coverage_and_can_fail_the_gate(lab):
    lab.write("train.py", "import torch\nx = torch.eye(300).to_sparse()\nfor _ in range(50): torch.sparse.mm(x, x)")
    (result,) = lab.run("train.py", "-s", NEWEST, "--min-coverage", "0.9", code=3)
    assert result["status"] == "pass" and result["coverage"] < 0.9 and "sparse" in " ".join(result["notes"])


def test_a_real_bug_that_needs_its_values_gives_a_case_with_saved_tensors(lab):
    lab.write("sums.py", "import torch\nprint(torch.logaddexp(torch.tensor([1 - 20j]), torch.tensor([100 - 6e4j])))")
    (result,) = lab.run("sums.py", "-s", "torch-cpu-2.6.0", code=1)
    (culprit,) = result["culprits"]
    assert "self.file=build/tensors/" in culprit["case"] and (lab.root / "build/tensors/.gitignore").exists()
    results = lab.run(culprit["case"], "-s", "torch-cpu-2.4.1", "-s", "torch-cpu-2.6.0", code=1)
    assert [one["status"] for one in results] == ["pass", "wrong"]


def test_a_call_with_no_reference_but_its_own_kernel_counts_for_half_unless_it_gives_nan(lab):
    lab.write("train.py", HEAD + "torch.special.i0(torch.rand(2**18))")
    lab.write("lost.py", HEAD + "torch.special.ndtri(torch.randn(2**18))")
    result, with_nan = lab.run("train.py", "lost.py", "-s", NEWEST, code=3)
    assert result["coverage"] == 0.5 and "same kernel" in " ".join(result["notes"])
    assert with_nan["coverage"] == 0


SPOILED_GRAPHS = f"""{HEAD}x = torch.linspace(-1, 3, 65)
def spoiled(function, fault):
    return torch.compile(function, backend=lambda module, _: lambda *args: [fault(y) for y in module(*args)])(x)
spoiled(lambda x: (x * 3).log(), lambda y: y)
spoiled(lambda x: (x * 4).log(), lambda y: y.where(~y.isnan(), 0))
spoiled(lambda x: (x * 5).log(), lambda y: y.where(~y.isinf(), 0))
spoiled(lambda x: (x * 6).log(), lambda y: y * 1.0004)
"""


def test_a_compiled_graph_is_held_to_nan_infinity_and_the_tolerance_as_eager_is(lab):
    lab.write("train.py", SPOILED_GRAPHS)
    (result,) = lab.run("train.py", "-s", NEWEST, code=1)
    faults = {2: "not nan", 3: "not -inf", 4: "imprecise"}
    for culprit, (number, words) in zip(result["culprits"], faults.items(), strict=True):
        assert f"compiled graph {number} " in culprit["where"]
        assert words in culprit["message"] and "eager gives" in culprit["message"]


COMPILED = """
import sys, torch
torch.manual_seed(0)
torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
if sys.argv[1:]:
    from torch._inductor import lowering
    real = lowering.lowerings[torch.ops.aten.cos.default]
    lowering.lowerings[torch.ops.aten.cos.default] = lambda x: lowering.mul(real(x), 1.25)
layer = torch.nn.Linear(8, 8)
torch.compile(lambda x: layer(x).sin())(torch.randn(4 + len(sys.argv), 8)).sum().backward()
"""


@pytest.mark.slow
def test_a_compiled_graph_is_checked_as_compiled_in_both_passes(lab, python):
    lab.write("train.py", COMPILED)
    healthy, spoiled = lab.run("train.py", "script path=train.py args=spoil", "-s", python, code=1)
    assert (healthy["status"], healthy["program"]["graphs"]) == ("pass", 1) and healthy["coverage"] > 0.95
    (culprit,) = spoiled["culprits"]
    assert "compiled graph 1" in culprit["where"] and "the gradient of" in culprit["message"]
    assert ".sin()" in (lab.root / culprit["graph"]).read_text()


@pytest.mark.slow
def test_a_compiled_gradient_whose_terms_cancel_is_no_culprit(lab):
    model = "torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.BatchNorm2d(16), torch.nn.ReLU())"
    lab.write("train.py", f"{HEAD}torch.compile({model})(torch.randn(8, 3, 32, 32)).mean().backward()")
    (result,) = lab.run("train.py", "-s", NEWEST)
    assert (result["culprits"], result["program"]["graphs"]) == ([], 1) and result["coverage"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("stack", ["torch-cpu-2.0.0", "torch-cpu-2.14.1"])
def test_healthy_programs_pass_on_the_oldest_and_the_latest_release(lab, stack):
    names = ("images", "attention")
    cases = [f"script path={ROOT}/tests/programs/ordinary.py args={name}" for name in names]
    for name, result in zip(names, lab.run(*cases, "-s", python_of(stack)), strict=True):
        assert_covered(result, name, 0.9)
