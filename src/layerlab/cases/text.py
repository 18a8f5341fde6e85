"""Reads the text form: `op key=value ... | op key=value ...`."""

import contextlib
import os
import re
import shlex
import textwrap
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from layerlab.cases.interface import Case
from layerlab.cases.kinds import KINDS
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.layers.operator import FUNCTIONS, operator_name, operator_op
from layerlab.cases.ops import ALIASES, OPS
from layerlab.cases.ops.base import Op
from layerlab.cases.pasted.syntax import is_pasted
from layerlab.cases.pasted.translating import as_text_form
from layerlab.cases.script.commands import SCRIPT_SUFFIXES
from layerlab.cases.typed import Draft, Form, Mistake, Typed
from layerlab.util.errors import suggest
from layerlab.util.masking import masked

MAX_CHAIN = 32

_COMMAND = re.compile(r"\s*(\S*/)?(python[\d.]*|pytest|torchrun|accelerate|deepspeed|bash|sh|make)(\s|$)")
_KEY = re.compile(r"(?<![^\s,;])([A-Za-z_][\w.-]*)\s*=")


def parse_case(text: str, place: str | None = None) -> Case:
    """Parses a case. An invalid case is returned with its `problem`; unreadable text raises Mistake."""
    return build_case(split(text, place))


def command_text(words: Sequence[str]) -> str:
    """The text form of a command. One word with spaces in it is a whole line, as a shell would get it."""
    is_line = len(words) == 1 and len(words[0].split()) > 1
    if words and not is_line and words[0].lower().endswith(SCRIPT_SUFFIXES):
        keys = {"path": words[0], "args": shlex.join(words[1:])}
    else:
        keys = {"command": words[0] if is_line else shlex.join(words)}
    return " ".join(["script", *(f"{key}={shlex.quote(value)}" for key, value in keys.items())])


def refuse_command(text: str, place: str | None) -> None:
    """Raises Mistake if the text is a command that was typed in the place of a case."""
    if _COMMAND.match(text) and not os.path.exists(text):
        how = f"write `- command: {text.strip()}`" if place else f"put it after --, as in `-- {text.strip()}`"
        raise Mistake(masked(f"this is a command, not a case. To run it, {how}"), place)


def split(text: str, place: str | None) -> list[Draft]:
    refuse_command(text, place)
    if is_script(text):
        return [_quoted(text.strip(), place)]
    parts = [layer for part in text.split("|") for layer in _translated(part, place).split("|")]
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


def _translated(part: str, place: str | None) -> str:
    try:
        return as_text_form(part, _op_and_family) if is_pasted(part) else part
    except ValueError as error:
        raise Mistake(f"{textwrap.shorten(part, 60, placeholder='...')}: {error}", place) from None


def _op_and_family(name: str) -> tuple[str, str] | None:
    with contextlib.suppress(Mistake):
        if isinstance(op := find_op(name, None), Op):
            return op.name, op.family
    return None


def is_script(text: str) -> bool:
    """Whether the text is a script's form, or the path of a script or a notebook and maybe some keys."""
    first, *_ = words = text.lower().split() or [""]
    is_path = words[-1].endswith(SCRIPT_SUFFIXES) and ("=" not in text or not words[1:])
    return first == "script" or first.strip("\"'").endswith(SCRIPT_SUFFIXES) or is_path


def _quoted(text: str, place: str | None) -> Draft:
    form = KINDS["script"].form
    is_path = text.lower().endswith(SCRIPT_SUFFIXES) and not re.search(r"^script\s|\s\w+=", text, re.IGNORECASE)
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # a backslash belongs to a pattern
    try:
        first, *words = [text] if is_path else lexer
    except ValueError:
        raise Mistake(f"a quote is not closed in: {text}", place) from None
    if first.lower() == "script" and words and "=" not in words[0]:
        first, *words = words
    pairs = [] if first.lower() == "script" else [Typed("path", first, place)]
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or key.startswith("-"):
            advice = "The script's own arguments go in quotes, as in args='--epochs 1', or after -- on the command line"
            raise Mistake(f"expected key=value, but found '{word}'. {advice}", place)
        pairs.append(Typed(key, value, place))
    return Draft(form, tuple(pairs), place)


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
