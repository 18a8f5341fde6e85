"""Compares a steered hunt with plain random cases, in equal time.

usage: steering.py STACK SECONDS SEED...
"""

import sys
import tempfile
from unittest import mock

from scratch import say

import layerlab
from layerlab.hunt.steering import Steering


def hunt(stack: str, seconds: float, seed: int, is_steered: bool) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(Steering, "learn", Steering.learn if is_steered else mock.Mock()),
    ):
        found = layerlab.hunt(stack, budget=seconds, seed=seed, folder=folder)
    say(f"seed {seed}, {'steered' if is_steered else 'plain'}: {found.sentence}")


if __name__ == "__main__":
    for number in sys.argv[3:]:
        for way in (True, False):
            hunt(sys.argv[1], float(sys.argv[2]), int(number), way)
