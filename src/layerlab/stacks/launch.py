"""The command and the environment variables with which a stack's interpreter starts."""

import os
import re
import shutil

from layerlab.folder import Folder
from layerlab.stacks.build import prefix
from layerlab.stacks.model import Stack
from layerlab.worker.protocol import CUDNN_FOLDER_VARIABLE

_STEERING = re.compile(
    r"(CUDNN|CUBLAS|CUBLASLT|TORCH|PYTORCH|ATEN|ONEDNN|DNNL|MKLDNN|MKL|OMP|GOMP|KMP|OPENBLAS)_\w+"
    r"|NVIDIA_TF32_OVERRIDE|CUDA_(LAUNCH_BLOCKING|MODULE_LOADING|CACHE_DISABLE|FORCE_PTX_JIT)|LD_PRELOAD"
)
_NOT_STEERING = re.compile(r"\w+_(HOME|PATH|DIR|ROOT|VERSION|ARCH_LIST)")
# Without bytecode, every import of torch takes more than twice as long.
_NOT_FOR_BUILT_STACKS = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")
_FINDING = ("LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONNOUSERSITE", CUDNN_FOLDER_VARIABLE)


def interpreter(stack: Stack, folder: Folder) -> str:
    python = stack.recipe.python
    if python is None:
        return str(prefix(stack, folder) / "bin/python")
    if stack.recipe.launcher:  # the path is the container's
        return python
    return str(stack.path(python)) if os.sep in python else shutil.which(python) or python


def command(stack: Stack, folder: Folder) -> list[str]:
    """A launcher need not pass variables on, so the stack's own are set again behind it."""
    own = [f"{name}={value}" for name, value in _own_variables(stack).items()]
    launcher = [*stack.recipe.launcher, "env", *own] if stack.recipe.launcher else []
    return [*launcher, interpreter(stack, folder)]


def environment(stack: Stack) -> dict[str, str]:
    """The user's, since it may hold the very bug. Thread counts go: Snakemake sets them, and so does a case."""
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    if stack.pinned:
        inherited = {name: value for name, value in inherited.items() if name not in _NOT_FOR_BUILT_STACKS}
        inherited["PYTHONNOUSERSITE"] = "1"
    return inherited | _own_variables(stack)


def steering_variables(stack: Stack) -> dict[str, str]:
    """Those that change what the libraries do, and all that the stack's file sets."""
    return {
        name: value
        for name, value in sorted(environment(stack).items())
        if name in stack.recipe.env or is_steering(name)
    }


def is_steering(variable: str) -> bool:
    return bool(_STEERING.fullmatch(variable) and not _NOT_STEERING.fullmatch(variable))


def finding_variables(stack: Stack) -> dict[str, str]:
    """Those that change which libraries are found."""
    return {name: value for name, value in environment(stack).items() if name in _FINDING}


def _own_variables(stack: Stack) -> dict[str, str]:
    if not stack.recipe.cudnn:
        return stack.recipe.env
    return {
        CUDNN_FOLDER_VARIABLE: str(stack.path(stack.recipe.cudnn)),
        "PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK": "1",  # or torch refuses a cuDNN older than its own
        **stack.recipe.env,
    }
