"""Runs uv, either under the user's own settings or apart from them."""

import logging
import os
import subprocess
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from layerlab.util.child_processes import die_with_parent
from layerlab.util.errors import StackError
from layerlab.util.masking import masked, secret_variables

log = logging.getLogger(__name__)

ERROR_LINES = 16

# The settings of a machine's uv.toml that say how to reach packages, and not which to take, with their variables.
_NETWORK = {
    "index-url": "UV_DEFAULT_INDEX",
    "native-tls": "UV_NATIVE_TLS",
    "system-certs": "UV_SYSTEM_CERTS",
    "keyring-provider": "UV_KEYRING_PROVIDER",
    "allow-insecure-host": "UV_INSECURE_HOST",
    "http-proxy": "HTTP_PROXY",
    "https-proxy": "HTTPS_PROXY",
    "python-install-mirror": "UV_PYTHON_INSTALL_MIRROR",
    "cache-dir": "UV_CACHE_DIR",
    "link-mode": "UV_LINK_MODE",
}
CHOOSING = ("UV_CONFIG_FILE", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_EXCLUDE_NEWER", "UV_TORCH_BACKEND")
_REDIRECTING = ("UV_PYTHON", "UV_PROJECT", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY", "UV_LOCKED")


@dataclass(frozen=True)
class Uv:
    """uv as the user would run it in `folder`. Without a folder it installs layerlab's own locks."""

    folder: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    originals: Mapping[str, str] = field(default_factory=dict)  # for messages: the file that each copy stands for

    def __call__(self, *arguments: str | Path) -> str:
        """Returns uv's output, and logs its progress. If it fails, the error holds the last lines."""
        from uv import find_uv_bin

        lines = []
        with subprocess.Popen(
            [find_uv_bin(), "--color", "never", *arguments],
            cwd=self.folder,
            env=self._environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            preexec_fn=die_with_parent,
        ) as process:
            for line in process.stdout or ():
                lines.append(line)
                if line.startswith(("Downloading", " Downloaded", "Installed", "   Building")):
                    log.info("  %s", masked(line.strip()))
        if not process.returncode:
            return "".join(lines)
        cause = "".join([line for line in lines if not line.startswith("Using Python")][-ERROR_LINES:]).rstrip()
        for copy, original in self.originals.items():
            cause = cause.replace(copy, original)
        raise StackError(f"uv failed:\n{masked(cause, secret_variables(os.environ).values())}")

    def _environment(self) -> dict[str, str]:
        dropped = _REDIRECTING if self.folder else (*_REDIRECTING, *CHOOSING)
        inherited = {name: value for name, value in os.environ.items() if name not in dropped}
        if self.folder:
            return {**self.variables, **inherited}
        return _network_variables() | inherited | {"UV_NO_CONFIG": "1"}


def settings_of_each_file(project: Path | None = None) -> Iterator[dict[str, Any]]:
    """The machine's settings, the user's and a project's, in the order in which each overrides those before it."""
    files = [
        *(Path(folder, "uv/uv.toml") for folder in ("/etc", *os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":"))),
        Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "uv/uv.toml"),
        *([project / "pyproject.toml", project / "uv.toml"] if project else []),
        Path(os.environ.get("UV_CONFIG_FILE", "")),
    ]
    for path in filter(os.path.isfile, files):
        try:
            settings = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise StackError(f"cannot read uv's settings in {path}: {error}") from None
        settings = settings.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else settings
        yield settings | settings.get("pip", {})


def _network_variables() -> dict[str, str]:
    """What a mirror needs of the machine's and the user's uv.toml. A project's settings are for its own packages."""
    variables: dict[str, str] = {}
    for settings in settings_of_each_file():
        for index in settings.get("index", []):
            if index.get("default"):  # its name leads to its credentials
                settings["index-url"] = "=".join(filter(None, [index.get("name"), index.get("url")]))
        variables |= {variable: _as_text(settings[key]) for key, variable in _NETWORK.items() if key in settings}
    if "UV_INDEX_URL" in os.environ:
        variables.pop("UV_DEFAULT_INDEX", None)
    return variables


def _as_text(value: Any) -> str:
    return " ".join(value) if isinstance(value, list) else str(int(value) if isinstance(value, bool) else value)
