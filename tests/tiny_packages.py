"""An index of tiny wheels in a folder, and environments that have them installed."""

import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin
from wheels import wheel


class TinyIndex:
    def __init__(self, root, monkeypatch):
        """It becomes the only index that pip and uv know of."""
        self.root, self.wheels = root, {}
        root.mkdir(parents=True)
        for name in ("PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX"):
            monkeypatch.delenv(name, raising=False)
        for name in ("UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "LAYERLAB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        for name in ("PIP_CONFIG_FILE", "UV_CONFIG_FILE"):
            monkeypatch.setenv(name, "/dev/null")
        monkeypatch.setenv("PIP_INDEX_URL", root.as_uri())

    def publish(self, name, version, code="", requires=(), files=None, commands=(), link=""):
        """`link` has more attributes of the release's link, such as data-yanked."""
        files = files or {f"{name.replace('-', '_')}/__init__.py": f"__version__ = {version!r}\n{code}"}
        self.wheels[f"{name}=={version}"] = path = wheel(self.root / name, name, version, requires, files, commands)
        with (path.parent / "index.html").open("a") as page:
            page.write(f'<a href="{path.name}" {link}>{path.name}</a>\n')

    def environment(self, path, *pins, over=None):
        """A virtual environment with these releases. With `over`, it also has the packages of that Python."""
        base = ["--python", over, "--system-site-packages"] if over else ["--python", sys.executable]
        _uv("venv", "--no-project", *base, path)
        folders = [word for pin in pins for word in ("--find-links", self.wheels[pin].parent)]
        if pins:
            _uv("pip", "install", "--python", path / "bin/python", "--no-deps", "--no-index", *folders, *pins)
        return path / "bin/python"


def site_of(python):
    (site,) = Path(python).parents[1].glob("lib/python*/site-packages")
    return site


def _uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", "--no-cache", "--offline", *arguments], check=True)
