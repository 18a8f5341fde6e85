"""The paths that a protected program still changes for real: devices, and caches of downloads and compiled code."""

from __future__ import annotations

import getpass
import os
import re
import tempfile
from collections.abc import Callable, Iterable

SHARED_MEMORY = "/dev/shm"  # protected, since people keep data there
_STORED = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}\.jsonl(\.gz)?|locks|triage|hunts")
_SYSTEM = ("/proc/", "/sys/", "/dev/")
_CUDA_DRIVER_FILES = f"{SHARED_MEMORY}/cuda."  # its daemons share these files with each process
_CACHE_VARIABLES = (
    *("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_XET_CACHE", "TRANSFORMERS_CACHE", "SENTENCE_TRANSFORMERS_HOME"),
    *("TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "PYTORCH_KERNEL_CACHE_PATH", "TRITON_CACHE_DIR"),
    *("CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "CCACHE_DIR", "PYTHONPYCACHEPREFIX"),
)


def caches() -> list[str]:
    """The cache of `datasets` is left out, or one stack would read data that the other has prepared."""
    home, variable = os.path.expanduser("~"), os.environ.get
    cache = variable("XDG_CACHE_HOME") or f"{home}/.cache"
    hugging_face, torch = variable("HF_HOME") or f"{cache}/huggingface", variable("TORCH_HOME") or f"{cache}/torch"
    return [
        *filter(None, map(variable, _CACHE_VARIABLES)),
        *(f"{hugging_face}/{name}" for name in ("hub", "xet")),
        f"{torch}/hub",
        *(f"{cache}/{name}" for name in ("torch/kernels", "torch_extensions", "ccache", "clip", "whisper")),
        *(f"{home}/{name}" for name in (".nv/ComputeCache", ".triton/cache", ".cupy/kernel_cache")),
        f"{tempfile.gettempdir()}/torchinductor_{_user()}",
    ]


def sharing(lab_folders: Iterable[str], libraries: Iterable[str], homes: Iterable[str]) -> Callable[[str], bool]:
    """Returns a test of whether a path is shared. A cache that holds one of the program's `homes` is not."""
    homes = _folders(homes)
    shared_caches = [cache for cache in _folders(caches()) if not any(home.startswith(cache) for home in homes)]
    folders = (*_folders(lab_folders), *shared_caches)
    # Without their bytecode, each run would compile the libraries again.
    with_bytecode = _folders([*libraries, os.path.dirname(os.__file__)])

    def is_shared(path: str) -> bool:
        path += "/"
        if path.startswith(folders):
            return True
        if path.startswith(_SYSTEM):
            return not path.startswith(f"{SHARED_MEMORY}/") or path.startswith(_CUDA_DRIVER_FILES)
        return "/__pycache__/" in path and (path.startswith(with_bytecode) or "-packages/" in path)

    return is_shared


def lab_results(folder: str) -> list[str]:
    """Returns layerlab's files in results/, a name that programs use too, or the folder if it holds nothing else."""
    if not os.path.isdir(folder := os.path.realpath(folder)):
        return []
    names = os.listdir(folder)
    stored = [f"{folder}/{name}" for name in names if _STORED.fullmatch(name)]
    return [folder] if stored and len(stored) == len(names) else stored


def _folders(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(os.path.join(os.path.realpath(os.path.expanduser(path)), "") for path in paths)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid_{os.getuid()}"
