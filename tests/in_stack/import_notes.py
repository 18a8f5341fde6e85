"""For each pair of a program and a library, lists the modules that could be imported ahead of that program."""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy.random  # noqa: F401
import torch

from layerlab.worker.protocol import CHANGES_FILE
from layerlab.worker.scripts.inside.imports import Imports
from layerlab.worker.scripts.inside.preloadable import ImportNotes
from layerlab.worker.scripts.journal import Imported, Journal, read_all


def run(folder, program, library):
    (packages := folder / "site-packages").mkdir()
    (packages / "first.py").write_text("def function(): pass")
    (packages / "second.py").write_text(f"import logging, os, random, threading, numpy, torch\n{library}")
    (packages / "third.py").touch()
    (folder / "of_the_user.py").touch()
    (folder / CHANGES_FILE).touch()
    sys.path[:0] = [str(folder), str(packages)]
    imports = Imports(lambda name: notes.around(name), print)
    imports.loaded += sys.modules
    notes = ImportNotes(imports, Journal(str(folder)), str(folder), bool)
    imports.watch()
    exec(f"import first\n{program}\nimport second, third", {"os": os, "torch": torch, "changes": folder / CHANGES_FILE})


def notes_of(program, library):
    with tempfile.TemporaryDirectory() as folder:
        if os.fork() == 0:
            try:
                run(Path(folder), program, library)
            finally:
                os._exit("third" not in sys.modules)
        assert os.wait()[1] == 0, program
        notes = (note for log in read_all(folder) for note in log.all(Imported))
        return [note.name for note in notes if note.can_be_preloaded and "." not in note.name]


print(json.dumps([notes_of(*pair) for pair in json.load(sys.stdin)]))
