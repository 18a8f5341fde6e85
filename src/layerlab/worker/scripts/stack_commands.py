"""Makes a program's commands use the stack: `python`, and every console command of its packages, such as pytest.

The stack's own bin folder is not enough. It lacks the commands of packages that come from another folder, and
those of a copied environment still start the Python that installed them.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from importlib import metadata

from ..protocol import COMMANDS_FOLDER, RUN_BY_PYTHON_BESIDE, Places

PYTHONS = ("python", "python3", "python{}.{}".format(*sys.version_info))
NOTEBOOK_RUNNER = f"{__package__}.notebook"
# A shell script often sets PYTHONPATH anew, which would drop the start-up hook and the stack's added packages.
_PYTHON = """#!/bin/sh
case ":$PYTHONPATH:" in
    *:{worker}:*) ;;
    *) export PYTHONPATH={first}${{PYTHONPATH:+:"$PYTHONPATH"}}{last} ;;
esac
exec {python} "$@"
"""
_CONSOLE_COMMAND = """import sys
from {module} import {name}
if __name__ == "__main__":
    sys.exit({function}())
"""


def lay_out(places: Places, env: Mapping[str, str]) -> list[str]:
    """Writes the commands, and returns the folders that go first on the program's PATH."""
    folder, added = os.path.join(places["scratch"], COMMANDS_FOLDER), list(filter(None, [places["packages"]]))
    python = _PYTHON.format(
        worker=shlex.quote(places["worker"]),
        first=shlex.quote(os.pathsep.join([places["worker"], *added])),
        last=shlex.quote(os.pathsep + env["PYTHONPATH"]) if env.get("PYTHONPATH") else "",
        python=shlex.quote(sys.executable),
    )
    texts = dict.fromkeys(PYTHONS, python)
    for distribution in metadata.distributions(path=[*added, *filter(None, sys.path)]):
        for entry in distribution.entry_points:
            if entry.group == "console_scripts" and entry.attr and os.sep not in entry.name:
                name = entry.attr.partition(".")[0]
                code = _CONSOLE_COMMAND.format(module=entry.module, name=name, function=entry.attr)
                texts.setdefault(entry.name, RUN_BY_PYTHON_BESIDE + code)
    os.makedirs(folder, exist_ok=True)
    for name, text in texts.items():
        with open(os.path.join(folder, name), "w", opener=lambda path, flags: os.open(path, flags, 0o755)) as file:
            file.write(text)
    return [folder, *(os.path.join(packages, "bin") for packages in added)]


def as_started(argv: Sequence[str], cwd: str, python: str) -> tuple[list[str], dict[str, str]]:
    """Returns the words that start a program, and the variables that its line sets, as in `SEED=1 train.py`."""
    count = next((number for number, word in enumerate(argv) if not re.match(r"[A-Za-z_]\w*=", word)), 0)
    variables = {name: value for name, _, value in (word.partition("=") for word in argv[:count])}
    program, *args = argv[count:]
    interpreters = {".py": [python], ".ipynb": [python, "-m", NOTEBOOK_RUNNER]}
    suffix, path = os.path.splitext(program)[1].lower(), os.path.join(cwd, program)
    if suffix in (".py", ".ipynb", ".sh") and os.path.isfile(path):
        return [*(interpreters.get(suffix) or _shell_of(path)), path, *args], variables
    return [program, *args], variables


def _shell_of(path: str) -> list[str]:
    """A shell script need not be executable."""
    with open(path, errors="replace") as file:
        first = file.readline()
    return first[2:].split() if first.startswith("#!") else ["bash"]
