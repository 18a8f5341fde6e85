"""How a script is written, in a case, a suite and on the command line."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from layerlab.cases.text import parse_case
from layerlab.cases.typed import Typed
from layerlab.stacks.catalog import Catalog

WORDS = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=8)


@pytest.fixture(autouse=True)
def script(standin):
    standin.write("train.py", "")


@given(st.lists(WORDS, max_size=3))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_arguments_survive_the_text_form(standin, args):
    case = parse_case("train.py").with_keys([Typed("args", "", None, tuple(args))], standin.root)
    assert parse_case(case.text).job["keys"]["argv"][1:] == args and parse_case(case.text) == case


def test_all_spellings_are_one_case(standin):
    standin.write("needs.txt", "\ufeff# ours\r\nTimm >= 1, <2  # why\r\n\r\ntorch==2.1\r\neinops\r\n")
    standin.write("suite.yaml", "- {op: Script, path: ./train.py, args: [--lr, 0.1], with: [einops, 'timm<2,>=1']}")
    texts = ["train.py args='--lr 0.1' with=needs.txt", 'SCRIPT Path=train.py args="--lr  0.1" with=timm>=1,<2,einops']
    assert len({*map(parse_case, texts), *standin.suite()}) == 1


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["missing.py"], "cannot read the script missing.py"),
        (["train.py --lr 0.1"], "after -- on the command line"),
        (["script path=train.py step=3"], "Did you mean 'steps'"),
        (["script path=train.py args='a"], "a quote is not closed"),
        (["train.py", "--measure", "took"], "needs a group"),
        (["train.py", "--measure", "("], "--measure: measure=("),
        (["train.py", "--with", "torch==2.5.1"], "give -s torch==2.5.1"),
        (["train.py", "--with", "a b c!"], "not a requirement"),
        (["train.py", "--with", "options.txt"], "more.txt: cannot read it"),
        (["broken.py"], "not valid TOML"),
        (["relu input=4", "--steps", "3"], "--steps is only for a script"),
        (["train.py", "-s", "torch=2.5"], "not a requirement such as torch==2.5.1"),
    ],
)
def test_a_mistake_is_named(standin, arguments, cause):
    standin.write("options.txt", "timm\n-r more.txt")
    standin.write("broken.py", "# /// script\n# dependencies = [\n# ///\n")
    assert cause in standin("run", *arguments, code=2).stderr


def test_a_requirement_is_a_stack_with_a_numpy_that_suits_it(standin):
    old, new = (Catalog(standin.folder).resolve_one(name) for name in ("torch==2.1.2", "Torch == 2.5.1"))
    assert (new.name, new.recipe.pip[:2], old.recipe.pip[1]) == ("torch==2.5.1", ["torch==2.5.1", "numpy"], "numpy<2")
