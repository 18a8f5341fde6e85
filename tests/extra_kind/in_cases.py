"""A kind of case that only the tests have: `sorting size=N` sorts N numbers. It is copied into cases/."""

from dataclasses import dataclass

from layerlab.cases import values
from layerlab.cases.interface import Problem, ShrinkableCase
from layerlab.cases.ops.base import Param, by_name
from layerlab.cases.repro.script import with_worker
from layerlab.cases.typed import Form, read_pair
from layerlab.cases.variants import Remedy, TriageSupport, Variants
from layerlab.util.digest import digest


@dataclass(frozen=True, eq=False, kw_only=True)
class SortingCase(ShrinkableCase):
    form = Form("sorting", by_name(Param("size", values.INTEGER), Param("stable", values.BOOLEAN)))

    size: int = 1
    stable: bool = False

    @classmethod
    def read(cls, drafts, home):
        (draft,) = drafts
        given = dict(read_pair(pair, "sorting", cls.form.params, home) for pair in draft.pairs)
        problem = Problem("size must be at least 1", "size", draft.place) if given.get("size", 1) < 1 else None
        return cls(problem=problem, **given)

    @property
    def text(self):
        return f"sorting size={self.size}" + (" stable=true" if self.stable else "")

    @property
    def id(self):
        return digest(self.text)

    @property
    def job(self):
        return {"kind": "sorting", "keys": {"size": self.size, "stable": self.stable}}

    @property
    def sizes(self):
        return {(0, "size"): (self.size,)}

    def resized(self, sizes):
        (size,) = sizes[0, "size"]
        return SortingCase(size=size, stable=self.stable) if size >= 1 else None

    @property
    def keys(self):
        return {(0, "stable"): "true"} if self.stable else {}

    def without_key(self, key):
        return SortingCase(size=self.size)

    def without_parts(self):
        return []

    def plainer_forms(self):
        return []

    def dropped_from(self, original):
        return ["stable=true"] if original.stable and not self.stable else []


SORTING_SUPPORT = TriageSupport(
    variants=lambda case, symptom: Variants(),
    remedies=lambda case, symptom, minimal: [
        Remedy("setting", "stable=true", "torch.sort(x, stable=True)", SortingCase(size=case.size, stable=True))
    ],
    repro=lambda case, symptom, style: with_worker(case, symptom) if style == "with_worker" else None,
)
