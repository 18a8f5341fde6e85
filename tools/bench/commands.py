"""The CPU time of every command and API function, once on a small input and once on a large one.

`python tools/bench/commands.py PYTHON [without_a_stack | on_a_stack | on_a_store ...]`, where PYTHON has torch.
It must be the same release of Python as this one, since `record()` imports layerlab into it.
Each row is a new process, and counts its start and its children. Checking a program is timed by scripts.py.
"""

import gzip
import os
import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx
import scale
from scratch import Scratch, say

from layerlab.util.folder import shipped

CASE = "linear input=4x8 out_features=2"
ERROR = """data = torch.randn([2, 8, 10, 12], dtype=torch.half, device='cuda', requires_grad=True)
net = torch.nn.Conv2d(8, 6, kernel_size=[3, 1], padding=[1, 0], stride=[2, 2], dilation=[1, 1], groups=2)
"""
LOG_LINE = "[rank0] step 1200 of 90000: the loss is 0.1234, and the learning rate 0.0003\n"
PROGRAM = "import torch\nfor n in range({}):\n    torch.nn.Linear(8, n + 1)(torch.ones(4, 8)).relu()\n"


class Size(NamedTuple):
    stored: int  # cases with results on ten stacks
    listed: int  # cases of a suite that is only read
    run: int  # cases that are run, and layers of a program
    nodes: int  # of an ONNX model
    log_copies: int  # of a cuDNN log of 100 kB
    error_lines: int  # before an error


SMALL, LARGE = Size(2, 1, 1, 2, 1, 0), Size(2000, 20_000, 300, 5000, 300, 500_000)
Row = tuple[str, list[str]]


def layerlab(*words: str) -> list[str]:
    return [sys.executable, "-m", "layerlab", *words]


def api(code: str) -> list[str]:
    return [sys.executable, "-c", f"import layerlab; {code}"]


def suite(lab: Scratch, count: int) -> str:
    return lab.write(f"{count}.yaml", [f"linear input=4x8 out_features={n + 1}" for n in range(count)])


def without_a_stack(lab: Scratch, size: Size) -> Iterator[Row]:
    for words in (["--version"], ["--help"], ["init"], ["example"], ["stacks", "list"]) if size is SMALL else ():
        yield " ".join(words), layerlab(*words)
    yield "validate", layerlab("validate", suite(lab, size.listed))
    steps = " ".join(f"x{n + 1} = {'Relu' if n % 2 else 'Tanh'} (x{n})" for n in range(size.nodes))
    graph = f'<ir_version: 8, opset_import: ["" : 17]> g (float[4] x0) => (float[4] x{size.nodes}) {{ {steps} }}'
    onnx.save(onnx.parser.parse_model(graph), lab.root / "model.onnx")
    yield "import onnx", layerlab("import", "onnx", "model.onnx")
    log = gzip.decompress((shipped() / "tests/data/cudnn-9.19.log.gz").read_bytes())
    (lab.root / "cudnn.log").write_bytes(log * size.log_copies)
    yield "import cudnn-log", layerlab("import", "cudnn-log", "cudnn.log")
    (lab.root / "error.txt").write_text(LOG_LINE * size.error_lines + "[rank0] " + ERROR.replace("\n", " "))
    yield "import error", layerlab("import", "error", "error.txt")


def on_a_stack(lab: Scratch, size: Size) -> Iterator[Row]:
    old, new, cases = lab.stack("old"), lab.stack("new"), suite(lab, size.run)
    if size is SMALL:
        yield "stacks show", layerlab("stacks", "show", old)
        yield "hunt --budget 5", layerlab("hunt", "-s", old, "--budget", "5", "--seed", "0")
        lab.write("envs/tiny.yaml", {"pip": ["six"]})
        yield from ((f"stacks {verb}", layerlab("stacks", verb, "tiny")) for verb in ("lock", "build", "remove"))
    series = {"stacks": [old, new], "suites": cases, "triage_budget": 0}
    lab.write("lab.yaml", {"series": {"mine": series}})
    lab.layerlab("init")
    for state in ("", ", stored"):
        yield f"run{state}", layerlab("run", cases, "-s", old)
        yield f"compare{state}", layerlab("compare", old, new, cases, "--threshold", "device_time=off")
    yield "run(), stored", api(f"layerlab.run({cases!r}, {old!r})")
    compared = f"layerlab.compare({old!r}, {new!r}, {cases!r}, thresholds=['device_time=off'])"
    yield "compare().to_frame(), stored", api(f"{compared}.to_frame()")
    yield (
        "triage of a layer that passes",
        layerlab("triage", f"linear input={size.run}x1024 out_features=1024", "-s", old),
    )
    for state in ("", ", again"):
        yield f"report{state}", layerlab("report", "--cores", "1")
    (lab.root / "train.py").write_text(PROGRAM.format(size.run))
    yield "import script", layerlab("import", "script", "train.py", "-s", old)
    recording = f"import sys; sys.path += {sys.path}; import layerlab\nwith layerlab.record('block.yaml'): import train"
    yield "record()", [lab.python, "-c", recording]


def on_a_store(lab: Scratch, size: Size) -> Iterator[Row]:
    scale.fill(lab.root, size.stored)
    (whole,) = lab.root.glob("results/*.jsonl")
    lines = whole.read_bytes().splitlines(keepends=True)
    for stack in scale.STACKS:  # a file for each, as if each had been run on its own
        whole.with_stem(stack).write_bytes(b"".join(line for line in lines if f'"stack":"{stack}"'.encode() in line))
    whole.unlink()
    for state in (", first", ""):  # the first builds the index
        yield f"report --stored{state}", layerlab("report", "--stored")
    yield "load_results()", api("layerlab.load_results()")
    yield "load_findings()", api("layerlab.load_findings()")
    yield "compress", layerlab("compress", "--days", "0")
    yield "load_findings(), compressed", api("layerlab.load_findings()")


def cpu_seconds(lab: Scratch, command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    lab.timed(*command, codes=(0, 1, 3))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    python, words = os.path.abspath(sys.argv[1]), sys.argv[2:]
    say(f"small: {SMALL}\nlarge: {LARGE}")
    for rows in (without_a_stack, on_a_stack, on_a_store):
        if words and rows.__name__ not in words:
            continue
        table: dict[str, list[float]] = {}
        for size in (SMALL, LARGE):
            with tempfile.TemporaryDirectory() as folder:
                for name, command in rows(lab := Scratch(Path(folder), python), size):
                    table.setdefault(name, []).append(cpu_seconds(lab, command))
        for name, seconds in table.items():
            say(f"{name:32}" + "".join(f"{part:8.2f} s" for part in seconds))


if __name__ == "__main__":
    main()
