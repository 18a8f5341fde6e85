"""Reads the recorder's journals, whose format is described in worker/watching/journal.py."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from layerlab.worker.protocol import STOP_FILE as STOP_FILE


@dataclass(eq=False)
class Recorded:
    """One distinct call of one process."""

    call: dict[str, Any]
    forward: int = 0
    backward: Counter[str] = field(default_factory=Counter)  # counts, by the output gradient's description as JSON
    raised: int = 0
    seconds: float = 0.0  # of all its calls, forward and backward

    @property
    def is_operator(self) -> bool:
        return self.call["op"].startswith("aten.")


@dataclass
class Journal:
    calls: dict[int, Recorded] = field(default_factory=dict)
    unseen: Counter[str] = field(default_factory=Counter)
    others: int = 0
    free: dict[str, int] = field(default_factory=dict)
    last: dict[str, tuple[Recorded, str | None]] = field(default_factory=dict)  # each pass's last call, in call order
    forward_end: Literal["raised", "returned"] | None = None  # how the last forward call ended
    has_ended: bool = False
    running: Recorded | None = None  # an operator that began and never finished, if nothing began after it
    seconds: Counter[bool] = field(default_factory=Counter)  # of all operators, recorded or not, by whether on a GPU


def read_all(folder: Path) -> list[Journal]:
    """Returns each process's journal, the one with the most distinct calls first."""
    return sorted(map(_read, folder.glob("*.journal")), key=lambda journal: -len(journal.calls))


def _read(path: Path) -> Journal:
    journal = Journal()
    with path.open("rb") as lines:
        for line in lines:
            if line.endswith(b"\n"):
                _take(journal, json.loads(line))
    return journal


def _take(journal: Journal, entry: list[Any]) -> None:
    match entry:
        case ["call", number, call]:
            journal.calls[number] = Recorded(call)
        case ["operator", number]:
            journal.calls[number].forward += 1
            journal.running = journal.calls[number]
        case ["finished"]:
            journal.running = None
        case ["seconds", totals]:
            for number, on_gpu, seconds in totals:
                journal.seconds[on_gpu] += seconds
                if number in journal.calls:
                    journal.calls[number].seconds = seconds
        case ["forward", number]:
            journal.running = None
            journal.calls[number].forward += 1
            journal.last.pop("forward", None)
            journal.last["forward"], journal.forward_end = (journal.calls[number], None), None
        case ["backward", number, form]:
            journal.calls[number].backward[gradient := json.dumps(form)] += 1
            journal.last.pop("backward", None)
            journal.last["backward"] = journal.calls[number], gradient
        case ["raised", number]:
            journal.calls[number].raised += 1
            journal.forward_end = "raised"
        case ["returned"]:
            journal.forward_end = "returned"
        case ["unseen", text]:
            journal.unseen[text] += 1
        case ["others", count]:
            journal.others = count
        case ["free", free]:
            journal.free |= free
        case ["end"]:
            journal.has_ended = True
