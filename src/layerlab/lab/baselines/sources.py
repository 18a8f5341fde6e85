"""What a baseline knows its program by: the command line, and the user's own files, in whatever folder they lie."""

import codecs
import contextlib
import hashlib
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from layerlab.cases.interface import ProgramCase
from layerlab.util import units
from layerlab.util.private_paths import without_folders

MAX_NAMED = 5
MAX_LEVELS_UP = 2  # from the program's folder, to a module that still counts as the project's
NOT_RUN = "not run"  # in place of the digest of a test file that was there, but was left out
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")


def text_of(case: ProgramCase, without: str = "") -> str:
    """Added packages are left out, since they belong to the stack, and may be the very upgrade.

    So is the key `without`.
    """
    keys = _keys_of(case.portable_text)
    words = (
        f"{key}={shlex.quote(without_folders(value, case.folders))}"
        for key, value in keys.items()
        if key not in ("with", without)
    )
    return " ".join(["script", *words])


def _keys_of(text: str) -> dict[str, str]:
    return dict(word.partition("=")[::2] for word in shlex.split(text)[1:])


def digests(case: ProgramCase, imported: Iterable[str], not_under: Sequence[Path]) -> dict[str, str]:
    """Of the files that the command line names, and of the modules that the program imported from its project."""

    def is_projects(name: str) -> bool:
        path = Path(os.path.normpath(case.folders[0] / name))
        is_near = Path(name).parts.count("..") <= min(MAX_LEVELS_UP, len(case.folders[0].parts) - 3)
        is_generated = ".cache" in Path(name).parts or any(map(path.is_relative_to, not_under))
        return (is_near or ".." not in Path(name).parts) and not is_generated

    names = filter(is_projects, sorted({*case.sources, *imported}))
    found = {name: value for name in names if (value := _digest(case, name))}
    return dict.fromkeys(_tests_beside(case, found), NOT_RUN) | found


def difference(case: ProgramCase, program: str, saved: Mapping[str, str]) -> str | None:
    """Why the case is not the program that was saved."""
    if (text := text_of(case)) != program:
        was, now = _keys_of(program), _keys_of(text)
        keys = [key for key in was | now if was.get(key) != now.get(key)]
        causes = {"path": "another program", "command": "another program or other arguments", "args": "other arguments"}
        causes |= {key: f"a run with another --{key}" for key in ("steps", "measure", "gpus")}
        cause = next((cause for key, cause in causes.items() if key in keys), "a run with other settings")
        return f"this is a baseline of {cause}: it was saved for `{program}`, not `{text}`"
    run = {name: value for name, value in saved.items() if value != NOT_RUN}
    found = {name: _digest(case, name) for name in run}
    # A module beside the program's folder is not copied with it, and may be found elsewhere now.
    changed = [name for name in run if found[name] != run[name] and (found[name] or not name.startswith(".."))]
    listed = [f"{name} {'has changed' if found[name] else 'is missing'}" for name in changed]
    if not (listed := listed + [f"{name} is new" for name in _tests_beside(case, run) if name not in saved]):
        return None
    remedy = "Restore the source, or save the baseline again on the old stack"
    return f"the program's source is not the one that was saved: {units.listed(listed, MAX_NAMED, 'file')}. {remedy}"


def _tests_beside(case: ProgramCase, names: Iterable[str]) -> list[str]:
    """The test files in the folders that pytest searched. The failure of a new one is no fault of the upgrade."""
    named = case.sources
    folders = {Path(name).parent for name in names if _TEST_FILE.fullmatch(Path(name).name) and name not in named}
    paths = (path for folder in folders if case.may_run_tests for path in (case.folders[0] / folder).glob("*.py"))
    return sorted(case.relative(str(path)) for path in paths if _TEST_FILE.fullmatch(path.name))


def _digest(case: ProgramCase, name: str) -> str | None:
    """A checkout on another system may have other line ends. A notebook counts by its code alone."""
    if name.lower().endswith(".ipynb"):
        return case.sources.get(name)
    with contextlib.suppress(OSError, ValueError):
        if (path := case.folders[0] / name).is_file():
            content = path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
            return hashlib.sha256(content).hexdigest()[:16]
    return None
