"""The draft of a suite, which every importer fills in, and its writing as YAML."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from layerlab.cases.interface import Case
from layerlab.cases.recorded.writing import case_of
from layerlab.cases.values import FLOAT_DTYPES
from layerlab.util import units
from layerlab.util.errors import LabError
from layerlab.util.files import write_whole

SHARE_DIGITS = 7
MAX_NAMED = 12  # operator names per line of `left_out`


@dataclass
class Entry:
    case: Case
    uses: Counter[str] = field(default_factory=Counter)
    suspect: str | None = None
    seconds: float = 0.0  # how long its calls took in the program


@dataclass
class Draft:
    description: str
    entries: dict[Case, Entry] = field(default_factory=dict)
    unseen: Counter[str] = field(default_factory=Counter)  # counts of the calls that became no case, by description
    remarks: list[str] = field(default_factory=list)  # notes on what else the suite lacks
    program_died: bool = False
    seconds: float = 0.0  # the program's whole operator time, if that was measured

    def add(self, op: str, keys: Mapping[str, Any], module: str, calls: int = 1) -> Entry | None:
        """Adds calls of an op, or counts them as unseen if they cannot be a case. Keys set to None are ignored."""
        case = case_of(op, keys)
        if case is None or (case.problem and case.has_empty_input):
            self.unseen[f"{op} {why_not(keys)}"] += calls
            return None
        entry = self.entries.setdefault(case, Entry(case))
        # A suite's keys ignore letter case.
        entry.uses[next((name for name in entry.uses if name.lower() == module.lower()), module)] += calls
        return entry

    @property
    def left_out(self) -> list[str]:
        """The lines that say what the suite does not cover. Bare operator names are grouped, several to a line."""
        named = [f"{name} ({calls:,})" for name, calls in self.unseen.most_common() if " " not in name]
        lines = [f"{text} ({units.count(calls, 'call')})" for text, calls in self.unseen.most_common() if " " in text]
        rows = (named[start : start + MAX_NAMED] for start in range(0, len(named), MAX_NAMED))
        return [*lines, *(f"operators that have no case here: {', '.join(row)}" for row in rows), *self.remarks]

    def write(self, path: Path) -> None:
        if not self.entries:
            lacks = "".join(f"\n  left out: {line}" for line in self.left_out)
            raise LabError(f"no layer was found, so {path} was not written{lacks}")
        entries = sorted(self.entries.values(), key=lambda entry: entry.suspect is None)
        suite = {
            "description": self.description,
            "left_out": self.left_out,
            "program_died": self.program_died,
            "cases": [_fields(entry, self.seconds) for entry in entries],
        }
        text = yaml.dump(
            {key: value for key, value in suite.items() if value},
            Dumper=_Dumper,
            sort_keys=False,
            width=math.inf,
            allow_unicode=True,
        )
        write_whole(path, text)


def why_not(keys: Mapping[str, Any]) -> str:
    dtypes = {str(value) for key, value in keys.items() if key.endswith("dtype") and key != "mask.dtype" and value}
    if others := sorted(dtypes - set(FLOAT_DTYPES)):
        return f"in {' and '.join(others)}"
    return "on an empty tensor, or with arguments that layerlab does not support"


def _fields(entry: Entry, seconds: float) -> dict[str, Any]:
    first, *others = entry.uses
    name = f"{first} +{len(others)}" if others else first
    suspect = {"suspect": entry.suspect} if entry.suspect else {}
    share = {"time_share": round(entry.seconds / seconds, SHARE_DIGITS)} if seconds else {}
    return {"name": name, **suspect, "case": entry.case.text, "uses": _OneLine(entry.uses), **share}


class _OneLine(dict[str, int]):
    pass


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


_Dumper.add_representer(_OneLine, lambda dumper, uses: dumper.represent_mapping("tag:yaml.org,2002:map", uses, True))
