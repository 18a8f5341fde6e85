"""Runs torch's own operator samples (op_db) as cases, and prints what could be checked and what was called wrong.

The stack needs expecttest.

    operators.py run PYTHON FOLDER [FIRST/STEP]    2/8 takes every eighth entry of op_db, from the third
    operators.py plant PYTHON FOLDER               plants faults in that run's largest case of each operator and dtype
    operators.py sum FOLDER...                     prints the totals of several runs
"""

import json
import os
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import layerlab
from layerlab.cases.recorded.keys import of_operator
from layerlab.cases.recorded.writing import case_of
from layerlab.cases.text import parse_case
from layerlab.lab.bench import Bench
from layerlab.runner.supervisor import Experiment
from layerlab.stacks.catalog import Catalog
from layerlab.util.folder import Folder
from layerlab.worker.protocol import WEAK_CHECK

SPOILER = Path(__file__).parents[2] / "tests/in_stack/spoil_operators.py"
DTYPES = ("float32", "bfloat16")
KEPT = {"case", "status", "checked", "compared", "message", "notes", "references"}


def as_case(call):
    keys = of_operator(call)
    for name, form in call["tensors"].items():
        keys |= {f"{name}.file": f"{call['file']}:{name}", f"{name}.dtype": form["dtype"]}
    if call["is_differentiated"] and any(form["requires_grad"] for form in call["tensors"].values()):
        keys |= {"pass": "backward"} | {f"{n}.requires_grad": f["requires_grad"] for n, f in call["tensors"].items()}
    return case_of(call["op"], keys)


def forward_only(case):
    return case.edited({key: None for key in case.keys if key[1].endswith(("pass", "_grad"))})


def results_of(bench, target, cases):
    """A call that turns out to have no gradient is run again, forward only."""
    with bench.reserve([target], cases):
        waiting = list(cases)
        while waiting:
            for result in bench.fresh_worker(target).try_out(waiting[:100], Experiment()):
                case = waiting.pop(0)
                if case.setting("pass") == "backward" and result.status in ("invalid", "unsupported"):
                    waiting.append(forward_only(case))
                else:
                    yield result


def run(python, folder, part="0/1"):
    """Adds each result to results.jsonl as it comes, and goes on from there if it was stopped."""
    folder.root.mkdir(parents=True, exist_ok=True)
    with Bench(folder) as bench, (folder.root / "results.jsonl").open("a", buffering=1) as saved:
        (target,) = bench.prepare([Catalog(folder).resolve_one(os.path.abspath(python))])
        listed, device = folder.root / "calls.json", target.machine.device
        if not listed.exists():
            in_stack(python, Path(__file__).with_name("op_db_samples.py"), folder.root, device, part, *DTYPES)
        found = json.loads(listed.read_text())
        made = [(call["op"], as_case(call)) for call in found["calls"]]
        cases = list(dict.fromkeys(case for _, case in made if case and not case.problem))
        unwritten = sorted({op for op, case in made if not case or case.problem} | found["refused"].keys())
        (folder.root / "run.json").write_text(json.dumps({"device": device, "of": len(cases), "unwritten": unwritten}))
        done = {result["case"] for result in lines(folder.root / "results.jsonl")}
        waiting = [case for case in cases if not done & {case.text, forward_only(case).text}]
        for result in results_of(bench, target, waiting):
            print(result.model_dump_json(include=KEPT), file=saved)


def all_agree(result):
    """Whether every value agrees with its reference, though that may be only the same kernel in float64."""
    is_weak = any(note.endswith(WEAK_CHECK) for note in result["notes"])
    return (result["status"], result["compared"]) == ("pass", "all") and not is_weak


def plant(python, folder):
    largest = {}  # by operator and dtype: the wholly compared case with a gradient, or else with the most elements
    for result in lines(folder.root / "results.jsonl"):
        if all_agree(result):
            case = parse_case(result["case"])
            key = name_of(case.text), case.setting("dtype")
            largest[key] = max(
                largest.get(key, case), case, key=lambda c: (c.setting("pass") == "backward", c.bytes_needed)
            )
    device = json.loads((folder.root / "run.json").read_text())["device"]
    request = json.dumps({"device": device, "jobs": [case.job for case in largest.values()]})
    spoiled = json.loads(in_stack(python, SPOILER, input=request, capture_output=True).stdout.splitlines()[-1])
    rows = [[case.text, *one] for case, own in zip(largest.values(), spoiled, strict=True) for one in own.items()]
    (folder.root / "planted.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def lines(path):
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def in_stack(*command, **options):
    path = os.pathsep.join([str(Path(layerlab.__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    return subprocess.run(command, check=True, text=True, env=os.environ | {"PYTHONPATH": path}, **options)


def name_of(text):
    return text.split()[0].split(".")[1]


def summarize(folders):
    parts = [json.loads(Path(folder, "run.json").read_text()) for folder in folders]
    results = [result for folder in folders for result in lines(Path(folder, "results.jsonl"))]
    by_operator = defaultdict(list)
    for result in results:
        by_operator[name_of(result["case"])].append(result)
    checked = {name for name, own in by_operator.items() if any(result["checked"] == "full" for result in own)}
    print(f"ran {len(results)} of {sum(part['of'] for part in parts)} cases")
    print(f"{len(results)} cases of {len(by_operator)} operators: {dict(Counter(one['status'] for one in results))}")
    print(f"{len(checked)} operators checked in full. Cases by check: {dict(Counter(r['checked'] for r in results))}")
    print(
        f"{len({name_of(r['case']) for r in results if all_agree(r)})} with those that only their own kernel confirms"
    )
    print("references:", dict(Counter(" + ".join(result["references"]) for result in results).most_common()))
    for name in sorted(by_operator.keys() - checked):
        print(f"not checked in full: {name}: {(by_operator[name][0]['notes'] or [by_operator[name][0]['message']])[0]}")
    print("some calls are no case:", ", ".join(sorted({name for part in parts for name in part["unwritten"]})))
    for result in results:
        if result["status"] not in ("pass", "unsupported"):
            print(f"{result['status']}: {result['case']}\n    {result['message'].splitlines()[0]}")

    planted = [row for folder in folders for row in lines(Path(folder, "planted.jsonl"))]
    missed = [(case, fault) for case, fault, status in planted if status != "wrong"]
    tried, lax = {name_of(case) for case, *_ in planted}, {name_of(case) for case, _ in missed}
    print(f"planted {len(planted)} faults, and found all in {len(tried - lax)} of {len(tried)} operators")
    for case, fault in missed:
        print(f"missed {fault}: {case}")


if __name__ == "__main__":
    if step := {"run": run, "plant": plant}.get(sys.argv[1]):
        step(sys.argv[2], Folder(Path(sys.argv[3]).absolute()), *sys.argv[4:])
    summarize(sys.argv[3:4] if step else sys.argv[2:])
