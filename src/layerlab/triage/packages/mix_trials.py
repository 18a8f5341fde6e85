"""Runs a program in mixes of two stacks' packages, each mix once."""

import contextlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from layerlab.runner.target import Target, make_target
from layerlab.stacks import mixes, swaps
from layerlab.stacks.index import Unavailable
from layerlab.stacks.mixes import Changes
from layerlab.triage.bugs import Bug
from layerlab.triage.outcome import MixState, PackageTrial
from layerlab.triage.packages.upgrade import Upgrade
from layerlab.util import units
from layerlab.util.digest import digest
from layerlab.util.errors import StackError

log = logging.getLogger(__name__)

MAX_NAMED = 4


class MixTrials:
    def __init__(
        self, bug: Bug, new: Target, upgrade: Upgrade, done: list[PackageTrial], earlier: Sequence[PackageTrial]
    ) -> None:
        """Each trial is added to `done`. Those of an `earlier`, unfinished triage are not run again."""
        self.bug, self.new, self.upgrade, self.done = bug, new, upgrade, done
        self._earlier = {trial.key: trial for trial in earlier if trial.state != "unknown"}
        contents = [(name, package.content) for name, package in sorted(upgrade.new.packages.items())]
        sources = bug.seen.program.sources if bug.seen.program else {}
        self._context = digest([new.probe.fingerprint, contents, sources, upgrade.old_versions, type(bug).__name__])

    def state(self, changes: Changes) -> MixState:
        return self.trial(changes).state if changes else "bad"

    def trial(self, changes: Changes) -> PackageTrial:
        key = digest([self._context, {name: p and (p.version, p.content) for name, p in changes.items()}])
        if found := next((trial for trial in self.done if trial.key == key), None):
            return found
        if (found := self._earlier.get(key)) is None:
            found = PackageTrial(key=key, changes=described(changes), state="unknown")
            try:
                with self.target(changes) as target:
                    found.state, found.detail, found.cost = self.bug.state_on(target)
            except Unavailable as error:
                found.detail = str(error)
            log.info(
                "With %s: %s",
                in_brief(found.changes),
                ", ".join(filter(None, [found.state, found.detail])),
            )
        self.done.append(found)
        return found

    @contextlib.contextmanager
    def target(self, changes: Changes) -> Iterator[Target]:
        """The mix, for as long as the block lasts. It is no stack of the user's, so it is not recorded."""
        self.bug.trials.budget.check()
        bench, new = self.bug.trials.bench, self.new
        with tempfile.TemporaryDirectory(dir=mixes.home(bench.folder)) as root:
            name = f"{new.stack.name} with {in_brief(described(changes))}"
            mix = mixes.Mix(Path(root), Path(new.probe.prefix), self.upgrade.python, self.upgrade.new)
            mix.lay_out(changes)
            stack = swaps.as_mix(new.stack, name, mix, mixes.versions_of(changes), bench.folder)
            stack = replace(stack, has_added_packages=True)
            try:
                try:
                    target = make_target(stack, bench.probe(stack), new.machine.device)
                except StackError as error:
                    raise Unavailable(str(error).removeprefix(f"{name}: ").partition("\n")[0]) from None
                yield target
            finally:
                bench.release(name)


def described(changes: Changes) -> list[str]:
    return [f"{name} {package.version}" if package else f"no {name}" for name, package in changes.items()]


def in_brief(names: Sequence[str]) -> str:
    return units.listed(names, MAX_NAMED) or "no change"
