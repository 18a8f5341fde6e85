"""Builds the report and asv's site from what is stored, and runs nothing."""

import subprocess
import sys

from layerlab.errors import LabError
from layerlab.files import write_whole
from layerlab.folder import Folder
from layerlab.lab.config import read_config
from layerlab.lab.turns import wait_for_turn
from layerlab.lifetime import die_with_parent
from layerlab.report.site import build_site
from layerlab.report.views import View, views
from layerlab.results.store import Store

ASV_LOG = "build/logs/asv.log"
MAX_CAUSE = 300  # characters


def publish(folder: Folder, notice: str = "") -> list[View]:
    with wait_for_turn(folder):
        found = views(read_config(folder), Store(folder.results))
        build_site(found, folder, notice)
        publish_history(folder)
    return found


def publish_history(folder: Folder) -> None:
    done = subprocess.run(
        [sys.executable, "-m", "asv", "publish"],
        cwd=folder.root,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=die_with_parent,
    )
    write_whole(folder.root / ASV_LOG, done.stdout)
    if done.returncode:
        cause = "".join(done.stdout.strip().splitlines()[-1:])[-MAX_CAUSE:]
        raise LabError(f"asv could not publish: {cause}", str(folder.root / ASV_LOG))
