"""Simulates the rounds that confirm a change in time, to count the verdicts that chance alone makes wrong.

usage: rounds.py
Each measured ratio is the true one times log-normal noise. A layer is screened first, and a program is not.
"""

import random
from collections import Counter

from layerlab.verdicts import statistics
from layerlab.verdicts.statistics import LOOKS, QUICK_LOOKS

TRIES, LEAST = 4000, 1e-4
# The threshold, the true ratio and the noise.
LAYERS = [(1.05, ratio, noise) for ratio in (1, 1.1) for noise in (0.02, 0.04)]
PROGRAMS = [(1.08, ratio, 0.07) for ratio in (1, 1.11)]


def simulate(factor: float, ratio: float, noise: float, is_layer: bool) -> Counter[str]:
    draw, counts = random.Random(0), Counter[str]()
    looks = LOOKS if is_layer else (*LOOKS, *QUICK_LOOKS)
    for _ in range(TRIES):
        screening, *rounds = ((1.0, ratio * draw.lognormvariate(0, noise)) for _ in range(1 + looks[-1]))
        if is_layer and not statistics.is_suspect(*screening, 0, factor, LEAST):
            counts["same at screening"] += 1
        else:
            counts[statistics.first_decision(rounds, looks, factor, LEAST, was_screened=is_layer)[0]] += 1
    return counts


if __name__ == "__main__":
    for kind, settings in (("layer", LAYERS), ("program", PROGRAMS)):
        for factor, ratio, noise in settings:
            counts = simulate(factor, ratio, noise, kind == "layer")
            shares = ", ".join(f"{verdict} {count / TRIES:.1%}" for verdict, count in counts.most_common())
            print(f"{kind}, threshold {factor}, ratio {ratio}, noise {noise:.0%}: {shares}")
