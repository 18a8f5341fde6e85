"""Makes cases of recorded calls."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from layerlab.cases.interface import AFTER_DEATH
from layerlab.cases.ops import OPS
from layerlab.importers.draft import Draft, layout_keys, with_shared_layout
from layerlab.importers.programs.journals import Journal, Recorded
from layerlab.util import units

MAX_SHAPES = 8  # for each call site

# Values vary from run to run, so a case keeps a tensor's mean and std only if they are unusual, and rounds them.
USUAL_STD = (2**-7, 8)
LEAST_MEAN = 2  # a mean is kept if it is at least this large, and at least this many standard deviations


@dataclass(frozen=True)
class Ending:
    death: str | None = None  # how the program died
    is_certain: bool = False  # the recorder synchronised after every call
    was_stopped: bool = False  # stopped early, possibly in the middle of a step


def to_draft(journals: Sequence[Journal], description: str, ending: Ending, max_shapes: int = MAX_SHAPES) -> Draft:
    draft = Draft(description)
    every = [recorded for journal in journals for recorded in journal.calls.values()]
    maker = _Maker(every, draft)
    sites: dict[object, list[Recorded]] = defaultdict(list)
    for recorded in every:
        if recorded.forward > recorded.raised:
            sites[recorded.call["op"], *recorded.call["site"]].append(recorded)
    is_cut_short, merged = bool(ending.death or ending.was_stopped), 0
    stand_ins = {one: kept for listed in sites.values() for one, kept in _capped(listed, max_shapes).items()}
    for recorded in (one for one in every if one in stand_ins):
        kept = stand_ins[recorded]
        merged += recorded.forward * (_form(kept) != _form(recorded))
        for gradient, calls in recorded.backward.items():
            maker.add(kept, gradient if kept is recorded else next(iter(kept.backward), "null"), calls)
        # A step that was cut short would have had a backward pass, so it does not count as a forward-only call.
        calls = recorded.forward - recorded.raised - recorded.backward.total()
        if calls > 0 and not (is_cut_short and recorded.backward):
            maker.add(kept, None, calls)
    for journal in journals:
        draft.unseen += journal.unseen
    if merged:
        draft.remarks.append(f"over {max_shapes} shapes at a call site: {merged:,} calls count as the nearest shape")
    if others := sum(journal.others for journal in journals):
        draft.remarks.append(f"{others:,} calls that make, view, copy or combine tensors element by element")
    if ending.death:
        _mark_suspects(journals, ending, maker)
    if is_cut_short:
        draft.remarks.append(
            AFTER_DEATH if ending.death else "whatever the program would have called after it was stopped"
        )
    return draft


def rounded(mean: float, std: float) -> dict[str, float]:
    if not math.isfinite(mean):
        return {"mean": mean}
    if abs(mean) >= LEAST_MEAN * max(1, std):
        return {"mean": math.copysign(_power(abs(mean), 2), mean), "std": _power(std, 4)}
    return {} if USUAL_STD[0] <= std < USUAL_STD[1] else {"std": _power(std, 4 if std > 1 else 256)}


class _Maker:
    def __init__(self, every: Sequence[Recorded], draft: Draft) -> None:
        self.draft = draft
        self.has_gpu = any(recorded.call["on_gpu"] for recorded in every)
        self.has_several_models = len({root for root, path, _ in (one.call["site"] for one in every) if path}) > 1

    def add(self, recorded: Recorded, gradient: str | None, calls: int, suspect: str | None = None) -> None:
        call = recorded.call
        root, path, line = call["site"]
        module = f"{root}.{path}" if path and self.has_several_models else path or root or line
        keys = _keys(call, gradient) | ({"device": "cpu"} if self.has_gpu and not call["on_gpu"] else {})
        entry = self.draft.add(call["op"], keys, module, calls)
        if entry and suspect:
            entry.suspect = suspect
            entry.uses = +entry.uses or Counter({module: 1})
        if calls and (differs := call["tensors"].get("mask", {}).get("differs")):
            self.draft.unseen[f"an attention mask {differs}, replaced by mask={keys['mask']}"] += calls


def _keys(call: dict[str, Any], gradient: str | None) -> dict[str, Any]:
    """Returns the case keys of a recorded call. `gradient` is None for a forward call."""
    op, forms = OPS[call["op"]], dict(call["tensors"])
    keys = {op.input: forms[op.input]["shape"], **call["params"], **call["settings"]}
    keys["dtype"] = forms.get("weight", forms[op.input])["dtype"]
    if mask := forms.pop("mask", None):
        keys |= {"mask": mask["kind"], "mask.dtype": mask["dtype"]}
    if gradient:
        keys["pass"] = "backward"
        keys |= {f"{name}.requires_grad": False for name, form in forms.items() if not form["requires_grad"]}
    is_own_size = op.family == "rnn"  # an RNN has many weights, so only its input's layout is kept
    images = [name for name, form in forms.items() if len(form["shape"]) in (4, 5)]
    for name, form in forms.items():
        keys |= {f"{name}.dtype": form["dtype"]} if form["dtype"] != keys["dtype"] or name != op.input else {}
        keys |= _placement(name, form) if name == op.input or not is_own_size else {}
        if "mean" in form and op.family not in ("ctc_loss", "relu"):
            keys |= {f"{name}.{key}": value for key, value in rounded(form["mean"], form["std"]).items()}
    if gradient and (form := json.loads(gradient)) and not keys.get("lengths"):
        keys |= _placement("grad_output", form)
        images += ["grad_output"] * (len(form["shape"]) in (4, 5))
    return with_shared_layout(keys, images) if op.input in images else keys


def _placement(name: str, form: dict[str, Any]) -> dict[str, Any]:
    return layout_keys(name, form["shape"], form["strides"]) | {f"{name}.offset": form["offset"] or None}


def _form(recorded: Recorded) -> str:
    return json.dumps([recorded.call["params"], [form["shape"] for form in recorded.call["tensors"].values()]])


def _size(recorded: Recorded) -> int:
    return sum(math.prod(form["shape"]) for form in recorded.call["tensors"].values())


def _capped(site: list[Recorded], most: int) -> dict[Recorded, Recorded]:
    """Maps each call to the call that represents it. The largest, smallest and commonest shapes are kept."""
    calls, firsts = Counter[str](), dict[str, Recorded]()
    for recorded in site:
        calls[_form(recorded)] += recorded.forward
        firsts.setdefault(_form(recorded), recorded)
    by_size = sorted(firsts, key=lambda form: _size(firsts[form]))
    kept = list(dict.fromkeys([by_size[-1], by_size[0], *(form for form, _ in calls.most_common())]))[:most]
    return {
        one: one if _form(one) in kept else min((firsts[f] for f in kept), key=lambda k: abs(_size(k) - _size(one)))
        for one in site
    }


def _mark_suspects(journals: Sequence[Journal], ending: Ending, maker: _Maker) -> None:
    """Marks the last calls of the failed processes: those that raised, else those that were killed, else all."""
    active = [journal for journal in journals if journal.last]
    failed = [j for j in active if j.forward_end == "raised"] or [j for j in active if not j.has_ended] or active
    for journal in failed:
        free = " and ".join(f"{units.size(size)} of {where} memory" for where, size in journal.free.items())
        for name, (recorded, gradient) in journal.last.items():
            when = f"the last {name} call before the program {ending.death}" + (f"; {free} was free" if free else "")
            text = ". ".join(filter(None, [when, _what_is_known(journal, name, ending)]))
            maker.add(recorded, gradient or next(iter(recorded.backward), None), 0, text)


def _what_is_known(journal: Journal, name: str, ending: Ending) -> str:
    """Returns a sentence on whether the last call of this pass may have caused the failure."""
    end = journal.forward_end if name == "forward" else None
    is_last = name == list(journal.last)[-1]
    if end == "returned" or (not is_last and ending.is_certain):
        return "It had finished without a fault"
    if journal.last[name][0].call["on_gpu"] and not ending.is_certain:
        start = "It raised an exception, but a" if end else "A"
        return f"{start} CUDA fault can be reported by a later call: import with --sync to be sure"
    if end:
        return "It raised an exception"
    return "No layer call began after it" if is_last else ""


def _power(value: float, base: int) -> float:
    return float(base) ** round(math.log(value, base)) if value else 0.0
