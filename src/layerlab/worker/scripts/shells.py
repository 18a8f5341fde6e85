"""Finds the commands that failed in a shell script which went on, as one without `set -e` does.

A command whose status the script tests, as in `if python has_gpu.py` or `nvcc -V || true`, may fail.
The lab imports this module, so it must not import torch.
"""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .journal import Started

MAX_SCRIPT_CHARACTERS = 2**18
NOT_FOUND = 127  # a shell's status for it
# The first only prints, and the others set up an environment, which the stack stands for.
_DISPENSABLE = ("nvidia-smi", "module", "activate")
_ENDED_ON_PURPOSE = (-signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP, -signal.SIGPIPE)
_NOT_STARTED = re.compile(
    r"^(.+?): (?:line )?(\d+): (?:exec: |cannot create |cannot open )?([^:\n]+): "
    r"(?:(?:command |cannot execute: required file )?not found"
    r"|No such file(?: or directory)?|Directory nonexistent|Permission denied)$",
    re.MULTILINE,
)
# bash calls this function, wherever the command's own output is sent. Other shells only print their message.
_BASH_HOOK = """() {{ local said="${{BASH_SOURCE[1]:-$0}}: line $BASH_LINENO: $1: command not found"
echo "$said" >&2; echo "$said" >> {file}; return 127; }}"""
_NOT_FOUND_FILE = "not-found"


class FailedCommand(NamedTuple):
    name: str
    line: str  # the script's file:line, if that is known
    status: int  # or minus the signal
    pid: int | None = None  # None if it could not be started


def variables(folder: str) -> dict[str, str]:
    file = shlex.quote(os.path.join(folder, _NOT_FOUND_FILE))
    return {"BASH_FUNC_command_not_found_handle%%": _BASH_HOOK.format(file=file)}


def not_started(argv: Sequence[str], cwd: str, folder: str, output: str) -> Iterator[FailedCommand]:
    """Reads the shell's own messages. Those of a program's `os.system` name no script, and do not count."""
    for shell, number, name in _NOT_STARTED.findall(f"{_text(os.path.join(folder, _NOT_FOUND_FILE))}\n{output}"):
        is_file = shell.endswith((".sh", ".bash")) or _text(os.path.join(cwd, shell)).startswith("#!")
        if (is_file or shell == argv[0]) and os.path.basename(name) not in _DISPENSABLE:
            lines = _lines_with(name, _scripts([shell] if is_file else argv, cwd))
            if not lines or not all(_is_tested(name, line) for _, line in lines):
                yield FailedCommand(name, f"{os.path.basename(shell)}:{number}" if is_file else "", NOT_FOUND)


def failed(started: Iterable[tuple[int, Started]], statuses: Mapping[int, int]) -> Iterator[FailedCommand]:
    """`statuses` has the processes that did not exit with 0, in the order in which they ended."""
    processes = dict(started)
    for pid, status in statuses.items():
        if (process := processes.get(pid)) is None or status in _ENDED_ON_PURPOSE:
            continue
        scripts = _scripts(process.parent_argv, process.cwd)
        lines = _lines_with(process.program, scripts)
        is_tested = bool(lines) and all(_is_tested(process.program, line) for _, line in lines)
        if not is_tested and not (status == -signal.SIGKILL and _lines_with("kill", scripts)):
            name = "python -c" if process.program == "-c" else process.program
            yield FailedCommand(name, lines[0][0] if len(lines) == 1 else "", status, pid)


def _scripts(argv: Sequence[str], cwd: str) -> dict[str, str]:
    """The text that a shell runs, by the name of its file. That of `sh -c` has no name."""
    texts = {os.path.basename(word): _text(os.path.join(cwd, word)) for word in argv}
    return {"": argv[argv.index("-c") + 1]} if "-c" in argv[:-1] else texts


def _text(path: str) -> str:
    with contextlib.suppress(OSError), open(path if os.path.isfile(path) else "", errors="replace") as file:
        return "" if "\0" in (text := file.read(MAX_SCRIPT_CHARACTERS)) else text
    return ""


def _lines_with(word: str, scripts: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each as its file:line and its text, joined with the lines that continue it."""
    found = []
    for name, text in scripts.items():
        for line in re.finditer(r"^(?![ \t]*#)(?:.*\\\n)*.*", text, re.MULTILINE):
            if re.search(_whole(word), line[0]):
                number = text.count("\n", 0, line.start()) + 1
                found.append((name and f"{name}:{number}", line[0].replace("\\\n", " ")))
    return found


def _is_tested(word: str, line: str) -> bool:
    """`python -c 'import apex' && FUSED=1` asks a question, while `python a.py && python b.py` has work to do."""
    line = re.sub(r"""'[^']*'|"[^"]*\"""", lambda quoted: quoted[0].replace(";", " "), line)
    before, after = re.split(_whole(word), line, maxsplit=1)
    is_condition = re.match(r"\s*(if|elif|while|until|!)\s", before.rpartition(";")[2])
    return bool(is_condition or re.search(r"\|\||&&" if word == "-c" else r"\|\|", after.partition(";")[0]))


def _whole(word: str) -> str:
    return rf"(?<![\w.-]){re.escape(word)}(?![\w.-])"
