"""The repro of changed values that makes only the call at fault: one module's, or one of the user's lines'."""

import math
from pathlib import Path
from typing import NamedTuple

from layerlab.cases.repro.excerpt import Excerpt
from layerlab.cases.repro.script import SIGN, Repro
from layerlab.lab.values.comparing import trace_options
from layerlab.runner.tracing import recording_folder
from layerlab.triage.value_change import ValueChange
from layerlab.util.folder import INPUTS_FOLDER
from layerlab.worker.tracing.records import Capture

FILE = f"{INPUTS_FOLDER}/call.pt"
LEAST_TOLERANCE = 1e-6

_MAIN = """\
call = torch.load({file!r}, weights_only=False)  # the arguments, and what the good stack made of them
with torch.autocast(*call['autocast']):
    results = {results_of}({callee}, call['args'], call['kwargs'])
for name, expected in call['expected'].items():
    seen = results.get(name)
    if seen is None or (seen.shape, seen.dtype) != (expected.shape, expected.dtype):
        sys.exit(f'{sign} {{name}} is missing, or has another shape or dtype')
    error = (seen.double() - expected.double())[expected.isfinite()].norm()
    norm = expected.double()[expected.isfinite()].norm()
    if not error <= {tolerance:.1g} * norm:
        sys.exit(f'{sign} {{name}} differs by {{error / norm:.2g}} of its norm')
"""


class Captured(NamedTuple):
    script: Repro
    name: str  # of the function or the module's class
    is_torchs: bool  # no other package has a part in the call


def capture(bug: ValueChange, bundle: Path) -> Captured | None:
    """Saves the call as the good stack makes it. Returns None if no one call is at fault, or it cannot be saved."""
    first = bug.difference
    if first.kind not in ("output", "gradient", "dtype", "shape") or not (first.module or first.function):
        return None
    with recording_folder(bug.trials.bench.folder) as folder:
        path = Path(folder, "call.pt")
        wanted = Capture(module=first.module, line=first.line, function=first.function, step=first.step, path=str(path))
        bug.trials.trace(bug.case, bug.good, trace_options("capture", folder, capture=wanted))
        if not (named := Path(f"{path}.name")).exists():
            return None
        (bundle / FILE).parent.mkdir(parents=True, exist_ok=True)
        (bundle / FILE).write_bytes(path.read_bytes())
        name, *parts = named.read_text().split()
    excerpt = Excerpt()
    main = _MAIN.format(
        file=FILE,
        results_of=excerpt.take("tracing/capturing", "results_of"),
        callee=name if first.function else "call['module']",
        sign=SIGN,
        tolerance=max(LEAST_TOLERANCE, math.sqrt(min(first.size, 1) * max(first.noise, LEAST_TOLERANCE))),
    )
    script = Repro(f'"""Calls {name} as the program does, and compares the results."""\n\n{excerpt.text(main)}')
    return Captured(script, name, all(part.startswith("torch.") for part in (name, *parts)))
