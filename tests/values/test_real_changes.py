"""Upgrades of torch and numpy that changed what ordinary programs compute, although every call is right."""

import json
import subprocess
import sys

import pytest
from support import NEWEST, ROOT, SEEDED, python_of, run_repro

CLAMP = f"""{SEEDED}x = torch.randn(32, 4)
gate = torch.nn.Parameter(torch.ones(4))
optimizer = torch.optim.SGD([gate], lr=0.5)
for _ in range(10):
    kept = gate.clamp(0.0, 1.0)
    loss = (x * kept - 0.3 * x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
SUBSET = f"""{SEEDED}from torch.utils.data import DataLoader, Subset, TensorDataset
class Shrunk(Subset):
    def __getitem__(self, index):
        return super().__getitem__(index)[0] / 100
net = torch.nn.Linear(6, 1)
for batch in DataLoader(Shrunk(TensorDataset(100 * torch.rand(32, 6)), range(32)), 8):
    net(batch if torch.is_tensor(batch) else batch[0]).square().mean().backward()
"""
FALLS_BACK = f"""{SEEDED}import argparse
model = torch.nn.Linear(4, 1)
torch.save([argparse.Namespace(), dict(weight=torch.ones(1, 4), bias=torch.zeros(1))], "saved.pt")
try:
    model.load_state_dict(torch.load("saved.pt")[1])
except Exception:
    pass
print(model(torch.randn(8, 4)).sum().item())
"""
WRAPS = f"""{SEEDED}import numpy
pixels = numpy.arange(256, dtype=numpy.uint8)
x = torch.tensor(pixels).float() / float(pixels.max() + 1)
torch.nn.Linear(256, 1)(x).square().sum().backward()
"""
SAMPLES = f"""{SEEDED}model = torch.nn.Sequential(torch.nn.Embedding(40, 8), torch.nn.Linear(8, 40))
token = torch.tensor([1])
for _ in range(8):
    token = torch.multinomial(model(token).softmax(-1), 1)[0]
    print(token.item())
"""


def first_difference(answer):
    (found,) = (finding for finding in answer["findings"] if finding["verdict"] == "changed")
    assert (found["metric"], found["regression"], answer["summary"]["values"]) == ("values", True, "changed")
    return found["first_difference"]


def test_a_gradient_formula_is_found_at_its_line_and_gets_a_repro_of_that_call(lab):
    lab.write("train.py", CLAMP)
    stacks = NEWEST, "torch-cpu-2.14.1"
    done = lab("compare", *stacks, "train.py", "--values-only", code=1)
    first_line = done.stdout.splitlines()[0]
    assert first_line in " ".join((ROOT / "README.md").read_text().split()) and "through clamp" in first_line

    outcome = lab.triage("train.py", *stacks, more=["--metric", "values"])
    assert (outcome["metric"], outcome["library"], outcome["first_difference"]["kind"]) == (
        "values",
        "torch",
        "gradient",
    )
    assert [proof["as_expected"] for proof in outcome["proofs"]] == [True, True]
    assert not outcome["did_not_help"]
    assert "torch.Tensor.clamp" in (lab.root / outcome["bundle"] / "repro.py").read_text()
    assert "the gradient of argument 1 differs" in run_repro(outcome, stacks[1]).stderr


def test_a_changed_gradient_counts_although_nothing_is_computed_from_it(lab):
    call = "torch.autograd.grad(loss, x)"  # tests/test_docs.py has the same with backward()
    lab.write(
        "train.py", f"import torch\nx = torch.ones(3, requires_grad=True)\nloss = x.clamp(0.0, 1.0).sum()\n{call}"
    )
    found = first_difference(lab.compare(NEWEST, "torch-cpu-2.14.1", "train.py", "--values-only", code=1))
    assert (found["kind"], found["line"]) == ("gradient", "train.py:3")


def test_triage_offers_no_release_that_runs_but_computes_other_values(lab):
    lab.write("train.py", SUBSET)
    stacks = [f"torch-cpu-{version}" for version in ("2.0.0", "2.1.0", "2.10.0", "2.12.1")]
    outcome = lab.triage("train.py", *stacks)
    assert outcome["ranges"][0]["last_good"] == stacks[0] and outcome["ranges"][0]["first_bad"] == stacks[1]
    assert outcome["first_difference"]["kind"] == "input" and "train.py:9" in outcome["first_difference"]["where"]
    assert [workaround["change"] for workaround in outcome["workarounds"]] == ["pin torch", stacks[0]]
    assert any("also fails on torch-cpu-2.12.1" in note for note in outcome["notes"])


def test_weights_that_are_no_longer_loaded_and_a_number_that_numpy_wraps(lab):
    for text, kind, where in ((FALLS_BACK, "weights", "Linear.weight"), (WRAPS, "input", "train.py:5")):
        lab.write("train.py", text)
        found = first_difference(lab.compare("torch-cpu-2.1.2", NEWEST, "train.py", "--values-only", code=1))
        assert found["kind"] == kind and where in found["where"]


def test_other_tokens_from_the_same_distribution_are_random(lab):
    lab.write("sample.py", SAMPLES)
    done = lab("compare", "torch-cpu-2.6.0", "torch-cpu-2.7.0", "sample.py", "--values-only")
    assert "the same random numbers" in done.stdout.splitlines()[0]
    assert "multinomial of 1x1, at sample.py:6" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", ["greedy_bfloat16", "unseeded", "saves"])
def test_a_healthy_program_computes_the_same_on_releases_years_apart(lab, name):
    lab.write("healthy.py", (ROOT / "tests/programs/healthy.py").read_text())
    answer = lab.compare("torch-cpu-2.1.2", NEWEST, "healthy.py", "--values-only", "--min-coverage", "0", "--", name)
    assert answer["summary"]["values"] in ("rounding", "random")


DESCRIBES = f"""{SEEDED}import contextlib, logging, os, subprocess, sys
class Tee:
    def __init__(self, *streams):
        self.streams = streams
    def write(self, text):
        for stream in self.streams:
            stream.write(text)
    def flush(self):
        pass
sys.stderr = Tee(sys.stderr, open("errors.txt", "w"))
logging.basicConfig(stream=open("log.txt", "w"))
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4))
optimizer = torch.optim.AdamW(model.parameters())
with open("setup.txt", "w") as file:
    file.write(f"{{model}} with {{optimizer}} on {{torch.__config__.show()}}")
print(f"Python {{sys.version}} runs {{optimizer}}")
packages = " ".join(os.listdir(os.path.dirname(torch.__path__[0])))
print(subprocess.check_output("env", env=dict(PACKAGES=packages)).decode())
os.environ["INSTALLED"] = packages
print(os.popen("env").read())
torch.save(model.state_dict(), "model.pt")
with open("load.txt", "w") as file, contextlib.redirect_stderr(file):
    print("loading")
    torch.load("model.pt")
logging.captureWarnings(True)
torch.load("model.pt")
logging.captureWarnings(False)
model.load_state_dict(torch.load("model.pt"))
print(f"loss {{model(torch.randn(8, 4)).square().mean():.3f}}")
"""


def test_a_librarys_warnings_and_descriptions_are_no_results_even_in_the_programs_files(lab):
    """Only 2.4 warns of `weights_only`, and AdamW has other settings in each."""
    lab.write("train.py", DESCRIBES)
    answer = lab.compare("torch-cpu-2.4.1", NEWEST, "train.py", "--values-only")
    assert answer["summary"]["values"] in ("identical", "rounding")


DUMPS = f"""{SEEDED}import json, os, transformers, yaml
config = transformers.BertConfig()
print(config, config.to_dict())
open("config.json", "w").write(config.to_json_string())
yaml.safe_dump(config.to_dict(), open("config.yaml", "w"))
json.dump({{**config.to_dict(), "score": float(os.environ["SCORE"])}}, open("all.json", "w"))
arguments = transformers.TrainingArguments("out", report_to=[])
print(vars(arguments))
json.dump(vars(arguments), open("arguments.json", "w"), default=str, indent=2)
print(torch.ones(2).exp().sum())
"""


@pytest.mark.system
def test_dumped_settings_of_transformers_are_no_result_but_a_score_among_them_is(lab):
    lab.write("train.py", DUMPS)
    for name, version, score in ("old", "4.57.1", "0.5"), ("new", "5.17.0", "0.75"):
        target = lab.root / name
        install = ["pip", "install", "--quiet", "--python", python_of(NEWEST), "--target", target]
        subprocess.run([sys.executable, "-m", "uv", *install, f"transformers=={version}"], check=True)
        subprocess.run([sys.executable, "-m", "uv", *install, "--no-deps", "accelerate", "psutil"], check=True)
        stack = {"python": str(python_of(NEWEST)), "env": {"PYTHONPATH": str(target), "SCORE": score}}
        lab.write(f"envs/{name}.yaml", json.dumps(stack))
    lab.compare("old", "new", "train.py", "--values-only", code=1)
    (values,) = (result.values for result in lab.results() if result.values and result.stack == "new")
    with_score = next(number for number, line in enumerate(DUMPS.splitlines(), 1) if "SCORE" in line)
    assert [found.line for found in values.differences] == [f"train.py:{with_score}"]


def test_a_package_that_is_installed_among_the_users_files_is_a_library(lab):
    """As by `pip install --target`. Its own text is no result, but that of the user's module beside it is."""
    imports = "import sys\nsys.path.append('vendor')\nimport helper, report, vendored\n"
    lab.write("train.py", f"{SEEDED}{imports}helper.greet()\nreport.show(torch.ones(2).exp().sum())")
    lab.write("vendor/vendored.py", "")
    lab.write("vendor/vendored-1.dist-info/RECORD", "vendored.py,,\n")
    for name, number in ("old", 1), ("new", 2):
        lab.write(f"{name}/helper/__init__.py", f"def greet():\n    print('using {number} tricks')")
        lab.write(f"{name}/helper-{number}.dist-info/RECORD", "helper/__init__.py,,\n")
        lab.write(f"{name}/helper-{number}.dist-info/METADATA", f"Name: helper\nVersion: {number}\n")
        lab.write(f"{name}/report.py", f"def show(total):\n    print('score', total.item() * {number})")
        stack = {"python": str(python_of(NEWEST)), "env": {"PYTHONPATH": str(lab.root / name)}}
        lab.write(f"envs/{name}.yaml", json.dumps(stack))
    lab.compare("old", "new", "train.py", "--values-only", code=1)
    (values,) = (result.values for result in lab.results() if result.values and result.stack == "new")
    assert [found.line for found in values.differences] == ["report.py:2"]
    program = next(result.program for result in lab.results() if result.program and result.stack == "new")
    assert set(program.sources) == {"train.py", "new/report.py", "vendor/vendored.py"}
