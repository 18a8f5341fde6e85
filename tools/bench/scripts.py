"""Measures the lab on scripts: false culprits and the cost of checking, false findings, and planted slowdowns.

usage: scripts.py PYTHON FOLDER PART...
The parts are models, itself, slowdowns and files. `models` needs transformers and timm.
"""

import json
import statistics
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
TRIES, PLANTED_TRIES, SLOWDOWN = 20, 2, 0.15
TRAINING = """
import torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.SiLU(), torch.nn.Linear(512, 512))
x = torch.randn(512, 512)
for _ in range(30):
    model(x).square().mean().backward()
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
    for part in sys.argv[3:]:
        {"models": models, "itself": itself, "slowdowns": slowdowns, "files": files}[part](scratch)
