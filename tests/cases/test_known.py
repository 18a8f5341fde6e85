"""Failures that a suite declares as known."""

import invented
import pytest
from support import NEWEST, linear

from layerlab.cases.suite import load_cases
from layerlab.results.history import History
from layerlab.results.records import Build
from layerlab.util.errors import LabError
from layerlab.verdicts.known import known_failure, unexpected_pass

WINDOW = "sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16"
LINK = "https://github.com/pytorch/pytorch/issues/127055"


def declared(standin, known):
    return load_cases(
        [str(standin.write("suite.yaml", f"- case: {linear(5)}\n  known_failure: {known}\n"))], standin.folder
    )[0]


def test_a_known_failure_shows_as_known_and_a_pass_in_its_range_is_reported(lab):
    def write(versions):
        lab.write("suite.yaml", f"- case: {WINDOW}\n  known_failure:\n    versions: {versions}\n    link: {LINK}\n")

    write("torch >=2.3")
    report = lab.compare("torch-cpu-2.1.2", "torch-cpu-2.3.1", "suite.yaml", code=0)
    (finding,) = report["findings"]
    assert (finding["verdict"], finding["regression"], finding["known"]) == ("broke", False, f"torch >=2.3, {LINK}")
    assert report["summary"]["verdict"] == "1 case compared: no new regression; 1 broke as known."
    done = lab("run", "suite.yaml", "-s", "torch-cpu-2.3.1", "-s", NEWEST, code=0)
    assert LINK in done.stdout and "1 known to fail" in done.stdout
    assert f"{NEWEST}: unexpected pass" in done.stderr

    write("torch 2.4")
    assert lab.compare("torch-cpu-2.1.2", "torch-cpu-2.3.1", "suite.yaml", code=1)["findings"][0]["known"] is None


@pytest.mark.parametrize(
    ("versions", "covered"),
    [
        ("'torch >=2.3, <2.4.1'", True),
        ("Torch==2.3.1", True),
        ("torch 2.3", True),
        ("torch", True),
        ("torch >2.3.1", False),
        ("cudnn 9.1", False),
        ("[torch 2.3, cudnn 9.10]", True),
        ("[torch 2.3, cudnn <9.10]", False),
        ("tensorrt", False),
    ],
)
def test_a_range_goes_by_the_versions_that_were_loaded(standin, versions, covered):
    case, loaded = declared(standin, f"{{versions: {versions}}}"), {"torch": "2.3.1.post100", "cudnn": "9.10.2"}
    failing, passing = (History(invented.result(status, versions=loaded)) for status in ("wrong", "pass"))
    assert bool(known_failure(case, failing)) == bool(unexpected_pass(case, passing)) == covered


def test_a_declaration_excuses_only_the_failure_that_it_describes(standin):
    def history(status, **fields):
        return History(invented.result(status, versions={"torch": "2.3"}, **fields))

    built = history("skipped", phase="build", build=Build(passed=True))
    case = declared(standin, "{versions: torch, status: [Wrong, error]}")
    assert known_failure(case, history("wrong")) and not known_failure(case, history("crash"))
    assert not unexpected_pass(case, built)
    case = declared(standin, "{versions: torch, phase: build}")
    assert unexpected_pass(case, built) and not known_failure(case, history("crash", phase="forward"))
    assert not unexpected_pass(declared(standin, "{versions: torch, always: no}"), history("pass"))


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ("{link: 'https://example.org'}", "needs its versions"),
        ("{versions: torhc 2.3}", "Did you mean 'torch'?"),
        ("{versions: '>=2.3'}", "must start with a library's name"),
        ("{versions: torch 2.3 to 2.4}", "not a range of versions"),
        ("{versions: torch, link: 'javascript:alert(1)'}", "must be a web address"),
        ("{versions: torch, status: pass}", "status: unknown value"),
        ("yes", "must be a mapping"),
    ],
)
def test_a_mistake_in_a_declaration_names_its_line(standin, known, message):
    with pytest.raises(LabError, match=r"suite\.yaml:2: ") as error:
        declared(standin, known)
    assert message in str(error.value)
