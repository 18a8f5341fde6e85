"""Stands in for NVML, with as many dummy cards as DUMMY_GPUS says. Under Slurm, only a job sees them.

ANSWERS holds what they say to other queries, by the query's name after `nvmlDeviceGet`. The rest are not supported.
"""

import json
import os
from types import SimpleNamespace

nvmlClocksThrottleReasonSwPowerCap, nvmlClocksThrottleReasonHwSlowdown = 0x4, 0x8
nvmlClocksThrottleReasonSwThermalSlowdown, nvmlClocksThrottleReasonHwThermalSlowdown = 0x20, 0x40
nvmlClocksThrottleReasonHwPowerBrakeSlowdown = 0x80
NVML_ERROR_NOT_SUPPORTED, NVML_ERROR_NOT_FOUND = 3, 6

ANSWERS = {"Name": "Dummy GPU", "DriverVersion": "1.0"} | json.loads(os.environ.get("DUMMY_ANSWERS", "{}"))


class NVMLError(Exception):
    def __init__(self, value=NVML_ERROR_NOT_SUPPORTED):
        self.value = value


def __getattr__(name):
    if not name.lower().startswith("nvml"):
        raise AttributeError(name)

    def query(*arguments):
        answer = ANSWERS.get(name.partition("Get")[2])
        if answer is None:
            raise NVMLError
        if answer == [] and name.endswith("ProcessUtilization"):
            raise NVMLError(NVML_ERROR_NOT_FOUND)
        return _record(answer)

    return query


def _record(answer):
    if isinstance(answer, list):
        return tuple(map(_record, answer))
    return SimpleNamespace(**answer) if isinstance(answer, dict) else answer


def nvmlInit():
    if "SLURM_CONF" in os.environ and "SLURM_JOB_ID" not in os.environ:
        raise NVMLError


def nvmlDeviceGetCount():
    return int(os.environ["DUMMY_GPUS"])


def nvmlDeviceGetHandleByIndex(index):
    return f"GPU-{index}"


def nvmlDeviceGetUUID(handle):
    return handle
