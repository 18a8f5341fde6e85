"""Builds the report and asv's site from what is stored, and runs nothing."""

import subprocess
import sys

from layerlab.errors import LabError
from layerlab.folder import Folder
from layerlab.lab.config import read_config
from layerlab.lab.turns import wait_for_turn
from layerlab.report.site import build_site
from layerlab.report.views import View, views
from layerlab.results.store import Store


def publish(folder: Folder, notice: str = "") -> list[View]:
    wait_for_turn(folder)
    found = views(read_config(folder), Store(folder.results))
    build_site(found, folder, notice)
    done = subprocess.run([sys.executable, "-m", "asv", "publish"], cwd=folder.root, capture_output=True, text=True)
    if done.returncode:
        raise LabError(f"asv could not publish:\n{done.stdout}{done.stderr}")
    return found
