"""Reads the text form: `op key=value ... | op key=value ...`."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from layerlab.cases.interface import Case
from layerlab.cases.kinds import KINDS
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.layers.operator import FUNCTIONS, operator_name, operator_op
from layerlab.cases.ops import ALIASES, OPS
from layerlab.cases.ops.base import Op
from layerlab.cases.typed import Draft, Form, Typed
from layerlab.cases.typed import Mistake as Mistake
from layerlab.util.errors import suggest

MAX_CHAIN = 32

_KEY = re.compile(r"(?<![^\s,;])([A-Za-z_][\w.-]*)\s*=")


def parse_case(text: str, place: str | None = None) -> Case:
    """Parses a case. An invalid case is returned with its `problem`; unreadable text raises Mistake."""
    return build_case(split(text, place))


def split(text: str, place: str | None) -> list[Draft]:
    parts = text.split("|")
    if len(parts) > MAX_CHAIN:
        raise Mistake(f"a chain is over the limit of {MAX_CHAIN} layers", place)
    drafts = []
    for part in parts:
        head, *rest = _KEY.split(part)
        name, *stray = head.replace(",", " ").split() or [""]
        if not name:
            raise Mistake("a layer starts with its op, as in 'linear input=8x16 out_features=4'", place)
        op = find_op(name, place)
        if stray:
            raise Mistake(f"expected key=value after '{name}', but found '{stray[0]}'", place)
        pairs = [Typed(key, value, place) for key, value in zip(rest[::2], rest[1::2], strict=True)]
        drafts.append(Draft(op, tuple(pairs), place))
    return drafts


def find_op(name: str, place: str | None) -> Op | Form:
    if operator := operator_name(name):
        return operator_op(operator)
    word = name.lower().rpartition(".")[2]  # torch.nn.Conv2d is conv2d
    word = ALIASES.get(word, word)
    if word not in KINDS:
        nearest = suggest(word, [*KINDS, *FUNCTIONS] if get_close_matches(word, FUNCTIONS) else KINDS)
        raise Mistake(f"unknown op '{name}'. {nearest} Any other operator of torch is written aten.NAME.", place)
    return OPS[word] if word in OPS else KINDS[word].form


def build_case(drafts: Sequence[Draft], home: Path = Path()) -> Case:
    """Builds a case from its drafts. Relative paths start from `home`."""
    for draft in drafts if drafts[1:] else ():
        if isinstance(draft.op, Form):
            raise Mistake(f"{draft.op.name} cannot be part of a chain", draft.place)
    return KINDS.get(drafts[0].op.name, LayerCase).read(drafts, home)
