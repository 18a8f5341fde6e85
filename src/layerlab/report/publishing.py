"""Builds the report and asv's site from stored results, without running any case."""

import errno
import os
import sys
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from layerlab.report.model.views import View, views
from layerlab.report.site.building import build_site
from layerlab.results.store import Store
from layerlab.util.errors import LabError, from_os_error
from layerlab.util.files import write_whole
from layerlab.util.folder import Folder
from layerlab.util.forking import run_forked
from layerlab.workflow.config import read_config
from layerlab.workflow.folder_lock import wait_for_turn

ASV_LOG = "build/logs/asv.log"
MAX_CAUSE = 300  # characters


def publish(folder: Folder, notice: str = "", instead: Mapping[str, str] | None = None) -> list[View]:
    with wait_for_turn(folder):
        found = views(read_config(folder), Store(folder.results))
        build_site(found, folder, notice, instead)
        publish_history(folder, found)
    return found


def publish_history(folder: Folder, found: list[View] | None = None) -> None:
    """Runs `asv publish`. Give the views if they are at hand, since making them takes as long as publishing them."""
    # asv works in its configuration's folder, so it gets a copy there: this folder may have none of its own.
    with tempfile.NamedTemporaryFile(dir=folder.root, prefix=".asv-", suffix=".json") as config:
        Path(config.name).write_bytes(folder.find("asv.conf.json").read_bytes())
        code, output = run_forked(partial(_asv_publish, config.name, found))
    write_whole(folder.root / ASV_LOG, output)
    if code and (full := os.strerror(errno.ENOSPC)) in output:
        raise from_os_error(OSError(errno.ENOSPC, full), folder.build / "asv")
    if code:
        cause = "".join(output.strip().splitlines()[-1:])[-MAX_CAUSE:]
        raise LabError(f"asv could not publish: {cause}", str(folder.root / ASV_LOG))


def _asv_publish(config: str, found: list[View] | None) -> None:
    from asv.main import main

    from layerlab.report.asv import plugin

    plugin.given_views = found
    sys.argv = ["asv", "publish", "--config", config]
    main()
