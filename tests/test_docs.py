"""The manual against the product."""

import re
import shlex

import pytest
from support import ROOT

from layerlab.cases.ops import OPS
from layerlab.cases.settings import SETTINGS

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def test_every_op_key_and_setting_is_in_the_manual():
    words = set(re.findall(r"`(\w+)", PAGES[ROOT / "docs/cases.md"] + PAGES[ROOT / "docs/backends.md"]))
    assert {*OPS, *SETTINGS, *(key for op in OPS.values() for key in op.params)} - words == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        text = (page.parent / name if name else page).read_text()
        assert anchor in ["", *(title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.M))]


def test_validate_prints_what_the_answers_show(lab):
    command, shown = re.search(
        r"\$ layerlab (validate '.*?')\n(.*?)```", PAGES[ROOT / "docs/reports.md"], re.S
    ).groups()
    assert lab(*shlex.split(command), code=1).stdout == shown
