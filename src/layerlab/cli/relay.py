"""Runs Snakemake for `layerlab report`: its output goes to a log, and the steps' messages to the terminal."""

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from layerlab.cli import terminal
from layerlab.util.child_processes import die_with_parent
from layerlab.util.folder import Folder

log = logging.getLogger(__name__)

WORKFLOW_LOG = "build/logs/workflow.log"


def run_snakemake(words: Sequence[str], folder: Folder, show_all: bool) -> int:
    """Returns Snakemake's exit code. On Ctrl-C or SIGTERM, waits for it to stop and raises KeyboardInterrupt."""
    from layerlab.workflow.config import CLUSTER_VARIABLE

    path, stopped = folder.root / WORKFLOW_LOG, []
    path.parent.mkdir(parents=True, exist_ok=True)
    process = subprocess.Popen(
        [sys.executable, "-m", "snakemake", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {terminal.RELAY_VARIABLE: "1"},
        process_group=0,  # so that Snakemake and its jobs get Ctrl-C only once, from `stop` below
        stdin=subprocess.DEVNULL,
        preexec_fn=die_with_parent,
    )

    def stop(number: int, _frame: object) -> None:
        stopped.append(number)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    with process, path.open("a", encoding="utf-8", buffering=1) as file, terminal.progress() as watch:
        for line in process.stdout or ():
            match _event(line):
                case ["progress", what, done, total]:
                    watch(what, done, total)
                case ["log", source, level, message]:
                    file.write(f"{message}\n")
                    if level > logging.INFO or not source.startswith("layerlab.triage."):  # triage logs every trial
                        log.log(level, "%s", message)
                case ["on_cluster", is_true]:  # only Snakemake reads the profile that says so
                    os.environ |= {CLUSTER_VARIABLE: "1"} if is_true else {}
                case _:
                    file.write(line)
                    if show_all or line.startswith(("error: ", "Waiting for another")):  # from the Snakefile
                        terminal.err.print(line.rstrip())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if stopped:
        raise KeyboardInterrupt
    return process.returncode


def _event(line: str) -> Any:
    """Parses a step's event. Returns None for other lines, and for an event that another job's output cut in two."""
    try:
        return json.loads(line.partition(terminal.RELAY_MARK)[2])
    except ValueError:
        return None
