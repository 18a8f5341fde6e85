"""What was written against the release of format 1 keeps working.

tests/data/format-1-names.json lists that commit's modules, their public names and their arguments, and
tests/data/format-1-init holds the files that its `layerlab init` wrote. Never change either.
"""

import json
import shutil
import sys

import pytest
from support import NEWEST, ROOT, broken_links, in_stack, linear

RELEASED = json.loads((ROOT / "tests/data/format-1-names.json").read_text())
IN_A_STACK = {module: names for module, names in RELEASED.items() if module.startswith("layerlab.worker")}


def test_every_released_name_of_the_lab_imports_and_takes_its_arguments():
    modules = {module: names for module, names in RELEASED.items() if module not in IN_A_STACK}
    assert in_stack("released_names.py", modules, python=sys.executable) == []


@pytest.mark.real
def test_every_released_name_of_the_worker_does_so_in_a_stack():
    assert in_stack("released_names.py", IN_A_STACK) == []


def test_old_names_are_the_new_things_and_can_be_patched(monkeypatch):
    from layerlab.cases.case import Case

    from layerlab import units
    from layerlab.cases.text import parse_case
    from layerlab.triage import edits
    from layerlab.triage.blame import trivial_case
    from layerlab.util import units as new_units

    case = parse_case("conv1d input=2x3x9 out_channels=4 kernel_size=3 | relu")
    assert isinstance(case, Case) and Case(case.layers, case.settings) == case
    assert edits.with_settings(case, dtype="fp16", cudnn="false").text == f"{case.text} dtype=float16 cudnn=false"
    assert edits.with_layers(case, [1]).text == "relu input=2x4x7" and edits.edited(case, {(0, "input"): "0"}) is None
    assert trivial_case(case).text.startswith("conv2d")
    monkeypatch.setattr(units, "count", len)
    assert new_units.count is len
    with pytest.raises(AttributeError):
        units.no_such_name  # noqa: B018


@pytest.mark.parametrize("own_rules", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_lab_folder_that_the_release_made_runs_unchanged(lab, own_rules):
    skipped = shutil.ignore_patterns(*[] if own_rules else ["workflows"])
    shutil.copytree(ROOT / "tests/data/format-1-init", lab.root, dirs_exist_ok=True, ignore=skipped)
    # Its lab.yaml names the suite `tour`, which a lab folder's own file replaces.
    lab.write("benchmarks/tour.yaml", f"- {linear(5)}")
    assert NEWEST in (lab.root / "lab.yaml").read_text()
    assert "1 case compared" in lab.snakemake(env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    shutil.rmtree(lab.root / "build/asv")
    lab("publish", module="asv")
    assert broken_links(lab.root / "build") == []
