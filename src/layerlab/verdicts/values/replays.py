"""Finds the values that differ in a replay. Each was computed from the recorded inputs, so it is a cause."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from layerlab.results.values import Difference, DifferenceKind
from layerlab.runner.tracing import Trace
from layerlab.verdicts.student import t_quantile
from layerlab.verdicts.values.noise import DOUBTFUL_FACTOR, FACTOR, MAX_ROUNDINGS, Noise
from layerlab.verdicts.values.traces import pairs
from layerlab.worker.tracing.records import LEAST_ELEMENTS, Point

MAX_STANDARD_ERRORS = 6  # between two stacks' moments of a drawn value
SMALL_SAMPLE_CONFIDENCE = 1 - 1e-6  # that Student's t gives in their place, for a value of few elements
DROPOUT_SHARE, DERIVED_SHARE = 0.05, 0.75  # of the mean square: of dropout's output, and of what is made from a draw
DRAWS_DIFFER = 0.1  # of the norm. Dropout with the same mask differs by rounding, and with another by far more
BLINDING_NOISE = 0.2  # of an output's norm
UNRELATED = 0.5  # of the norm: a value inside a package's model that differs so much may have another meaning now


@dataclass
class Findings:
    differences: list[Difference] = field(default_factory=list)
    doubts: list[Difference] = field(default_factory=list)  # too large for rounding, and too close to the noise
    random: list[Point] = field(default_factory=list)  # where the stacks drew other numbers
    regrouped: set[str] = field(default_factory=set)  # the addresses of the differences that may be of form alone
    distributions: list[Difference] = field(default_factory=list)  # of draws, whose inputs may be what differs
    within_noise: list[Difference] = field(default_factory=list)
    lacks_weights: Point | None = None  # the first random weights of the new stack that the recording has not


def judge(recorded: Trace, replayed: Trace, noise: Noise) -> Findings:
    found, streams_differ = Findings(), _draws_are_unaligned(recorded, replayed)
    found.lacks_weights = next((p for p in replayed.points if p.is_drawn and _is_new_weight(p, recorded)), None)
    if streams_differ:
        found.random += [p for p in replayed.points if p.what == "dropout" and (p.address, 0) not in recorded.by_key]
    cut: Point | None = None  # the first value of this step that has lost its gradient
    for old, new in pairs(recorded, replayed):
        if new.kind == "draw":
            streams_differ |= _judge_draw(old, new, found)
        elif old.is_late and (old.is_source or old.kind in ("input", "result")):
            continue  # it has drifted during the steps that were left out
        elif _varies_in_shape(old, new, noise):
            found.doubts.insert(0, describe(new, 1, 1, kind="shape"))
            break  # the later values may be paired with those of other calls
        elif streams_differ and _is_drawn_anew(old, new):
            found.random.append(new)
            found.differences += other_distribution(old, new)
        elif difference := _difference(old, new, noise, found):
            is_cut = cut is not None and difference.kind == "gradient" and cut.step == new.step
            found.differences.append(_lost_gradient(cut, difference) if cut and is_cut else difference)
        if old.needs_gradient and not new.needs_gradient and new.kind != "draw" and (not cut or cut.step < new.step):
            cut = new
    if cut and not any(difference.kind == "gradient" for difference in found.differences):
        found.differences += _gradients_never_computed(recorded, replayed, cut)
    found.differences += found.distributions
    before, after = (
        {p.module: p.attributes for p in reversed(run.points) if p.attributes} for run in (recorded, replayed)
    )
    for difference in found.differences:
        was, now = before.get(difference.module, {}), after.get(difference.module, {})
        difference.settings = [
            f"{name} {was[name]} → {now[name]}" for name in was if now.get(name, was[name]) != was[name]
        ]
    return found


def describe(point: Point, size: float, noise: float, how: str = "", kind: DifferenceKind | None = None) -> Difference:
    if point.kind == "weights" and point.module:
        what = f"{point.module}.{point.what}"
    else:
        link = "of" if point.what.startswith(("the output", "the gradient of the", "argument")) else "in"
        what = f"{point.what} {link} {point.module}" if point.module else point.what
    what += f" ({point.scope})" if point.scope else ""
    return Difference(
        kind=kind or ("output" if point.kind == "draw" else point.kind),
        where=f"{what}, at {point.line}" if point.line else what,
        step=point.step,
        size=size,
        noise=noise,
        how=how,
        module=point.module,
        line=point.line,
        function=point.function,
        address=point.address,
    )


def _difference(old: Point, new: Point, noise: Noise, found: Findings) -> Difference | None:
    if not old.dtype or not new.dtype:
        how = "it is None on the " + ("new stack" if old.dtype else "old stack")
        return describe(new, 1, 0, how) if old.dtype != new.dtype else None
    is_steady = (new.address, new.call) not in noise.unsteady
    if list(old.shape) != list(new.shape):
        how = f"{_shape(old.shape)} → {_shape(new.shape)}"
        return describe(new, 1, 0, how, "shape") if old.is_public and is_steady else None
    if old.dtype != new.dtype and (old.is_public or (old.what.startswith("the output") and old.rounding)):
        return describe(new, _size(new), max(old.rounding, new.rounding), f"{old.dtype} → {new.dtype}", "dtype")
    if new.newly_not_finite and (is_steady or new.kind != "gradient"):  # a loss scaler lets gradients overflow
        return describe(new, 1, 0, f"{new.newly_not_finite:,} of its values are no longer finite")
    if new.newly_finite and is_steady:
        how = f"{new.newly_finite:,} of its values were not finite on the old stack"
        return describe(new, 1, 0, how).model_copy(update={"is_repair": True})
    if not new.distance:
        return None
    scale, excess = new.norm or new.distance, noise.excess(old, new)
    how = "in its words" if new.address.rpartition("|")[2].startswith("the text") else ""
    how = how if old.setting is None or new.setting is None else f"{old.setting:.6g} → {new.setting:.6g}"
    difference = describe(new, _size(new), noise.of(old, new) / scale, how)
    if excess > FACTOR:
        if difference.size > UNRELATED and old.is_handed_on:
            found.regrouped.add(new.address)
        return difference
    is_large = new.kind == "output" and difference.size > MAX_ROUNDINGS * max(old.rounding, new.rounding) > 0
    is_blind = difference.noise > BLINDING_NOISE and math.prod(new.shape) > 1 and new.what.startswith("the output")
    (found.doubts if is_large and (excess > DOUBTFUL_FACTOR or is_blind) else found.within_noise).append(difference)
    return None


def _varies_in_shape(old: Point, new: Point, noise: Noise) -> bool:
    """Whether the old stack too has other shapes there in other calls, as when a clock decides when to evaluate."""
    has_changed = old.is_public and bool(old.dtype and new.dtype) and list(old.shape) != list(new.shape)
    return has_changed and (new.address, new.call) not in noise.unsteady and new.address in noise.unpaired


def _judge_draw(old: Point, new: Point, found: Findings) -> bool:
    """Returns whether the stacks drew other numbers."""
    if new.distance is not None and _size(new) <= (DRAWS_DIFFER if new.rounding else 0):
        return False
    if not new.is_drawn:  # a draw that is not adopted is judged where its numbers are used
        found.random.append(new)
        found.distributions += other_distribution(old, new) if list(old.shape) == list(new.shape) else []
    return True


def _is_drawn_anew(old: Point, new: Point) -> bool:
    """Weights that were scaled or shifted after the same draw are still alike, and so are not random.

    A few numbers may be alike by chance.
    """
    if not (old.is_drawn and new.is_drawn and new.distance) or old.dtype != new.dtype or new.newly_not_finite:
        return False
    if new.kind != "weights" or math.prod(old.shape) < LEAST_ELEMENTS:
        return new.distance > MAX_ROUNDINGS * new.rounding * new.norm
    (mean, _), (square, _), _ = old.moments
    return new.distance > UNRELATED * math.sqrt(max(0.0, square - mean**2) * math.prod(old.shape))


def other_distribution(old: Point, new: Point) -> list[Difference]:
    """Standard errors hold only for independent elements, so other values must also differ by some share."""
    least = 0 if new.kind in ("weights", "draw") else DERIVED_SHARE
    least = DROPOUT_SHARE if new.what == "dropout" else least
    names = ("mean", "mean square", "fourth moment")
    for name, (before, old_error), (after, new_error) in zip(names, old.moments, new.moments, strict=False):
        scale = max(abs(before), abs(after))
        error = max(math.hypot(old_error, new_error), MAX_ROUNDINGS * new.rounding * scale)
        is_plain = not least or (name == "mean square" and abs(after - before) > least * scale)
        if abs(after - before) > _max_standard_errors(new) * error and is_plain:
            how = f"it is drawn from another distribution, whose {name} is {after:.3g}, not {before:.3g}"
            return [describe(new, abs(after - before) / scale, error / scale, how)]
    return []


def _max_standard_errors(point: Point) -> float:
    """The error of a few elements is itself uncertain, and one has none. A small draw is repeated for its moments."""
    if point.kind == "draw" or (elements := math.prod(point.shape)) >= LEAST_ELEMENTS:
        return MAX_STANDARD_ERRORS
    return t_quantile(elements - 1, SMALL_SAMPLE_CONFIDENCE) if elements > 1 else math.inf


def _draws_are_unaligned(recorded: Trace, replayed: Trace) -> bool:
    old, new = ({point.address for point in trace.points if point.kind == "draw"} for trace in (recorded, replayed))
    return old != new


def _is_new_weight(point: Point, recorded: Trace) -> bool:
    return point.kind == "weights" and (point.address, point.call) not in recorded.by_key


def _lost_gradient(cut: Point, difference: Difference) -> Difference:
    return describe(cut, difference.size, difference.noise, "no gradient flows through it any more", "gradient")


def _gradients_never_computed(recorded: Trace, replayed: Trace, cut: Point) -> list[Difference]:
    """A hook that is never called leaves no point, so such a gradient is missing rather than different."""
    weights = {point.address for point in replayed.points if point.kind == "weights"}
    for point in recorded.points:
        is_of_weights = point.kind == "gradient" and point.address.replace("the gradient of ", "") in weights
        if is_of_weights and (point.address, 0) not in replayed.by_key and not replayed.failure:
            return [_lost_gradient(cut, describe(point, 1, 0))]
    return []


def _size(point: Point) -> float:
    return (point.distance or 0) / point.norm if point.norm else float(bool(point.distance))


def _shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "a scalar"
