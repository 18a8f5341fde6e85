"""What makes two environments the same stack, and what is stored of one."""

import json
import shutil
import subprocess

from support import NEWEST, linear, python_of

from layerlab.results.store import Store
from layerlab.stacks import launch
from layerlab.stacks.catalog import Catalog
from layerlab.util.digest import digest

PATCH = "\n_real = linear\ndef linear(*arguments):\n    return _real(*arguments) + 1\n"


def environment_with_its_own_torch(lab, name):
    """Its packages are the real release's, and so are all of torch's files but nn/functional.py, which is a copy."""
    subprocess.run(
        [python_of(NEWEST), "-m", "venv", "--without-pip", "--system-site-packages", lab.root / name], check=True
    )
    own, real = (
        next(prefix.glob("lib/python3.11/site-packages")) for prefix in (lab.root / name, python_of(NEWEST).parents[1])
    )
    for folder, kept in (("torch", "nn"), ("torch/nn", "functional.py")):
        (own / folder).mkdir()
        for path in (real / folder).iterdir():
            if path.name not in (kept, "__pycache__"):
                (own / folder / path.name).symlink_to(path)
    return shutil.copy(real / "torch/nn/functional.py", own / "torch/nn")


def test_a_patched_torch_is_another_stack_and_an_untouched_copy_is_not(lab):
    _, functional = (environment_with_its_own_torch(lab, name) for name in ("old", "new"))
    assert "identical copies" in lab("compare", "./old", "./new", linear(5), code=3).stdout
    assert Store(lab.folder.results).stacks[-1].probe.source is None
    with open(functional, "a") as file:
        file.write(PATCH)
    assert "broke" in lab("compare", "./old", "./new", linear(5), code=1).stdout
    assert Store(lab.folder.results).stacks[-1].probe.changed_files == ["torch/nn/functional.py"]


def test_start_up_code_that_patches_torch_is_noticed_when_it_changes(lab):
    lab.write("envs/mine.yaml", json.dumps({"python": str(python_of(NEWEST)), "env": {"PYTHONPATH": "patches"}}))
    lab.write("patches/sitecustomize.py", "from torch.nn import functional\n")
    lab.run(linear(5), "-s", "mine")
    lab.write("patches/sitecustomize.py", f"from torch.nn import functional\nexec({PATCH!r}, vars(functional))")
    lab.run(linear(5), "-s", "mine", code=1)
    lab.run(linear(5), "-s", python_of(NEWEST))
    lab.run(linear(5), "-s", python_of(NEWEST), env={"PYTHONPATH": "patches"}, code=1)


def test_no_secret_is_stored_and_the_fingerprint_is_the_one_of_format_1(lab):
    env = {
        "HF_TOKEN": "hf_hunter2",
        "TEAM": "skunkworks",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "TORCH_HUB_TOKEN": "hub_hunter2",
    }
    lab.write("envs/mine.yaml", json.dumps({"python": str(python_of(NEWEST)), "env": env}))
    (result,) = lab.run(linear(5), "-s", "mine")
    stored = "".join(path.read_text() for path in lab.root.glob("[rb]*/**/*.json*"))
    assert "AVX2" in stored and "hunter2" not in stored and "skunkworks" not in stored
    probe = Store(lab.folder.results).stacks[-1].probe
    files = sorted((path.rpartition("/")[2], size) for path, size in probe.libraries.items())
    variables = probe.variables | env  # the shell may set others, such as OPENBLAS_CORETYPE
    assert result["fingerprint"] == digest([probe.versions, files, probe.packages, variables])


def test_a_rocm_build_is_refused_unless_the_cpu_is_asked_for(lab):
    lab.write("rocm/sitecustomize.py", "import torch\ntorch.version.hip = '6.2'")
    arguments, env = ["run", linear(5), "-s", python_of(NEWEST)], {"PYTHONPATH": "rocm"}
    assert "built for ROCm 6.2" in lab(*arguments, env=env, code=3).stderr
    lab(*arguments, "--device", "cpu", env=env)


def test_a_built_stack_starts_without_the_user_s_cudnn_but_with_the_driver(lab, monkeypatch):
    folders = [str(lab.write(name, "").parent) for name in ("cudnn/libcudnn_ops.so.9", "driver/libcuda.so.1")]
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(folders))
    built, own = Catalog(lab.folder).resolve_all([NEWEST, "python3"])
    assert launch.environment(built)["LD_LIBRARY_PATH"] == folders[1]
    assert launch.environment(own)["LD_LIBRARY_PATH"] == ":".join(folders)


def test_a_worker_of_torch_2_3_counts_only_its_own_gpu(lab):
    lab.write(
        "cards/sitecustomize.py",
        "import os, torch\n"
        "torch.cuda._is_compiled, torch.cuda._raw_device_count_nvml = (lambda: True), (lambda: 4)\n"
        "def relu(x):\n"
        "    os.environ['CUDA_VISIBLE_DEVICES'] = '2'\n"
        "    raise RuntimeError(f'{torch.cuda.device_count()} visible')\n"
        "torch.relu = relu\n",
    )
    (result,) = lab.run("relu input=4", "-s", python_of("torch-cpu-2.3.1"), env={"PYTHONPATH": "cards"}, code=1)
    assert result["message"] == "RuntimeError: 1 visible"
