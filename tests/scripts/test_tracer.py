"""The tracer alone: a program behaves as it does on the real files, and those stay as they were."""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ROOT, snapshot

from layerlab.results import files
from layerlab.runner import protection
from layerlab.util.folder import Folder
from layerlab.worker.protocol import protected_command, take_protection_report

NAMESPACE_CALLS = "155,161,165,272,308"  # pivot_root, chroot, mount, unshare and setns, which Docker denies
NOBODY = 65534
SYSTEM_PYTHON = "/usr/bin/python3"  # an ordinary user may not be able to run the tests' own


def fill(folder, rng, depth=0):
    folder.mkdir()
    for name in ("a", "b", "c", "d"):
        if depth < 2 and rng.random() < 0.5:
            fill(folder / name, rng, depth + 1)
        else:
            (folder / name).write_bytes(rng.randbytes(8))
    (folder / "link").symlink_to(rng.choice(["a", "b", "c/a", "nowhere"]))


class World:
    """A working folder, a folder outside it, and a lab folder, which any user may enter."""

    def __init__(self, top, is_unprivileged=False):
        self.top, self.python, self.user, self.behind = top, sys.executable, {}, []
        top.chmod(0o755)
        for name in ("programs/random_files.py", "planted/forbidding.py"):
            shutil.copy(ROOT / "tests" / name, top)
        if is_unprivileged:
            if os.getuid() == 0:
                self.python, self.user = SYSTEM_PYTHON, {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            self.behind = [self.python, top / "forbidding.py", NAMESPACE_CALLS]

    def reset(self, seed):
        shutil.rmtree(self.top / "files", ignore_errors=True)
        (self.top / "files").mkdir()
        for name in ("home", "outside"):
            fill(self.top / "files" / name, random.Random(f"{seed}{name}"))

    def start(self, *command, places=None, **options):
        for path in self.top.rglob("*") if self.user else ():
            if path.lstat().st_uid != NOBODY:
                os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
        tracer = protected_command(self.python, places) if places else []
        options |= {"cwd": self.top / "files/home", "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([*self.behind, *tracer, *command], **self.user, **options)

    def run(self, *command, **options):
        with protection.places(Folder(self.top), in_place=False) as places:
            before = snapshot(self.top / "files")
            output = (process := self.start(*command, places=places, **options)).communicate()[0]
            self.report = take_protection_report(places)
        assert process.returncode == 0 and snapshot(self.top / "files") == before
        assert self.shadows() == []
        return output

    def at_random(self, seed, steps):
        return self.python, self.top / "random_files.py", str(seed), str(steps), self.top / "files/outside"

    def shadows(self):
        return list((self.top / "build/scripts").glob("layerlab-*"))


@pytest.fixture
def top():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name).resolve()


@pytest.fixture
def world(top):
    (made := World(top)).reset(0)
    return made


@pytest.mark.parametrize("is_unprivileged", [False, True], ids=["as this user", "without privileges or namespaces"])
def test_random_changes_act_as_on_the_real_files_and_leave_every_byte(top, is_unprivileged):
    if is_unprivileged and os.getuid() == 0 and not os.path.exists(SYSTEM_PYTHON):
        pytest.skip(f"there is no {SYSTEM_PYTHON} for an ordinary user")
    world = World(top, is_unprivileged)
    for seed in range(int(os.environ.get("LAYERLAB_TEST_SEEDS", 12))):
        world.reset(seed)
        before, protected = snapshot(top / "files"), world.run(*world.at_random(seed, 60))
        plain = world.start(*world.at_random(seed, 60)).communicate()[0]
        assert protected.splitlines() == plain.splitlines(), seed
        assert snapshot(top / "files") != before


@pytest.mark.parametrize("victims", ["the tracer", "every process"])
def test_a_kill_at_any_moment_leaves_every_byte_and_the_next_run_tidies_up(world, victims):
    for seed in range(4):
        world.reset(seed)
        before = snapshot(world.top / "files")
        with protection.places(Folder(world.top), in_place=False) as places:
            process = world.start(*world.at_random(seed, 10**9), places=places, start_new_session=True)
            assert all(process.stdout.readline() for _ in range(1 + 17 * seed))
            (os.kill if victims == "the tracer" else os.killpg)(process.pid, signal.SIGKILL)
            process.communicate()  # it returns only when the program is gone too
        assert snapshot(world.top / "files") == before and world.shadows()
    world.run("true")


def test_a_deep_tree_can_be_removed_and_layerlab_s_own_folders_cannot(world):
    (deep := world.top / "files/home/1/2/3/4/5/6/7").mkdir(parents=True)
    (deep / "file").touch()
    assert world.run("sh", "-c", f"rm -r 1 {world.top}/build && ls -d 1 2> /dev/null; echo done") == "done\n"
    assert list((world.top / "build/scripts").glob("worker-*"))


def test_a_program_that_it_has_just_written_runs_and_a_module_imports(world):
    line = "printf '#!/bin/sh\\necho ran\\n' > new.sh; chmod +x new.sh; ./new.sh; cp /bin/echo own; ./own too"
    assert world.run("sh", "-c", line) == "ran\ntoo\n"
    code = "import csv, pathlib; pathlib.Path('made.py').write_text('print(5)'); import made"
    assert world.run(sys.executable, "-c", code) == "5\n"


def test_a_file_that_is_open_for_reading_is_no_way_to_the_real_one(world):
    (world.top / "files/home/data").write_text("x")
    code = "import os; file = os.open('data', os.O_RDONLY); os.fchmod(file, 0); os.utime(file, (1, 1))"
    code += "; print('y', file=open(f'/proc/self/fd/{file}', 'a'), flush=True); print(open('data').read(), end='')"
    assert world.run(sys.executable, "-c", code) == "xy\n"


def test_a_large_file_is_copied_only_if_it_is_opened_for_writing(world):
    with (large := world.top / "large").open("wb") as file:
        file.truncate(2**28)
    world.run("sh", "-c", f"head -c 1 {large}; mv {large} moved; ln moved twin; rm moved; echo > twin")
    assert world.report["copied"] == {}
    world.run("sh", "-c", f"echo >> {large}")
    assert world.report["copied"] in ({str(large): 2**28}, {}) and large.stat().st_size == 2**28  # {}: it was cloned


def test_caches_of_models_are_kept_but_not_the_files_beside_them(world):
    home = world.top / "user"
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TORCHINDUCTOR_CACHE_DIR": str(world.top)}
    kept, lost = ["huggingface/hub/m", "torch/hub/checkpoints/m"], ["huggingface/datasets/d", "mine/last.pt"]
    line = "; ".join(f"mkdir -p ~/.cache/{os.path.dirname(one)} && echo > ~/.cache/{one}" for one in kept + lost)
    world.run(
        "sh", "-ec", f"{line}; ln -s $PWD/d ~/.cache/torch/hub/out; rm -r d; echo > ~/.cache/torch/hub/out", env=env
    )
    assert [(home / ".cache" / one).exists() for one in kept + lost] == [True, True, False, False]


def test_a_program_sees_only_its_own_files_among_the_results(world):
    (results := world.top / "results").mkdir()
    for name in ("20270101-120000-0123abcd.jsonl", "predictions.jsonl"):
        (results / name).write_text('{"label": 1}\n')
    assert world.run("ls", results) == "predictions.jsonl\n"
    assert files.compress(results, days=0) == (0, 0)


def test_shared_memory_is_protected_too(world):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        Path(folder, "data").write_text("mine")
        assert world.run("sh", "-c", f"echo new > {folder}/data; echo > {folder}/more; cat {folder}/data") == "new\n"
        assert os.listdir(folder) == ["data"] and Path(folder, "data").read_text() == "mine"


def test_signals_and_exit_statuses_pass_through(world):
    with protection.places(Folder(world.top), in_place=False) as places:
        for line, code in (("exit 7", 7), ("kill -SEGV $$", -signal.SIGSEGV), ("yes | true", 0)):
            assert (
                process := world.start("sh", "-c", line, places=places)
            ).communicate() and process.returncode == code
        stopping = "(sleep 0.2; echo continuing; kill -CONT $$) & kill -STOP $$; echo resumed"
        assert world.start("sh", "-c", stopping, places=places).communicate()[0] == "continuing\nresumed\n"
