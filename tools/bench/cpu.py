"""False alarms on a CPU: one stack against itself, quiet and then beside a process that keeps each core busy.

`python tools/bench/cpu.py PYTHON [CASES [WORKERS]]`
"""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from scratch import Scratch, explain, sample, say

from layerlab.cases.text import parse_case

LAYERS = [
    "conv2d input=2x{c}x{n}x{n} out_channels={c} kernel_size=3",
    "conv2d input=2x{c}x{n}x{n} out_channels={c} kernel_size=3 groups={c}",
    "conv_transpose1d input=2x{c}x{n}0 out_channels={c} kernel_size=4 stride=2",
    "linear input={n}0x{c} out_features={c}",
    "sdpa query=2x2x{n}x{c} key=2x2x{n}0x{c}",
    "lstm input={n}x2x{c} hidden_size={c}",
    "batch_norm input=4x{c}x{n}x{n}",
    "layer_norm input={n}0x{c}",
    "max_pool2d input=4x{c}x{n}x{n} kernel_size=2",
    "interpolate input=2x{c}x{n}x{n} scale_factor=2 mode=bilinear",
]
# Busy in bursts, which is harder to notice than a steady load.
NEIGHBOUR = """
import random, time
memory = bytearray(2**25)
while True:
    end = time.time() + random.uniform(0.02, 1)
    while time.time() < end:
        bytes(memory)
    time.sleep(random.uniform(0, 0.5))
"""


def main() -> None:
    sizes = itertools.product(LAYERS, (16, 32, 48, 64), (8, 14, 20), ("forward", "backward"))
    cases = [parse_case(f"{layer.format(c=c, n=n)} pass={direction}") for layer, c, n, direction in sizes]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as neighbours:
        lab = Scratch(Path(folder), os.path.abspath(sys.argv[1]), ("--workers", sys.argv[3]) if sys.argv[3:] else ())
        suite = lab.suite("all", sample(cases, int(sys.argv[2]) if sys.argv[2:] else 200))
        say("quiet")
        explain(lab.compare(lab.stack("a"), lab.stack("b"), suite, "--device", "cpu"))
        for _ in os.sched_getaffinity(0):
            neighbours.callback(neighbours.enter_context(subprocess.Popen([sys.executable, "-c", NEIGHBOUR])).kill)
        say("a quiet screening, against one with busy neighbours; confirmed beside them")
        explain(lab.compare("a", lab.stack("busy"), suite, "--device", "cpu"))


if __name__ == "__main__":
    main()
