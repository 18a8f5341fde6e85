"""Like oracle.py, but an empty output is an answer: gives each case's output shapes, or null where torch refuses it."""

import json
import sys

import oracle


def shapes(op, keys):
    run = oracle.conv if "conv" in op else oracle.recurrent if op in oracle.RECURRENT else getattr(oracle, op, None)
    try:
        outputs = (run or oracle.as_module)(op, oracle.tensor(keys.pop("query" if op == "sdpa" else "input")), keys)
    except (RuntimeError, ValueError, AssertionError, NotImplementedError, IndexError, ZeroDivisionError):
        return None
    return [list(output.shape) for output in (outputs if isinstance(outputs, tuple) else [outputs])]


print(json.dumps([shapes(op, keys) for op, keys in json.load(sys.stdin)]))
