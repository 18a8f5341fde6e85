"""A script as a case: how it is run, timed, stopped and stored."""

import json
import os
import re
import signal

import pytest
from support import NEWEST, broken_links, python_of, wait_for

TRAINING = """
import itertools, time, torch
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in itertools.count(1):
    for _ in range(2):
        model(torch.ones(4)).sum().backward()
    print("step", step, "took 250 ms")
    optimizer.step()
"""
CHILDREN = """
import pathlib, subprocess, sys, time
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
pathlib.Path("started").touch()
while sys.argv[1:]:
    print("x" * 1000)
"""
CHANGING = """
import os, time, torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.SiLU())
for step in range(12):
    time.sleep(float(os.environ["PLANT"].partition("#")[2] or 0))
    model(torch.ones(4 + step, 8))
"""
HOLDING = """import torch
device = "cuda" if torch.cuda.is_available() else "cpu"
large = torch.ones(2**25, device=device).exp()
small = torch.ones(4, 8, device=device)
held = [torch.nn.functional.silu(small) for _ in range(4)]
model = torch.nn.Linear(8, 8, device=device)
model(small), model(small)  # a program with steps starts warm
"""
ONLY_MEMORY = "--threshold", "device_time=off", "--threshold", "values=off"


def test_steps_come_from_the_optimizer_the_model_or_the_output(lab):
    lab.write("train.py", TRAINING)
    lab.write("serve.py", "import torch\nmodel = torch.nn.Linear(4, 4)\nwhile True: model(torch.ones(4))")
    printing = r"script path=train.py measure='took (\d+)'"
    trained, printed, served = lab.run("train.py", printing, "serve.py", "--steps", 3, "-s", NEWEST)
    assert [(one["program"]["timed_by"], one["program"]["steps"]) for one in (trained, printed, served)] == [
        ("optimizer", 3),
        ("printed", 3),
        ("module", 3),
    ]
    assert trained["log"].splitlines()[-1] == "step 3 took 250 ms" and printed["device_time"] == 0.25


TWO_MODELS = """
import os, time, torch
from torch.utils._python_dispatch import _get_current_dispatch_mode
class Model(torch.nn.Linear):
    def forward(self, x, seconds):
        time.sleep(seconds)
        return super().forward(x)
encoder, decoder, is_checked = Model(4, 4), Model(4, 4), bool(_get_current_dispatch_mode())
for text in range(4):
    x = encoder(torch.ones(4), 0.15 if is_checked else 0.04)
    for token in range(10):
        x = decoder(x, 0.001 if "FASTER" in os.environ else 0.01)
time.sleep(0.1)
"""


def test_every_run_takes_its_steps_from_the_same_one_of_two_models(lab):
    """The encoder takes most time in the checked run, and once the decoder is faster."""
    lab.write("serve.py", TWO_MODELS)
    for name, env in {"old": {}, "new": {"FASTER": "1"}}.items():
        lab.write(f"envs/{name}.yaml", json.dumps({"python": str(python_of(NEWEST)), "env": env}))
    (finding,) = lab.compare("old", "new", "serve.py", "--threshold", "values=off")["findings"]
    assert (finding["verdict"], finding["metric"]) == ("faster", "device_time")
    rounds = [result for result in lab.results() if result.round]
    assert all(
        one.program.steps == 40 and 0.1 < one.program.seconds_after_steps < one.first_call_time for one in rounds
    )


def test_it_runs_as_python_would_run_it(lab):
    lab.write("work/my train.py", "import sys, helper\nprint(__name__, sys.argv[1:], helper.X, open('x.cfg').read())")
    lab.write("work/helper.py", "X = 1")
    lab.write("x.cfg", "a")
    (result,) = lab.run("work/my train.py", "-s", NEWEST, "--", "--rate=1 2", "$HOME|'", code=3)
    assert result["log"].strip() == """__main__ ['--rate=1 2', "$HOME|'"] 1 a"""
    assert result["program"]["why_unchecked"] == "no call of a torch operator was seen, so nothing was checked"


def test_a_missing_package_is_passed_over_and_can_be_added(lab):
    lab.write("needs.py", "import torch, einops\nprint(einops.__version__, torch.__version__)")
    lab.write("declares.py", '# /// script\r\n# dependencies = ["torch", "einops==0.7.0"]\r\n# ///\r\nimport einops')
    lab.write("gone.py", "import torch._six")
    needs, declares, gone = lab.run("needs.py", "declares.py", "gone.py", "-s", NEWEST, code=1)
    assert (needs["status"], declares["status"], gone["status"]) == ("skipped", "pass", "error")
    assert "--with" in needs["message"] and declares["program"]["packages"] == {"einops": "0.7.0"}
    (added,) = lab.run("needs.py", "--with", "einops==0.8.0", "-s", NEWEST, "--min-coverage", 0)
    assert added["log"].startswith("0.8.0 2.13.0")
    (unsolved,) = lab.run("needs.py", "--with", "torchvision==0.16.2", "-s", NEWEST, code=3)
    assert unsolved["status"] == "skipped" and "cannot be added" in unsolved["message"]
    assert len(list(lab.root.glob("results/locks/*"))) == 2


def test_its_children_end_with_it_and_its_output_is_capped(lab):
    lab.write("train.py", CHILDREN)
    ended, endless = lab.run("train.py", "train.py args=on", "-s", NEWEST, "--timeout", 1.5, code=1)
    assert (ended["status"], endless["status"]) == ("pass", "timeout")
    assert "--steps" in endless["message"] and 0 < len(endless["log"]) <= 4000 and lab.processes() == []


def test_its_children_end_when_the_lab_is_killed(lab):
    lab.write("train.py", CHILDREN)
    process = lab.start("run", "train.py args=on", "-s", NEWEST)
    wait_for(lambda: lab.has_written("started"))
    os.kill(process.pid, signal.SIGKILL)
    process.communicate()
    wait_for(lambda: not lab.processes(), 20)


def test_it_is_timed_on_a_gpu_stack(lab):
    lab.write("train.py", "import torch\ntorch.ones(3).exp()")
    (result,) = lab.run("train.py", "-s", lab.planted("cuda"), env=lab.dummy_gpus(1))
    assert result["machine"]["gpu"] and result["device_time"] > 0


@pytest.mark.slow
def test_a_slowdown_is_placed_in_a_call_whose_shapes_change_with_every_step_or_outside_the_operators(lab, planting):
    lab.write("train.py", CHANGING)
    old, kernel, host = planting("old", "takes(0.02)"), planting("a", "takes(0.03)"), planting("b", "takes(0.02)#0.01")
    comparison = lab.compare(old, kernel, "train.py", code=1)
    (finding,) = comparison["findings"]
    (culprit,) = finding["culprits"]
    assert (finding["verdict"], culprit["where"]) == ("slower", "1 at train.py:7")
    assert re.fullmatch(r"aten.silu self=\d+x8", culprit["case"])
    assert culprit["share"] > 0.8 and comparison["summary"]["coverage"] == 1
    (finding,) = lab.compare(old, host, "train.py", "--threshold", "values=off", code=1)["findings"]
    assert finding["culprits"] == [] and "outside the operators" in finding["evidence"]


@pytest.mark.slow
@pytest.mark.parametrize("line", ["needs(200)", "keeps(50)"], ids=["as workspace", "in its results"])
def test_a_rise_in_memory_is_placed_in_its_call(lab, planting, python, line):
    lab.write("train.py", HOLDING)
    old, new = planting("old", "needs(0)", python), planting("new", line, python)
    found = lab.compare(old, new, "train.py", *ONLY_MEMORY, code=1)
    assert found["summary"]["values"] is None
    ((culprit,),) = (one["culprits"] for one in found["findings"] if one["verdict"] == "more_memory")
    assert (culprit["op"], culprit["where"]) == ("aten.silu", "train.py:5") and culprit["share"] > 0.8


@pytest.mark.slow
def test_a_script_that_dies_while_it_is_weighed_keeps_its_finding_and_blames_no_call(lab, planting):
    dying = "if torch._C._len_torch_dispatch_stack(): raise SystemExit(3)\n"
    lab.write("train.py", HOLDING + dying)
    old, new = planting("old", "needs(0)"), planting("new", "needs(200)")
    findings = lab.compare(old, new, "train.py", *ONLY_MEMORY, code=1)["findings"]
    (finding,) = (one for one in findings if one["verdict"] == "more_memory")
    assert finding["culprits"] == [] and "weighs them failed: the script exited with status 3" in finding["evidence"]


@pytest.mark.slow
def test_it_goes_through_the_workflow_and_its_data_stays_off_the_site(lab):
    lab.write("sums.py", "import torch\nprint(torch.logaddexp(torch.tensor([1 - 20j]), torch.tensor([100 - 6e4j])))")
    lab.write("benchmarks/mine.yaml", "- {op: script, path: ../sums.py, args: ['<b>', two words]}")
    lab.with_workflow(
        "series:\n  mine: {suites: [mine], stacks: [torch-cpu-2.4.1, torch-cpu-2.6.0], triage_budget: 120}"
    )
    lab("report")
    pages = "".join(path.read_text() for path in (lab.root / "build/site").rglob("*.html"))
    assert "sums.py:2" in pages and "aten.logaddexp" in pages and "&lt;b&gt;" in pages
    assert list(lab.root.glob("results/triage/*/inputs/*.safetensors")) and broken_links(lab.root / "build") == []
    assert not [path for name in ("site", "asv") for path in (lab.root / "build" / name).rglob("*.safetensors")]
    assert "sums.py" in (lab.root / "build/asv/index.json").read_text()
