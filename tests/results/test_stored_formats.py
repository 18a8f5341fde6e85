"""Every later release must open tests/data/format-1, a lab folder with real results. Never change its results/.

They are as they were stored, on a CPU, by TensorRT-RTX's builder and on an H100, but for paths and the card's UUID.
"""

import json
import shutil

import pytest
from support import ROOT, broken_links

import layerlab
from layerlab.report.model.views import views
from layerlab.results.store import Store
from layerlab.triage.outcome import stored
from layerlab.workflow.config import read_config

FINDINGS = [
    ("70abd272132c7155", "broke", "status"),
    ("10b2463330d47621", "fixed", "status"),
    ("9aca06abca8081d2", "fixed", "status"),
    ("b50463e455edc1b6", "faster", "device_time"),
]


@pytest.fixture
def lab(lab):
    shutil.copytree(ROOT / "tests/data/format-1", lab.root, dirs_exist_ok=True)
    return lab


def holds(read, written):
    """Fields may have been added since."""
    if isinstance(written, dict):
        return all(key in read and holds(read[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(read) == len(written) and all(map(holds, read, written))
    return read == written


def test_every_field_of_every_record_is_read(lab, caplog):
    store, results = Store(lab.folder.results), lab.folder.results
    written = [json.loads(line) for path in results.rglob("*.jsonl") for line in path.read_text().splitlines()]
    written += [json.loads(path.read_text()) | {"bundle": None} for path in results.rglob("*.triage.json")]
    outcomes = [outcome.model_copy(update={"bundle": None}) for outcome in stored(lab.folder)]
    read = [record.model_dump(mode="json") for record in (*store.stacks, *store.results(), *outcomes)]
    assert holds(*(sorted(records, key=lambda record: record["recorded"]) for records in (read, written)))
    assert len(layerlab.load_results(results)) == 35 and not caplog.text


def test_they_give_the_same_findings(lab):
    found = [one for view in views(read_config(lab.folder), Store(lab.folder.results)) for one in view.findings]
    assert [(one.case.id, one.verdict, one.metric) for one in found if one.compared] == FINDINGS
    assert found[-1].change.ratio == pytest.approx(0.643, abs=0.001)


def test_the_report_shows_them_with_their_triage_and_changes_nothing(lab):
    def files():
        return {path: path.read_bytes() for path in lab.folder.results.rglob("*") if path.is_file()}

    before = files()
    lab("init")
    lab("report", "--stored")
    overview = (lab.folder.build / "site/index.html").read_text()
    assert "sdpa query=1x1x513x1" in overview and "repro.py" in overview
    assert broken_links(lab.folder.build) == [] and files() == before
