"""lab.yaml and series files, as people save and type them."""

import pytest

from layerlab.util.errors import LabError
from layerlab.workflow.config import read_config

SERIES = """\
pip: ["torch=={version}"]
python_version: "3.10"
stacks: ["2.1", "2.10"]
"""
LAB = """\
series:
  mine:
    stacks: [mine-2.1, mine-2.10]
    suites: [tour, not-bugs]
    when: no_gpu
    device: cuda
    triage_budget: 45
"""
SAVED = [
    lambda text: "\ufeff" + text,
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.encode("utf-16"),
    lambda text: "---\n" + text.replace("\n", "  # why\n\n"),
    lambda text: text.replace("_", "-"),
    lambda text: text.replace("[", "").replace("]", "").replace('"', ""),
    lambda text: text.replace('"2.1"', "2.1").replace('"2.10"', "2.10").replace("mine-", ""),
    lambda text: text.title().replace("Torch", "torch").replace("Cuda", "GPU"),
]


def read(standin, series=SERIES, config=LAB):
    standin.write("envs/mine.yaml", series)
    standin.write("lab.yaml", config)
    return read_config(standin.folder)


@pytest.mark.parametrize("saved", SAVED)
def test_they_give_the_same_series_as_clean_files(standin, saved):
    (series,) = read(standin, saved(SERIES), saved(LAB))
    assert [series] == read(standin)
    pins = [(stack.name, *stack.recipe.pip, stack.recipe.python_version) for stack in series.stacks]
    assert pins == [("mine-2.1", "torch==2.1", "3.10"), ("mine-2.10", "torch==2.10", "3.10")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config": LAB + "    Triage-Budget: 9"}, "lab.yaml:8: the key 'triage-budget' is given twice"),
        ({"config": LAB + "  Mine: {suites: tour}"}, "lab.yaml:8: the key 'Mine' is given twice"),
        ({"config": "series: {torch-cpu: {suites: tour, stacks: 2.10}}"}, "Did you mean 'torch-cpu-2.10.0'?"),
        ({"series": SERIES + "stacks: [3]"}, "mine.yaml:4: the key 'stacks' is given twice"),
        ({"series": SERIES.replace('"', "")}, "put quotes around a value that holds {version}"),
    ],
)
def test_what_is_ambiguous_is_refused_with_place_and_cause(standin, files, message):
    with pytest.raises(LabError) as raised:
        read(standin, **files)
    assert message in str(raised.value)
