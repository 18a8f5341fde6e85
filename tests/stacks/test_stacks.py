import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from support import NEWEST, ROOT, TINY_RECIPE, linear, python_of, wait_for

from layerlab.stacks import conda, locks
from layerlab.stacks.catalog import Catalog
from layerlab.stacks.loaded import mixed_cudnn
from layerlab.util.errors import LabError

OWN_ENVS = {"LAYERLAB_ENVS": "build/envs"}


def test_every_shipped_stack_has_a_current_lock_with_hashes_and_no_host(lab):
    series = Catalog(lab.folder).series
    assert [len(series[name]) for name in ("torch-cpu", "cudnn", "cuda", "tensorrt-rtx", "torch-cuda")] == [
        17,
        7,
        5,
        4,
        29,
    ]
    left_to_users = "tensorrt-10.16"  # envs/tensorrt.yaml says why
    for stack in (stack for stacks in series.values() for stack in stacks if stack.name != left_to_users):
        lock = "".join(locks.read_locks(stack).values())
        assert "://" not in lock
        assert len(re.findall(r"[0-9a-f]{64}", lock)) >= len(locks.pins(stack)) > 0
    for stack in series["cudnn"]:
        assert locks.pins(stack)["nvidia-cudnn-cu13"].startswith(stack.name.removeprefix("cudnn-"))
    assert all("setuptools" in locks.pins(stack) for name in ("cuda", "cudnn", "torch-cuda") for stack in series[name])
    assert "://" not in (ROOT / "requirements.lock").read_text()


def test_a_version_stays_the_text_that_was_typed(lab):
    lab.write("envs/mine.yaml", "\ufeffPip: torch=={version}\r\nStacks: [2.1, 2.10]\r\n")
    stacks = Catalog(lab.folder).resolve("Mine")
    assert [(s.name, s.recipe.pip) for s in stacks] == [("mine-2.1", ["torch==2.1"]), ("mine-2.10", ["torch==2.10"])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "python: python3\ncudn: here",
            "stack.yaml:2: unknown key 'cudn' in a stack or series file. Did you mean 'cudnn'",
        ),
        ("python: python3\npip: [torch]", "give either 'python'"),
        ("python: python3\nenv: [A]", "stack.yaml:2: env: Input should be a valid dictionary"),
        ("pip: torch\nstacks:\n- 1\n- 1", "stack.yaml:4: the stack 'stack-1' is listed twice"),
        ("pip: torch\nname: ../out", "may hold only letters"),
    ],
)
def test_a_bad_stack_file_names_line_and_cause(lab, content, message):
    lab.write("stack.yaml", content)
    with pytest.raises(LabError) as raised:
        Catalog(lab.folder).resolve("stack.yaml")
    assert message in str(raised.value)


def test_lock_build_and_remove_with_both_installers(lab):
    lab.write("envs/both.yaml", "conda: [python 3.11.*]\npip: [six==1.16.0]")
    assert "has no lock" in lab("stacks", "build", "both", code=2, env=OWN_ENVS).stderr
    lab("stacks", "lock", "both")
    assert "Building both" in lab("stacks", "build", "both", env=OWN_ENVS).stderr
    subprocess.run([lab.root / "build/envs/both/bin/python", "-c", "import six"], check=True)
    assert re.search(r"both +built", lab("stacks", "list", env=OWN_ENVS).stdout)

    lab.write("envs/both.yaml", "conda: [python 3.11.*]\npip: [six==1.17.0]")
    assert "made from other requirements" in lab("stacks", "build", "both", code=2, env=OWN_ENVS).stderr
    lab("stacks", "remove", "both", env=OWN_ENVS)
    assert not (lab.root / "build/envs/both").exists()


@pytest.mark.parametrize("recipe", ["conda: [tzdata]", TINY_RECIPE])
def test_a_wrong_hash_fails_the_build(lab, recipe):
    lab.write("envs/tiny.yaml", recipe)
    lab("stacks", "lock", "tiny")
    (lock,) = (lab.root / "envs/locks").iterdir()
    lock.write_text(re.sub(r"[0-9a-f]{64}", "1" * 64, lock.read_text()))
    assert "tiny: the build failed" in lab("stacks", "build", "tiny", code=2, env=OWN_ENVS).stderr
    assert re.search(r"tiny +not built", lab("stacks", "list", env=OWN_ENVS).stdout)


@pytest.mark.real
def test_a_conda_stack_builds_under_a_notebook_s_event_loop_and_leaves_no_thread_to_abort_the_exit(tmp_path):
    async def cell():
        conda.install(conda.solve(["tzdata"]), tmp_path)

    threads = set(os.listdir("/proc/self/task"))
    asyncio.run(cell())
    assert (tmp_path / "share/zoneinfo/UTC").exists() and set(os.listdir("/proc/self/task")) <= threads


def test_a_conda_package_that_does_not_exist_is_named(lab):
    lab.write("envs/tiny.yaml", "conda: [tzdata 1900.*]")
    assert "cannot solve tzdata 1900.*: " in lab("stacks", "lock", "tiny", code=2).stderr


def test_ctrl_c_in_a_conda_build_ends_the_installer(lab):
    process = lab.start("stacks", "build", NEWEST, env=OWN_ENVS)
    wait_for(lambda: len(lab.processes()) > 1)
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    wait_for(lambda: not lab.processes(), seconds=30)
    assert re.search(rf"{NEWEST} +not built", lab("stacks", "list", env=OWN_ENVS).stdout)


def test_ctrl_c_is_not_lost_while_the_installer_is_forked(lab):
    hook = "lambda: signal.raise_signal(signal.SIGINT)"
    lab.write(
        "interrupted.py",
        f"import os, signal\nos.register_at_fork(after_in_parent={hook}, after_in_child={hook})\n"
        "import layerlab.__main__",
    )
    lab("stacks", "build", NEWEST, module="interrupted", env=OWN_ENVS, code=130)
    assert re.search(rf"{NEWEST} +not built", lab("stacks", "list", env=OWN_ENVS).stdout)


def test_an_interrupted_build_does_not_count_and_a_tampered_one_is_refused(lab):
    prefix = lab.root / "build/envs" / NEWEST
    process = lab.start("stacks", "build", NEWEST, env=OWN_ENVS)
    wait_for(lambda: any(prefix.glob("lib/*")), seconds=900)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert re.search(rf"{NEWEST} +not built", lab("stacks", "list", env=OWN_ENVS).stdout)
    lab.run(linear(5), "-s", NEWEST, env=OWN_ENVS)

    outside = shutil.copy(next(prefix.glob("lib/libmkl_core.so.*")), lab.root)
    refused = lab("run", linear(6), "-s", NEWEST, code=3, env=OWN_ENVS | {"LD_PRELOAD": outside})
    assert f"refused, because it loaded {outside} from outside the stack" in refused.stderr

    (record,) = prefix.glob("conda-meta/sympy-*.json")
    record.rename(record.with_name("sympy-0.1-old.json"))
    assert "but 0.1 is installed" in lab("stacks", "show", NEWEST, code=1, env=OWN_ENVS).stdout
    assert [result.case for result in lab.results()] == [linear(5)]
    shutil.rmtree(prefix)


def test_results_follow_the_fingerprint_not_the_name(lab):
    packages = lab.root / "packages"
    packages.mkdir()
    env = {"PYTHONPATH": str(packages)}

    def results_after(stack, **more):
        lab.run(linear(5), "-s", stack, env=env | more)
        return len(lab.results())

    assert results_after(python_of(NEWEST)) == 1
    assert results_after(python_of(NEWEST).parents[1]) == 1
    assert results_after(python_of(NEWEST), ONEDNN_MAX_CPU_ISA="AVX2") == 2
    lab.write("packages/extra-1.0.dist-info/METADATA", "Name: extra\nVersion: 1.0\n")
    assert results_after(python_of(NEWEST)) == 3


def test_a_worker_runs_behind_a_launcher_that_passes_nothing_on(lab):
    launcher = lab.write("launch", '#!/bin/sh\necho Welcome\ncd /\nexec env -i PATH="$PATH" "$@"\n')
    launcher.chmod(0o755)
    stack = lab.planted("boxed", "wrong=6", launcher=str(launcher))
    assert [r["status"] for r in lab.run(linear(5), linear(6), "-s", stack, code=1)] == ["pass", "wrong"]


def test_a_stack_without_torch_is_named_and_the_others_carry_on(lab):
    done = lab("run", linear(5), "-s", sys.executable, "-s", NEWEST, "--strict", code=3)
    assert "it cannot import torch (exit status 1): ModuleNotFoundError: No module named 'torch'" in done.stderr
    assert "1 skipped, 1 pass" in done.stdout


def test_a_cpu_build_is_not_passed_off_as_a_gpu_run(lab):
    assert "built without CUDA" in lab("run", linear(5), "-s", NEWEST, "--device", "cuda", code=3).stderr


def test_which_cudnn_libraries_count_as_mixed():
    system = ["/usr/lib/libcudnn.so.9.14.0", "/usr/lib/libcudnn_ops.so.9.14.0"]
    assert mixed_cudnn([*system, "/wheel/libcudnn.so.9"]) == []
    assert "/usr/lib/libcudnn*.so.9.14.0 and /wheel/" in mixed_cudnn([*system, "/wheel/libcudnn_cnn.so.9"])[0]
    assert mixed_cudnn([system[1], "/wheel/libcudnn.so.9"])
    assert mixed_cudnn([*system, "/usr/lib/libcudnn_cnn.so.9.1.0"])
