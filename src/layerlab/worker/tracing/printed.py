"""Splits a line of a program's output into its words and its numbers, without what varies from run to run."""

from __future__ import annotations

import re
import time
from collections import Counter
from typing import NamedTuple

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_UNITS = (
    r"[mnuµμ]?s|[mnu]?sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|h|[kmgt]i?b|bytes|[kmgt]?flops?|[kmg]?hz|fps|qps|x faster"
    r"|\w+ ?(?:/|per )(?:s|sec|second|min|it|iter|step)"
)
_LABELS = (
    r"(?:run|wall|up)?times?|elapsed|took|duration|latency|speed(?:up)?|throughput|eta|dt|m?s|sec(?:ond)?s?|fps"
    r"|[gt]?flo(?:s|ps)|mem(?:ory)?|v?ram|rss|mfu|version|p?pid|process|port|host|date"
)
_VARYING = re.compile(
    "|".join(
        [
            r"\b(?:np|numpy)\.\w+(?=\()|, (?:grad_fn=<\w+>|device='[^']*')",  # how a release spells a value
            rf"(?<![\w.]){_NUMBER} ?(?:{_UNITS})\b",
            r"[^\s'\"=:,(\[]*/[^\s'\",)\]]*[a-z][^\s'\",)\]]*/?(?<=[^:])(?![:=])|(?<!\w)/[\w./-]+",  # paths
            r"^[\w.-]+(?:==\d[\w.+!]*| @ [\w+]+://\S+)$",  # a line of `pip freeze`
            r"\bv?\d+\.\d+\.\d+[\w.+-]*",  # versions and addresses
            r"\d{4}-\d\d-\d\d[T_ ]?|\d+:\d\d(?::\d\d)?(?:[.,]\d+)?Z?",  # dates and clock times
            r"\b(?:mon|tue|wed|thu|fri|sat|sun) \w{3} +\d+",
            r"0x[0-9a-f]+|\b(?=\w*\d)(?=\w*[a-f])[0-9a-f-]{8,}\b",  # ids
            rf"(?<![a-z])(?:(?:{_LABELS})(?![a-z])[a-z_ ()/]{{0,20}}?|(?:py)?torch|cuda|cudnn|python|numpy)"
            rf"[\"']?\s*[:=]?\s*[\"']?v?{_NUMBER}[\w.+]*",
        ]
    ),
    re.IGNORECASE | re.MULTILINE,
)
_TOKEN = re.compile(rf"(?P<number>(?<![\w.])(?:{_NUMBER}|[-+]?inf\b|nan\b)(?![a-z_]))|\w+", re.IGNORECASE)
_HAS_FIELDS = re.compile(r"""\{\s*['"]\w|\w ?\(\s*\n|\w\(\w+=|^\s*"\w+": [-\d]""")
# What id() and data_ptr() give. A stack's runs are forks of one process, so these would not show that they vary.
_ADDRESSES = range(0x5500_0000_0000, 0x8000_0000_0000, 8)
MAX_CHARACTERS = 4000
RECENT_SECONDS = 7 * 86_400


class Number(NamedTuple):
    value: float
    unit: float  # of its last digit; 0 for a whole number
    label: str  # the word before it, and how many numbers have come since. It holds if a release adds another field


def varies_by_its_name(key: str) -> bool:
    """Whether a saved value is a time, a rate or the like."""
    return any(re.fullmatch(f"{_LABELS}|latencies|durations", word) for word in re.findall("[a-z]{2,}", key.lower()))


def _is_now(number: float) -> bool:
    """Whether it is a timestamp. That does not seem to vary while a baseline is saved, but has by the next day."""
    return number > 1e9 and any(abs(number / 1000**power - time.time()) < RECENT_SECONDS for power in range(4))


def split(text: str) -> tuple[list[str], list[Number]]:
    """The fields of a dict or a repr are a package's to choose, so such a text has no words that count."""
    words: list[str] = []
    numbers, counts = [], Counter[str]()
    for token in _TOKEN.finditer(_VARYING.sub(" ", text[:MAX_CHARACTERS])):
        if not token["number"]:
            words.append(token[0])
            continue
        digits, _, exponent = token[0].lower().partition("e")
        is_whole = "." not in digits and not exponent
        unit = 0.0 if is_whole else float(f"1e{int(exponent or 0) - len(digits.partition('.')[2])}")
        word = words[-1] if words else ""
        counts[word] += 1
        if not (is_whole and digits.isdecimal() and int(digits) in _ADDRESSES) and not _is_now(float(token[0])):
            numbers.append(Number(float(token[0]), unit, f"{word} {counts[word]}"))
    return [] if _HAS_FIELDS.search(text) else words, numbers
