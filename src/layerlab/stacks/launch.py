"""The command and the environment variables with which a stack's interpreter starts."""

import os
import re
import shutil
from functools import cache
from pathlib import Path

from layerlab.stacks.build import prefix
from layerlab.stacks.model import Stack
from layerlab.util.digest import digest
from layerlab.util.folder import Folder
from layerlab.util.masking import is_secret_variable, secret_variables
from layerlab.worker.protocol import CUDNN_FOLDER_VARIABLE

ANY_CUDNN = "PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK"  # without it, torch refuses a cuDNN older than its own
_STEERING = re.compile(
    r"(CUDNN|CUBLAS|CUBLASLT|TORCH|PYTORCH|ATEN|ONEDNN|DNNL|MKLDNN|MKL|OMP|GOMP|KMP|OPENBLAS)_\w+"
    r"|(TORCHINDUCTOR|TORCHDYNAMO|AOT_?INDUCTOR|INDUCTOR|TRITON)_\w+"
    r"|NVIDIA_TF32_OVERRIDE|CUDA_(LAUNCH_BLOCKING|MODULE_LOADING|CACHE_DISABLE|FORCE_PTX_JIT)|LD_PRELOAD"
)
_NOT_STEERING = re.compile(r"\w+_(HOME|PATH|DIR|ROOT|VERSION|ARCH_LIST)")
_COMPILER_PATHS = (
    "TRITON_PTXAS_PATH",
    "TRITON_LIBDEVICE_PATH",
)  # these change behaviour too, but paths are never stored
# Without bytecode, every import of torch takes more than twice as long.
_NOT_FOR_BUILT_STACKS = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")
# The libraries that a built stack ships. Folders that hold one are dropped from LD_LIBRARY_PATH. Other folders stay,
# since they may hold the driver or libpython.
_STACK_LIBRARIES = re.compile(
    r"lib(cudnn|cublas|cudart|cufft|cupti|curand|cusolver|cusparse|nccl|nvJitLink|nvrtc|nvinfer|nvonnxparser|tensorrt"
    r"|torch|c10|mkl|dnnl|openblas)\w*\.so"
)
_SYSTEM_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib")  # searched anyway, after a stack's own
_FINDING = ("LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONNOUSERSITE", CUDNN_FOLDER_VARIABLE)


def interpreter(stack: Stack, folder: Folder) -> str:
    python = stack.recipe.python
    if python is None:
        return str(prefix(stack, folder) / "bin/python")
    if stack.recipe.launcher:  # the path is the container's
        return python
    return str(stack.path(python)) if os.sep in python else shutil.which(python) or python


def command(stack: Stack, folder: Folder) -> list[str]:
    """The command that starts the stack's Python. A launcher may drop variables, so `env` sets the stack's again."""
    assignments = [f"{name}={value}" for name, value in _own_variables(stack).items()]
    launcher = [*stack.recipe.launcher, "env", *assignments] if stack.recipe.launcher else []
    return [*launcher, interpreter(stack, folder)]


def environment(stack: Stack) -> dict[str, str]:
    """The stack's environment variables. The user's are inherited, since one of them may be what causes the bug.

    *_NUM_THREADS variables are dropped: Snakemake sets them, and each case has its own thread count.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    if stack.pinned:
        inherited = {name: value for name, value in inherited.items() if name not in _NOT_FOR_BUILT_STACKS}
        inherited |= isolation()
    return inherited | _own_variables(stack)


def isolation() -> dict[str, str]:
    """The variables that stop a built stack from loading the user's own packages and libraries."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    kept = [folder for folder in folders if not _shadows_a_stack(folder)]
    return {"PYTHONNOUSERSITE": "1"} | ({} if kept == folders else {"LD_LIBRARY_PATH": os.pathsep.join(kept)})


def steering_variables(stack: Stack) -> dict[str, str]:
    """The variables that change what the libraries do, plus all those that the stack's file sets."""
    return {
        name: value
        for name, value in sorted(environment(stack).items())
        if name in stack.recipe.env or name in _COMPILER_PATHS or is_steering(name)
    }


def is_steering(variable: str) -> bool:
    return bool(_STEERING.fullmatch(variable) and not _NOT_STEERING.fullmatch(variable))


def stored_value(name: str, value: str) -> str:
    """The value to store for a variable. Results get committed, so only a library setting that is not secret is kept.

    Any other value becomes a short digest, which is enough to show that it changed.
    """
    return value if is_steering(name) and not is_secret_variable(name, value) else f"(hidden: {digest(value)[:4]})"


def secrets(stack: Stack) -> dict[str, str]:
    """The secret variables that the stack's processes get, from its file or from the user's shell."""
    return secret_variables({**os.environ, **stack.recipe.env})


def without_secrets(text: str, stack: Stack) -> str:
    """Replaces the values of secret variables with $NAME, since a library's output is stored too."""
    for name, value in secrets(stack).items() if text else ():
        text = text.replace(value, f"${name}")
    return text


def finding_variables(stack: Stack) -> dict[str, str]:
    """The variables that change which libraries are found."""
    return {name: value for name, value in environment(stack).items() if name in _FINDING}


@cache
def _shadows_a_stack(folder: str) -> bool:
    names = [path.name for path in Path(folder).glob("lib*.so*")] if folder else []
    has_driver = "libcuda.so.1" in names and os.path.realpath(folder) not in _SYSTEM_FOLDERS
    return any(map(_STACK_LIBRARIES.match, names)) and not has_driver


def _own_variables(stack: Stack) -> dict[str, str]:
    if not stack.recipe.cudnn:
        return stack.recipe.env
    return {
        CUDNN_FOLDER_VARIABLE: str(stack.path(stack.recipe.cudnn)),
        ANY_CUDNN: "1",
        **stack.recipe.env,
    }
