"""A program as a case: `script path=train.py` or `script command="pytest tests"`, with switches set from outside."""

import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from layerlab.cases import values as kinds
from layerlab.cases.interface import Bundled, Problem, ProgramCase
from layerlab.cases.ops.base import Param, by_name
from layerlab.cases.script import commands, notebook, packages
from layerlab.cases.settings import SETTINGS
from layerlab.cases.typed import Draft, Form, Mistake, Typed, normal_key, read_pair
from layerlab.util.digest import digest
from layerlab.util.folder import SCRIPT_FOLDER
from layerlab.util.masking import HIDDEN, masked, masked_arguments, secrets_of_arguments
from layerlab.worker.protocol import MAX_HASHED_BYTES, Job, ProgramKeys, file_stamp

MAX_SCRIPT_BYTES, MAX_NOTEBOOK_BYTES = 2**24, 2**28  # a notebook holds its figures too
SUBJECT_WORDS = 4
# The settings that can be applied to a script from outside. One that is left out stays as the script has it.
SWITCHES = (
    *("cudnn", "onednn", "cudnn_benchmark", "tf32", "matmul_tf32", "deterministic", "sdpa_backend", "threads"),
    *("compile", "compile_backend", "dynamic", "compile_options", "fp16_accumulation", "fast_path"),
)
_TEXT = kinds.Kind(str)
_KEYS = by_name(
    *(Param(name, _TEXT) for name in ("path", "command", "cwd", "args", "with", "measure", "deselect")),
    *(Param(name, kinds.INTEGER) for name in ("steps", "gpus")),
    *(replace(SETTINGS[name], default=None) for name in SWITCHES if name in SETTINGS),
    Param("fast_path", kinds.BOOLEAN),  # of MultiheadAttention and TransformerEncoderLayer
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScriptCase(ProgramCase):
    form = Form("script", _KEYS)

    path: Path | None = None  # of a Python script, a shell script or a notebook; absolute
    command: tuple[str, ...] = ()  # in place of a path
    cwd: Path | None = None  # the folder in which the command runs; absolute
    content: str = ""  # a digest of the script, or of the files that the command names
    args: tuple[str, ...] = ()
    added: tuple[str, ...] = ()  # `with` as it is written: requirements, and files of them
    requirements: tuple[str, ...] = ()  # everything in `added`, plus what the script's PEP 723 block lists
    steps: int | None = None
    measure: str | None = None
    given_gpus: int | None = None
    asked_gpus: int = 1  # by the options of a launcher such as torchrun
    deselected: tuple[str, ...] = ()
    switches: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, drafts: Sequence[Draft], home: Path) -> Self:
        (draft,) = drafts
        given = {normal_key(pair.key): pair for pair in draft.pairs}
        path, command, cwd = (given.get(key) for key in ("path", "command", "cwd"))
        if path and not command and not cwd:
            case = cls._of_file(path, home)
        elif command and not path:
            case = cls._of_command(command, cwd, home)
        else:
            forms = """'script path=train.py' or 'script command="pytest tests" cwd=project'"""
            raise Mistake(f"script needs path or command, as in {forms}", draft.place)
        others = [pair for pair in draft.pairs if normal_key(pair.key) not in ("path", "command", "cwd")]
        return case.with_keys(others, home)

    @classmethod
    def _of_file(cls, given: Typed, home: Path) -> Self:
        path = Path(os.path.abspath(home / os.path.expanduser(given.value)))
        is_notebook = path.suffix.lower() == ".ipynb"
        kind, limit = ("notebook", MAX_NOTEBOOK_BYTES) if is_notebook else ("script", MAX_SCRIPT_BYTES)
        try:
            if path.stat().st_size > limit:
                raise Mistake(f"{given.value} is over the limit of {limit >> 20} MiB for a {kind}", given.place)
            source = notebook.code_of(path.read_bytes()).encode(errors="replace") if is_notebook else path.read_bytes()
            text = source.decode("utf-8-sig", errors="replace")
            declared = (*packages.declared(text, path), *(notebook.PACKAGES if is_notebook else ()))
        except OSError as error:
            raise Mistake(f"cannot read the {kind} {given.value}: {error.strerror}", given.place) from None
        except ValueError as error:
            raise Mistake(f"{given.value}: {error}", given.place) from None
        gpus = 1 if path.suffix.lower() == ".py" else commands.gpus_asked_for(text)
        return cls(path=path, content=hashlib.sha256(source).hexdigest(), requirements=declared, asked_gpus=gpus)

    @classmethod
    def _of_command(cls, given: Typed, cwd: Typed | None, home: Path) -> Self:
        folder = Path(os.path.abspath(home / os.path.expanduser(cwd.value if cwd else "")))
        if cwd and not os.path.isdir(folder):
            raise Mistake(f"cwd={cwd.value}: there is no such folder", cwd.place)
        try:
            words = commands.words_of(given.value) if given.items is None else given.items
            if "\0" in given.value:
                raise ValueError("it holds a NUL character")
            if not (program := commands.program_in(words)):
                raise ValueError("it names no program to run")
            if os.sep in program and not os.path.isfile(folder / program):
                raise ValueError(f"there is no file {program}")
            files = [path for path in commands.named_sources(words, folder) if path.stat().st_size <= MAX_HASHED_BYTES]
            texts = {path: path.read_text("utf-8-sig", errors="replace") for path in sorted(files)}
        except (OSError, ValueError) as error:
            raise Mistake(masked(f"the command '{given.value}': {error}"), given.place) from None
        scripts = (text for path, text in texts.items() if path.suffix.lower() in ("", ".sh", ".bash"))
        gpus = commands.gpus_asked_for("\n".join([" ".join(words), *scripts]))
        case = cls(command=words, cwd=folder, content=digest(list(texts.values())), asked_gpus=gpus)
        return case._noting_hidden(given)

    @property
    def subject(self) -> str:
        if self.path:
            return self.path.name
        words = " ".join(masked_arguments(self.command)).split()
        if len(words) <= SUBJECT_WORDS:
            return " ".join(words)
        named = (word for before, word in pairwise(words) if before == "-m" or word.endswith(commands.SCRIPT_SUFFIXES))
        return f"{words[0]} … {next(named, '')}".strip()

    def with_keys(self, pairs: Sequence[Typed], home: Path) -> Self:
        case = self
        for pair in pairs:
            try:
                case = case._with_key(pair, home)
            except (ValueError, re.error) as error:
                raise Mistake(masked(f"{pair.key}={pair.value}: {error}"), pair.place) from None
            case = case._noting_hidden(pair)
        return case

    def _noting_hidden(self, pair: Typed) -> Self:
        why = f"{HIDDEN} stands for a secret that layerlab does not print. Put the real value in its place"
        return replace(self, problem=Problem(why, pair.key, pair.place)) if HIDDEN in pair.value else self

    def _with_key(self, pair: Typed, home: Path) -> Self:
        key = normal_key(pair.key)
        if "\0" in pair.value:
            raise ValueError("it holds a NUL character")
        if key in ("args", "deselect"):
            words = tuple(shlex.split(pair.value)) if pair.items is None else pair.items
            return replace(self, args=words) if key == "args" else replace(self, deselected=(*self.deselected, *words))
        if key == "with":
            added, read = packages.added(pair.items or [pair.value], home)
            return replace(self, added=(*self.added, *added), requirements=tuple(sorted({*self.requirements, *read})))
        if key == "measure":
            if not re.compile(pair.value).groups:
                raise ValueError(r"the pattern needs a group around the time, as in 'step took ([\d.]+)'")
            return replace(self, measure=pair.value)
        _, value = read_pair(pair, "script", _KEYS, home)
        if key in ("steps", "threads", "gpus") and value is not None and value < 1:
            raise ValueError("it must be at least 1")
        if key == "gpus":
            return replace(self, given_gpus=value)
        return replace(self, steps=value) if key == "steps" else self.with_settings(**{key: value})

    @property
    def text(self) -> str:
        return self._written(_shown(self.path) if self.path else _shown(self.folders[0]))

    @property
    def portable_text(self) -> str:
        return self._written(self.path.name if self.path else ".")

    def _written(self, place: str) -> str:
        """`place` is the script's path, or the command's folder."""
        keys: dict[str, object] = {"path": place}
        if self.command:
            keys = {"command": shlex.join(masked_arguments(self.command)), "cwd": None if place == "." else place}
        keys |= {"args": shlex.join(masked_arguments(self.args)), "with": ",".join(map(masked, self.added))}
        keys |= {"steps": self.steps, "measure": self.measure, "gpus": self.given_gpus}
        keys |= {"deselect": shlex.join(self.deselected)}
        keys |= {key: _KEYS[key].kind.write(switch) for key, switch in self.switches.items()}
        return " ".join(["script", *(f"{key}={_quoted(str(value))}" for key, value in keys.items() if value)])

    @cached_property
    def id(self) -> str:
        keys = {"args": self.args, "steps": self.steps, "measure": self.measure, "switches": self.switches}
        # Two copies of a program may import different modules.
        place = {"path" if self.path else "cwd": kinds.path_text(self.path or self.folders[0])}
        if_given = {"command": self.command, "gpus": self.given_gpus, "deselect": self.deselected}
        keys |= {key: value for key, value in if_given.items() if value}
        return digest(["script", self.content, self.requirements, place | keys])

    @property
    def argv(self) -> list[str]:
        return [*([str(self.path)] if self.path else self.command), *self.args]

    @property
    def job(self) -> Job:
        keys = ProgramKeys(
            argv=self.argv,
            is_file=bool(self.path),
            cwd=str(self.cwd) if self.cwd else None,
            gpus=self.gpus,
            steps=self.steps,
            measure=self.measure,
            switches=self.switches,
            deselected=self.deselected,
        )
        return {"kind": "script", "keys": keys}

    @property
    def packages(self) -> tuple[str, ...]:
        return self.requirements

    @property
    def gpus(self) -> int:
        return self.given_gpus or self.asked_gpus

    @property
    def may_run_tests(self) -> bool:
        return self.path is None or self.path.suffix.lower() == ".sh"

    @property
    def sources(self) -> dict[str, str]:
        if self.path and self.path.suffix.lower() == ".ipynb":
            return {self.path.name: self.content[:16]}
        files = [self.path] if self.path else commands.named_sources(self.command, self.folders[0])
        return {self.relative(str(path)): file_stamp(str(path)) for path in files if os.access(path, os.R_OK)}

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.folders[0])

    @property
    def folders(self) -> tuple[Path, ...]:
        return (self.path.parent if self.path else self.cwd or Path.cwd(),)

    @property
    def secrets(self) -> set[str]:
        return secrets_of_arguments([*self.command, *self.args, *self.requirements])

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
        if self.path is None:
            return Bundled(self._written(SCRIPT_FOLDER), self.job, {}, {}, runs_user_code=True)
        name = f"{SCRIPT_FOLDER}/{self.path.name}"
        paths = dict.fromkeys([str(self.path), kinds.path_text(self.path)], name)
        return Bundled(self._written(name), self.job, {}, paths, runs_user_code=True)


def _shown(path: Path) -> str:
    return unquote(kinds.path_text(path), errors="surrogateescape")


def _quoted(value: str) -> str:
    """Prefers double quotes, since the whole case goes into single ones in a command."""
    quoted = shlex.quote(value)
    return quoted if quoted == value or '"' in value else f'"{value}"'
