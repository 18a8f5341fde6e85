import os

import pytest
from hypothesis import settings
from support import ROOT, Lab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Real releases are built once, and shared with `make report`.
os.environ.setdefault("LAYERLAB_ENVS", str(ROOT / "build/envs"))
os.environ.pop("LAYERLAB_CONFIG", None)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("lab"))
