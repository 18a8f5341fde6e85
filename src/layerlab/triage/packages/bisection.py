"""Takes a program's bug from two stacks to the packages, to their releases and to a pin."""

import logging
import re
from collections.abc import Mapping, Sequence

from packaging.version import InvalidVersion, Version

from layerlab.cases.interface import ProgramCase
from layerlab.results.program import Program
from layerlab.runner.target import Target
from layerlab.stacks import added, installed, swaps
from layerlab.stacks.index import Index, Unavailable
from layerlab.stacks.installed import Installed, Package
from layerlab.stacks.launch import ANY_CUDNN
from layerlab.stacks.mixes import Changes, versions_of
from layerlab.triage.blame.experiments import Verdict
from layerlab.triage.bugs import Bug
from layerlab.triage.outcome import BlamedPackage, Cost, MixState, Outcome, PackageTrial, Workaround
from layerlab.triage.packages import evidence, search, wording
from layerlab.triage.packages.mix_trials import MixTrials, in_brief
from layerlab.triage.packages.search import Blamed, Names, PackageSearch, closed
from layerlab.triage.packages.upgrade import Upgrade
from layerlab.triage.value_change import compared
from layerlab.util.masking import masked
from layerlab.verdicts.values.finding import in_words

log = logging.getLogger(__name__)

# torch and what lies under it. A bug of these is followed on to the call that has it.
COMPUTING = re.compile(r"torch|(pytorch-)?triton|nvidia-.*|cuda-.*|tensorrt.*|mkl|intel-openmp")


class PackageBisection:
    """Writes what it finds into the outcome as it goes, so that it can be stopped at any time."""

    def __init__(
        self, bug: Bug, runs: Mapping[Target, Program], outcome: Outcome, earlier: Sequence[PackageTrial]
    ) -> None:
        """`runs` has the program's run on the old stack, and on the new one, which must have its files here."""
        self.bug, self.runs, self.outcome = bug, runs, outcome
        self.old, self.new = runs
        python, old_python = (target.probe.versions.get("python", "") for target in (self.new, self.old))
        index = Index(bug.trials.bench.folder, python, self.new.probe.prefix)
        is_same_python = installed.minor(python) == installed.minor(old_python)
        listed = {name: version for name, version in self.old.probe.packages.items() if ":" not in name}
        has_files = swaps.can_be_mixed(self.old.stack, self.old.probe)
        old = self._installed(self.old) if has_files else listed | runs[self.old].packages
        self.upgrade = Upgrade(old, self._installed(self.new), index, is_same_python)
        self.trials = MixTrials(bug, self.new, self.upgrade, outcome.package_trials, earlier)
        self.pin: Changes = {}  # with these, the new stack gives the old result
        self.why_none = ""  # what was established, if no package is to blame

    def run(self) -> None:
        upgrade = self.upgrade
        tiers = evidence.tiers(self.bug, upgrade, list(self.runs.values()))
        weights, used = evidence.weights(tiers), [name for tier in tiers[:-1] for name in tier]
        if not weights:
            return None
        packages = PackageSearch(weights, upgrade.needs, self._put_back)
        # If the likeliest package cannot be tried, one trial of the others that were imported is enough to clear them.
        if used and not upgrade.needs(used[0]) and self._put_back(closed(self.upgrade.needs, used)) == "bad":
            return self._explain_none(used, "that the program imports")
        if (blamed := packages.cure()) is None:
            return self._explain_none(upgrade.changed, "that changed")
        self._record(blamed)
        if not all(COMPUTING.fullmatch(name) for name in blamed.cure if name in (*used, *blamed.causes)):
            self._record(packages.with_partners(blamed, upgrade.changed if upgrade.has_old_files else used))
        for package in self.outcome.packages:
            try:
                self._find_release(package, blamed)
            except Unavailable as error:
                package.why_not_bisected = str(error)
        return self._require_a_bad_mix()

    def _require_a_bad_mix(self) -> None:
        """If the bug depends on where the stack lies, say, then any mix would seem to cure it."""
        if any(trial.state == "bad" for trial in self.outcome.package_trials) or self.trials.trial({}).state == "bad":
            return
        self._record(Blamed(frozenset(), []))
        self.why_none = "The bug does not show in a copy of the bad stack, so no package could be tried."

    def as_workaround(self) -> Workaround:
        names = " and ".join(package.name for package in self.outcome.packages if package.name in self.pin)
        cost = (self.trials.trial(self.pin).cost or Cost(stack="")).model_copy(update={"stack": self.new.stack.name})
        line = "\n".join(wording.pin_lines(self.outcome))
        return Workaround(kind="pin", change=f"pin {names}", line=line, case=self.bug.case.text, cost=cost)

    def notes_on_values(self) -> list[str]:
        """A pin that cures a failure may leave a change of values behind it."""
        with self.trials.target(self.pin) as pinned:
            values = compared(self.bug.trials, self.bug.case, (self.old, pinned))
        if values.agreement == "changed":
            return [f"the bug is gone, but the values are NOT the old ones: {in_words(values.differences[0], values)}"]
        return [f"its values are undecided: {values.reason}"] if values.agreement == "undecided" else []

    def verdict_without_a_package(self) -> Verdict:
        """What is left are the packages that could not be tried, the Python, and whatever else the stacks differ in."""
        old, new = (target.probe for target in (self.old, self.new))
        left = {name: self.upgrade.versions(name) for name in self.upgrade.stuck}
        left |= {"python": (old.versions.get("python"), new.versions.get("python"))}
        natives = (name for name in sorted({*old.packages, *new.packages}) if name.startswith("conda:"))
        known = {*self.upgrade.old_versions, *self.upgrade.new.packages, "python", "pytorch"}
        for name in (name for name in natives if name.removeprefix("conda:") not in known):
            left[name] = old.packages.get(name), new.packages.get(name)
        left = {name: pair for name, pair in left.items() if pair[0] != pair[1]}
        named = [f"{name} {was or 'none'} → {now or 'none'}" for name, (was, now) in left.items()]
        variables = sorted({*old.variables, *new.variables}) if old.import_path else []  # a baseline keeps none
        named += [name for name in variables if old.variables.get(name) != new.variables.get(name)]
        rest = f" The stacks also differ in {in_brief(named)}." if named else ""
        return Verdict("unknown", self.why_none + rest, [name.removeprefix("conda:") for name in left])

    def _installed(self, target: Target) -> Installed:
        case, folder = self.bug.case, self.bug.trials.bench.folder
        assert isinstance(case, ProgramCase)
        on_top = added.add(case.packages, target.stack, target.probe, folder).folder
        return installed.read(target.probe.import_path, on_top)

    def _put_back(self, names: Names) -> MixState:
        return self.trials.state(self.upgrade.put_back(names))

    def _explain_none(self, tried: Sequence[str], which: str) -> None:
        stuck = {name: why for name, why in self.upgrade.stuck.items() if name in tried}
        moved = closed(self.upgrade.needs, tried)
        last = self.trials.trial(self.upgrade.put_back(moved)) if moved else None
        every = f"every {'other ' if stuck else ''}package {which}"
        sentences = [f"{in_brief([*stuck])} could not be put back: {next(iter(stuck.values()))}."] if stuck else []
        if last and last.state == "bad":
            sentences.append(f"The bug stays when {every} is put back.")
        elif last:
            sentences.append(f"With {every} put back, the program does not give the old result: {last.detail}.")
        self.why_none = " ".join(sentences)

    def _record(self, blamed: Blamed) -> None:
        self.outcome.packages = []
        for cause in blamed.causes:
            together = [cause, *blamed.partners.get(cause, ())]
            for name in together:
                old, new = self.upgrade.versions(name)
                package = BlamedPackage(name=name, old=old, new=new, last_good=old, first_bad=new)
                package.only_with = [other for other in together if other != name]
                package.moves_with = list(blamed.inseparable)
                self.outcome.packages.append(package)
        self._set_pin(self.upgrade.put_back(blamed.cure))

    def _set_pin(self, changes: Changes) -> None:
        self.pin, found, new = changes, self.outcome, self.upgrade.new.packages
        blamed = [package.name for package in found.packages]
        names = sorted(changes, key=lambda name: name not in blamed)
        lines = [_requirement(name, changes[name]) for name in names]
        found.pin = [line for line in lines if not line.startswith("#")]
        found.pin_by_hand = [line.removeprefix("# ") for line in lines if line.startswith("#")]
        if swaps.parts_cudnn_from_torch(versions_of(changes)):
            found.pin_by_hand.append(f"install cuDNN with --no-deps, and set {ANY_CUDNN}=1 if torch refuses it")
        found.held_back = {name: new[name].version for name in names if name not in blamed and name in new}

    def _find_release(self, package: BlamedPackage, blamed: Blamed) -> None:
        """Bisects one package, with the other causes put back. A package's partner is not, as that would hide it."""
        name, upgrade = package.name, self.upgrade
        if not (package.old and package.new) or package.old == package.new:
            return
        listed = upgrade.releases(name)
        old, new = Version(package.old), Version(package.new)
        is_cause = name in blamed.causes
        cause = name if is_cause else next(other for other in package.only_with if other in blamed.causes)
        own = upgrade.needs(cause) - closed(upgrade.needs, set(blamed.causes) - {cause}) | {name}
        base = {other: kept for other, kept in self.pin.items() if other not in own}
        # A second cause has a symptom of its own.
        is_second = len(blamed.causes) > 1 and self.trials.state(base) == "other"
        mixes: dict[Version, Changes] = {old: self.pin if is_cause else {}, new: base}
        states: dict[Version, MixState] = {}

        def try_release(release: Version) -> PackageTrial:
            try:
                mixes[release] = upgrade.with_release(base, name, release)
            except Unavailable as error:
                return PackageTrial(key="", changes=[], state="unknown", detail=str(error))
            trial = self.trials.trial(mixes[release])
            return trial.model_copy(update={"state": "bad"}) if is_second and trial.state == "other" else trial

        between = sorted((release for release in listed if min(old, new) < release < max(old, new)), reverse=new < old)
        releases, good, bad = [old, *between, new], old, new
        package.untried = list(map(str, between))
        while (release := search.next_release(releases, states)) is not None:
            trial = try_release(release)
            states[release] = trial.state
            if trial.state in ("other", "unknown"):
                package.passed_over[str(release)] = trial.detail
            good, bad = search.edge(releases, states)
            package.last_good, package.first_bad = (
                package.old if good == old else str(good),
                package.new if bad == new else str(bad),
            )
            package.untried = list(map(str, releases[releases.index(good) + 1 : releases.index(bad)]))
            if is_cause:
                self._set_pin(mixes[good])
        package.is_bisected = True
        if not (is_cause and self._blames_a_companion(package, mixes[good], mixes[bad])):
            package.newest = str(max(listed[-1], new))
            newest = try_release(listed[-1]) if listed[-1] > max(old, new) else None
            package.newest_state = newest.state if newest else "bad" if new > old else None
            package.newest_detail = newest.detail if newest else ""

    def _blames_a_companion(self, package: BlamedPackage, good: Changes, bad: Changes) -> bool:
        """Packages that require each other's versions have only moved together so far. This parts them by force."""
        upgrade, name = self.upgrade, package.name
        before, after = ({**upgrade.new.packages, **changes} for changes in (good, bad))
        tied = {
            other: (was, now)
            for other in sorted(upgrade.needs(name) - {name})
            if name in upgrade.needs(other) and (was := before.get(other)) and (now := after.get(other))
            if was.version != now.version
        }
        state = self.trials.state({**bad, **{other: was for other, (was, _) in tied.items()}}) if tied else "bad"
        if state != "good" or len(tied) > 1:
            package.moves_with += [] if state == "bad" else list(tied)
            return False
        ((other, (was, now)),) = tied.items()
        old, new = upgrade.versions(other)
        found = BlamedPackage(name=other, old=old, new=new, last_good=was.version, first_bad=now.version)
        found.why_not_bisected = f"{name} decides which releases of it can be installed"
        self.outcome.packages[self.outcome.packages.index(package)] = found
        self._set_pin(self.pin)
        return True


def _requirement(name: str, package: Package | None) -> str:
    """A line for requirements.txt. It is a comment if no requirement can say it."""
    if package is None:
        return f"# uninstall {name}"
    if package.origin == "path":
        return f"# import {name} from {package.folder}"
    if package.origin in ("editable", "url"):
        return masked(f"-e {package.url}" if package.origin == "editable" else f"{name} @ {package.url}")
    try:  # conda numbers its builds of torch as post-releases, which no index has
        return f"{name}=={Version(package.version).base_version if package.origin == 'conda' else package.version}"
    except InvalidVersion:
        return f"{name}==={package.version}"
