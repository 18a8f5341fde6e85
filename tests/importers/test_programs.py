"""Real programs, recorded in real torch releases."""

import os
import signal
import subprocess

import pytest
from support import NEWEST, ROOT, SEEDED, python_of, wait_for

from layerlab.cases.recorded.keys import rounded

EVERYTHING = [
    "conv2d input=2x4x6x6 out_channels=8 kernel_size=3x1 padding=same groups=2 bias=false",
    "conv_transpose1d input=2x4x6 out_channels=2 kernel_size=3 stride=2 output_padding=1 input.strides=144,36,6",
    "linear input=2x4x6x6 out_features=3 pass=backward input.requires_grad=false",
    "linear input=3x4 out_features=5 weight.strides=1,5",
    "matmul input=2x4x6x6 other=2x4x6x6 other.strides=144,36,1,6",
    "batch_norm input=2x4x6x6 training=false input.mean=1024 input.std=64",
    "instance_norm input=2x4x6x6",
    "group_norm input=2x4x6x6 num_groups=2 layout=channels_last",
    "layer_norm input=2x4x6x6 eps=1e-06 elementwise_affine=false",
    "max_pool2d input=2x4x6x6 kernel_size=3 stride=2 padding=1 ceil_mode=true",
    "avg_pool2d input=2x4x6x6 kernel_size=2",
    "adaptive_avg_pool2d input=2x4x6x6 output_size=1",
    "adaptive_max_pool2d input=2x4x6x6 output_size=6x4",
    "interpolate input=2x4x6x6 scale_factor=1.5 mode=bilinear",
    "grid_sample input=2x4x6x6 grid=2x3x3x2 align_corners=true",
    "ctc_loss input=9x2x5 target_lengths=2,1 input_lengths=9,8",
    "softmax input=2x4x6x6 dim=1",
    "lstm input=4x2x3 hidden_size=5 num_layers=2 bidirectional=true lengths=4,2 pass=backward"
    " input.requires_grad=false",
    "gru input=4x2x3 hidden_size=5 batch_first=true training=false",
    "linear input=2x4x6x6 out_features=7 bias=false autocast=bfloat16",
    "conv1d input=1x2x9 out_channels=3 kernel_size=2 bias=false onednn=false",
    *(f"sdpa query=1x2x6x4 key=1x2x6x4 mask={kind}" for kind in ("full", "causal", "padding:2")),
    "sdpa query=1x2x6x4 key=1x2x6x4 mask=window:2 mask.dtype=float32",
    "linear input=5x1x8 out_features=24",
    "relu input=77",
]
CRASHING = """
import torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Conv2d(3, 32, 3, padding=1), torch.nn.GroupNorm(8, 32, affine=False))
y = model.to(memory_format=torch.channels_last)(torch.randn(2, 3, 16, 16).to(memory_format=torch.channels_last))
y.backward(torch.randn_like(y))
"""
ENDLESS = """
import itertools, pathlib, torch
torch.manual_seed(0)
layer = torch.nn.Linear(4, 2)
for step in itertools.count():
    try:
        layer(torch.randn(7 if step % 2 else 1 + step % 40, 4)).sum().backward()
        pathlib.Path("running").touch()
    except BaseException:
        continue
"""


def record(lab, program, *more, stack=NEWEST, **options):
    lab.write("train.py", program)
    return lab("import", "script", "train.py", "-s", stack, "-o", "suite.yaml", *more, **options)


@pytest.mark.parametrize("stack", ["torch-cpu-2.0.0", NEWEST, "torch-cpu-2.14.1"])
def test_each_op_is_recorded_and_the_rest_is_listed(lab, stack):
    printed = record(lab, (ROOT / "tests/programs/everything.py").read_text(), "--layers-only", stack=stack).stdout
    cases = lab.suite()
    assert set(EVERYTHING) - {case.text for case in cases} == set()
    assert not any("out_features=11" in case.text for case in cases)
    lacks = [
        "gelu (1)",
        "custom function Kernel",
        "TorchScript code of Linear",
        "of another pattern",
        "matmul in int64",
    ]
    lacks += ["relu on sparse, nested, vmapped"]
    lacks += ["torch.compile fuses of Linear"] * (stack == NEWEST)
    verdict = lab("run", "suite.yaml", "-s", NEWEST).stdout
    assert [text for text in lacks if text not in printed or text not in verdict] == []
    assert list((lab.root / "build").glob("import-*")) == []


@pytest.mark.parametrize("stack", ["torch-cpu-2.0.0", NEWEST, "torch-cpu-2.14.1"])
def test_every_operator_that_is_recorded_passes(lab, stack):
    printed = record(lab, (ROOT / "tests/programs/everything.py").read_text(), stack=stack).stdout
    assert "_pack_padded_sequence.default with lengths" in printed
    results = lab.run("suite.yaml", "-s", NEWEST, code=None)
    assert any("gelu" in one["case"] for one in results)
    assert {one["case"]: one["message"] for one in results if one["status"] != "pass"} == {}


def test_a_program_that_crashes_leaves_a_suite_that_crashes(lab):
    assert "died of SIGSEGV" in record(lab, CRASHING, stack="torch-cpu-2.0.0", code=1).stdout
    (suspect,) = [case for case in lab.suite() if case.suspect]
    assert suspect.text == "group_norm input=2x32x16x16 num_groups=8 affine=false layout=channels_last pass=backward"
    assert "backward" in suspect.suspect and "of host memory was free" in suspect.suspect and suspect.uses == {"1": 1}
    statuses = {result["case"]: result["status"] for result in lab.run("suite.yaml", "-s", "torch-cpu-2.0.0", code=1)}
    assert statuses.pop(suspect.text) == "crash" and set(statuses.values()) == {"pass"}


def test_a_call_that_breaks_a_rule_is_kept_and_explained(lab):
    program = SEEDED + "torch.nn.ConvTranspose2d(48, 80, 3, 2)(torch.randn(4, 80, 5, 5))"
    lab.write("train.py", program)
    out, err = lab.start("import", "script", "train.py", "-s", NEWEST).communicate()
    assert "RuntimeError" in err and "in_channels is 48, but the input has 80 channels" in out
    assert "raised an exception" in lab.suite("train-layers.yaml")[0].suspect
    assert "give -o train-layers.yaml" in lab("import", "script", "train.py", code=2).stderr


def test_a_death_outside_any_layer_is_not_laid_at_the_last_one_s_door(lab):
    record(lab, SEEDED + "import os\ntorch.relu(torch.randn(30))\nos.abort()", code=1)
    assert lab.suite()[0].suspect.endswith("It had finished without a fault")
    assert "The program died" in lab("run", "suite.yaml", "-s", NEWEST, code=3).stdout


def test_a_long_run_is_stopped_and_its_shapes_are_capped(lab):
    record(lab, ENDLESS, "--max-calls", "200", "--max-shapes", "3", "--layers-only")
    calls = {case.job["layers"][0]["tensors"]["input"]["shape"][0]: sum(case.uses.values()) for case in lab.suite()}
    assert set(calls) == {1, 7, 39} and sum(calls.values()) == 200
    assert not any(case.suspect for case in lab.suite())


def test_ctrl_c_writes_the_suite_and_ends_even_a_program_that_ignores_it(lab):
    lab.write("train.py", ENDLESS)
    process = lab.start("import", "script", "train.py", "-s", NEWEST, "-o", "suite.yaml")
    wait_for(lambda: lab.has_written("running"))
    process.send_signal(signal.SIGINT)
    assert "after it was stopped" in process.communicate()[0] and lab.suite() and not lab.processes()


@pytest.mark.parametrize("options", [(), ("--in-place",)])
def test_the_program_ends_when_the_lab_is_killed(lab, options):
    lab.write("train.py", ENDLESS)
    with lab.start("import", "script", *options, "train.py", "-s", NEWEST, "-o", "suite.yaml") as process:
        wait_for(lambda: lab.has_written("running") or (lab.root / "running").exists())
        process.kill()
    wait_for(lambda: not lab.processes(), seconds=10)


def test_torchrun_s_processes_add_up_and_the_user_s_own_sitecustomize_still_runs(lab):
    lab.write("own/sitecustomize.py", "import builtins; builtins.WIDTH = 5")
    lab.write("train.py", SEEDED + "import sys\ntorch.nn.Linear(int(sys.argv[2]), WIDTH)(torch.randn(3, 4))")
    torchrun = [python_of(NEWEST), "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*torchrun, "train.py", "--features", "4"]
    lab("import", "script", "-o", "suite.yaml", "--", *command, env={"PYTHONPATH": str(lab.root / "own")})
    assert [(case.text, case.uses) for case in lab.suite()] == [("linear input=3x4 out_features=5", {"Linear": 2})]


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_the_context_manager_records_only_what_is_within_it_and_outlives_a_kill(lab, ending):
    program = (
        f"{SEEDED}import os, layerlab\ntorch.relu(torch.ones(1))\nwith layerlab.record('suite.yaml'):\n"
        f"    torch.relu(torch.randn(20))\n    {ending}\ntorch.relu(torch.ones(3))\n"
    )
    process = subprocess.run(
        [python_of("model-zoo"), "-c", program], cwd=lab.root, env=os.environ | {"PYTHONPATH": str(ROOT / "src")}
    )
    wait_for((lab.root / "suite.yaml").exists)
    (case,) = lab.suite()
    assert case.text == "relu input=20" and bool(case.suspect) == bool(process.returncode) == (ending != "pass")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone.py"], "gone.py: no such file"),
        (["--", "no-such-launcher"], "cannot start no-such-launcher"),
        (["--", "true"], "nothing was recorded"),
        (["-o", "suite.txt", "--", "true"], "ends in .yaml"),
    ],
)
def test_bad_usage_names_its_cause(lab, arguments, cause):
    assert cause in lab("import", "script", *arguments, code=2).stderr


def test_only_values_far_from_the_defaults_are_kept():
    assert rounded(0.7, 0.05) == rounded(-1.5, 5) == {}
    assert rounded(-4.4, 0.8) == rounded(-3.3, 1.3) == {"mean": -4, "std": 1}
    assert rounded(0, 200) == {"std": 256}


def test_what_torch_runs_as_it_loads_is_not_the_program_s(lab):
    lab.write("train.py", "import torch\ntorch.optim.AdamW([torch.nn.Parameter(torch.ones(3))])")
    assert "no layer was found" in lab("import", "script", "train.py", "-s", "torch-cpu-2.7.1", code=2).stderr
