"""Notes the outcome of each of pytest's tests. It is registered from outside, so the project needs no change."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from ...protocol import CURRENT_TEST
from .. import journal
from . import exceptions
from .process import Process


def watch(process: Process) -> None:
    """Call it once `_pytest.config` is imported."""
    manager: Any = sys.modules["_pytest.config"].PytestPluginManager
    real_init = manager.__init__

    @functools.wraps(real_init)
    def init(plugins: Any, *args: Any, **kwargs: Any) -> None:
        real_init(plugins, *args, **kwargs)
        if CURRENT_TEST not in os.environ:  # a test may run pytest itself, and expect it to fail
            plugins.register(_Plugin(process), "layerlab")

    manager.__init__ = init


class _Plugin:
    def __init__(self, process: Process) -> None:
        self._process, self._add = process, process.journal.add

    def pytest_load_initial_conftests(self, early_config: Any, args: list[str]) -> None:
        """Two traces can be compared only if the tests run in the same order, and in the same process."""
        if self._process.settings.observer == "trace":
            has = early_config.pluginmanager.has_plugin
            args[:0] = ["--randomly-seed=0"] if has("randomly") else []
            end = args.index("--") if "--" in args else len(args)
            args[end:end] = ["--numprocesses=0"] if has("xdist") else []

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        deselected = set(self._process.settings.deselected)
        items[:] = [item for item in items if item.nodeid not in deselected]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._add(journal.TestEnded(report.nodeid, "failed"))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._add(journal.TestStarted(nodeid))
        self._process.start_test(nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        """A test has a report for its set-up, its call and its teardown. One that is expected to fail is `skipped`."""
        if report.failed or report.skipped or (report.passed and report.when == "call"):
            self._add(journal.TestEnded(report.nodeid, report.outcome))

    def pytest_exception_interact(self, call: Any, report: Any) -> None:
        error = call.excinfo.value
        error = error.__cause__ or error if type(error).__name__ == "CollectError" else error
        self._add(exceptions.failure(journal.TEST, error)._replace(test=report.nodeid))

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        self._add(journal.TestsEnded(int(exitstatus)))
