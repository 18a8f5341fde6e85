"""Checks random ranges as a program's are checked. Prints how many were checked, and those that were called wrong."""

import json
import random

import torch

from layerlab.worker.scripts.calls import comparing

draw, aten, device = random.Random(0), torch.ops.aten, torch.device("cuda" if torch.cuda.is_available() else "cpu")
DTYPES = [None, torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.int64, torch.int32]
checked, wrong = 0, []
for _ in range(400):
    start = draw.choice([0, 1, -7, 0.0, 0.3, -1e3, 250.5])
    step, count = draw.choice([1, 2, -1, 0.1, 0.5, -0.37, 1e-3]), draw.choice([0, 1, 2, 10, 33, 257, 4000])
    func, args = draw.choice(
        [
            (aten.arange.start_step, (start, start + step * count, step)),
            (aten.linspace.default, (start, start + step * count, count)),
            (aten.logspace.default, (draw.uniform(-3, 0), draw.uniform(0, 4), count, draw.choice([2.0, 10.0]))),
        ]
    )
    kwargs = {"dtype": draw.choice(DTYPES), "device": device}
    if kwargs["dtype"] in (torch.int64, torch.int32) and abs(step) < 1:  # CUDA's arange then divides by zero
        continue
    try:
        result = func(*args, **kwargs)
    except (RuntimeError, ValueError):  # this release has no such kernel, or refuses these numbers
        continue
    try:
        verdict = comparing.of_operator(func, (args, kwargs), (args, kwargs), result, False)
    except comparing.NotChecked:
        assert not result.is_floating_point()
        continue
    checked += 1
    wrong += [f"{func} {args} {kwargs['dtype']}: {verdict.message()}"] if verdict.wrong else []
print(json.dumps([checked, wrong]))
