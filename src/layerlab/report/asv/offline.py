"""Patches a published asv site to work without a network or a server, and to show stack names instead of hashes."""

import json
import re
import shutil
from importlib import metadata
from pathlib import Path

from layerlab.util.folder import Folder

REPORT = "../site/index.html"

_REMOTE = re.compile(
    r'<script src="https://[^"]*/([^"/]+)"[^>]*></script>|<link [^>]*href="https://[^"]*/([^"/]+)"[^>]*>'
)
# Each value is inserted before the markup that is its key.
_ADDITIONS = {
    "</head>": '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<script src="data.js"></script><script src="layerlab.js"></script>'
    '<link rel="stylesheet" href="layerlab.css">',
    '<li id="nav-li-graphdisplay">': f'<li><a href="{REPORT}">layerlab report</a></li>',
}


def make_offline(site: Path, folder: Folder) -> None:
    vendor = shutil.copytree(folder.find("site/vendor"), site / "vendor")
    (vendor / "LICENSE-asv.rst").write_text(metadata.distribution("asv").read_text("licenses/LICENSE.rst") or "")
    copies = {_stem(path.name): path.relative_to(site).as_posix() for path in vendor.glob("*/*")}

    def local(tag: re.Match[str]) -> str:
        """Points a tag at the vendored file. Tags without one are dropped: only parameterized benchmarks need them."""
        if not (copy := copies.get(_stem(tag[1] or tag[2]))):
            return ""
        return f'<script src="{copy}"></script>' if tag[1] else f'<link rel="stylesheet" href="{copy}">'

    for name, additions in (("index.html", _ADDITIONS), ("error.html", {})):
        page = _REMOTE.sub(local, (site / name).read_text("utf-8")).replace("<html>", '<html lang="en">')
        for place, addition in additions.items():
            page = page.replace(place, addition + place)
        (site / name).write_text(page, "utf-8")
    for suffix in ("js", "css"):
        shutil.copyfile(folder.find(f"site/asv.{suffix}"), site / f"layerlab.{suffix}")

    # A page that was opened from a file may load scripts, but not JSON.
    files = (
        f"{json.dumps(path.relative_to(site).as_posix())}:{json.dumps(path.read_text())}"
        for path in site.rglob("*.json")
    )
    (site / "data.js").write_text(f"const published = {{{','.join(files)}}};\n")


def _stem(name: str) -> str:
    return re.sub(r"\.min|-[\d.]*\d", "", name)
