"""layerlab as a user installs it, in a folder outside the checkout; and stacks inside real containers."""

import functools
import json
import os
import subprocess
import sys
import zipfile

import onnx
import pytest
from onnx_models import model
from support import NEWEST, ONNX_RUNTIME, ROOT, SEEDED, fresh_copy, linear, python_of
from uv import find_uv_bin
from wheels import git

pytestmark = pytest.mark.system

UV = find_uv_bin()
WINDOW = "sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16"


class Installed:
    """A virtual environment with the wheel in it, and no extra."""

    def __init__(self, root):
        self.root, self.venv = root, root / "venv"
        self.env = os.environ | {"PATH": f"{self.venv}/bin:/usr/bin:/bin", "VIRTUAL_ENV": str(self.venv)}
        self.env.pop("PYTHONPATH", None)
        lock = (ROOT / "requirements.lock").read_text().splitlines()
        (root / "pins.txt").write_text("\n".join(line.partition(" \\")[0] for line in lock if "==" in line))
        self.run(UV, "venv", "--python", sys.executable, self.venv)
        self.run(UV, "build", "--wheel", "--out-dir", root, ROOT)
        (self.wheel,) = root.glob("*.whl")
        self.run(UV, "pip", "install", "--constraint", "pins.txt", self.wheel)

    def run(self, *command, cwd=None, code=0):
        done = subprocess.run(command, cwd=cwd or self.root, env=self.env, capture_output=True, text=True)
        assert done.returncode == code and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("installed"))


def test_a_git_url_installs_the_same_files_as_the_wheel(installed, tmp_path):
    clone = fresh_copy(tmp_path / "clone")
    for words in (["init"], ["add", "."], ["commit", "--message", "All"]):
        git(*words, cwd=clone)
    installed.run(UV, "pip", "install", "--no-deps", "--target", tmp_path / "git", f"git+file://{clone}")
    with zipfile.ZipFile(installed.wheel) as wheel:
        expected = {name: wheel.read(name) for name in wheel.namelist() if not name.endswith("/RECORD")}
    assert [name for name, content in expected.items() if (tmp_path / "git" / name).read_bytes() != content] == []


def test_init_report_snakemake_and_asv_work(installed, tmp_path):
    run, folder = installed.run, tmp_path / "lab"
    run("layerlab", "init", "lab", cwd=tmp_path)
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


def test_onnx_cases_work_without_the_extra_and_what_needs_it_says_so(installed, lab):
    run = functools.partial(installed.run, cwd=lab.root)
    assert not {"scipy", "onnxruntime"} & set(run(UV, "pip", "list").split())
    case = f"onnx path={ROOT}/benchmarks/small.onnx shapes=image:2x3x16x16,shift:2x8x1x1 backend=onnxruntime"
    faulty = lab.planted("faulty", python=python_of(ONNX_RUNTIME), variables={"PLANTED_NODE": "wrong active"})
    advice = f"Run: {installed.venv}/bin/python -m pip install onnxruntime"
    assert advice in run("layerlab", "triage", case, "-s", faulty, code=1)
    lab.write("models.yaml", f"- {case}")
    lab.write("lab.yaml", "series: {mine: {stacks: [faulty], suites: models.yaml}}")
    run("layerlab", "init")
    run("layerlab", "report", "--stored")
    assert any("small.onnx" in page.read_text() for page in lab.root.glob("build/site/**/*.html"))

    run("layerlab", "import", "onnx", ROOT / "benchmarks/small.onnx", "--dim", "batch=2", "-o", "layers.yaml")
    onnx.save(model("sized (float[6] x) => (int64[1, n] y) { i = NonZero (x)  y = Abs (i) }"), lab.root / "sized.onnx")
    (error,) = run("layerlab", "import", "onnx", "sized.onnx", code=2).splitlines()
    assert error.endswith(advice)
    pip = [UV, "pip", "install", "--dry-run", "--constraint", installed.root / "pins.txt"]
    assert "+ onnxruntime==" in run(*pip, f"{installed.wheel}[onnxruntime]")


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
