"""Real programs, started as teams start them: by a module, a console command, a launcher, pytest or a notebook."""

import json
from functools import partial

import pytest
from support import CUDA_PYTHON, NEWEST, SEEDED, needs_gpu, python_of

from layerlab.cases.suite import load_cases
from layerlab.cases.text import command_text
from layerlab.lab.bench import Bench, Options
from layerlab.lab.values.comparing import Reference, compare_values
from layerlab.runner.tracing import recording_folder
from layerlab.stacks.catalog import Catalog

LATER = "torch-cpu-2.14.1"  # its clamp has no gradient at the bounds (pytorch#195931)
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}
TORCHRUN = "torchrun --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 --nproc-per-node"
# From 2.6, this grid_sample gives wrong values in float16 (like pytorch#96429).
WORK = """import os, torch
torch.manual_seed(0)
torch.ones(3, requires_grad=True).clamp(0.0, 1.0).sum().backward()
if os.environ["WITH_BUG"]:
    image, grid = torch.randn(1, 3, 192, 192).half(), torch.rand(1, 112, 112, 2).half() * 2 - 1
    torch.nn.functional.grid_sample(image, grid, align_corners=False)
"""
RANKS = f"""{SEEDED}import os, time, torch.distributed as dist
dist.init_process_group("nccl" if torch.version.cuda else "gloo")
torch.set_default_device("cuda" if torch.version.cuda else "cpu")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
try:
    for step in range(10**9):
        if step == 1 and dist.get_rank() == 1:
            exec(os.environ.get("ON_RANK_1", ""))
        model(torch.randn(2, 4)).square().mean().backward()
        optimizer.step()
finally:
    dist.destroy_process_group()
"""


def notebook(*cells):
    listed = [{"cell_type": "code", "source": cell} if isinstance(cell, str) else cell for cell in cells]
    return json.dumps({"nbformat": 4, "cells": [{"cell_type": "markdown", "source": "# A study"}, *listed]})


@pytest.fixture
def once(lab, monkeypatch):
    """Runs a program once, where a command would repeat a failure."""
    monkeypatch.chdir(lab.root)

    def run(line, stack=NEWEST, keys="", check=False, timeout=120, **variables):
        for name, value in (LOOPBACK | variables).items():
            monkeypatch.setenv(name, value)
        (case,) = load_cases([f"{command_text([line])} {keys}"], lab.folder)
        with Bench(lab.folder, Options(timeout=timeout)).for_cases([case]) as bench:
            targets = bench.prepare(Catalog(lab.folder).resolve(str(stack)))
            with bench.reserve(targets, [case]):
                (result,) = bench.fresh_worker(targets[0]).measure([case], "screen" if check else "round")
        return result

    return run


@pytest.mark.slow
def test_a_real_bug_and_a_silent_change_are_found_through_every_way_of_launching(lab, once, monkeypatch):
    ways = ["module.py", "console.py", "rank.py", "accelerated.py", "test_it.py", "study.ipynb[2]"]
    lab.write("pkg/module.py", WORK)
    lab.write("lib/console.py", f"{WORK}def main(): pass")
    lab.write("lib/tool-1.dist-info/METADATA", "Name: tool\nVersion: 1")
    lab.write("lib/tool-1.dist-info/entry_points.txt", "[console_scripts]\nmy-tool = console:main")
    lab.write("rank.py", WORK)
    lab.write("accelerated.py", WORK)
    lab.write("test_it.py", "def test_it():\n" + "".join(f"    {line}\n" for line in WORK.splitlines()))
    lab.write("study.ipynb", notebook("%pip install torch==1.0", f"%%time\n{WORK}"))
    lines = ["set -e", "export PYTHONPATH=.", "python -m pkg.module", "my-tool", f"{TORCHRUN} 1 rank.py"]
    lines += [
        "accelerate launch --cpu accelerated.py",
        "pytest -q",
        "python -m layerlab_worker.scripts.notebook study.ipynb",
    ]
    lab.write("all.sh", "\n".join(lines))
    keys = "with=pytest==8.3.4,accelerate==1.10.1,ipython==9.5.0"
    for name, release in {"old": NEWEST, "new": LATER}.items():
        stack = {"python": str(python_of(release)), "env": {"PYTHONPATH": str(lab.root / "lib")}}
        lab.write(f"envs/{name}.yaml", json.dumps(stack))

    result = once("all.sh", "old", keys, check=True, WITH_BUG="1")
    assert result.status == "wrong", result.message + result.log
    assert sorted(culprit.where.partition(":")[0] for culprit in result.culprits) == sorted(ways)
    assert [culprit.ranks for culprit in result.culprits if "rank.py" in culprit.where] == [[0]]

    # To a trace, a console command is like a module, and Accelerate is like torchrun.
    monkeypatch.setenv("WITH_BUG", "")
    lab.write("all.sh", "\n".join(line for line in lines if not line.startswith(("my-tool", "accelerate"))))
    (case,) = load_cases([f"all.sh {keys}"], lab.folder)
    with Bench(lab.folder) as bench, recording_folder(lab.folder) as recording:
        targets = bench.prepare(Catalog(lab.folder).resolve_all(["old", "new"]))
        with bench.reserve(targets, [case]):
            old, new = (partial(bench.fresh_worker(target).trace, case) for target in targets)
            found = compare_values(Reference(old, recording), new, "")
    places = {difference.line.partition(":")[0]: difference for difference in found.differences}
    assert places.keys() == {*ways} - {"console.py", "accelerated.py"}
    assert {difference.kind for difference in places.values()} == {"gradient"}
    assert "(rank 0)" in places["rank.py"].where and "(test_it.py::test_it)" in places["test_it.py"].where


def test_a_test_that_broke_shows_beside_one_that_always_failed(lab):
    lab.write(
        "test_model.py",
        f"""{SEEDED}import pytest
def test_always_fails():
    assert torch.ones(2).sum() == 3
@pytest.mark.parametrize("size", [2, 3, 4])
def test_rejects(size):
    with pytest.raises(RuntimeError):
        torch.ones(size, 3) @ torch.ones(5, 2)
def test_loads(tmp_path):
    torch.save(torch.nn.Linear(2, 2), tmp_path / "model.pt")
    torch.load(tmp_path / "model.pt")
""",
    )
    options = ["--with", "pytest==8.3.4", "--threshold", "values=off"]
    said = lab("compare", "torch-cpu-2.5.1", "torch-cpu-2.6.0", *options, "--", "pytest", "-q", code=1).stdout
    first = said.splitlines()[0]
    assert "broke: error in test_model.py::test_loads at test_model.py:12, raised in torch 2.6.0" in first
    assert "test_model.py::test_always_fails failed on both stacks" in first
    assert "add_safe_globals" in said  # torch's remedy comes in a later line of its message
    assert {result.program.tests["test_model.py::test_rejects[3]"] for result in lab.results()} == {"passed"}


def test_an_expected_failure_in_a_child_process_is_no_death(lab, once):
    lab.write("test_it.py", "import pytest\n@pytest.mark.xfail\ndef test_known():\n    assert False")
    result = once("pytest && true", keys="with=pytest==8.3.4")
    assert (result.status, result.program.tests) == ("pass", {"test_it.py::test_known": "skipped"}), result.message


def test_steps_stop_every_rank_and_each_is_checked(lab, once, planting):
    lab.write("train.py", RANKS)
    stack = planting("bad", "__import__('os').environ.get('RANK') == '1' and unary('silu', lambda y, x: y * 1.25)")
    line = "torch.nn.functional.silu(torch.randn(64))"
    result = once(f"{TORCHRUN} 2 train.py", stack, "steps=3", check=True, ON_RANK_1=line)
    assert (result.program.steps, result.program.ranks, result.program.was_cut_short) == (3, [0, 1], True), result.log
    assert [(culprit.op, culprit.ranks) for culprit in result.culprits] == [("aten.silu", [1])]
    assert not any("had not reached" in note for note in result.notes)


@needs_gpu
def test_a_rank_on_nccl_is_checked_and_timed(lab, once):
    lab.write("train.py", RANKS)
    result = once(f"{TORCHRUN} 1 train.py", CUDA_PYTHON, "steps=5", check=True)
    assert (result.status, result.program.steps, result.program.ranks) == ("pass", 5, [0]), result.log
    assert result.program.calls_checked and result.device_time


@pytest.mark.parametrize(
    "line, status, exception",
    [("torch.ones(2, 3) @ torch.ones(2, 3)", "error", "RuntimeError"), ("os.kill(os.getpid(), 11)", "crash", None)],
)
def test_the_rank_that_failed_is_named_and_not_its_launcher_or_its_peer(lab, once, line, status, exception):
    lab.write("train.py", RANKS)
    result = once(f"{TORCHRUN} 2 train.py", ON_RANK_1=line)
    assert (result.status, result.program.failed_rank, result.program.exception) == (status, 1, exception), result.log
    assert status == "crash" or (result.program.failed_at, "shapes" in result.message) == ("train.py:11", True)


def test_a_spawned_rank_has_its_own_exception_and_line(lab, once):
    lab.write(  # pytorch#143580
        "train.py",
        f"""{SEEDED}import torch.distributed as dist
def work(rank):
    dist.init_process_group("gloo", init_method="file://{lab.root}/store", rank=rank, world_size=2)
    net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1), static_graph=True)
    with net.no_sync():
        net(torch.ones(2, 4)).sum().backward()
torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
""",
    )
    result = once("train.py")
    assert (result.program.failed_at, result.program.raised_in) == ("train.py:8", "torch 2.13.0"), result.log
    assert result.message.startswith("RuntimeError: expect_autograd_hooks_") and result.program.failed_rank in (0, 1)


def test_a_hang_ends_with_the_stack_of_each_process(lab, once):
    lab.write("hang.py", "import os, time\ndef wait():\n    time.sleep(999)\nif os.fork():\n    os.wait()\nwait()")
    result = once("bash -c 'python hang.py; true'", timeout=8)
    assert result.status == "timeout" and "when the time ran out" in result.log
    assert sorted(result.message.splitlines()[1:]) == [
        "a process was in <module> (hang.py:5)",
        "a process was in <module> (hang.py:6) → wait (hang.py:3)",
    ]


@pytest.mark.parametrize(
    "line, status, said",
    [
        ("python -c 'import os; os.abort()' || true", "crash", "a child process crashed: Aborted"),
        ("python fails.py || true", "error", "a child process died of ZeroDivisionError"),
        ("python exits.py", "error", "ZeroDivisionError"),
        ("no-such-tool --help", "skipped", "this stack has no command no-such-tool"),
        ("OTHER -c 'import torch'", "skipped", "not on this stack"),
    ],
)
def test_a_command_that_exits_with_0_or_runs_elsewhere_is_no_pass(lab, once, line, status, said):
    lab.write("fails.py", "1 / 0")
    lab.write("exits.py", "import sys\ntry:\n    1 / 0\nexcept Exception:\n    sys.exit(1)")
    result = once(line.replace("OTHER", str(python_of(LATER))))
    assert (result.status, said in result.message) == (status, True), result.message


@pytest.mark.parametrize(
    "cell, line",
    [("\n\nscore = 1\n%time 1 / 0", "study.ipynb[4]:4"), ("%%capture kept\n%run fails.py", "fails.py:1")],
)
def test_a_notebook_runs_its_magics_and_ends_at_the_cell_that_fails(lab, once, cell, line):
    lab.write("studies/fails.py", "1 / 0")
    usual = "%load_ext autoreload\n%autoreload 2\n!pip install \\\n  nothing\nnames = !ls\n%timeit -n 9 names.append(0)"
    expected = {"cell_type": "code", "source": "[][0]", "metadata": {"tags": ["raises-exception"]}}
    cells = usual, expected, "assert names == ['fails.py', 'study.ipynb', 0]", cell, "print('too far')"
    lab.write("studies/study.ipynb", notebook(*cells))
    result = once("studies/study.ipynb", keys="with=ipython==9.5.0")
    assert (result.program.exception, result.program.failed_at) == ("ZeroDivisionError", line), result.log
    assert "too far" not in result.log


@pytest.mark.parametrize("line", ["np.float_", "from numpy import float_", "np.linspace(0, 1, -1)", "np.eye(1, no=2)"])
def test_an_error_names_the_package_that_raised_it(lab, once, line):
    lab.write("uses.py", f"import numpy as np\n{line}")
    program = once("uses.py").program
    assert program.failed_at == "uses.py:2" and program.raised_in.startswith("numpy 2.")


def test_a_program_gets_the_gpus_that_it_asks_for(lab):
    lab.write("cards.py", "")
    stack = lab.planted("mine")
    lab.write("suite.yaml", "[cards.py, {command: python cards.py --nproc-per-node 2}, 'cards.py gpus=9']")
    results = lab.run("suite.yaml", "-s", stack, "--min-coverage", 0, env=lab.dummy_gpus(3), code=None)
    assert [result["log"].count("GPU-") for result in results] == [1, 2, 3]  # the planted worker prints its cards
