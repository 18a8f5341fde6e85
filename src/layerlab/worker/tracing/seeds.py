"""Gives a program that sets no seeds the same ones on every stack. A program's own seeds take their place."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ..scripts.inside.replacing import replace

_SHARED: random.Random = vars(random)["_inst"]  # what random.random() draws from


class Seeds:
    """Make it before the program's first line, since that may draw numbers before it imports torch.

    Libraries such as rich and scipy.stats draw numbers as they are imported. Those are not taken from the program's
    generators, or a release that draws one more would change all of the program's.
    """

    def __init__(self, after_import: Callable[[str, Callable[[], None]], None]) -> None:
        rank = os.environ.get("RANK", "")
        self._seed, self._after_import = int(rank) if rank.isdecimal() else 0, after_import
        self._entropy, self._given = random.Random(self._seed), set[int]()
        self._real: list[tuple[object, str, object]] = []
        self._has_own_seed = self._is_set_aside = False
        self._held: list[Any] = []
        random.seed(self._seed)
        for name in ("seed", "setstate"):
            self._replace(random, name, self._noting_own_seed(getattr(random, name)))
        randbits = functools.partial(self._randbits)  # a method cannot be renamed
        after_import("numpy.random", lambda: self._replace(_numpy().bit_generator, "randbits", randbits))

    def seed_numpy_and_torch(self) -> None:
        self._after_import("numpy.random", lambda: _numpy().seed(self._seed))
        self._after_import("torch", self._seed_torch)

    @contextlib.contextmanager
    def around_import(self, name: str) -> Iterator[None]:
        if threading.active_count() > 1:  # another thread may be drawing for the program
            yield
            return
        entropy, state, self._entropy = self._entropy, _SHARED.getstate(), random.Random(f"{self._seed} {name}")
        self._is_set_aside = not self._has_own_seed
        if self._is_set_aside:
            _SHARED.seed(self._entropy.random())
        try:
            yield
        finally:
            self._entropy, self._is_set_aside = entropy, False
            if not self._has_own_seed:
                _SHARED.setstate(state)

    def before_forks(self) -> None:
        """Notes the state of `random`, and those of numpy's generators that got their seed from here and are in use."""
        held = (one for one in gc.get_objects() if issubclass(type(one), _numpy().BitGenerator)) if self._given else ()
        seeds = ((one, getattr(one._seed_seq, "entropy", None)) for one in held)
        self._held = [one for one, seed in seeds if isinstance(seed, int) and seed in self._given]
        self._state = _SHARED.getstate()

    def keep_in_fork(self) -> None:
        """Python seeds `random` anew in a forked process."""
        _SHARED.setstate(self._state)

    def remove_from_fork(self) -> None:
        """Makes a forked process draw numbers of its own, as each run does."""
        for owner, name, real in self._real:
            setattr(owner, name, real)
        for generator in self._held:
            generator.state = type(generator)().state
        sys.modules["torch"].default_generator.seed()
        if "numpy.random" in sys.modules:
            _numpy().seed()

    def _replace(self, owner: object, name: str, function: object) -> None:
        self._real.append((owner, name, getattr(owner, name)))
        replace(owner, name, function)

    def _noting_own_seed(self, real: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(real)
        def seed(*args: Any, **kwargs: Any) -> None:
            is_putting_back = real.__name__ == "setstate" and self._is_set_aside  # as a considerate library does
            self._has_own_seed = not is_putting_back
            real(*args, **kwargs)

        return seed

    def _randbits(self, count: int) -> int:
        """What a generator of numpy draws its seed from, if it is given none."""
        self._given.add(bits := self._entropy.getrandbits(count))
        return bits

    def _seed_torch(self) -> None:
        torch: Any = sys.modules["torch"]
        torch.default_generator.manual_seed(self._seed)
        torch.cuda.manual_seed_all(self._seed)
        replace(torch.random, "seed", lambda: torch.manual_seed(self._entropy.getrandbits(63)).initial_seed())
        torch.seed = torch.random.seed


def _numpy() -> Any:
    return sys.modules["numpy.random"]
