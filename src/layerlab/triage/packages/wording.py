"""What the bisection of packages found, in words."""

from layerlab.triage.outcome import BlamedPackage, Outcome
from layerlab.triage.packages.mix_trials import in_brief


def release(package: BlamedPackage) -> str:
    return f"{package.name} {package.first_bad}" if package.first_bad else f"the removal of {package.name}"


def evidence(outcome: Outcome) -> str:
    names = [package.name for package in outcome.packages]
    along = ", with what must move along," if outcome.held_back else ""
    if together := next((package for package in outcome.packages if package.only_with), None):
        pair = " and ".join([together.name, *together.only_with])
        return f"The bug needs the new {pair} together. It goes when {together.name}{along} is put back."
    if len(names) > 1:
        return f"Each of them does harm on its own. The bug goes only when all{along} are put back."
    return f"The bug goes when only {names[0]}{along} is put back."


def package_lines(package: BlamedPackage) -> list[str]:
    """The first line has the answer, and the others qualify it."""
    name, good, bad = package.name, package.last_good, package.first_bad
    if not (good and bad):
        return [f"{name}: good without it, bad with {bad}" if bad else f"{name}: good with {good}, bad without it"]
    if good == bad:
        return [f"{name}: two builds of {good} differ"]
    lines = [f"{name}: last good {good}, first bad {bad}" if package.is_bisected else f"{name}: good {good}, bad {bad}"]
    if package.why_not_bisected:
        lines.append(f"The releases between them were not tried, because {package.why_not_bisected}.")
    passed_over = [version for version in package.untried if version in package.passed_over]
    lines += [f"{version} was passed over: {package.passed_over[version]}" for version in passed_over]
    if untried := [version for version in package.untried if version not in passed_over]:
        lines.append(f"Not tried: {in_brief(untried)}.")
    if package.moves_with:
        lines.append(f"{in_brief(package.moves_with)} could not be tried apart from it, and may be the true cause.")
    if package.newest_state:
        newest = f"the newest release, {package.newest}"
        states = {"good": f"It is fixed in {newest}.", "bad": f"It is not fixed in {newest}."}
        lines.append(states.get(package.newest_state, f"Nothing is known of {newest}: {package.newest_detail}"))
    return lines


def pin_lines(outcome: Outcome) -> list[str]:
    """Lines for requirements.txt."""

    def commented(line: str) -> str:
        now = outcome.held_back.get(line.partition("==")[0])
        return f"{line}  # held back from {now}" if now else line

    return [
        *map(commented, outcome.pin),
        *(f"# and {step}" if outcome.pin else f"# {step}" for step in outcome.pin_by_hand),
    ]
