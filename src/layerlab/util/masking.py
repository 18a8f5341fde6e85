"""Hides the secrets in a program's arguments and in any text, since results are committed and reports are published."""

import os
import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

HIDDEN = "%hidden%"
LEAST_CHARACTERS = 6  # a shorter secret is hidden only where it is named, as it could turn up elsewhere by chance

_WORD = r"token|secret|pass(?:word|wd|phrase)?|pwd|credentials?|auth(?:orization)?|cookie|pat|sig(?:nature)?"
_KEY = r"(?:api|access|secret|private|auth|account|app|licen[sc]e|client|wandb|comet|openai|hf)[-_.]?key(?:[-_]?id)?"
_TOKENIZER = r"(?:pad|eos|bos|unk|sep|cls|mask|start|end|stop|max|min|num|per|image|special)[-_]?token"
# A name such as --hf-token, hub.apiKey or DB_PASSWORD. `pass` alone is a key of cases.
_LAST_WORD = rf"{_WORD}|{_KEY}|[a-z]{{1,12}}(?:token|secret|password)"
_NAME = rf"(?![\w.-]{{0,60}}?{_TOKENIZER}\b|pass\b)(?:[\w.-]{{0,60}}?[-_.])?(?:{_LAST_WORD})"
_OPTION = re.compile(rf"--?(?:{_NAME}|key|pass)", re.IGNORECASE)
_ASSIGNED = re.compile(rf"({_OPTION.pattern}=|\+*{_NAME}=(?!=))(.+)", re.IGNORECASE | re.DOTALL)
_VALUE = r"""((?<=')[^'\n]+|(?<=")[^"\n]+|[^\s'"&,;)}\]]+)"""
_IN_TEXT = [
    re.compile(pattern, flags)
    for pattern, flags in (
        (rf"""(?<![\w-]){_OPTION.pattern}(?:=|['"]?,? )['"]?(?!-){_VALUE}""", re.IGNORECASE),
        # Not a requirement such as google-auth==2.
        (rf"""(?<![\w.-]){_NAME}(?:=(?!=)|['"]: ?(?=['"]))['"]?{_VALUE}""", re.IGNORECASE),
        (r"\b(?:Bearer|Authorization: (?:Basic|token)|api-key:) ([\w.~+/=-]{6,})", re.IGNORECASE),
        (r"://[^/\s:@]*:([^/\s]+)@", 0),  # a URL's password
        (r"https?://([^/\s:@]{12,})@", 0),  # or a token in the place of its user
        (r"(?<![A-Za-z0-9])((?:hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|pypi-|AKIA|AIza)[\w-]{16,})", 0),
        (r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)", 0),  # a JSON web token
    )
]
_SECRET_VARIABLE = re.compile(r"TOKEN(?!IZ)|SECRET|PASS(WORD|WD)|CREDENTIAL|(^|_)(KEY|APIKEY|AUTH|PAT)(_|$)", re.I)
_NO_SECRET = re.compile(r"true|false|none|null|yes|no|[01]|\$\w+|\$\{\w+\}", re.IGNORECASE)


def masked(text: str, secrets: Iterable[str] = ()) -> str:
    """Hides whatever looks like a secret, and these values wherever they stand."""
    found = {*secrets, *secrets_in(text)}
    for pattern in _IN_TEXT:
        text = pattern.sub(_hide_group, text)
    for secret in sorted(found, key=len, reverse=True):
        if len(secret) >= LEAST_CHARACTERS:
            text = re.sub(r"\\?".join(map(re.escape, secret)), HIDDEN, text)  # Markdown may have escaped it
    return text


def masked_in(value: Any, secrets: Collection[str] = ()) -> Any:
    """Masks every string in nested lists and dicts."""
    return map_strings(value, lambda text: masked(text, secrets) if len(text) >= LEAST_CHARACTERS else text)


def map_strings(value: Any, change: Callable[[str], str], keys_too: bool = False, spare: Container[str] = ()) -> Any:
    """Changes every string in nested lists and dicts, except in the values under the keys in `spare`."""

    def walk(item: Any) -> Any:
        if isinstance(item, dict):
            return {walk(key) if keys_too else key: item[key] if key in spare else walk(item[key]) for key in item}
        if isinstance(item, list | tuple):
            return tuple(map(walk, item)) if isinstance(item, tuple) else list(map(walk, item))
        return change(item) if isinstance(item, str) else item

    return walk(value)


def secrets_in(text: str) -> set[str]:
    return {found[1] for pattern in _IN_TEXT for found in pattern.finditer(text) if _is_secret(found[1])}


def masked_arguments(arguments: Sequence[str]) -> list[str]:
    """A value counts as secret by its option's name, by its form, or because a secret variable holds it."""
    known = [*secret_variables(os.environ).values(), *secrets_of_arguments(arguments)]
    return [
        argument.removesuffix(secret) + HIDDEN if secret else masked(argument, known)
        for argument, secret in zip(arguments, _named_secrets(arguments), strict=True)
    ]


def secrets_of_arguments(arguments: Sequence[str]) -> set[str]:
    return {*filter(None, _named_secrets(arguments)), *(secret for text in arguments for secret in secrets_in(text))}


def is_secret_variable(name: str, value: str) -> bool:
    return bool(_SECRET_VARIABLE.search(name) or re.search(r"://[^/\s]*@", value))


def secret_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if len(value) >= LEAST_CHARACTERS and is_secret_variable(name, value)
    }


def _named_secrets(arguments: Sequence[str]) -> Iterator[str | None]:
    """For each argument, the end of it that an option's name marks as secret."""
    for before, argument in zip(["", *arguments], arguments, strict=False):
        assigned = _ASSIGNED.fullmatch(argument)
        is_value = _OPTION.fullmatch(before) and not argument.startswith("--")
        value = argument if is_value else assigned[2] if assigned else ""
        yield value if _is_secret(value) else None


def _is_secret(value: str) -> bool:
    return value not in ("", HIDDEN) and not _NO_SECRET.fullmatch(value)


def _hide_group(found: re.Match[str]) -> str:
    if not _is_secret(found[1]):
        return found[0]
    return found.string[found.start() : found.start(1)] + HIDDEN + found.string[found.end(1) : found.end()]
