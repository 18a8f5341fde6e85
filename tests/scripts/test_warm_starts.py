"""A program's later runs are forked from one import of its libraries, and must do what its first run did."""

import itertools
import json
import random

import pytest
from support import NEWEST, in_stack, python_of

HARMLESS = {
    "nothing": ("", ""),
    "a variable that the library reads": ("os.environ['MODE'] = '1'", "os.environ['MODE']"),
    "a seed, and some work": ("torch.manual_seed(0); torch.randn(3).sum()", ""),
    "a library that patches another": ("", "import first; first.function = print"),
    "a library that draws from random before the program does": ("", "random.random()"),
    "a library with a variable of its own": ("", "os.environ['OWN'] = '1'"),
    "a library that makes a generator, as scipy.stats does": ("", "generator = numpy.random.default_rng()"),
}
HARMFUL = {
    "the program replaces a function": ("first.function = print", ""),
    "it does so before an import that fails": ("first.function = print\ntry: import absent\nexcept: pass", ""),
    "the program breaks what the notes use": ("os.getcwd = None", ""),
    "the program replaces a class of torch": ("torch.nn.LayerNorm = torch.nn.Identity", ""),
    "the program sets the dtype": ("torch.set_default_dtype(torch.float64)", ""),
    "the program sets the device": ("torch.set_default_device('meta')", ""),
    "the program changes its folder": ("os.chdir('/')", ""),
    "the program writes a file": ("changes.write_text('.')", ""),
    "both set one variable": ("os.environ['MODE'] = '1'", "os.environ['MODE'] = '2'"),
    "the library sets a flag": ("", "torch.backends.cuda.matmul.allow_tf32 = True"),
    "the library draws from torch": ("", "torch.rand(1)"),
    "the library draws from numpy": ("", "numpy.random.rand()"),
    "the library draws from the program's random": ("import random; random.seed(0)", "random.random()"),
    "the library starts a thread": ("", "threading.Thread(target=threading.Event().wait).start()"),
    "the library keeps a file open": ("", "file = open(os.devnull)"),
    "the library sets up logging": ("", "logging.basicConfig()"),
    "the library imports the user's module": ("", "import of_the_user"),
}
# A cache is not protected, so every run can leave a line there.
LOGGING = """
import json, os, sys
is_warm = "torch" in sys.modules
def log(*words):
    with open(os.environ["CCACHE_DIR"] + "/log.py", "a") as file:  # a source file is no result
        file.write(json.dumps([os.environ["STACK"], is_warm, *words]) + os.linesep)
"""
# Whatever the lab has replaced can still be sent to a pool, or saved with a model.
PICKLING = """
import builtins, os, sys, threading
modules = builtins, os, os.path, sys, threading, random, numpy, torch, torch.jit, torch.nn.functional
functions = [one for module in modules for one in vars(module).values() if isinstance(one, type(lambda: 0))]
ours = [function for function in functions if "layerlab_worker" in function.__code__.co_filename]
assert os.system in ours and pickle.loads(pickle.dumps(ours)) == ours
"""
TRAINING = """
import torch
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(6):
    model(torch.ones(4)).sum().backward()
    optimizer.step()
"""


@pytest.mark.real
def test_an_import_is_moved_ahead_only_if_the_order_cannot_matter():
    every = HARMLESS | HARMFUL
    found = dict(zip(every, in_stack("import_notes.py", list(every.values())), strict=True))
    assert found == {name: ["first", "second", "third"] if name in HARMLESS else ["first"] for name in every}


def stacks(lab, *names):
    (lab.root / "cache").mkdir()
    env = {"PYTHONPATH": str(lab.root / "site-packages"), "CCACHE_DIR": str(lab.root / "cache")}
    for name in names:
        lab.write(f"envs/{name}.yaml", json.dumps({"python": str(python_of(NEWEST)), "env": env | {"STACK": name}}))
    return names


def logged(lab, word):
    lines = map(json.loads, (lab.root / "cache/log.py").read_text().splitlines())
    return [(stack, is_warm, *rest) for stack, is_warm, first, *rest in lines if first == word]


def test_later_runs_import_nothing_again_do_the_same_and_take_turns(lab):
    lab.write("checkpoint", "the user's")
    library = "mode = os.environ['MODE']\nopen('checkpoint', 'w').close()\nlog('import')\nfrom torch import save\n"
    library += "import numpy, random\nrandom.random()\ngenerator = numpy.random.default_rng()"
    lab.write("site-packages/library.py", LOGGING + library)
    start = """
before = os.environ.get("MODE"), os.path.exists("made")
os.environ["MODE"] = "fast"
import time, torch, library
log("start", before, library.mode, library.save is torch.save, sys.argv, __name__, __file__, sys.path[0], os.getcwd())
log("draw", torch.rand(1).item(), library.random.random(), library.generator.random())
open("made", "w").close()
"""
    steps = "    log('step', os.getpid())\n    time.sleep(0.05)\n    log('step', os.getpid())\n"
    lab.write("train.py", LOGGING + start + TRAINING + steps)
    options = "--threshold", "device_time=2x", "-o", "same.md"
    found = lab.compare(*stacks(lab, "old", "new"), "train.py", *options, "--", "an argument")
    report = (lab.root / "same.md").read_text()
    assert all(words in report for words in ("bit for bit", "| Packages |", "gradients", "| Time |", "| Operators |"))
    assert (found["summary"]["values"], [finding["verdict"] for finding in found["findings"]]) == (
        "identical",
        ["same"],
    )
    assert sorted(stack for stack, _ in logged(lab, "import")) == ["new", "new", "old", "old"]
    starts = logged(lab, "start")
    assert sorted(stack for stack, is_warm, *_ in starts if not is_warm) == ["new", "old"] and len(starts) >= 12
    assert all(start[2:] == starts[0][2:] for start in starts) and starts[0][2:5] == ([None, False], "fast", True)
    _, _, *draws = zip(*logged(lab, "draw"), strict=True)
    assert [len(set(numbers)) for numbers in draws] == [len(starts) - 1] * 3  # only the two traces are seeded
    assert draws[1].count(random.Random(0).random()) == 2  # the library's draw was not taken from the program's
    turns = [len(list(lines)) for _, lines in itertools.groupby(pid for *_, pid in logged(lab, "step"))]
    assert all(lines % 2 == 0 for lines in turns) and turns.count(2) >= 12
    rounds = [result for result in lab.results() if result.round]
    assert all(result.program.started_warm and result.program.steps == 6 for result in rounds)
    assert (lab.root / "checkpoint").read_text() == "the user's" and not lab.processes()


def test_what_a_library_draws_as_it_is_imported_changes_only_a_seeded_programs_numbers(lab):
    """The new stack's library keeps a file open, so that stack starts cold."""
    library = """
import os, random, numpy
held = numpy.random.default_rng()
if os.environ["STACK"] == "new":
    file, drawn, state = open(os.devnull), (random.random(), numpy.random.default_rng()), random.getstate()
    random.seed(7)
    random.setstate(state)
"""
    lab.write("site-packages/library.py", library)
    drawn = "random.random(), numpy.random.default_rng().random(), library.held.random()"
    program = f"import pickle, random, torch, numpy, library\nprint(torch.tensor([{drawn}]).exp())\n"
    program += PICKLING
    lab.write("unseeded.py", program)
    lab.write("seeded.py", f"import random\nrandom.seed(1)\n{program}")
    old, new = stacks(lab, "old", "new")
    assert lab.compare(old, new, "unseeded.py", "--values-only")["summary"]["values"] == "identical"
    assert lab.compare(old, new, "seeded.py", "--values-only", code=1)["summary"]["values"] == "changed"


def test_a_program_that_ends_in_another_way_when_it_starts_warm_is_started_cold(lab):
    lab.write("passes.py", f"{LOGGING}assert not is_warm\n{TRAINING}")
    lab.write("site-packages/package/part.py", "")
    lab.write("site-packages/package/__init__.py", "")
    lab.write("site-packages/library.py", "import package.part")
    late = "import torch, package\nhas = hasattr(package, 'part')\nimport library\ntorch.ones(1).exp()\nassert has"
    lab.write("fails.py", late)
    passes, fails = lab.run("passes.py", "fails.py", "-s", *stacks(lab, "only"), code=1)
    assert (passes["status"], passes["coverage"], fails["status"]) == ("pass", 1, "error")
    assert {result.status for result in lab.results() if "fails.py" in result.case} == {"error"}


def test_a_program_that_compiles_starts_warm_and_the_graphs_of_its_libraries_are_checked(lab):
    lab.write("site-packages/early.py", f"{LOGGING}from torch import compile\nlog('early')")
    library = """
import early
spoiled = lambda module, inputs: lambda *args: [2 * y for y in module(*args)]
function = early.compile(lambda x: x.exp(), backend=spoiled)
"""
    lab.write("site-packages/library.py", library)
    lab.write("train.py", f"{LOGGING}import torch, early, library\nlibrary.function(torch.ones(3))\nlog('end')")
    (result,) = lab.run("train.py", "-s", *stacks(lab, "only"), code=1)
    assert "compiled graph 1" in result["culprits"][0]["where"]
    assert [is_warm for _, is_warm in logged(lab, "end")][:2] == [False, True] and len(logged(lab, "early")) == 2


def test_a_library_that_has_started_openmps_threads_is_not_forked(lab):
    lab.write("site-packages/library.py", "import torch\ntorch.set_num_threads(2)\ntorch.ones(2**20).exp()")
    lab.write("train.py", f"{LOGGING}import library, torch\ntorch.ones(2**20).exp()\nlog('end')")
    (result,) = lab.run("train.py", "-s", *stacks(lab, "only"))
    assert (result["coverage"], logged(lab, "end")) == (1, [("only", False)] * 2)


def test_a_program_imports_a_library_as_it_has_edited_it(lab):
    path = lab.write("site-packages/library.py", "value = 'as installed'")
    edit = f"with open({str(path)!r}, 'w') as file:\n    file.write('value = 1')\n"
    lab.write(
        "train.py", f"{LOGGING}import torch\n{edit}import library\nlog('end', library.value)\ntorch.ones(1).exp()"
    )
    lab.run("train.py", "-s", *stacks(lab, "only"))
    assert logged(lab, "end") == [("only", False, 1), ("only", True, 1)]
    assert path.read_text() == "value = 'as installed'"
