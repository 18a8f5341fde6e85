"""Measures the lab on scripts: false culprits and the cost of checking, false findings, and planted slowdowns.

usage: scripts.py PYTHON FOLDER PART...
The parts are models, cost, llama, itself, tenth, slowdowns, triage and files. The first needs timm and transformers.
`triage` uses the series torch-cpu. With BUSY=N, that many other processes load the cores on and off.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path

from scratch import Scratch, say

ROOT = Path(__file__).parents[2]
MODELS = [
    *("llama", "whisper", "t5", "experts", "resnet50", "convnext_tiny", "swin_tiny_patch4_window7_224"),
    *("maskrcnn_resnet50_fpn", "inception_v3 --channels-last", "llama --fsdp"),
    *("llama --compile", "bert --compile", "flex_attention --compile"),
]
TRIES, PLANTED_TRIES, SLOWDOWN = 24, 2, 0.15
TRAINING = """
import torch
torch.manual_seed(0)
device, size = ("cuda", 4096) if torch.cuda.is_available() else ("cpu", 512)
model = torch.nn.Sequential(torch.nn.Linear(size, size), torch.nn.SiLU(), torch.nn.Linear(size, size)).to(device)
x = torch.randn(size, size, device=device)
for _ in range(30):
    model(x).square().mean().backward()
"""
OPTIMIZING = """
import os, torch
from torch import nn
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 512), nn.LayerNorm(512), nn.SiLU(), nn.Linear(512, 10))
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
x, y = torch.randn(256, 256), torch.randint(10, (256,))
for step in range(30):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
    if "RAISES" in os.environ:
        x.sum(axes=0)
"""
LLAMA = """
import torch
from transformers import AutoModelForCausalLM, LlamaConfig, set_seed
set_seed(0)
device, width = ("cuda", 1024) if torch.cuda.is_available() else ("cpu", 128)
sizes = dict(vocab_size=16 * width, hidden_size=width, intermediate_size=2 * width, num_attention_heads=4)
model = AutoModelForCausalLM.from_config(LlamaConfig(**sizes, num_hidden_layers=2)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
for step in range(5):
    ids = torch.randint(16 * width, (4, width // 2), device=device)
    model(ids, labels=ids).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"""
# Of each 30 steps, 3 are done twice on the slower stack.
REPEATING = (
    TRAINING.replace("import torch", "import os, torch").replace("for _ in", "for step in")
    + """\
    if "SLOWER" in os.environ and step % 10 == 5:
        model.forward(x).square().mean().backward()
"""
)
WINDOWED = """
import torch
torch.manual_seed(0)
project, places = torch.nn.Linear(16, 48), torch.arange(1024)
q, k, v = project(torch.randn(1, 1, 1024, 16)).chunk(3, -1)
window = (places[:, None] - places).abs() < 32
torch.nn.functional.scaled_dot_product_attention(q, k, v, window).sum().backward()
"""
NEIGHBOUR = """
import random, time
while True:
    end = time.time() + random.uniform(0.2, 2)
    while time.time() < end:
        pass
    time.sleep(random.uniform(0.2, 2))
"""
FILES = """
import json, time
def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
times = {"import torch and Dynamo": timed(lambda: __import__("torch._dynamo"))}
import torch
times["open and read 10,000 files"] = timed(lambda: [open(__file__, "rb").read() for _ in range(10_000)])
loader = torch.utils.data.DataLoader(torch.ones(8000, 1024), batch_size=8, num_workers=1)
times["1,000 batches from a loader's worker"] = timed(lambda: sum(batch.sum() for batch in loader))
print(json.dumps(times))
"""


def models(lab: Scratch) -> None:
    for name in MODELS:
        start = "torchrun --standalone --nproc-per-node 1" if "--fsdp" in name else "python"
        command = *start.split(), str(ROOT / "tools/models.py"), *name.split()
        seconds, printed = lab.layerlab("run", "--json", "-s", lab.python, "--", *command)
        result = json.loads(printed)
        program, spent = result["program"], result["seconds"]
        say(
            f"{name}: {result['status']}, coverage {result['coverage']}, {program['calls_checked']} checks in "
            f"{program['check_seconds']:.1f} s; plain {spent['forward']:.1f} s, checked {spent['check']:.1f} s, "
            f"the command {seconds:.0f} s",
            *(f"\n    {one['where']}: {one['case']}" for one in result["culprits"]),
        )


def in_plain_runs(lab: Scratch, script: str, *commands: tuple[str, ...]) -> None:
    """Each figure is the median of three, and each command follows a plain run."""
    for command in commands:
        lab.layerlab(*command, script, codes=(0, 1, 3))
        pairs = [(lab.timed(lab.python, script), lab.layerlab(*command, script, codes=(0, 1, 3))) for _ in range(3)]
        plain, whole = (statistics.median(seconds for seconds, _ in side) for side in zip(*pairs, strict=True))
        say(f"{' '.join(command)} {script}: {whole:.1f} s, or {whole / plain:.1f} plain runs of {plain:.1f} s")


def cost(lab: Scratch) -> None:
    (lab.root / "optimizing.py").write_text(OPTIMIZING)
    compare = "compare", lab.stack("old"), lab.stack("new")
    raising = "compare", "old", lab.stack("raising", RAISES="1")
    in_plain_runs(lab, "optimizing.py", ("run", "-s", "old"), (*compare, "--values-only"), compare, raising)


def llama(lab: Scratch) -> None:
    (lab.root / "llama.py").write_text(LLAMA)
    in_plain_runs(lab, "llama.py", ("compare", lab.stack("old"), lab.stack("new")))


def tenth(lab: Scratch) -> None:
    (lab.root / "repeating.py").write_text(REPEATING)
    stacks = lab.stack("old"), lab.stack("slower", SLOWER="1")
    found = (lab.compare(*stacks, "repeating.py", "--threshold", "values=off") for _ in range(20))
    say(Counter(findings[0]["verdict"] for findings in found))


def triage(lab: Scratch) -> None:
    """Of NaN from attention, and of a slow `unique`."""
    scripts = {"windowed.py": WINDOWED, "recommend.py": (ROOT / "example/benchmarks/recommend.py").read_text()}
    for name, text in scripts.items():
        (lab.root / name).write_text(text)
        seconds, printed = lab.layerlab("triage", "--json", name, "-s", "torch-cpu")
        outcome = json.loads(printed)
        say(f"{name}: {seconds:.0f} s", outcome["seconds"], outcome["ranges"])


def itself(lab: Scratch) -> None:
    old, new = lab.stack("old"), lab.stack("new")
    say(Counter(one["verdict"] for _ in range(TRIES) for one in lab.compare(old, new, "train.py", "--again")))


def slowdowns(lab: Scratch) -> None:
    """Makes silu longer by 15% of the step. Then it makes silu four fifths of the step, and 15% longer."""

    def taking(name: str, seconds: float) -> str:
        return lab.stack(name, PYTHONPATH=str(ROOT / "tests/planted/kernels"), PLANT=f"takes({seconds})")

    step = json.loads(lab.layerlab("run", "--json", "train.py", "-s", taking("old", 0))[1])["device_time"]
    for before, after in ((0, SLOWDOWN * step), (4 * step, 4 * step * (1 + SLOWDOWN))):
        for _ in range(PLANTED_TRIES):
            for one in lab.compare(taking("old", before), taking("new", after), "train.py", "--again"):
                say(f"    {one['verdict']}: {one['evidence']}")


def files(lab: Scratch) -> None:
    """What the tracer costs, by the times that a script takes of itself."""
    (lab.root / "files.py").write_text(FILES)
    for options in ((), ("--in-place",)):
        runs = (json.loads(lab.layerlab("run", "--json", "files.py", "-s", lab.python, *options)[1]) for _ in range(5))
        times = [json.loads(result["log"].splitlines()[-1]) for result in runs]
        say(*options, {name: round(statistics.median(one[name] for one in times), 3) for name in times[0]})


if __name__ == "__main__":
    scratch = Scratch(Path(sys.argv[2]).absolute(), sys.argv[1])
    scratch.root.mkdir(parents=True, exist_ok=True)
    (scratch.root / "train.py").write_text(TRAINING)
    parts = {part.__name__: part for part in (models, cost, llama, itself, tenth, slowdowns, triage, files)}
    with contextlib.ExitStack() as cleanup:
        for _ in range(int(os.environ.get("BUSY", 0))):
            cleanup.callback(subprocess.Popen([sys.executable, "-c", NEIGHBOUR]).kill)
        for part in sys.argv[3:]:
            parts[part](scratch)
