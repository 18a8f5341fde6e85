"""Orders the packages that changed by how likely each is to have brought the bug."""

import re
from collections.abc import Iterable, Sequence

from layerlab.cases.triage_support import support_for
from layerlab.results.program import Program
from layerlab.triage.bugs import Bug
from layerlab.triage.packages.upgrade import Upgrade
from layerlab.triage.value_change import ValueChange

TIER_FACTOR = 4  # the packages of a tier are together this much likelier than those of the next
_IMPORT = re.compile(r"(?:^|[;:])\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([^#;\n]+))", re.MULTILINE)


def tiers(bug: Bug, upgrade: Upgrade, runs: Sequence[Program]) -> list[list[str]]:
    """Those at the fault, those that the user's code imports, those that these bring along, and the rest."""
    packages = {**upgrade.old_packages, **upgrade.new.packages}
    modules = _imported_by_the_user(bug)
    direct = [name for name in packages if upgrade.modules(name) & modules]
    first = bug.difference if isinstance(bug, ValueChange) else None
    is_outside_torch = first is not None and first.kind in ("input", "result")
    # A value that enters torch is likelier to come from a package that knows nothing of torch, and any other is not.
    direct.sort(key=lambda name: (("torch" in {name, *packages[name].mentioned}) == is_outside_torch, name == "torch"))
    at_fault = ["torch"] if bug.seen.culprits or (first and first.function and not is_outside_torch) else []
    at_fault += (bug.seen.program or Program()).traceback_packages
    imported = [name for program in runs for name in program.imported]
    used = [*sorted(imported), *_required_by([*direct, *imported], upgrade), "torch"]
    left = dict.fromkeys(upgrade.changed, True)
    return [[name for name in tier if left.pop(name, False)] for tier in (at_fault, direct, used, upgrade.changed)]


def weights(ordered: Sequence[Sequence[str]]) -> dict[str, float]:
    found: dict[str, float] = {}
    for number, tier in enumerate(ordered):
        shares = [1 / (place + 2) for place in range(len(tier))]
        found |= {name: share / sum(shares) / TIER_FACTOR**number for name, share in zip(tier, shares, strict=True)}
    return found


def _imported_by_the_user(bug: Bug) -> set[str]:
    script = support_for(bug.case).repro(bug.case, bug.as_symptom, "with_worker")
    statements = (found for text in (script.files.values() if script else ()) for found in _IMPORT.findall(text))
    return {word for module, listed in statements for word in re.findall(r"(?:^|,)\s*(\w+)", module or listed)}


def _required_by(names: Iterable[str], upgrade: Upgrade) -> list[str]:
    """A run lists an imported package only if its module has the same name, which that of Pillow has not."""
    found = list(dict.fromkeys(names))
    for name in found:
        package = upgrade.new.packages.get(name)
        found += [needed for needed in (package.requires(upgrade.python) if package else ()) if needed not in found]
    return found
