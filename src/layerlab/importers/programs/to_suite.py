"""Makes cases of recorded calls."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from layerlab.cases.recorded.keys import of_layer, of_operator
from layerlab.importers.draft import Draft
from layerlab.util import units
from layerlab.worker.scripts.journal import CallLog, FreeMemory, ProcessLog, RecordingEnded

MAX_SHAPES = 8  # for each call site


@dataclass(frozen=True)
class Ending:
    death: str | None = None  # how the program died
    is_certain: bool = False  # the recorder synchronised after every call
    was_stopped: bool = False  # stopped early, possibly in the middle of a step


def to_draft(logs: Sequence[ProcessLog], description: str, ending: Ending, max_shapes: int = MAX_SHAPES) -> Draft:
    draft = Draft(description)
    logs = sorted(logs, key=lambda log: -len(log.calls))
    every = [recorded for log in logs for recorded in log.calls.values()]
    maker = _Maker(every, draft)
    on_host = {recorded for recorded in every if _is_operator(recorded) and recorded.call["on_gpu"] != maker.has_gpu}
    every = [recorded for recorded in every if recorded not in on_host]
    seconds_of, other_calls = dict[CallLog, float](), 0
    for log in logs:
        for totals in log.all(RecordingEnded):
            other_calls += totals.other_calls
            draft.seconds += sum(seconds for _, on_gpu, seconds in totals.seconds if on_gpu == maker.has_gpu)
            seconds_of |= {log.calls[number]: seconds for number, _, seconds in totals.seconds if number in log.calls}
    sites: dict[object, list[CallLog]] = defaultdict(list)
    for recorded in every:
        if recorded.forward > recorded.raised:
            sites[recorded.call["op"], *recorded.call["site"]].append(recorded)
    is_cut_short, merged = bool(ending.death or ending.was_stopped), 0
    stand_ins = {call: kept for site in sites.values() for call, kept in _capped(site, max_shapes).items()}
    for recorded in filter(stand_ins.__contains__, every):
        kept = stand_ins[recorded]
        if _form(kept) != _form(recorded):
            merged += recorded.forward
        is_exact = _form(kept) == _form(recorded) and recorded.call["on_gpu"] == maker.has_gpu
        # The time of a call that is replaced by another shape, or moved to another device, is not covered.
        each = seconds_of.get(recorded, 0) / recorded.forward if is_exact else 0
        for gradient, calls in recorded.backward.items():
            maker.add(
                kept, gradient if kept is recorded else next(iter(kept.backward), "null"), calls, seconds=each * calls
            )
        # A step that was cut short would have had a backward pass, so it does not count as a forward-only call.
        calls = recorded.forward - recorded.raised - recorded.backward.total()
        if calls > 0 and not (is_cut_short and recorded.backward):
            maker.add(kept, None, calls, seconds=each * calls)
    for log in logs:
        draft.unseen += log.unseen
    if merged:
        draft.remarks.append(f"over {max_shapes} shapes at a call site: {merged:,} calls count as the nearest shape")
    if other_calls:
        draft.remarks.append(f"{other_calls:,} calls that make, view, copy or combine tensors element by element")
    if on_host:
        draft.remarks.append(f"{sum(recorded.forward for recorded in on_host):,} calls of operators on the CPU")
    if ending.death:
        draft.program_died = True
        _mark_suspects(logs, ending, maker)
    elif ending.was_stopped:
        draft.remarks.append("whatever the program would have called after it was stopped")
    return draft


class _Maker:
    def __init__(self, every: Sequence[CallLog], draft: Draft) -> None:
        self.draft = draft
        self.has_gpu = any(recorded.call["on_gpu"] for recorded in every)
        self.has_several_models = len({root for root, path, _ in (item.call["site"] for item in every) if path}) > 1

    def add(
        self, recorded: CallLog, gradient: str | None, calls: int, suspect: str | None = None, seconds: float = 0
    ) -> None:
        call = recorded.call
        root, path, line = call["site"]
        module = f"{root}.{path}" if path and self.has_several_models else path or root or line
        keys = of_operator(call) if _is_operator(recorded) else of_layer(call, gradient)
        keys |= {"device": "cpu"} if self.has_gpu and not call["on_gpu"] else {}
        entry = self.draft.add(call["op"], keys, module, calls)
        if entry:
            entry.seconds += seconds
        if entry and suspect:
            entry.suspect = suspect
            entry.uses = +entry.uses or Counter({module: 1})
        if calls and (mask := call["tensors"].get("mask")) and (differs := mask.get("differs")):
            self.draft.unseen[f"an attention mask {differs}, replaced by mask={keys['mask']}"] += calls


def _is_operator(recorded: CallLog) -> bool:
    return recorded.call["op"].startswith("aten.")


def _form(recorded: CallLog) -> str:
    return json.dumps([recorded.call["params"], [form["shape"] for form in recorded.call["tensors"].values()]])


def _size(recorded: CallLog) -> int:
    return sum(math.prod(form["shape"]) for form in recorded.call["tensors"].values())


def _capped(site: list[CallLog], most: int) -> dict[CallLog, CallLog]:
    """Maps each call to the call that represents it. The largest, smallest and commonest shapes are kept."""
    calls, firsts = Counter[str](), dict[str, CallLog]()
    for recorded in site:
        calls[_form(recorded)] += recorded.forward
        firsts.setdefault(_form(recorded), recorded)
    by_size = sorted(firsts, key=lambda form: _size(firsts[form]))
    kept = list(dict.fromkeys([by_size[-1], by_size[0], *(form for form, _ in calls.most_common())]))[:most]

    def nearest(recorded: CallLog) -> CallLog:
        return min((firsts[form] for form in kept), key=lambda other: abs(_size(other) - _size(recorded)))

    return {recorded: recorded if _form(recorded) in kept else nearest(recorded) for recorded in site}


def _mark_suspects(logs: Sequence[ProcessLog], ending: Ending, maker: _Maker) -> None:
    """Marks the last calls of the failed processes: those that raised, else those that were killed, else all."""
    active = [log for log in logs if log.last_layers or log.unfinished]
    raised = [log for log in active if log.unfinished or (log.forward_end and log.forward_end.has_raised)]
    for log in raised or [log for log in active if not log.all(RecordingEnded)] or active:
        sizes = {where: size for reading in log.all(FreeMemory) for where, size in reading.sizes.items()}
        free = " and ".join(f"{units.size(size)} of {where} memory" for where, size in sizes.items())
        if log.unfinished:
            running = log.calls[log.unfinished.number]
            maker.add(running, None, 0, f"the operator that was running when the program {ending.death}")
        for name, (recorded, gradient) in log.last_layers.items():
            when = f"the last {name} call before the program {ending.death}" + (f"; {free} was free" if free else "")
            text = ". ".join(filter(None, [when, _what_is_known(log, name, ending)]))
            maker.add(recorded, gradient or next(iter(recorded.backward), None), 0, text)


def _what_is_known(log: ProcessLog, name: str, ending: Ending) -> str:
    """Returns a sentence on whether the last call of this pass may have caused the failure."""
    end = log.forward_end if name == "forward" else None
    is_last = name == list(log.last_layers)[-1]
    if (end and not end.has_raised) or (not is_last and ending.is_certain):
        return "It had finished without a fault"
    if log.last_layers[name][0].call["on_gpu"] and not ending.is_certain:
        start = "It raised an exception, but a" if end else "A"
        return f"{start} CUDA fault can be reported by a later call: import with --sync to be sure"
    if end:
        return "It raised an exception"
    return "No layer call began after it" if is_last else ""
