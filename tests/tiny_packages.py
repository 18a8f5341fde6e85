"""Tiny wheels, an index of them in a folder, and environments that have them installed."""

import base64
import hashlib
import subprocess
import sys
import zipfile
from pathlib import Path

from uv import find_uv_bin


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
        module, info = name.replace("-", "_"), f"{name.replace('-', '_')}-{version}.dist-info"
        files = dict(files or {f"{module}/__init__.py": f"__version__ = {version!r}\n{code}"})
        heading = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        files[f"{info}/METADATA"] = heading + "".join(f"Requires-Dist: {needed}\n" for needed in requires)
        files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        files[f"{info}/entry_points.txt"] = "\n".join(["[console_scripts]", *commands])
        record = [f"{path},sha256={_hash(text)},{len(text)}" for path, text in files.items()]
        files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,"])
        (folder := self.root / name).mkdir(exist_ok=True)
        self.wheels[f"{name}=={version}"] = wheel = folder / f"{module}-{version}-py3-none-any.whl"
        with zipfile.ZipFile(wheel, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
        with (folder / "index.html").open("a") as page:
            page.write(f'<a href="{wheel.name}" {link}>{wheel.name}</a>\n')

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


def _hash(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


def _uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", "--no-cache", "--offline", *arguments], check=True)
