"""Measures how far and how fast triage shrinks a compiled model of over 200 operations with one planted fault.

usage: graphs.py PYTHON FOLDER BUDGET FAULT...
The faults are those of tests/planted/compiler: forward, backward, fusion, guard, pass, error and crash.
"""

import json
import sys
from pathlib import Path

from scratch import Scratch, say

HERE = Path(__file__).resolve().parent


def main(python: str, folder: str, budget: str, *faults: str) -> None:
    lab = Scratch(Path(folder), python)
    for fault in faults:
        stack = lab.stack(fault, PYTHONPATH=str(HERE.parents[1] / "tests/planted/compiler"), PLANTED_IN_COMPILER=fault)
        case = f"script path={HERE / 'compiled_model.py'} args={fault}"
        seconds, printed = lab.layerlab("triage", "--json", case, "-s", stack, "--budget", budget, codes=(1,))
        outcome = json.loads(printed)
        if left := outcome["reduction"]:
            say(f"{fault}: {left['count']} of {left['of']} operations in {left['seconds']} s:", *left["nodes"])
            say(f"  {left['trials']} trials; proven: {any(proof['is_plain_torch'] for proof in outcome['proofs'])}")
        else:
            say(f"{fault}: not shrunk")
        say(f"  {outcome['evidence']}", *outcome["notes"], *outcome["left"])
        say("  workarounds:", *(workaround["change"] for workaround in outcome["workarounds"]))
        say(f"  the whole triage took {seconds:.0f} s:", outcome["seconds"])


if __name__ == "__main__":
    main(*sys.argv[1:])
