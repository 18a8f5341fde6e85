"""Measures what the check of a script's calls costs.

usage: calls.py PYTHON FOLDER PART...
The parts are small, large and mean. `large` needs torch 2.9 or later, and `mean` finds its bug on torch 2.1.2.
Run it on a quiet machine, under `taskset -c 0`.
"""

import json
import sys
from pathlib import Path

from scratch import Scratch, say

PLANTED = Path(__file__).parents[2] / "tests/planted/kernels"
HEAD = "import torch\nimport torch.nn.functional as F\ntorch.manual_seed(0)\n"
SMALL = {
    "one call": "torch.randn(4).sum()",  # what a run costs anyway
    "100,000 small calls": """
x, w = torch.randn(8, 16), torch.randn(16, 16) / 4
for _ in range(25_000):
    x = (x @ w + 1).tanh() * 0.9
""",
    "5,000 distinct calls": """
w = torch.randn(16, 16)
for rows in range(1, 1251):
    (torch.randn(rows, 16) @ w + 1).relu().sum()
""",
}
MEAN = "torch.ones(50_000_000, dtype=torch.bfloat16).mean()"
# Each call is tried as it is, and with its operator's float32 results multiplied by each of `FAULTS`.
LARGE = {
    "sum.dim_IntList": "torch.rand(5000, 10_000).sum(1)",
    "linalg_vector_norm": "torch.randn(3000, 1000).norm()",
    "gelu": "F.gelu(torch.randn(5000, 10_000))",
    "addcmul": "torch.addcmul(torch.randn(5000, 5000), torch.randn(5000), torch.randn(5000, 1))",
    "_log_softmax": "torch.randn(1000, 30_000).log_softmax(1)",
    "cumsum": "torch.rand(2000, 5000).cumsum(0)",
    "mm": "torch.randn(8192, 1024) @ torch.randn(1024, 2048)",
    "convolution": "F.conv2d(torch.randn(16, 32, 128, 128), torch.randn(32, 32, 3, 3))",
}
FAULTS = {"healthy": None, "off by 2^-12": 1 + 2**-12, "gross": 1.25}


def run(lab: Scratch, case: str, stack: str, *more: str) -> tuple[float, dict]:
    words = "run", "--json", "--again", case, "-s", stack, *more
    seconds, printed = lab.layerlab(*words, codes=(0, 1, 3))
    return seconds, json.loads(printed)


def small(lab: Scratch) -> None:
    (lab.root / "calls.py").write_text(HEAD)
    run(lab, "calls.py", lab.stack("healthy"))  # the first run also probes the stack
    for name, lines in SMALL.items():
        (lab.root / "calls.py").write_text(HEAD + lines)
        plain = min(lab.timed(lab.python, "calls.py")[0] for _ in range(3))
        seconds, result = run(lab, "calls.py", lab.stack("healthy"))
        program = result["program"]
        say(
            f"{name}: {seconds / plain:.1f} plain runs of {plain:.1f} s; {program['calls_checked']:,} checks of "
            f"{program['calls_made']:,} calls, coverage {result['coverage']}"
        )


def one_call(lab: Scratch, name: str, line: str, stack: str) -> None:
    """Prints the time of the call's check in its script, and that of a run of the culprit's case."""
    (lab.root / "call.py").write_text(HEAD + line)
    seconds, result = run(lab, "call.py", stack)
    words = f"{name}: {result['status']}, checked in {result['program']['check_seconds']:.1f} s of {seconds:.0f} s"
    for culprit in result["culprits"]:
        seconds, alone = run(lab, culprit["case"], stack, "--values-only")
        words += f"; its case is {alone['status']} in {seconds:.1f} s"
    say(words)


def mean(lab: Scratch) -> None:
    one_call(lab, "mean", MEAN, lab.stack("healthy"))


def large(lab: Scratch) -> None:
    for operator, line in LARGE.items():
        for name, factor in FAULTS.items():
            plant = f"result('aten::{operator}', lambda y, *_: y * {factor} if y.dtype == torch.float32 else y)"
            stack = lab.stack("planted", PYTHONPATH=str(PLANTED), PLANT=plant) if factor else lab.stack("healthy")
            one_call(lab, f"{operator}, {name}", line, stack)


if __name__ == "__main__":
    scratch = Scratch(Path(sys.argv[2]).absolute(), sys.argv[1])
    scratch.root.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[3:]:
        {"small": small, "large": large, "mean": mean}[part](scratch)
