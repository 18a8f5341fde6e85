"""Gives a program that sets no seeds the same ones on every stack. A program's own seeds take their place."""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Callable
from typing import Any


def first_seed() -> int:
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() else 0


def seed_all(after_import: Callable[[str, Callable[[], None]], None]) -> None:
    """Called before the program's first line, since it may draw numbers before it imports torch."""
    entropy = random.Random(seed := first_seed())
    random.seed(seed)

    def seed_numpy() -> None:
        numpy_random: Any = sys.modules["numpy.random"]
        numpy_random.seed(seed)
        numpy_random.bit_generator.randbits = entropy.getrandbits  # what default_rng() without a seed draws from

    def seed_torch() -> None:
        torch: Any = sys.modules["torch"]
        torch.default_generator.manual_seed(seed)
        torch.cuda.manual_seed_all(seed)
        torch.seed = torch.random.seed = lambda: torch.manual_seed(entropy.getrandbits(63)).initial_seed()

    after_import("numpy.random", seed_numpy)
    after_import("torch", seed_torch)
