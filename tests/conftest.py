import contextlib
import logging
import os
import signal
from unittest import mock

import pytest
from hypothesis import settings
from standin import StandInLab
from support import ROOT, Lab, python_of

from layerlab.runner.leases import physical_cores

# The folders whose tests share their stacks' probes, each of which takes seconds.
SHARING_PROBES = ("baselines", "hunt", "importers", "scripts", "triage", "values", "worker", "workflow")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Real releases are built once, and shared with `make report`.
os.environ.setdefault("LAYERLAB_ENVS", str(ROOT / "build/envs"))
os.environ.pop("LAYERLAB_CONFIG", None)
os.environ.pop("LAYERLAB_SERIES", None)
os.environ.pop("LAYERLAB_OFFLINE", None)
if worker := os.environ.get("PYTEST_XDIST_WORKER"):  # cores of its own, so that it disturbs no other's timings
    cores, count = sorted(physical_cores().values()), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) % len(cores) :: count])
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"lab", "shared_lab"} & set(item.fixturenames):  # these run commands in processes of their own
            item.add_marker("real")
        # Other tests are handed out one by one, so that no core idles while another works through a long file.
        fixtures = [found[-1] for found in item._fixtureinfo.name2fixturedefs.values()]
        if item.get_closest_marker("system") or any(fixture.scope == "module" for fixture in fixtures):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    if worker:  # the long tests go first, so that the cores finish together
        items.sort(key=tier)


def tier(item):
    """0 for the tests of `make test-system`, 1 for those that need a stack, and 2 for those of `make quick`."""
    marks = {mark.name for mark in item.iter_markers()}
    return 0 if marks & {"slow", "system"} else 1 if "real" in marks else 2


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test that needs a stack and is not marked `real` fails, since none is built or can be."""
    with pytest.MonkeyPatch.context() as patch:
        if tier(item) == 2:
            patch.setenv("LAYERLAB_ENVS", str(ROOT / "build/no-envs"))
            patch.setenv("LAYERLAB_OFFLINE", "1")
            python_of.cache_clear()
        return (yield)


def pytest_collection_finish():
    """Some tests run pytest as their program, which must not select its tests by this session's options."""
    os.environ.pop("PYTEST_ADDOPTS", None)


@pytest.fixture
def lab(tmp_path, tmp_path_factory, request):
    if request.path.parent.name in SHARING_PROBES:
        (probes := tmp_path_factory.getbasetemp() / "probes").mkdir(exist_ok=True)
        (tmp_path / "build").mkdir()
        (tmp_path / "build/probes").symlink_to(probes)
    yield (lab := Lab(tmp_path))
    for pid in lab.processes():  # a test that failed halfway would otherwise slow all later ones
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def standin(tmp_path, monkeypatch, capsys):
    # Commands run in this process. They add a log handler, and --offline sets a variable.
    with mock.patch.dict(os.environ), mock.patch.object(logging.getLogger("layerlab"), "handlers", []):
        yield StandInLab(tmp_path, monkeypatch, capsys)
    for number, handler in ((signal.SIGINT, signal.default_int_handler), (signal.SIGTERM, signal.SIG_DFL)):
        signal.signal(number, handler)


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("lab"))
