"""A script's secrets and output reach nothing that is committed or published."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from standin import on, passing
from support import NEWEST, ROOT
from wheels import PASSWORD, private_index, wheel

from layerlab.util.masking import HIDDEN, masked, masked_arguments

SECRET, TOKEN, RECORD = "s3cr3t-Value_9", "inherited-0123456789", "patient-4711"
OPTIONS = ["--token", "--hf-token", "--HF_TOKEN", "--api-key", "--apiKey", "--password", "--db.password", "--key"]
OPTIONS += ["--client-secret", "--wandb_key", "--aws-secret-access-key", "--auth", "-token"]
FORMS = ["hub.token={}", "+db.password={}", "https://me:{}@host/x", "https://host/x?a=1&sig={}&b=2"]
FORMS += ['{{"api_key": "{}"}}', "Authorization: Bearer {}"]
HARMLESS = ["--max-tokens", "128000", "--tokenizer", "bert-base", "--pad_token", "<|endoftext|>", "pass=backward"]
HARMLESS += ["--use-auth", "--epochs", "3", "--sort-key", "length", "--author", "someone", "https://host/a:b@c"]
HARMLESS += ["google-auth==2.40.3", "tiktoken==0.14.0", "--hash=sha256:0123456789"]


@given(st.sampled_from(OPTIONS), st.text(st.characters(codec="utf-8", categories="LNPSZ"), min_size=2), st.booleans())
def test_the_value_of_a_secret_option_is_hidden_whatever_it_is(option, text, is_joined):
    secret = f"x{text}"
    arguments = [f"{option}={secret}"] if is_joined else [option, secret]
    hidden = [f"{option}={HIDDEN}"] if is_joined else [option, HIDDEN]
    assert masked_arguments(["--lr", "1", *arguments, "z"]) == ["--lr", "1", *hidden, "z"]


@pytest.mark.parametrize("form", [*FORMS, *(f"{option} {{}}" for option in OPTIONS), "['--token', '{}']"])
def test_a_secret_is_hidden_in_text_and_wherever_else_it_stands(form):
    assert masked(f"{form.format(SECRET)} and {SECRET}") == f"{form.format(HIDDEN)} and {HIDDEN}"


def test_a_token_is_known_by_its_form_or_its_variable_and_other_arguments_stay(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", SECRET)
    assert masked_arguments(["-t", SECRET, "hf_" + "a1" * 17]) == ["-t", HIDDEN, HIDDEN]
    assert masked_arguments(HARMLESS) == HARMLESS and masked(" ".join(HARMLESS)) == " ".join(HARMLESS)


def leaks(root, *private):
    """The files that are committed or published, and hold any of the texts."""
    places = [root / "results", root / "build/site", root / "build/asv", root / "out"]
    paths = (path for place in places for path in place.rglob("*") if path.is_file() and "script" not in path.parts)
    return [(path, one) for path in paths for one in private if one.encode() in path.read_bytes()]


PRINTING = """
import os, sys, torch
record = open(os.environ["RECORDS"]).read()
print("batch", record, os.environ["HF_TOKEN"], sys.argv)
torch.ones(3).exp()
if os.environ["PLANT"]:
    {"exits": lambda: sys.exit(record), "looks up": lambda: {}[record], "raises": lambda: None}[sys.argv[1]]()
    raise ValueError(f"bad record {record} for {sys.argv[-1]}")
"""


def test_output_and_secrets_stay_local(lab, planting):
    lab.write("train.py", PRINTING)
    env = {"HF_TOKEN": TOKEN, "RECORDS": str(lab.write("records", RECORD))}
    cases = [f"script path=train.py args=\"'{way}' --token {SECRET}\"" for way in ("exits", "looks up", "raises")]
    results = lab.run(*cases, "-s", planting("new", "1"), env=env, code=1)
    assert [one["message"] for one in results] == [
        "the script exited with status 1",
        "KeyError: '…'",
        "ValueError: bad record … for …",
    ]
    assert leaks(lab.root, SECRET, TOKEN, RECORD) == [] and SECRET not in json.dumps(results)
    log = lab.root / results[2]["program"]["log_file"]
    assert f"bad record {RECORD}" in log.read_text() and (log.parent / ".gitignore").exists()


@pytest.mark.slow
def test_they_reach_no_file_of_a_bundle_or_a_report(lab, planting):
    lab.write("train.py", PRINTING)
    lab.write("benchmarks/mine.yaml", f"- {{op: script, path: ../train.py, args: [raises, --token, {SECRET}]}}")
    env = {"HF_TOKEN": TOKEN, "RECORDS": str(lab.write("records", RECORD))}
    planting("old"), planting("new", "1")
    lab.with_workflow("series:\n  mine: {suites: [mine], stacks: [old, new]}")("report", env=env)
    assert "fails on new (ValueError)" in next(lab.root.glob("build/site/triage/*/issue.md")).read_text()
    assert leaks(lab.root, SECRET, TOKEN, RECORD) == []


def test_they_reach_no_file_of_a_gate(standin, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    standin.write("train.py", "")
    failure = {"status": "error", "message": f"OSError: {SECRET} and {TOKEN}", "program": {"exit_status": 1}}
    stacks = standin.series(passing(program={"exit_status": 0}), failure | {"output": RECORD})
    files = [word for suffix in ("md", "xml", "json", "csv") for word in ("-o", f"out/gate.{suffix}")]
    printed = standin("compare", *stacks, "train.py", *files, "--", "--token", SECRET, code=1).stdout
    assert RECORD in printed and SECRET not in printed and TOKEN not in printed
    assert len(list(standin.root.glob("out/*"))) == 4 and leaks(standin.root, SECRET, TOKEN, RECORD) == []


def test_a_case_with_a_hidden_secret_can_be_accepted_but_not_run(standin):
    standin.write("train.py", "")
    ran = passing(program={"exit_status": 0}, coverage=1.0)
    stacks = standin.series(ran, {"status": "error", "message": "planted", "program": {"exit_status": 1}})
    case = f"script path=train.py args='--token {SECRET}'"
    standin("compare", *stacks, case, "-o", "accepted.json", code=1)
    standin("compare", *stacks, case, "--accept", "accepted.json")
    assert "real value" in standin("run", case.replace(SECRET, HIDDEN), *on(stacks), code=1).stdout


def test_what_an_earlier_release_stored_is_masked_when_it_is_shown(lab):
    shutil.copytree(ROOT / "tests/data/unmasked", lab.root, dirs_exist_ok=True)
    lab("init")
    lab("report", "--stored")
    pages = "".join(path.read_text() for path in (lab.root / "build/site").rglob("*.html"))
    assert HIDDEN in pages and "the script exited with status 1" in pages
    assert list(lab.root.glob("build/site/triage/*/issue.md")) and leaks(lab.root, SECRET, RECORD)
    shutil.rmtree(lab.root / "results")
    assert leaks(lab.root, SECRET, RECORD) == []


def test_a_requirement_s_password_is_used_and_not_kept(lab):
    name = wheel(lab.root / "index", "private", "1.0").name
    lab.write("train.py", "import private, torch\ntorch.ones(3).exp()")
    with private_index(lab.root / "index") as url:
        done = lab("run", "train.py", "--with", f"private @ {url}{name}", "-s", NEWEST)
    assert list(lab.root.glob("results/locks/*")) and leaks(lab.root, PASSWORD) == []
    assert PASSWORD not in done.stdout + done.stderr
