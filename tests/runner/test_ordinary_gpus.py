"""Desktop and laptop cards, through the planted NVML."""

import importlib.util
import json

import pytest
from support import ROOT, linear

from layerlab.runner import gpus, machine
from layerlab.stacks import build
from layerlab.util.errors import StackError
from layerlab.workflow.config import choose, read_config

WORKER, NEIGHBOUR = {"pid": 20}, {"pid": 10}
BUSY = ["another process was on the GPU"]


@pytest.fixture
def answers(monkeypatch):
    spec = importlib.util.spec_from_file_location("planted_nvml", ROOT / "tests/planted/nvml/pynvml.py")
    spec.loader.exec_module(nvml := importlib.util.module_from_spec(spec))
    monkeypatch.setattr(gpus, "pynvml", nvml)
    monkeypatch.setattr(gpus, "SAMPLE_SECONDS", 0)
    monkeypatch.setenv("DUMMY_GPUS", "2")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    gpus.visible.cache_clear()
    yield nvml.ANSWERS
    gpus.visible.cache_clear()


def disturbances(answers, before=None, during=None):
    answers.update(before or {})
    gpu = gpus.visible()[0]
    neighbours = gpu.neighbours()
    answers.update(during or {})
    return gpus.disturbances(gpu.state(1, neighbours), gpu.default_mhz, gpu.max_mhz)


@pytest.mark.parametrize(("load", "expected"), [(0, []), (4, []), (60, BUSY)])
@pytest.mark.parametrize("kind", ["Compute", "Graphics"])
def test_a_neighbour_disturbs_only_by_its_load(answers, kind, load, expected):
    samples = [NEIGHBOUR | {"smUtil": load}] * bool(load)
    before = {f"{kind}RunningProcesses": [NEIGHBOUR], "ProcessUtilization": samples}
    during = {"ComputeRunningProcesses": [WORKER] + [NEIGHBOUR] * (kind == "Compute")}
    assert (
        disturbances(answers, before, during | {"ProcessUtilization": [*samples, WORKER | {"smUtil": 95}]}) == expected
    )


@pytest.mark.parametrize(("rates", "expected"), [({"gpu": 2}, []), ({"gpu": 80}, BUSY), (None, BUSY)])
def test_a_card_that_tells_no_process_s_load_is_judged_before_our_worker_starts(answers, rates, expected):
    before = {"ComputeRunningProcesses": [NEIGHBOUR], "UtilizationRates": rates}
    during = {"ComputeRunningProcesses": [NEIGHBOUR, WORKER], "UtilizationRates": {"gpu": 100}}
    assert disturbances(answers, before, during) == expected


@pytest.mark.parametrize("samples", [None, [NEIGHBOUR | {"smUtil": 70}, WORKER | {"smUtil": 20}]])
def test_a_busy_process_that_comes_later_disturbs(answers, samples):
    during = {"ComputeRunningProcesses": [WORKER, NEIGHBOUR], "ProcessUtilization": samples}
    assert disturbances(answers, {"UtilizationRates": {"gpu": 0}}, during) == BUSY


@pytest.mark.parametrize(
    ("mhz", "reasons", "count"), [(1650, 0x4, 0), (1200, 0x24, 0), (420, 0x20, 1), (1100, 0x48, 1)]
)
def test_a_geforce_below_its_maximum_clock_is_not_throttled(answers, mhz, reasons, count):
    state = {"MaxClockInfo": 3105, "ClockInfo": mhz, "CurrentClocksThrottleReasons": reasons}
    assert len(disturbances(answers, state)) == count


@pytest.mark.parametrize(("name", "moving"), [("RTX 4090", "Enforced"), ("RTX 4070 Laptop GPU", "Management")])
def test_a_power_limit_that_moves_by_itself_does_not_make_a_new_machine(answers, name, moving):
    def described(watts):
        answers.update(Name=name, EnforcedPowerLimit=1000 * watts)
        answers.update(PowerManagementLimit=1000 * (watts if moving == "Management" else 450))
        gpus.visible.cache_clear()
        return machine.describe(gpus.visible()[0]).id

    assert described(80) == described(115)


@pytest.mark.parametrize(
    ("driver", "capability", "series", "reason"),
    [
        ("580.65.06", [8, 9], "cudnn", None),
        ("550.120", [8, 9], "cuda", "needs driver 580 or later, and this machine has 550.120"),
        ("580.65.06", [6, 1], "cuda", "no kernels for this GPU's compute capability, 6.1"),
        ("570.86", [12, 0], "torch-cpu", "compute capability, 12.0. Running torch-cpu instead"),
        ("470.256.02", [7, 5], "torch-cpu", "needs driver 525 or later"),
    ],
)
def test_the_shipped_series_is_chosen_by_driver_and_compute_capability(
    answers, lab, driver, capability, series, reason
):
    answers.update(DriverVersion=driver, CudaComputeCapability=capability)
    lab.write("lab.yaml", (ROOT / "lab.yaml").read_text())
    configured = read_config(lab.folder)
    assert [one.name for one in configured if one.runs_here] == [series]
    assert reason in choose(configured)[1] if reason else choose(configured)[1] is None


@pytest.mark.parametrize(
    ("name", "driver", "capability", "reason"),
    [
        ("torch-cuda-2.0.1", "580.65.06", [9, 0], "CUDA 11.7, which has no kernels for this GPU's compute capability"),
        ("torch-cuda-2.0.1", "580.65.06", [8, 9], None),
        ("torch-cuda-2.1.0", "580.65.06", [9, 0], None),
        ("cudnn-9.19.0", "550.120", [9, 0], "it is built for CUDA 13.0, which needs driver 580"),
        ("cudnn-9.19.0", None, None, "no NVIDIA GPU is visible"),
        ("tensorrt-rtx-1.7", None, None, None),
        ("torch-cpu-2.13.0", "470.256.02", [3, 0], None),
    ],
)
def test_a_stack_that_cannot_run_here_is_refused_by_its_lock(
    answers, standin, monkeypatch, name, driver, capability, reason
):
    monkeypatch.setenv("LAYERLAB_ENVS", "build/envs")
    monkeypatch.delenv("LAYERLAB_OFFLINE", raising=False)
    monkeypatch.setenv("DUMMY_GPUS", "1" if driver else "0")
    answers.update(DriverVersion=driver, CudaComputeCapability=capability)

    def download(stack, folder):
        raise StackError("it would be downloaded")

    monkeypatch.setattr(build, "build", download)
    for command in ("run", "triage"):
        assert (reason or "would be downloaded") in standin(command, linear(5), "-s", name, code=3).stderr
    assert "would be downloaded" in standin("run", linear(5), "-s", name, "--device", "cpu", code=3).stderr


def test_a_stack_runs_on_the_gpu_that_its_own_variable_names(answers, standin):
    recipe = json.loads((standin.root / f"envs/{standin.stack('mine', cuda='13.0')}.yaml").read_text())
    recipe["env"]["CUDA_VISIBLE_DEVICES"] = "1"
    standin.write("envs/mine.yaml", json.dumps(recipe))
    recurrent = "lstm input=5x2x8 hidden_size=16 training=false pass=backward"
    results = standin.run(linear(5), recurrent, f"{recurrent} cudnn=false", "-s", "mine", code=1)
    assert [result["status"] for result in results] == ["pass", "invalid", "pass"]
    assert results[0]["card"]["uuid"] == "GPU-1" and "needs training mode" in results[1]["message"]
