"""What the benchmarks share: a lab folder to run real commands in, and the cases."""

import json
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from layerlab.cases.interface import Case
from layerlab.cases.suite import load_cases
from layerlab.results.records import Result
from layerlab.results.store import Store
from layerlab.util.folder import Folder

MODELS = ["resnet50", "convnext", "mobilenet", "unet", "r3d18", "whisper", "wav2vec2", "bilstm", "vit", "bert", "gpt2"]


def model_cases(count: int) -> list[Case]:
    """A seeded sample of the shipped models' layers."""
    return sample(load_cases([*MODELS, "models"], Folder()), count)


def sample(cases: list[Case], count: int) -> list[Case]:
    return random.Random(0).sample(cases, min(count, len(cases)))


def percentile(values: list[float], which: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[which - 1]


def say(*words: object) -> None:
    print(*words, flush=True)


@dataclass(frozen=True)
class Scratch:
    root: Path
    python: str
    options: tuple[str, ...] = ()  # for `run` and `compare`

    def write(self, name: str, content: object) -> str:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(json.dumps(content))
        return str(self.root / name)

    def suite(self, name: str, cases: list[Case]) -> str:
        return self.write(f"{name}.yaml", [case.text for case in cases])

    def stack(self, name: str, **variables: str) -> str:
        """The one interpreter under another fingerprint, so that it has results of its own."""
        self.write(f"envs/{name}.yaml", {"python": self.python, "env": {"BENCH_STACK": name, **variables}})
        return name

    def timed(self, *command: str, codes: tuple[int, ...] = (0,)) -> tuple[float, str]:
        start = time.perf_counter()
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        assert done.returncode in codes, done.stdout[-2000:] + done.stderr[-2000:]
        return time.perf_counter() - start, done.stdout

    def layerlab(self, *words: str, codes: tuple[int, ...] = (0, 1)) -> tuple[float, str]:
        return self.timed(sys.executable, "-m", "layerlab", *words, *self.options, codes=codes)

    def compare(self, old: str, new: str, suite: str, *more: str) -> list[dict]:
        """Prints the counts, and gives the findings."""
        seconds, printed = self.layerlab("compare", old, new, suite, "--format", "json", *more, codes=(0, 1, 3))
        found = json.loads(printed)
        say(f"  {old} → {new}, {seconds:.0f} s:", found["summary"]["counts"])
        return found["findings"]

    def screenings(self, stack: str) -> dict[str, Result]:
        """By the case's text."""
        results = Store(self.root / "results").results()
        return {one.case: one for one in results if one.stack == stack and one.purpose == "screen"}


def explain(findings: list[dict]) -> None:
    """Of a stack against itself."""
    unclear = Counter(one["evidence"].partition(";")[0] for one in findings if one["verdict"] == "unclear")
    for reason, count in unclear.items():
        say(f"    unclear, {count}: {reason}")
    for one in findings:
        if one["verdict"] not in ("same", "unclear"):
            say(f"    {one['verdict']}: {one['case']}: {one['evidence']}")
