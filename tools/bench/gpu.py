"""The lab on a GPU, against its peers and against planted answers.

`python tools/bench/gpu.py PYTHON FOLDER [--cases N] [--workers N] [PART ...]`, where PYTHON has a CUDA build of torch,
triton and asv_runner. The parts share the results in FOLDER, so they can be run one at a time.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from scratch import Scratch, explain, model_cases, percentile, sample, say

from layerlab.cases.interface import Case
from layerlab.cases.suite import load_cases
from layerlab.util.folder import Folder, shipped

RUNS = "abc"
STACKS = (*RUNS, "old", "new")  # their ten pairs make 10,000 comparisons
SAMPLE = 50
ASV_SAMPLE = 5
SLOWDOWNS = ((0.05, "3%"), (0.20, "5%"), (0.10, "5%"), (0.05, "5%"), (0.03, "5%"))  # planted, and the threshold
TRIAGED = ("attention-batch-65536", "average-pool-in-channels-last", "attention-nan-gradient")
LEAST_SECONDS = 20e-6  # of a case in which a slowdown is planted
BASE_CYCLES = 2000  # that both sides of a slowdown spin for, since even an empty kernel takes time
SPINS = (20_000, 200_000, 2_000_000, 20_000_000)  # cycles
HERE = Path(__file__).resolve().parent

ASV_SUITE = """
import json, peers, torch

class Layer:
    rounds = 1  # asv would start two processes for each case

    def setup(self):
        self.call = peers.ready(self.job, peers.Device("cuda", 1))

    def time_call(self):
        self.call()
        torch.cuda.synchronize()

for number, job in enumerate(json.load(open({jobs!r}))):
    globals()[f"Case{{number}}"] = type(f"Case{{number}}", (Layer,), {{"job": job, "__module__": __name__}})
"""
LOAD = """
import torch
x = torch.ones(8192, 8192, device="cuda", dtype=torch.half)
print(flush=True)
while True:
    (x @ x).sum().item()
"""


def cold(lab: Scratch, cases: list[Case]) -> None:
    """Fills the driver's cache of compiled kernels, and probes each stack, as an earlier night would have."""
    stacks = [word for name in ("cold", *STACKS) for word in ("-s", lab.stack(name))]
    lab.layerlab("run", "relu input=1", *stacks)
    say(f"  with no kernels cached: {lab.layerlab('run', lab.suite('all', cases), '-s', 'cold')[0]:.1f} s")


def runs(lab: Scratch, cases: list[Case]) -> None:
    """Needs `cold`."""
    for name in RUNS:
        wall, _ = lab.layerlab("run", lab.suite("all", cases), "-s", lab.stack(name))
        timed = [one for one in lab.screenings(name).values() if one.timing and one.suites]
        first, timer = sum(one.first_call_time for one in timed), sum(one.timing.seconds for one in timed)
        samples = sum(sum(one.timing.device_samples) for one in timed)
        say(
            f"  run {name}: {len(timed)} of {len(cases)} pass, {wall:.1f} s; first calls {first:.1f} s, samples "
            f"{samples:.1f} s; timer {timer / len(timed) * 1e3:.1f} ms a case"
        )


def whole(lab: Scratch, cases: list[Case]) -> None:
    """Needs `cold`. One comparison of a stack with itself, with nothing stored."""
    explain(lab.compare("old", "new", lab.suite("all", cases)))
    old, new = lab.screenings("old"), lab.screenings("new")
    say(f"    {_spread([(old[case.text].device_time, new[case.text].device_time) for case in cases])}")


def loop(lab: Scratch, cases: list[Case]) -> None:
    wall, rows = _peer(lab, "do_bench", [case.job for case in cases])
    say(f"  do_bench loop: {wall:.1f} s; timer {statistics.fmean(cost for _, cost in rows) * 1e3:.1f} ms a case")
    lab.write("loop.json", rows)


def _spread(pairs: list[tuple[float, float]]) -> str:
    """The difference between two runs in fresh processes, over their mean."""
    gaps = [2 * abs(a - b) / (a + b) for a, b in pairs]
    return f"spread: median {percentile(gaps, 50):.2%}, 90th percentile {percentile(gaps, 90):.2%}"


def peers(lab: Scratch, cases: list[Case]) -> None:
    """Needs `runs` and `loop`."""
    rows = json.loads((lab.root / "loop.json").read_text())
    ours = [lab.screenings(name) for name in "bc"]
    first = {case: value for case, (value, _) in zip(cases, rows, strict=True)}

    def spread(name: str, pairs: list[tuple[float, float]], costs: list[float]) -> None:
        say(f"    {name}: {statistics.fmean(costs) * 1e3:.1f} ms a case; {_spread(pairs)}")

    again = sample(cases, len(cases) // 4)
    second = dict(zip(again, _peer(lab, "do_bench", [case.job for case in again])[1], strict=True))
    few = again[:SAMPLE]
    for own in (again, few):
        say(f"  on {len(own)} cases:")
        lab_costs = [ours[0][case.text].timing.seconds for case in own]
        spread("layerlab", [tuple(run[case.text].device_time for run in ours) for case in own], lab_costs)
        spread("do_bench", [(first[case], second[case][0]) for case in own], [second[case][1] for case in own])
    one, two = (_peer(lab, "torch_benchmark", [case.job for case in few])[1] for _ in range(2))
    pairs = [(a, b) for (a, _), (b, _) in zip(one, two, strict=True)]
    spread("torch.utils.benchmark", pairs, [cost for _, cost in one])


def asv(lab: Scratch, cases: list[Case]) -> None:
    """A plain asv suite that checks nothing, with a process for each case. Discovery is left out of the time."""
    folder = lab.root / "asv"
    jobs = lab.write("asv/jobs.json", [case.job for case in sample(cases, ASV_SAMPLE)])
    (folder / "benchmarks").mkdir(exist_ok=True)
    (folder / "benchmarks/__init__.py").write_text(ASV_SUITE.format(jobs=jobs))
    config = lab.write("asv/asv.conf.json", {"version": 1, "repo": ".", "environment_type": "existing"})
    path = os.pathsep.join([str(HERE), os.environ.get("PYTHONPATH", "")])
    command = ["env", f"HOME={folder}", f"ASV_PYTHONPATH={path}", sys.executable, "-m", "asv", "--config", config]
    lab.timed(*command, "machine", "--yes")
    run = [*command, "run", "-E", f"existing:{lab.python}", "--launch-method", "spawn", "--show-stderr", "--bench"]
    discovery, whole = (lab.timed(*run, pattern)[0] for pattern in ("just-discover", "Case"))
    say(f"  asv run: {(whole - discovery) / ASV_SAMPLE:.2f} s a case, on a sample of {ASV_SAMPLE}")


def itself(lab: Scratch, cases: list[Case]) -> None:
    """Needs `runs` and `whole`. Each pair of their screenings."""
    for old, new in itertools.combinations(STACKS, 2):
        explain(lab.compare(lab.stack(old), lab.stack(new), lab.suite("all", cases)))


def timer(lab: Scratch, cases: list[Case]) -> None:
    """Needs `runs`, for the card's clock."""
    megahertz = statistics.median(one.card.sm_mhz for one in lab.screenings("a").values())
    rows = [row for row, _ in _peer(lab, "events_and_cupti", [*SPINS, *(c.job for c in sample(cases, SAMPLE))])[1]]
    for cycles, (events, cupti, _) in zip(SPINS, rows, strict=False):
        say(f"  a spin of {cycles / megahertz:.1f} µs: timer {events * 1e6:.1f} µs, CUPTI {cupti * 1e6:.1f} µs")
    for name, own in (
        ("one kernel", [r for r in rows[len(SPINS) :] if r[2] == 1]),
        ("several", [r for r in rows[len(SPINS) :] if r[2] > 1]),
    ):
        gaps = [(events - cupti) * 1e6 / launches for events, cupti, launches in own]
        figures = ", ".join(f"{percentile(gaps, which):.1f}" for which in (10, 50, 90))
        say(f"  {len(own)} cases of {name}: above CUPTI by {figures} µs a kernel (10th, 50th, 90th percentile)")


def slowdowns(lab: Scratch, cases: list[Case]) -> None:
    """Needs `runs`. A share of each case's own time is added by a kernel that spins."""
    known = lab.screenings("a")
    chosen = sample([case for case in cases if (known[case.text].device_time or 0) > LEAST_SECONDS], SAMPLE)
    suite = lab.suite("slowed", chosen)

    def slowed(name: str, more: dict[str, float]) -> str:
        table = lab.write(f"{name}.json", {json.dumps(c.job): BASE_CYCLES + round(more.get(c.text, 0)) for c in chosen})
        path = os.pathsep.join([str(shipped() / "tests/planted"), os.environ.get("PYTHONPATH", "")])
        return lab.stack(name, PYTHONPATH=path, PLANTED="", SLOWING=table)

    lab.layerlab("run", suite, "-s", slowed("base", {}))
    cycles = {text: one.device_time * one.card.sm_mhz * 1e6 for text, one in lab.screenings("base").items()}
    for number, (share, threshold) in enumerate(SLOWDOWNS):
        name = slowed(f"slowed-{number}", {text: share * own for text, own in cycles.items()})
        every = lab.compare("base", name, suite, "--threshold", f"device_time={threshold}")
        found = [one for one in every if one["metric"] == "device_time"]
        ratios = [one["ratio"] for one in found if one["verdict"] == "slower"]
        middle = f", median ratio {statistics.median(ratios):.3f}" if ratios else ""
        say(f"    {share:.0%} at a threshold of {threshold}: found in {len(ratios)} of {len(chosen)}{middle}")


def neighbour(lab: Scratch, cases: list[Case]) -> None:
    """Another process multiplies matrices while the new side is screened, and then also while it is confirmed."""
    suite = lab.suite("few", sample(cases, SAMPLE // 2))
    lab.layerlab("run", suite, "-s", lab.stack("a"))
    with subprocess.Popen([lab.python, "-c", LOAD], stdout=subprocess.PIPE) as load:
        try:
            load.stdout.readline()
            lab.layerlab("run", suite, "-s", lab.stack("loaded-at-first"))
            explain(lab.compare("a", lab.stack("loaded-throughout"), suite))
        finally:
            load.kill()
    explain(lab.compare("a", "loaded-at-first", suite))


def triage(lab: Scratch, cases: list[Case]) -> None:
    """Real bugs of cuDNN 9.14 or 9.19, on the stacks of the shipped example, with no stored result."""
    listed = {case.name: case.text for case in load_cases(["known-bugs"], Folder())}
    stacks = [word for path in sorted((shipped() / "example/envs").glob("*.yaml")) for word in ("-s", str(path))]
    for name in TRIAGED:
        wall, printed = replace(lab, options=()).layerlab("triage", listed[name], *stacks, "--json")
        found = json.loads(printed)
        say(f"  {name}: {wall:.0f} s {found['seconds']}; {found['blame']}; {found['minimal']}")


def _peer(lab: Scratch, name: str, jobs: list) -> tuple[float, list]:
    path = os.pathsep.join([str(shipped() / "src"), os.environ.get("PYTHONPATH", "")])
    words = [lab.python, str(HERE / "peers.py"), name, lab.write("jobs.json", jobs), "peer.json"]
    wall, _ = lab.timed("env", f"PYTHONPATH={path}", *words)
    return wall, json.loads((lab.root / "peer.json").read_text())


def main() -> None:
    every = cold, runs, whole, loop, peers, asv, itself, timer, slowdowns, neighbour, triage
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default, all")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--workers", help="by default, as layerlab chooses")
    arguments = parser.parse_intermixed_args()
    lab = Scratch(
        arguments.folder.absolute(), arguments.python, ("--workers", arguments.workers) if arguments.workers else ()
    )
    cases = model_cases(arguments.cases)
    for name in arguments.parts or parts:
        say(name)
        parts[name](lab, cases)


if __name__ == "__main__":
    main()
