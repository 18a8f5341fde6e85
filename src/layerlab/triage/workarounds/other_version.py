"""The workaround of switching to a stack without the bug, and the command that installs its versions."""

import shlex

from packaging.version import Version

from layerlab.cases.variants import Remedy
from layerlab.runner.target import Target
from layerlab.triage.blame.suspects import components, differing
from layerlab.triage.bugs import Bug


def whole_stack(other: Target) -> str:
    """Advises switching to the whole stack. A script was only ever run with all of that stack's packages."""
    name, torch = other.stack.name, other.probe.versions["torch"]
    if other.is_baseline:
        return f"install the packages that the baseline {name} lists, with torch {torch}"
    return f"use the stack {name}, which has torch {torch}"


def of_version(bug: Bug, other: Target) -> Remedy:
    changed, versions = differing(bug.bad, other), components(other)
    line = whole_stack(other)
    if trt := next((name for name in changed if name.startswith("tensorrt") and name in versions), None):
        line = f"pip install '{trt}=={versions[trt]}.*'"
    elif bug.case.setting("backend") == "onnxruntime" and "onnxruntime" in changed:
        line = f"pip install onnxruntime=={versions['onnxruntime']}"
    elif conda := "torch" in changed and other.probe.packages.get("conda:pytorch"):
        line = f"conda install {shlex.quote('pytorch=' + conda.replace(' ', '='))}"
    elif "torch" in changed:
        line = f"pip install torch=={versions['torch'].partition('+')[0]}"
        line += f"  # its build for CUDA {versions['cuda']}" if "cuda" in versions else ""
    if "cudnn" in changed and "cudnn" in versions and ("torch" not in changed or other.stack.recipe.cudnn):
        wheel = f"nvidia-cudnn-cu{versions.get('cuda', '12').partition('.')[0]}=={versions['cudnn']}.*"
        line = (f"{line}\n" if "torch" in changed else "") + f"pip install --no-deps '{wheel}'"
        if Version(versions["cudnn"]) < Version(components(bug.bad).get("cudnn", "0")):
            line += "\nexport PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK=1"
    return Remedy("version", other.stack.name, line, bug.case)
