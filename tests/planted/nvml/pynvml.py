"""Stands in for NVML, with as many dummy cards as DUMMY_GPUS says. Under Slurm, only a job sees them."""

import os

nvmlClocksThrottleReasonSwPowerCap = nvmlClocksThrottleReasonHwSlowdown = 0
nvmlClocksThrottleReasonSwThermalSlowdown = nvmlClocksThrottleReasonHwThermalSlowdown = 0
nvmlClocksThrottleReasonHwPowerBrakeSlowdown = 0


class NVMLError(Exception):
    pass


def _unanswered(*arguments):
    raise NVMLError


def __getattr__(name):
    if not name.lower().startswith("nvml"):
        raise AttributeError(name)
    return _unanswered


def nvmlInit():
    if "SLURM_CONF" in os.environ and "SLURM_JOB_ID" not in os.environ:
        raise NVMLError


def nvmlDeviceGetCount():
    return int(os.environ["DUMMY_GPUS"])


def nvmlDeviceGetHandleByIndex(index):
    return f"GPU-{index}"


def nvmlDeviceGetUUID(handle):
    return handle


def nvmlDeviceGetName(handle):
    return "Dummy GPU"


def nvmlSystemGetDriverVersion():
    return "1.0"
