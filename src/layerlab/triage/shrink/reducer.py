"""Reduces an ONNX model to the fewest nodes that still fail. It can be stopped at any time."""

import logging
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from layerlab.cases.interface import Case, ShrinkableCase
from layerlab.importers.onnx.parts import Graph
from layerlab.lab.own_errors import OwnErrors
from layerlab.triage.bugs import Bug
from layerlab.triage.outcome import Reduction
from layerlab.util import units

log = logging.getLogger(__name__)

MAX_NAMED = 20  # nodes
_FOR_TENSORRT = ("backend", "tf32", "workspace", "compute_capability")


class Reducer:
    def __init__(self, bug: Bug, scratch: Path, errors: OwnErrors) -> None:
        self.bug, self.scratch = bug, scratch
        self.whole = self.graph = Graph(bug.case)
        self.errors = errors
        self._tried = 0

    def run(self, earlier: Case | None = None) -> None:
        """Removes nodes, from the end first, so that the first of several faults stays. Resumes from `earlier`."""
        if earlier:
            names = {node.output[0] for node in Graph(earlier, self.whole).nodes}
            if (
                0
                < len(kept := [n for n, node in enumerate(self.whole.nodes) if node.output[0] in names])
                < len(self.whole.nodes)
            ):
                self._take(kept)
        self._bisect(lambda count, nodes: range(count))
        self._bisect(lambda count, nodes: range(nodes - count, nodes))
        size = max(1, len(self.graph.nodes) // 2)
        while len(self.graph.nodes) > 1 and (self._drop_runs_of(size) or size > 1):
            size = max(1, size // 2)

    def keep_in(self, bundle: Path) -> tuple[ShrinkableCase, Reduction]:
        """Moves the smallest model into the bundle, and returns its case."""
        case, nodes = self.whole.case if self.graph is self.whole else self.graph.move_to(bundle), self.graph.nodes
        layer = self.graph.as_layer() if len(nodes) == 1 else None
        named = list(map(self.graph.describe, nodes[:MAX_NAMED]))
        count, of, text = len(nodes), len(self.whole.nodes), layer.text if layer else None
        return case, Reduction(case=case.text, count=count, of=of, nodes=named, layer=text)

    def as_layer(self) -> ShrinkableCase | None:
        """The one node that is left as a layer, if the same backend runs that and has the bug with it."""
        layer = self.graph.as_layer() if len(self.graph.nodes) == 1 else None
        layer = layer and layer.with_settings(**{key: self.bug.case.setting(key) for key in _FOR_TENSORRT})
        return layer if layer and self.bug.holds(layer) and self.bug.spares_good(layer) else None

    def _bisect(self, kept: Callable[[int, int], Sequence[int]]) -> None:
        """Finds the least count of nodes, from one end, that has the bug."""
        too_few = 0
        while (nodes := len(self.graph.nodes)) - too_few > 1:
            count = (too_few + nodes) // 2
            too_few = too_few if self._take(kept(count, nodes)) else count

    def _drop_runs_of(self, size: int) -> bool:
        before, start = len(self.graph.nodes), 0
        while start < (nodes := len(self.graph.nodes)):
            kept = [*range(start), *range(start + size, nodes)]
            start += 0 if kept and self._take(kept) else size
        return len(self.graph.nodes) < before

    def _take(self, kept: Sequence[int]) -> bool:
        self.bug.trials.budget.check()
        self._tried += 1
        folder = self.scratch / str(self._tried)
        if not (smaller := self._part_with_bug(kept, folder)):
            shutil.rmtree(folder, ignore_errors=True)
            return False
        old, self.graph = self.graph, smaller
        if old is not self.whole:
            shutil.rmtree(old.case.model_path.parent)
        log.info("Smaller: %s", units.count(len(kept), "node"))
        return True

    def _part_with_bug(self, kept: Sequence[int], folder: Path) -> Graph | None:
        with self.errors.guard("removing nodes", self.bug.case, self.bug.trials.bench):
            case = self.graph.part(kept, folder / "reduced.onnx")
            if case and self.bug.holds(case) and self.bug.spares_good(case):
                return Graph(case, self.graph)
        return None
