"""Lists and fetches the releases of a package from the indexes that the user's pip or uv is set to.

It asks pip, since uv cannot list releases. Only wheels are taken, so nothing is built.
"""

import logging
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.version import Version

from layerlab.stacks import installed, uv
from layerlab.stacks.installed import Package
from layerlab.util.child_processes import die_with_parent
from layerlab.util.errors import StackError
from layerlab.util.folder import Folder
from layerlab.util.masking import masked

log = logging.getLogger(__name__)

WAIT_SECONDS = 20  # for an index that does not answer
Variables = dict[str, str]


class Unavailable(StackError):
    """A release cannot be had, or does not fit the other packages."""


class Index:
    def __init__(self, folder: Folder, python: str, prefix: str) -> None:
        """`python` is the release of Python that the wheels must fit, and `prefix` the environment that has it."""
        self.folder, self.python = folder, python
        config = Path(prefix, "pip.conf")
        is_used = config.is_file() and "PIP_CONFIG_FILE" not in os.environ
        self._sources = _sources(folder.root, {"PIP_CONFIG_FILE": str(config)} if is_used else {})
        self._listed: dict[str, tuple[Variables, list[Version]]] = {}

    def releases(self, name: str) -> list[Version]:
        """The releases that fit the Python, oldest first, without pre-releases and yanked ones. Empty with no network.

        As in uv, only the first index that has the package counts.
        """
        if name not in self._listed:
            self._listed[name] = {}, []
            for source in () if self.folder.is_offline else self._sources:
                if found := re.search(r"^Available versions: (.*)", self._pip(source, "index", "versions", name), re.M):
                    self._listed[name] = source, sorted(map(Version, found[1].split(", ")))
                    break
        return self._listed[name][1]

    def fetch(self, name: str, version: Version) -> Package:
        """Unpacks a release without its dependencies, once. Raises Unavailable if that cannot be done."""
        target = self.place(name, str(version))
        if not target.exists():
            options = "install", "--no-deps", "--no-compile", "--quiet", f"{name}=={version}", "--target"
            if self.folder.is_offline:
                command = shlex.join(self._command(*options, str(target)))
                raise Unavailable(f"nothing is fetched offline. On a connected host, run: {command}")
            if not self.releases(name):
                raise Unavailable(f"no index could be reached that has a wheel of {name}")
            log.info("Fetching %s %s", name, version)
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                output = self._pip(self._listed[name][0], *options, f"{scratch}/new")
                if not any(Path(scratch).glob("new/*.dist-info")):
                    cause = masked((output.strip().splitlines() or [""])[-1].removeprefix("ERROR: "))
                    raise Unavailable(f"{name} {version} could not be fetched: {cause}")
                if not target.exists():  # or another job was quicker
                    Path(scratch, "new").rename(target)
        return next(package for package in installed.read_folder(target, is_site=True).packages if package.metadata)

    def place(self, name: str, version: str) -> Path:
        """Where a release is, once it is fetched."""
        home = self.folder.environments / f"releases/python{installed.minor(self.python)}"
        return (home / f"{name}-{version}/site-packages").absolute()

    def _command(self, *arguments: str) -> list[str]:
        return [
            sys.executable,
            "-I",
            "-m",
            "pip",
            *arguments,
            "--only-binary",
            ":all:",
            "--python-version",
            self.python,
        ]

    def _pip(self, source: Variables, *arguments: str) -> str:
        """The indexes are passed in variables, since their addresses may hold passwords."""
        quiet = "--disable-pip-version-check", "--no-input", "--retries", "1", "--timeout", str(WAIT_SECONDS)
        # The user's settings for installing into their own environment do not apply to a folder of ours.
        own = {"PIP_CONSTRAINT": os.devnull, "PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_REQUIRE_HASHES": "0"}
        done = subprocess.run(
            self._command(*arguments, *quiet),
            env=os.environ | source | own,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            preexec_fn=die_with_parent,
        )
        return done.stdout


def _sources(project: Path, of_pip: Variables) -> list[Variables]:
    """uv's indexes in the order in which it asks them, each as pip's variables. With no default one, pip's is last."""
    env = os.environ
    settings = {key: value for of_file in uv.settings_of_each_file(project) for key, value in of_file.items()}
    tables = [table for table in settings.get("index", ()) if isinstance(table, dict) and "url" in table]
    named = [re.sub(r"^[\w.-]+=", "", word) for word in env.get("UV_INDEX", "").split()]
    extra = [*named, *env.get("UV_EXTRA_INDEX_URL", "").split(), *settings.get("extra-index-url", ())]
    extra += [table["url"] for table in tables if not table.get("default") and not table.get("explicit")]
    defaults = [env.get("UV_DEFAULT_INDEX"), env.get("UV_INDEX_URL"), settings.get("index-url")]
    default = next(filter(None, [*defaults, *(table["url"] for table in tables if table.get("default"))]), None)
    links = [*filter(None, env.get("UV_FIND_LINKS", "").split(",")), *settings.get("find-links", ())]
    more = {"PIP_FIND_LINKS": " ".join(links)} if links else {}
    if settings.get("no-index"):
        return [more | {"PIP_NO_INDEX": "1"}]
    sources = [more | {"PIP_INDEX_URL": url, "PIP_EXTRA_INDEX_URL": url} for url in filter(None, [*extra, default])]
    return sources if default else [*sources, more | of_pip]
