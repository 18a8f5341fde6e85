"""Turns a stored comparison of values into a finding, and into words."""

from dataclasses import replace

from layerlab.results.program import Culprit
from layerlab.results.values import Difference, ValueComparison
from layerlab.verdicts.model import Finding, Need, Verdict

MIN_DIGITS, MAX_DIGITS = 3, 7
ORIGINS = {
    "input": "the data that enters torch differs",
    "weights": "the weights differ",
    "shape": "a shape differs",
    "dtype": "a dtype differs",
    "output": "an output differs for the same inputs",
    "gradient": "a gradient differs for the same forward pass",
    "update": "an update differs for the same gradients",
    "result": "a result differs, although torch computed the same",
}


def of_values(unclear: Finding, status: Finding | None) -> list[Finding]:
    """The finding on a program's values, if they are not known to agree. `status` is its finding on failures."""
    old, new = unclear.old.history, unclear.new.history
    if not (old and new and all(run.reached_its_end for run in [*old.runs, *new.runs])) or (status and status.need):
        return []
    if (values := unclear.values) is None:
        is_due = unclear.old.wants_values and unclear.new.wants_values
        return [replace(unclear, reason="its values have not been compared yet", need=Need("values"))] if is_due else []
    if values.agreement == "undecided":
        return [replace(unclear, reason=f"whether its values changed is undecided: {values.reason}")]
    # A call that is wrong on one stack alone is a finding already, and accounts for the difference at its place.
    explained = status.culprits if status and status.verdict in ("broke", "fixed") else []
    left = [found for found in values.differences if not any(_is_at(found, culprit) for culprit in explained)]
    if not left:
        return []
    changes = tuple(difference for difference in left if not difference.is_repair)
    verdict: Verdict = "changed" if changes else "fixed"
    differences = changes or tuple(left)
    return [replace(unclear, verdict=verdict, reason=in_words(differences[0], values), differences=differences)]


def in_words(difference: Difference, values: ValueComparison) -> str:
    noise = f"rounding moves it by {difference.noise:.2g}" if difference.noise else "rounding does not move it"
    how = difference.how or f"by {difference.size:.2g} of its norm, where {noise}"
    how += f"; that module's settings changed: {', '.join(difference.settings)}" if difference.settings else ""
    parts = [f"in step {difference.step:,}, {ORIGINS[difference.kind]}: {difference.where}, {how}", final_loss(values)]
    return "; ".join(filter(None, parts))


def final_loss(values: ValueComparison) -> str:
    """With as many digits as it takes to tell the two apart."""
    if not all(values.losses):
        return ""
    ends = [losses[-1][1] for losses in values.losses]
    for digits in range(MIN_DIGITS, MAX_DIGITS):
        old, new = (_number(loss, digits) for loss in ends)
        if old != new:
            return f"the loss ends at {new}, not {old}"
    return f"the loss ends at {_number(ends[0], MIN_DIGITS)} on both"


def _number(value: float | None, digits: int) -> str:
    if value is None:
        return "NaN or infinity"
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def _is_at(difference: Difference, culprit: Culprit) -> bool:
    """A culprit's place reads "MODULE at LINE, from LINE". Its module's path does not start with the model's class."""
    module, _, lines = culprit.where.rpartition(" at ")
    path = difference.module.partition(".")[2]
    is_in_module = not module or not path or f"{module}.".startswith(f"{path}.") or path.startswith(f"{module}.")
    return difference.kind in ("output", "gradient") and difference.line in lines.split(", from ") and is_in_module
