"""How soon the lab answers when there is nothing to run: `validate`, reruns, and input past a limit.

`python tools/bench/answers.py PYTHON [CASES]`
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from scratch import Scratch, say

from layerlab.cases.text import parse_case
from layerlab.util import yamlfile

REPEATS = 5
CASE = "linear input=4x8 out_features=2"
SIDE = f"[{', '.join(['1'] * 50)}]"
BOMB = "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25))
TOO_MUCH = {
    "file size": "#" * (yamlfile.MAX_FILE_BYTES + 1),
    "nesting": "- " * 100_000,
    "aliases": BOMB,
    "values": "- x\n" * yamlfile.MAX_VALUES,
    "matrix": f"- {{case: {CASE}, matrix: {{seed: {SIDE}, threads: {SIDE}, out_features: {SIDE}}}}}",
    "cases, one a line": f"- {CASE}\n" * 100_001,
    "tensor size": "- linear input=2000000x2000000 out_features=2",
    "aliases at the end of the most values": "- x\n" * (yamlfile.MAX_VALUES - 100) + BOMB,
}


def measure(lab: Scratch, what: str, *words: str, codes: tuple[int, ...] = (0, 1)) -> None:
    seconds = [lab.layerlab(*words, codes=codes)[0] for _ in range(REPEATS)]
    say(f"{what}: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")


def main() -> None:
    count = int(sys.argv[2]) if sys.argv[2:] else 1000
    with tempfile.TemporaryDirectory() as folder:
        lab = Scratch(Path(folder), os.path.abspath(sys.argv[1]))
        measure(lab, "validate, one case", "validate", CASE)
        for limit, text in TOO_MUCH.items():
            (lab.root / "large.yaml").write_text(text)
            measure(lab, f"refusing {limit}", "validate", "large.yaml", codes=(1, 2))

        suite = lab.suite("all", [parse_case(f"{CASE} seed={seed}") for seed in range(count)])
        stacks = [lab.stack("a"), lab.stack("b")]
        lab.write("lab.yaml", {"series": {"mine": {"stacks": stacks, "suites": suite, "triage_budget": 0}}})
        lab.layerlab("init")
        lab.layerlab("report", codes=(0,))
        stored = {path: path.stat().st_size for path in lab.root.glob("results/*")}
        measure(lab, f"run again, {count} cases", "run", suite, "-s", "a")
        measure(lab, "compare again", "compare", *stacks, suite)
        measure(lab, "report again", "report")
        assert stored == {path: path.stat().st_size for path in lab.root.glob("results/*")}, "something was run"


if __name__ == "__main__":
    main()
