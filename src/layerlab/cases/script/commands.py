"""Reads a command line: its words, the user's files that it names, and how many GPUs it asks for."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

ALL_GPUS = 1024
SCRIPT_SUFFIXES = (".py", ".ipynb", ".sh")
_SOURCE_SUFFIXES = (*SCRIPT_SUFFIXES, ".bash", ".yaml", ".yml", ".toml")
# The options with which torchrun, accelerate, DeepSpeed and mpirun are told how many processes to start.
_PROCESSES = re.compile(
    r"(?:--nproc[-_]per[-_]node|--num[-_]processes|--num_gpus|\bmpi(?:run|exec)\b.*?\s-np?)[= ]\s*(\S+)|--multi[-_]gpu"
)


def words_of(line: str) -> tuple[str, ...]:
    """A line that needs a shell, for a pipe, `&&`, a variable or a wildcard, is handed to one. Raises ValueError."""
    words = shlex.split(line)
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*"|\\.""", "", line.strip())
    return ("bash", "-e", "-o", "pipefail", "-c", line) if re.search(r"[|&;<>$`*\n]", unquoted) else tuple(words)


def program_in(words: Sequence[str]) -> str | None:
    """The first word that does not set a variable."""
    return next((word for word in words if not re.match(r"[A-Za-z_]\w*=", word)), None)


def named_sources(words: Sequence[str], home: Path) -> Iterator[Path]:
    """The scripts and configuration files among the words, and the program itself if it is given by a relative path."""
    for number, word in enumerate(words):
        for name in {word, *word.split()}:
            name = name.rpartition("=")[2].partition("::")[0]
            is_program = number == 0 and os.sep in name and not os.path.isabs(name)
            if (is_program or name.lower().endswith(_SOURCE_SUFFIXES)) and os.path.isfile(home / name):
                yield Path(os.path.abspath(home / name))


def gpus_asked_for(text: str) -> int:
    """A count that is not a number, such as `gpu`, `auto` or a shell's variable, asks for all."""
    counts = [(found[1] or "").strip("\"'") for found in _PROCESSES.finditer(re.sub(r"(?m)^\s*#.*", "", text))]
    return max((int(count) for count in counts if count.isdecimal()), default=ALL_GPUS if counts else 1) or 1
