"""Finds the code of a stack that its package versions do not account for, such as a patched or editable torch."""

from __future__ import annotations

import base64
import contextlib
import csv
import glob
import hashlib
import importlib.util
import json
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Sequence

from .protocol import source_files

PACKAGES = ("torch", "triton", "tensorrt", "tensorrt_bindings", "tensorrt_rtx", "tensorrt_rtx_bindings", "onnxruntime")

Installed = dict[str, tuple[str, float]]  # path within site-packages -> (SHA-256, install time)


def package_folders() -> list[str]:
    specs = filter(None, map(importlib.util.find_spec, PACKAGES))
    return [os.path.dirname(spec.origin) for spec in specs if spec.origin and spec.submodule_search_locations]


def changed_files(folders: Sequence[str], libraries: Iterable[str], import_path: Sequence[str]) -> dict[str, str]:
    """Returns the SHA-256 of each package file that differs from what pip or conda installed, by relative path."""
    changed = {}
    for folder in folders:
        installed = _installed(os.path.basename(folder), import_path)
        inside = os.path.realpath(folder) + os.sep
        binaries = [os.path.join(folder, path[len(inside) :]) for path in libraries if path.startswith(inside)]
        for path in (*source_files(folder), *binaries):
            name = os.path.relpath(path, os.path.dirname(folder))
            expected, when = installed.get(name, ("", 0.0))
            if path in binaries and os.path.getmtime(path) <= when:  # reading gigabytes takes seconds
                continue
            if (found := _sha256(path)) != expected:
                changed[name] = found
    return changed


def startup_files(import_path: Sequence[str]) -> dict[str, str]:
    """Returns the SHA-256, by path, of each file that imports torch and that Python may have run at start-up."""
    modules = [getattr(module, "__dict__", {}) for name, module in list(sys.modules.items()) if "." not in name]
    files = [names.get("__file__") or "" for names in modules if "__path__" not in names]
    places = set(import_path) - {sysconfig.get_path("stdlib")}  # skips the modules that torch generates elsewhere
    files = [path for path in files if path.endswith(".py") and os.path.dirname(os.path.abspath(path)) in places]
    files += [path for entry in import_path for path in glob.glob(os.path.join(glob.escape(entry), "*.pth"))]
    found = {}
    for path in files:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if re.search(rb"\b(import|from)\b[^\n#]*\btorch\b", file.read(2**20)):
                found[os.path.abspath(path)] = _sha256(path)
    return found


def _installed(package: str, import_path: Sequence[str]) -> Installed:
    """Reads pip's and conda's records of installed files. conda's win: it rewrites files after pip records them."""
    found: Installed = {}
    for entry in reversed(import_path):
        for record in glob.glob(os.path.join(glob.escape(entry), f"*{package.partition('_')[0]}*-info", "RECORD")):
            when = os.path.getmtime(record)
            with open(record, newline="", errors="replace") as rows:
                for row in csv.reader(rows):
                    if row[1:] and row[1].startswith("sha256="):
                        found[row[0]] = base64.urlsafe_b64decode(row[1][len("sha256=") :] + "==").hex(), when
    for prefix in {sys.base_prefix, sys.prefix}:
        for record in glob.glob(os.path.join(glob.escape(prefix), "conda-meta", f"*{package.partition('_')[0]}*.json")):
            when = os.path.getmtime(record)
            with open(record, "rb") as file:
                for one in json.load(file).get("paths_data", {}).get("paths", ()):
                    name, sha256 = (
                        one["_path"].partition("site-packages/")[2],
                        one.get("sha256_in_prefix", one.get("sha256")),
                    )
                    if name and sha256:
                        found[name] = sha256, when
    return found


def _sha256(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(2**20), b""):
            digest.update(chunk)
    return digest.hexdigest()
