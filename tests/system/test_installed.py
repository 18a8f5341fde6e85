"""layerlab as a user installs it, in a folder outside the checkout; and stacks inside real containers."""

import json
import os
import subprocess
import sys

import pytest
from support import NEWEST, ROOT, SEEDED, fresh_copy, linear, python_of
from uv import find_uv_bin

pytestmark = pytest.mark.system

WINDOW = "sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_report_snakemake_and_asv_work(tmp_path, source):
    venv, folder = tmp_path / "venv", tmp_path / "lab"
    env = os.environ | {"PATH": f"{venv}/bin:/usr/bin:/bin", "VIRTUAL_ENV": str(venv)}
    env.pop("PYTHONPATH", None)

    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    uv = find_uv_bin()
    run(uv, "venv", "--python", sys.executable, venv)
    if source == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    else:
        clone = fresh_copy(tmp_path / "clone")
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init"], ["add", "."], [*author, "commit", "--message", "All"]):
            run("git", *words, cwd=clone)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+file://{clone}"
    pins = [line.partition(" \\")[0] for line in (ROOT / "requirements.lock").read_text().splitlines() if "==" in line]
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    run(uv, "pip", "install", "--constraint", "pins.txt", package)

    run("layerlab", "init", "lab")
    assert "0 invalid" in run("layerlab", "validate", "tour", "resnet50", cwd=folder)
    series = "series:\n  mine:\n    stacks: [torch-cpu-2.1.2, torch-cpu-2.3.1]\n    suites: mine\n"
    (folder / "lab.yaml").write_text(series)
    (folder / "benchmarks/mine.yaml").write_text(f"[{WINDOW}]")
    assert "Kept lab.yaml" in run("layerlab", "init", cwd=folder)
    assert "works on torch-cpu-2.1.2, fails on torch-cpu-2.3.1" in run("layerlab", "report", cwd=folder)
    assert "sdpa query=1x1x513x1" in (folder / "build/site/index.html").read_text()

    (folder / "benchmarks/mine.yaml").write_text(f"[{WINDOW}, {linear(5)}]")
    assert "2 cases compared" in run("snakemake", "--cores", "2", cwd=folder)
    (folder / "build/asv/index.json").unlink()
    run("asv", "publish", cwd=folder)
    assert "torch-cpu-2.3.1" in (folder / "build/asv/index.json").read_text()
    assert "linear.track_failing" in run("asv", "run", "--bench", "linear.*failing", cwd=folder)
    assert "4 regressed" in run("layerlab", "example", cwd=folder)


def contained(lab, name, release, *more):
    """An image that holds the stack and the system's libraries, and nothing of layerlab or of the user."""
    prefix = python_of(release).parents[1]
    system = [word for path in ("/usr", "/lib", "/lib64", "/sys") for word in ("--ro-bind", path, path)]
    walls = ["--unshare-all", "--clearenv", "--setenv", "PATH", "/usr/bin", "--proc", "/proc", "--dev", "/dev"]
    launcher = ["bwrap", *walls, *system, "--tmpfs", "/tmp", "--ro-bind", str(prefix), "/image", *map(str, more)]
    lab.write(f"envs/{name}.yaml", json.dumps({"python": "/image/bin/python", "launcher": launcher}))
    return name


def test_the_gate_and_triage_work_on_images_behind_a_launcher(lab):
    old, new = contained(lab, "old", "torch-cpu-2.0.0"), contained(lab, "new", NEWEST)
    crash = "group_norm input=2x32x16x16 num_groups=8 affine=false layout=channels_last pass=backward"
    (finding,) = lab.compare(new, old, crash, code=1)["findings"]
    assert (finding["verdict"], finding["new_status"]) == ("broke", "crash")
    assert all(path.startswith("/image/") for result in lab.results() for path in result.libraries)
    assert [proof["as_expected"] for proof in lab.triage(crash, old, new)["proofs"]] == [True, True]
    assert not lab.processes()


def test_a_program_is_recorded_in_an_image_that_sees_the_lab_folder(lab):
    lab.write("train.py", SEEDED + "torch.relu(torch.randn(30))")
    stack = contained(lab, "image", NEWEST, "--bind", lab.root, lab.root)
    lab("import", "script", "train.py", "-s", stack, "-o", "suite.yaml")
    assert [case.text for case in lab.suite()] == ["relu input=30"]
