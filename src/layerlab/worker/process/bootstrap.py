"""Runs under `python -c`, and imports the worker from source on standard input, so nothing is installed or mounted."""

import sys

if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if entry]  # the working folder is not part of the stack

import importlib
import importlib.abc
import importlib.util
import json
import linecache
import os
from typing import Any


class Sent(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, files: "dict[str, str]") -> None:
        self.files = files

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        stem = name.replace(".", "/")
        for file in (stem + "/__init__.py", stem + ".py"):
            if file in self.files:
                return importlib.util.spec_from_loader(name, self, origin=file, is_package="__init__" in file)
        return None

    def modules_in(self, package: str) -> "list[str]":
        places = (file[: -len(".py")].rpartition("/") for file in sorted(self.files))
        return [name for folder, _, name in places if folder == package.replace(".", "/") and name != "__init__"]

    def exec_module(self, module: Any) -> None:
        file = module.__spec__.origin
        linecache.cache[file] = (0, None, self.files[file].splitlines(True), file)
        exec(compile(self.files[file], file, "exec"), module.__dict__)


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.meta_path.insert(0, Sent(json.loads(sys.stdin.readline())))
    importlib.import_module("layerlab_worker.process.parent").main(replies)
