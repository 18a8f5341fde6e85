"""The launcher, the start-up hook and the journal, below the commands that use them."""

import json
import os
import signal

import pytest
from support import NEWEST, SEEDED, python_of

from layerlab.runner import protection
from layerlab.util.folder import Folder
from layerlab.worker.scripts import journal
from layerlab.worker.scripts.launching import Command, launch
from layerlab.worker.scripts.settings import RecordOptions, Settings

OBSERVER = """
import json, os, sys
from layerlab_worker.scripts.inside import observer

class Spy(observer.Observer):
    def start(self):
        self.events = [["start", hasattr(sys.modules["torch"], "nn"), self.process.settings.options]]
        self.process.steps.on_step = self.events.append
    def finish(self):
        with open(os.path.join(self.process.settings.folder, "events.json"), "x") as file:
            json.dump(self.events, file)

observer.OBSERVERS["spy"] = "__main__:Spy"
import torch
model = torch.nn.Linear(4, 4)
"""
SGD = "torch.optim.SGD(model.parameters(), 0.1)"


def run(lab, argv, settings, read=lambda run: run):
    with protection.places(Folder(lab.root), in_place=False) as places:
        return read(launch(Command(argv, os.environ, str(python_of(NEWEST)), cwd=str(lab.root)), places, settings))


def test_each_process_of_any_command_has_a_journal_with_its_rank(lab):
    lab.write("train.py", f"{SEEDED}import os\ntorch.relu(torch.ones(1 + int(os.environ['RANK'])))")
    line = "RANK=2 LOCAL_RANK=0 python train.py && RANK=3 LOCAL_RANK=1 python train.py; RANK=x python -c pass; exit 7"
    options = RecordOptions(sync=False, max_calls=None, layers_only=True)
    result = run(lab, ["sh", "-c", line], Settings("record", options))
    shapes = {
        log.identity[1:3]: [recorded.call["tensors"]["input"]["shape"] for recorded in log.calls.values()]
        for log in result.logs
    }
    assert result.code == 7 and shapes == {(2, 0): [[3]], (3, 1): [[4]], (None, None): []}


@pytest.mark.parametrize(
    ("program", "code", "steps"),
    [
        ("while True: model(torch.ones(4))", 0, [1, 2, 3]),
        (
            f"a, b = {SGD}, {SGD}\nwhile True: model(torch.ones(4)), a.step(), b.step()",
            0,
            [1, 2, 3],
        ),
        (f"{SGD}.step()\nraise ValueError", 1, [1]),
    ],
    ids=["a model alone", "two optimizers", "an exception"],
)
def test_an_observer_hears_of_torch_of_each_step_and_of_the_end(lab, program, code, steps):
    def read(result):
        with open(os.path.join(result.folder, "events.json")) as file:
            return result.code, json.load(file)

    found = run(lab, ["python", "-c", OBSERVER + program], Settings("spy", {"every": 2}, steps=3), read)
    assert found == (code, [["start", True, {"every": 2}], *steps])


def test_a_journal_that_was_cut_off_by_a_crash_names_the_call_that_was_running(tmp_path):
    writer, crash = journal.Journal(str(tmp_path)), journal.Failure("a child process", "a.py:1", signal.SIGSEGV)
    for record in (journal.Call(0, {"op": "mm"}), journal.Running(0), journal.Idle(), crash, journal.Running(0, 1)):
        writer.add(record)
    writer.close()
    with next(tmp_path.glob("*.journal")).open("a") as file:
        file.write('["idle"')
    (log,) = journal.read_all(str(tmp_path))
    assert (log.unfinished, log.calls[0].forward, log.identity.pid) == (journal.Running(0, 1), 2, os.getpid())
    assert [failure.signal for failure in log.all(journal.Failure)] == [signal.SIGSEGV]
