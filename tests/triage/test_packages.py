"""From two environments to the package, its release and a pin."""

import json
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from standin import dying, failing, passing
from support import NEWEST, python_of, snapshot
from tiny_packages import TinyIndex

from layerlab.lab.baselines import yardstick
from layerlab.runner import pool
from layerlab.stacks import launch

DESCRIBE = """import json, sys
from importlib import metadata
print(json.dumps([sys.prefix, sys.path[1:], {d.name: d.version for d in metadata.distributions()}]))"""
BYSTANDERS = [f"idle{number}" for number in range(30)]


class Upgrades:
    """Stacks without torch. A stand-in for the worker runs train.py in each, as it is."""

    def __init__(self, lab, monkeypatch):
        self.lab, self.index = lab, TinyIndex(lab.root / "index", monkeypatch)
        self.publish, self.runs, self.stop_at, self.pythons = self.index.publish, 0, None, {}
        self.old = "old/bin/python"
        monkeypatch.setattr(yardstick, "_seconds", lambda: 0.1)
        monkeypatch.setenv("LAYERLAB_ENVS", str(lab.root / "build/envs"))
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        monkeypatch.setattr(pool, "Parent", lambda stack, folder, is_lean: _Parent(self, stack, folder))

    def install(self, program, old, new, bystanders=()):
        self.lab.write("train.py", program)
        for name, pins, version in (("old", old, "1"), ("new", new, "2")):
            for idle in bystanders:
                self.publish(idle, version)
            self.index.environment(self.lab.root / name, *pins, *(f"{idle}=={version}" for idle in bystanders))

    def keep_only_a_baseline(self):
        self.lab("run", "train.py", "-s", self.old, "--save-baseline", "old.json")
        shutil.rmtree(self.lab.root / "old")
        self.old, self.runs = "old.json", 0

    def triage(self, *more, code=1):
        return self.lab("triage", "train.py", "-s", self.old, "-s", "new/bin/python", *more, code=code).stdout

    def outcome(self, *more, code=1):
        return json.loads(self.triage("--json", *more, code=code))


class _Parent:
    has_waiting_worker, is_ready = False, True

    def __init__(self, upgrades, stack, folder):
        self.upgrades, self.stack, self.folder = upgrades, stack, folder

    wait_until_ready = interrupt = close = lambda self: None

    def python(self, *arguments):
        command = [*launch.command(self.stack, self.folder), *arguments]
        return subprocess.run(command, env=launch.environment(self.stack), capture_output=True, text=True)

    def ask(self, request):
        if request["do"] == "probe":
            prefix, path, packages = json.loads(self.python("-c", DESCRIBE).stdout)
            python = self.upgrades.pythons.get(Path(prefix).name, platform.python_version())
            places = {"prefix": prefix, "torch_folder": prefix, "import_path": path, "source_folders": []}
            found = {key: {} for key in ("libraries", "changed", "startup")} | {"packages": packages}
            yield {"probe": {"versions": {"torch": "2.0.0", "python": python}, **places, **found}, "log": ""}
        for task in request.get("tasks", ()):
            self.upgrades.runs += 1
            if self.upgrades.runs == self.upgrades.stop_at:
                raise KeyboardInterrupt
            yield {"outcome": self.outcome(self.python("train.py"), task), "log": ""}
        yield {"ended": dying(0)}

    def outcome(self, done, task):
        """The program's time is the number that it prints."""
        if "trace" in task:
            return {"status": "pass", "points": [["main||train.py:1|a sum", 0, "output", "a sum", "", "", 1, 1, True]]}
        if done.returncode == 0:
            program = {"exit_status": 0, "timed_by": "optimizer", "steps": 10}
            return passing(float(done.stdout or 1), coverage=1.0, program=program, started=0)
        error = done.stderr.splitlines()[-1]
        program = {"exit_status": 1, "exception": error.partition(":")[0], "failed_at": "train.py:1"}
        if missing := re.fullmatch(r"ModuleNotFoundError: No module named '(\w+)'", error):
            error = f"this stack has no module {missing[1]}. Add its package with --with"
            program["missing_module"] = missing[1]
        return failing("skipped" if missing else "error", error) | {"program": program, "started": 0}


@pytest.fixture
def upgrades(standin, monkeypatch):
    return Upgrades(standin, monkeypatch)


def blamed(outcome):
    return [(package["name"], package["last_good"], package["first_bad"]) for package in outcome["packages"]]


def test_the_release_is_found_past_a_broken_one_and_the_pin_holds_back_what_it_must(upgrades):
    bug = "def work(): raise TypeError('planted')"
    for version, code in {"1.0": "", "1.1": "", "1.2": "import nothing", "1.3": bug, "1.4": bug, "1.5": ""}.items():
        needs = ["helper<2"] if version < "1.4" else ["helper>=2", "extra"]
        upgrades.publish("lib", version, code or "def work(): pass", requires=needs)
    for name, version in [("helper", "1"), ("helper", "2"), ("extra", "1")]:
        upgrades.publish(name, version)
    upgrades.install(
        "import lib; lib.work()", ["lib==1.0", "helper==1"], ["lib==1.4", "helper==2", "extra==1"], BYSTANDERS
    )
    before = [snapshot(upgrades.lab.root / name) for name in ("old", "new")]

    outcome = upgrades.outcome()
    assert (outcome["blame"], outcome["library"], blamed(outcome)) == ("library", "lib", [("lib", "1.1", "1.3")])
    assert (outcome["pin"], outcome["held_back"]) == (["lib==1.1", "helper==1"], {"helper": "2"})
    assert upgrades.runs <= 13 and not outcome["did_not_help"] and not outcome["left"]
    assert [snapshot(upgrades.lab.root / name) for name in ("old", "new")] == before
    assert not list(upgrades.lab.root.glob("build/envs/mixes/*"))
    report, shown = Path(outcome["bundle"], "issue.md").read_text(), upgrades.triage()
    for words in ("last good 1.1, first bad 1.3", "1.2 was passed over", "fixed in the newest release, 1.5"):
        assert words in report and words in " ".join(shown.split())
    assert "helper==1  # held back from 2" in shown and "error with lib 1.3" in report


def test_two_packages_that_break_only_together_are_both_found(upgrades):
    for name in ("left", "right"):
        for version in "123":
            upgrades.publish(name, version)
    program = "import left, right; assert left.__version__ < '2' or right.__version__ < '3'"
    upgrades.install(program, ["left==1", "right==1"], ["left==3", "right==3"], BYSTANDERS)
    outcome = upgrades.outcome()
    assert blamed(outcome) == [("left", "1", "2"), ("right", "2", "3")] and upgrades.runs <= 13
    assert (outcome["library"], outcome["pin"], outcome["packages"][0]["only_with"]) == (None, ["left==1"], ["right"])


def test_a_second_cause_behind_the_first_is_found_and_pinned_too(upgrades):
    for version in "123":
        upgrades.publish("first", version, "raise TypeError('first')" * (version > "1"))
        upgrades.publish("second", version, "raise KeyError('second')" * (version > "2"))
    upgrades.install("import first, second", ["first==1", "second==1"], ["first==3", "second==3"], BYSTANDERS[:3])
    outcome = upgrades.outcome()
    assert blamed(outcome) == [("first", "1", "2"), ("second", "2", "3")]
    assert outcome["pin"] == ["first==1", "second==2"]


def test_of_two_packages_that_require_each_others_versions_the_one_at_fault_is_blamed(upgrades):
    for version in "12":
        upgrades.publish("front", version, "import back", requires=[f"back=={version}"])
        upgrades.publish("back", version, "raise TypeError('planted')" * (version == "2"))
    upgrades.install("import front", ["front==1", "back==1"], ["front==2", "back==2"])
    outcome = upgrades.outcome()
    assert (blamed(outcome), outcome["pin"]) == ([("back", "1", "2")], ["back==1", "front==1"])


def test_a_package_that_takes_the_true_cause_back_with_it_is_not_blamed(upgrades):
    for version in "12":
        upgrades.publish("base", version)
        upgrades.publish("top", version, "raise TypeError('planted')" * (version == "2"), requires=[f"base>={version}"])
    upgrades.install("import base; __import__('top')", ["base==1", "top==1"], ["base==2", "top==2"])
    outcome = upgrades.outcome()
    assert (blamed(outcome), outcome["pin"]) == ([("top", "1", "2")], ["top==1"])


def test_a_module_that_a_release_has_dropped_is_a_failure(upgrades):
    for version in "123":
        upgrades.publish("tools", version, files={"tools.py": ""} | ({"resources.py": ""} if version < "3" else {}))
    upgrades.install("import resources", ["tools==1"], ["tools==3"])
    outcome = upgrades.outcome()
    assert blamed(outcome) == [("tools", "2", "3")] and "no module resources" in outcome["symptom"]


def test_a_package_whose_mere_presence_does_harm_is_to_be_uninstalled(upgrades):
    upgrades.publish("plugin", "1")
    program = "from importlib import metadata; assert not list(metadata.distributions(name='plugin'))"
    upgrades.install(program, [], ["plugin==1"], BYSTANDERS[:2])
    outcome = upgrades.outcome()
    assert (blamed(outcome), outcome["pin"], outcome["pin_by_hand"]) == (
        [("plugin", None, "1")],
        [],
        ["uninstall plugin"],
    )


def test_no_package_is_blamed_for_a_bug_that_stays_when_all_are_put_back(upgrades):
    upgrades.pythons["old"] = "3.9.1"
    upgrades.install("import sys; assert sys.prefix.endswith('old')", [], [], BYSTANDERS[:3])
    outcome = upgrades.outcome()
    assert (outcome["blame"], outcome["packages"], outcome["pin"], outcome["suspects"]) == (
        "unknown",
        [],
        [],
        ["python"],
    )
    assert "stays when every package that changed is put back" in outcome["evidence"]


def test_no_package_is_blamed_for_a_bug_that_no_mix_has(upgrades):
    upgrades.install("import sys; assert not sys.prefix.endswith('new')", [], [], BYSTANDERS[:2])
    outcome = upgrades.outcome("--offline")
    assert (outcome["blame"], outcome["packages"], outcome["pin"]) == ("unknown", [], [])
    assert "does not show in a copy of the bad stack" in outcome["evidence"]


def test_offline_the_package_is_still_found_and_pinned(upgrades):
    for version in "123":
        upgrades.publish("lib", version, "raise TypeError" * (version == "3"))
    upgrades.install("import lib", ["lib==1"], ["lib==3"])
    outcome = upgrades.outcome("--offline")
    assert (blamed(outcome), outcome["pin"]) == ([("lib", "1", "3")], ["lib==1"])
    assert "no index could be reached" in outcome["packages"][0]["why_not_bisected"]


@pytest.mark.parametrize("bug", ["raise TypeError", "print(3)"])
def test_against_a_baseline_the_old_releases_come_from_the_index_and_only_those_that_are_needed(upgrades, bug):
    for version in "123":
        upgrades.publish("lib", version, bug * (version == "3"))
    upgrades.install("import lib", ["lib==1"], ["lib==3"], BYSTANDERS[:3])
    upgrades.keep_only_a_baseline()
    offline = upgrades.outcome("--offline")
    assert (offline["blame"], offline["pin"], offline["suspects"][0]) == ("unknown", [], "lib")
    assert "lib could not be put back: no index could be reached" in offline["evidence"]
    del os.environ["LAYERLAB_OFFLINE"]
    outcome = upgrades.outcome()
    assert (blamed(outcome), outcome["pin"]) == ([("lib", "2", "3")], ["lib==2"])
    assert {path.name for path in upgrades.lab.root.glob("build/envs/releases/*/*")} == {"lib-1", "lib-2"}


def test_a_strangers_package_of_the_same_name_is_never_fetched(upgrades):
    for version in "13":
        upgrades.publish("private", version, "raise TypeError" * (version == "3"))
    upgrades.install("import private", ["private==1"], ["private==3"])
    (upgrades.index.root / "private/index.html").unlink()
    upgrades.publish("private", "2")
    assert upgrades.outcome()["pin"] == ["private==1"] and not (upgrades.lab.root / "build/envs/releases").exists()


def test_after_ctrl_c_it_gives_what_it_has_and_then_repeats_no_trial(upgrades):
    for version in range(1, 9):
        upgrades.publish("lib", f"1.{version}", "raise TypeError" * (version > 6))
    upgrades.install("import lib", ["lib==1.1"], ["lib==1.8"])
    upgrades.stop_at = 7
    stopped = upgrades.outcome(code=130)
    assert (blamed(stopped), stopped["pin"]) == ([("lib", "1.4", "1.8")], ["lib==1.4"]) and stopped["left"]
    upgrades.runs, upgrades.stop_at = 0, None
    resumed = upgrades.outcome()
    assert blamed(resumed) == [("lib", "1.6", "1.7")]
    assert upgrades.runs == 4 + len(resumed["package_trials"]) - len(stopped["package_trials"]) + 2


@pytest.mark.parametrize("slow", [1.3, 3])
def test_a_slowdown_leads_to_its_release(upgrades, slow):
    for version in "1234":
        upgrades.publish("lib", version, f"print({slow if version > '2' else 1})")
    upgrades.install("import lib", ["lib==1"], ["lib==4"], BYSTANDERS[:1])
    outcome = upgrades.outcome()
    assert (outcome["metric"], blamed(outcome), outcome["pin"]) == ("device_time", [("lib", "2", "3")], ["lib==2"])


def test_changed_values_under_real_torch_take_one_run_for_each_trial(lab, monkeypatch):
    index = TinyIndex(lab.root / "index", monkeypatch)
    for version, scale in {"1.0": 2, "1.1": 3, "1.2": 3}.items():
        index.publish("scaling", version, f"def scale(x): return x * {scale}")
    old, new = (index.environment(lab.root / v, f"scaling=={v}", over=python_of(NEWEST)) for v in ("1.0", "1.2"))
    counting = "open('runs', 'a').write('x')"
    lab.write("train.py", f"import scaling, torch\n{counting}\nprint(scaling.scale(torch.ones(3)).exp().sum())")
    env = {"LAYERLAB_ENVS": os.fspath(lab.root / "envs")}
    outcome = lab.triage("train.py", old, new, more=["--in-place"], env=env)
    assert (outcome["metric"], blamed(outcome), outcome["pin"]) == (
        "values",
        [("scaling", "1.0", "1.1")],
        ["scaling==1.0"],
    )
    assert len((lab.root / "runs").read_text()) <= 9 + len(outcome["package_trials"]) == 11
