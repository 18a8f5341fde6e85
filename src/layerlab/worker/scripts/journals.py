"""Reads what the processes of a script wrote down as it ran. Each line of a journal is one of these lists:

["figures", {...}]      the time, steps and memory of a process that reached its end
["exception", {...}]    the exception that ended it
["side failure", {...}] a thread or a child process that died, of an exception or a `signal`
["caught", [...]]       the exceptions that the script's own code caught, counted by line and type
["compiling", true]     it has called compiled code
["source", path, stamp] one of the user's own modules that it imported
["call", number, {...}] a distinct call, before it is first made: see calls/describing.py
["graph", {...}]        a graph, before it is compiled
["running", number, count], ["checking", number, count] and ["idle"]: what it is doing, for the case of a crash.
                        `count` says how often that call was made before
["culprit", {...}]      a call whose results are wrong
["raised", {...}]       a call that raised an exception
["saved", {...}]        a call whose tensors were saved on request, just before it ran
["overflow", text]      the first call that rightly gave NaN or infinity from finite inputs
["coverage", {...}]     the seconds of the calls that were checked, and of the others by reason
["profile", [...]]      the seconds of each call in one step
["memory", [...]]       the bytes that each call took: at most, and at the process's peak
"""

from __future__ import annotations

import glob
import json
import os
from collections import defaultdict
from typing import Any

LAST_CALLS = 3


class Journals:
    def __init__(self) -> None:
        self.entries: dict[str, list[Any]] = defaultdict(list)  # of the kinds that have one value
        self.sources: dict[str, str] = {}
        self.unfinished: list[dict[str, Any]] = []  # for each process, the call that it was running or checking
        self.last_calls: list[dict[str, Any]] = []  # the last few distinct ones, the latest first

    def read(self, folder: str) -> None:
        for path in sorted(glob.glob(os.path.join(glob.escape(folder), "*.journal")), key=os.path.getmtime):
            with open(path, "rb") as lines:
                self._read_one(json.loads(line) for line in lines if line.endswith(b"\n"))

    def _read_one(self, entries: Any) -> None:
        calls: dict[int, dict[str, Any]] = {}
        begun: dict[int, dict[str, Any]] = {}  # in the order of their last calls
        doing = None
        for kind, *values in entries:
            if kind == "call":
                calls[values[0]] = values[1]
            elif kind in ("running", "checking") and values[0] in calls:
                begun.pop(values[0], None)
                doing = begun[values[0]] = {**calls[values[0]], "count": values[1], "doing": kind}
            elif kind == "source":
                self.sources[values[0]] = values[1]
            elif kind in ("idle", "running", "checking"):
                doing = None
            else:
                self.entries[kind].append(values[0])
        self.unfinished += [doing] if doing else []
        self.last_calls = list(begun.values())[::-1][:LAST_CALLS] or self.last_calls

    def figures(self, pid: int) -> dict[str, Any]:
        """Those of the process that took most steps, an optimizer's first, or else of the script's own."""

        def rank(figures: dict[str, Any]) -> tuple[bool, int, bool]:
            return figures.get("steps_from") == "optimizer", figures.get("steps", 0), figures["pid"] == pid

        every = self.entries["figures"]
        found: dict[str, Any] = max(every, key=rank, default={})
        memory = {"gpu_memory": max(sizes)} if (sizes := [one.get("gpu_memory") or 0 for one in every]) else {}
        return {**found, **memory, "graphs": max((one.get("graphs", 0) for one in every), default=0)}

    def caught(self) -> list[dict[str, Any]]:
        """Over all processes, the commonest first."""
        found: dict[tuple[str, str], dict[str, Any]] = {}
        for row in (row for rows in self.entries["caught"] for row in rows):
            found.setdefault((row["line"], row["type"]), row | {"count": 0})["count"] += row["count"]
        return sorted(found.values(), key=lambda row: -row["count"])

    def exception(self, pid: int) -> dict[str, Any] | None:
        return next((one for one in self.entries["exception"] if one["pid"] == pid), None)
