"""A script as a case: `script path=train.py`, with its arguments, its packages and switches set from outside."""

import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from layerlab.cases import values as kinds
from layerlab.cases.interface import Bundled, Problem, ProgramCase
from layerlab.cases.ops.base import Param, by_name
from layerlab.cases.script import packages
from layerlab.cases.settings import SETTINGS
from layerlab.cases.typed import Draft, Form, Mistake, Typed, normal_key, read_pair
from layerlab.util.digest import digest
from layerlab.util.folder import SCRIPT_FOLDER
from layerlab.util.masking import HIDDEN, masked, masked_arguments, secrets_of_arguments
from layerlab.worker.protocol import Job

MAX_SCRIPT_BYTES = 2**24
# The settings that can be applied to a script from outside. One that is left out stays as the script has it.
SWITCHES = (
    *("cudnn", "onednn", "cudnn_benchmark", "tf32", "matmul_tf32", "deterministic", "sdpa_backend", "threads"),
    *("compile", "compile_backend", "dynamic", "compile_options"),
)
_TEXT = kinds.Kind(str)
_KEYS = by_name(
    *(Param(name, _TEXT) for name in ("path", "args", "with", "measure")),
    Param("steps", kinds.INTEGER),
    *(replace(SETTINGS[name], default=None) for name in SWITCHES),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScriptCase(ProgramCase):
    form = Form("script", _KEYS)

    path: Path  # absolute
    content: str  # a digest
    args: tuple[str, ...] = ()
    added: tuple[str, ...] = ()  # `with` as it is written: requirements, and files of them
    requirements: tuple[str, ...] = ()  # everything in `added`, plus what the script's PEP 723 block lists
    steps: int | None = None
    measure: str | None = None
    switches: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, drafts: Sequence[Draft], home: Path) -> Self:
        (draft,) = drafts
        given = [pair for pair in draft.pairs if normal_key(pair.key) == "path"]
        if not given:
            raise Mistake("script needs path, as in 'script path=train.py'", draft.place)
        path = Path(os.path.abspath(home / os.path.expanduser(given[-1].value)))
        try:
            if path.stat().st_size > MAX_SCRIPT_BYTES:
                raise Mistake(f"{given[-1].value} is over the limit of 16 MiB for a script", given[-1].place)
            source = path.read_bytes()
            declared = packages.declared(source.decode("utf-8-sig", errors="replace"))
        except OSError as error:
            raise Mistake(f"cannot read the script {given[-1].value}: {error.strerror}", given[-1].place) from None
        except ValueError as error:
            raise Mistake(f"{given[-1].value}: {error}", given[-1].place) from None
        case = cls(path=path, content=hashlib.sha256(source).hexdigest(), requirements=declared)
        return case.with_keys([pair for pair in draft.pairs if pair not in given], home)

    @property
    def subject(self) -> str:
        return self.path.name

    def with_keys(self, pairs: Sequence[Typed], home: Path) -> Self:
        case = self
        for pair in pairs:
            try:
                case = case._with_key(pair, home)
            except (ValueError, re.error) as error:
                raise Mistake(masked(f"{pair.key}={pair.value}: {error}"), pair.place) from None
            if HIDDEN in pair.value:
                why = f"{HIDDEN} stands for a secret that layerlab does not print. Put the real value in its place"
                case = replace(case, problem=Problem(why, pair.key, pair.place))
        return case

    def _with_key(self, pair: Typed, home: Path) -> Self:
        key = normal_key(pair.key)
        if "\0" in pair.value:
            raise ValueError("it holds a NUL character")
        if key == "args":
            return replace(self, args=tuple(shlex.split(pair.value)) if pair.items is None else pair.items)
        if key == "with":
            added, read = packages.added(pair.items or [pair.value], home)
            return replace(self, added=(*self.added, *added), requirements=tuple(sorted({*self.requirements, *read})))
        if key == "measure":
            if not re.compile(pair.value).groups:
                raise ValueError(r"the pattern needs a group around the time, as in 'step took ([\d.]+)'")
            return replace(self, measure=pair.value)
        _, value = read_pair(pair, "script", _KEYS, home)
        if key in ("steps", "threads") and value is not None and value < 1:
            raise ValueError("it must be at least 1")
        return replace(self, steps=value) if key == "steps" else self.with_settings(**{key: value})

    @property
    def text(self) -> str:
        return self._written(unquote(kinds.path_text(self.path), errors="surrogateescape"))

    def _written(self, path: str) -> str:
        keys: dict[str, object] = {
            "path": path,
            "args": shlex.join(masked_arguments(self.args)),
            "with": ",".join(map(masked, self.added)),
        }
        keys |= {"steps": self.steps, "measure": self.measure}
        keys |= {key: _KEYS[key].kind.write(switch) for key, switch in self.switches.items()}
        return " ".join(["script", *(f"{key}={_quoted(str(value))}" for key, value in keys.items() if value)])

    @cached_property
    def id(self) -> str:
        keys = self.job["keys"] | {"path": kinds.path_text(self.path)}  # two copies may import different modules
        return digest(["script", self.content, self.requirements, keys])

    @property
    def job(self) -> Job:
        keys = {"path": str(self.path), "args": self.args, "steps": self.steps, "measure": self.measure}
        return {"kind": "script", "keys": keys | {"switches": self.switches}}

    @property
    def packages(self) -> tuple[str, ...]:
        return self.requirements

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.path.parent)

    @property
    def folders(self) -> tuple[Path, ...]:
        return (self.path.parent,)

    @property
    def secrets(self) -> set[str]:
        return secrets_of_arguments([*self.args, *self.requirements])

    def setting(self, name: str) -> Any:
        return self.switches.get(name, SETTINGS[name].default)

    def with_settings(self, **settings: Any) -> Self:
        merged = self.switches | settings
        return replace(self, switches={key: merged[key] for key in SWITCHES if merged.get(key) is not None})

    def with_switch(self, setting: str) -> Self | None:
        key, _, value = setting.partition("=")
        return self.with_settings(**{key: _KEYS[key].kind.parse(value)}) if key in SWITCHES else None

    @property
    def bundled(self) -> Bundled:
        name = f"{SCRIPT_FOLDER}/{self.path.name}"
        paths = dict.fromkeys([str(self.path), kinds.path_text(self.path)], name)
        return Bundled(self._written(name), self.job, {}, paths, runs_user_code=True)


def _quoted(value: str) -> str:
    """Prefers double quotes, since the whole case goes into single ones in a command."""
    quoted = shlex.quote(value)
    return quoted if quoted == value or '"' in value else f'"{value}"'
