"""Commands and notebooks as cases: how they are typed, and what is refused."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from standin import on, passing

import layerlab
from layerlab.cases.script.commands import ALL_GPUS
from layerlab.cases.text import command_text, parse_case

RAN = passing(coverage=1.0, program={"exit_status": 0})
WORD = st.text(st.sampled_from("ab -=$*'\"\\|&;é\n"), max_size=6)


def notebook(*cells, **more):
    listed = [{"cell_type": "code", "source": cell.splitlines(True), "outputs": [], "metadata": {}} for cell in cells]
    return json.dumps({"nbformat": 4, "metadata": {}, "cells": listed} | more)


@given(st.lists(WORD, min_size=1, max_size=4))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_words_survive_the_text_form(standin, words):
    case = parse_case(command_text(["pytest", *words]))
    assert case.argv == ["pytest", *words] and parse_case(case.text) == case


@pytest.mark.parametrize(
    "typed, text",
    [
        (["--", "python", "-m", "pkg.train"], 'script command="python -m pkg.train"'),
        (["--steps", "3", "--", "pytest", "-k", "a or b"], """script command="pytest -k 'a or b'" steps=3"""),
        (["--", "pytest -q"], 'script command="pytest -q"'),
        (["--", "a && b"], """script command="bash -e -o pipefail -c 'a && b'\""""),
        (["--", "train.py", "--lr", "1"], 'script path=train.py args="--lr 1"'),
        (["train.sh", "--", "--lr", "1"], 'script path=train.sh args="--lr 1"'),
        (["Study.IPYNB"], "script path=Study.IPYNB"),
        (["--", "tool", "--token", "hunter22"], 'script command="tool --token %hidden%"'),
    ],
)
def test_what_follows_two_dashes_is_a_command_unless_a_script_is_named(standin, typed, text):
    for name, content in {"train.py": "", "train.sh": "", "Study.IPYNB": notebook("1")}.items():
        standin.write(name, content)
    (result,) = standin.run("-s", standin.stack("mine", lambda call: RAN, packages={"ipython": "9"}), *typed)
    assert result["case"] == text
    assert not any("hunter22" in path.read_text() for path in standin.root.glob("results/**/*.jsonl"))


def test_the_api_and_suites_take_commands(standin):
    (stack,) = standin.series(RAN)
    standin.write("project/suite.yaml", "- command: pytest tests\n- {Command: [python, -m, a], cwd: .., steps: 2}")
    assert [result.case for result in layerlab.run(stacks=stack, command=["pytest", "tests"])] == [
        'script command="pytest tests"'
    ]
    assert [case.text for case in standin.suite("project/suite.yaml")] == [
        'script command="pytest tests" cwd=project',
        'script command="python -m a" steps=2',
    ]
    with pytest.raises(layerlab.LabError, match="either cases or a command"):
        layerlab.run("tour", command="pytest")


@pytest.mark.parametrize(
    "typed, said",
    [
        (["python -m pkg.train"], "put it after --, as in `-- python -m pkg.train`"),
        (["torchrun --nproc-per-node=2 train.py"], "put it after --"),
        (["pytest"], "put it after --"),
        (["bin/tool"], "this is a program, not a suite"),
        (["--", "bin/missing"], "there is no file bin/missing"),
        (["--", "A=1"], "it names no program"),
        (["--", "echo 'a b"], "No closing quotation"),
        (["cut.ipynb"], "cut.ipynb: it is not a notebook, since it is not valid JSON"),
        (["list.ipynb"], "it has no list of cells"),
        (["r.ipynb"], "a notebook in R"),
    ],
)
def test_a_mistake_is_named(standin, typed, said):
    standin.write("bin/tool", "#!/bin/sh\na: b: c")
    standin.write("cut.ipynb", notebook("1")[:-5])
    standin.write("list.ipynb", "[]")
    standin.write("r.ipynb", notebook("1", metadata={"kernelspec": {"language": "R"}}))
    assert said in standin("run", *on(standin.series(RAN)), *typed, code=2).stderr


def test_a_notebook_is_the_same_program_whatever_its_outputs_and_encoding(standin):
    standin.write("a.ipynb", notebook("x = 1"))
    first = parse_case("a.ipynb")
    standin.write("a.ipynb", "\ufeff" + notebook("x = 1").replace('"outputs": []', '"outputs":\r\n [{"text": "1"}]'))
    again = parse_case("a.ipynb")
    standin.write("a.ipynb", notebook("x = 2"))
    assert (again, again.sources) == (first, first.sources) and parse_case("a.ipynb") != first


def test_a_command_changes_with_the_scripts_and_settings_that_it_names(standin):
    def case():
        return parse_case(command_text(["python", "a.py", "--config=b.yaml", "--out", "c.pt"]))

    for name in ("a.py", "b.yaml", "c.pt"):
        standin.write(name, "1")
    first = case()
    standin.write("c.pt", "2")
    assert case() == first and set(first.sources) == {"a.py", "b.yaml"}
    standin.write("b.yaml", "2")
    assert case() != first


@pytest.mark.parametrize(
    "line, gpus",
    [
        ("python train.py --num_workers 4", 1),
        ("torchrun --nproc-per-node 2 train.py", 2),
        ("torchrun --nproc_per_node=gpu train.py", ALL_GPUS),
        ("accelerate launch --multi_gpu --num_processes 4 train.py", 4),
        ("accelerate launch --multi_gpu train.py", ALL_GPUS),
        ("mpirun -np 3 python train.py", 3),
        ("bash eight.sh", 8),
    ],
)
def test_a_launcher_asks_for_gpus(standin, line, gpus):
    standin.write("eight.sh", "# torchrun --nproc-per-node 16\ntorchrun --nproc-per-node 8 train.py")
    assert parse_case(command_text([line])).gpus == gpus
