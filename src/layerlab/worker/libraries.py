"""Makes torch use another cuDNN, and finds out which libraries a process has really loaded."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import importlib
import importlib.util
import os
import platform
import re
import sys
from importlib import metadata
from typing import Any

from . import sources
from .protocol import CUDNN_FOLDER_VARIABLE

# The libraries that decide what a layer computes. The driver's libraries belong to the machine, not the stack.
_TRACKED = re.compile(
    r"lib(torch_cpu|torch_cuda|cudnn|cublas|cudart|nvrtc|mkl_core|dnnl|openblas|nvinfer|nvonnxparser|tensorrt)[^/]*\.so"
)
_CUDNN_PARTS = ("graph", "ops", "engines_precompiled", "engines_runtime_compiled", "heuristic", "cnn", "adv")
# Calling cudnn<name>VersionCheck makes cuDNN 9 or 8 load that sub-library, as a layer would. It needs no GPU.
_CUDNN_LOADERS = ("Graph", "Ops", "Cnn", "Adv", "OpsInfer", "OpsTrain", "CnnInfer", "CnnTrain", "AdvInfer")
# The first of these modules that a stack has is its TensorRT. The bindings load the libraries of their own wheel.
_TENSORRT_MODULES = ("tensorrt", "tensorrt_bindings", "tensorrt_rtx", "tensorrt_rtx_bindings")
# A copy of sys.path from before torch is imported, because torch adds temporary folders to it.
_IMPORT_PATH = [os.path.abspath(entry) for entry in sys.path]


def preload_cudnn() -> None:
    """Loads the stack's chosen cuDNN. Call it before importing torch, which then reuses the loaded libraries."""
    folder = os.environ.get(CUDNN_FOLDER_VARIABLE)
    if not folder:
        return
    found = glob.glob(os.path.join(glob.escape(folder), "libcudnn*.so.9"))
    if not any(path.endswith("/libcudnn.so.9") for path in found):
        sys.exit(f"the cuDNN folder {folder} holds no libcudnn.so.9")
    # Load dependencies first, so that the dynamic loader never takes a sub-library from another folder.
    order = {f"libcudnn_{part}.so.9": rank for rank, part in enumerate(_CUDNN_PARTS)}
    for path in sorted(found, key=lambda path: order.get(os.path.basename(path), len(order))):
        ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)


def loaded() -> list[str]:
    with open("/proc/self/maps", errors="replace") as maps:
        paths = {line[line.index("/") : -1] for line in maps if " r-xp " in line and "/" in line}
    return sorted(path for path in paths if _TRACKED.match(os.path.basename(path)))


def cudnn() -> ctypes.CDLL | None:
    """Returns the cuDNN that torch calls, which is the first one loaded under that name, or None."""
    for name in ("libcudnn.so.9", "libcudnn.so.8"):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
    return None


def tensorrt() -> Any:
    """Imports the stack's TensorRT module. Call it only in a worker, since the import may initialize CUDA."""
    return importlib.import_module(_tensorrt_module() or "tensorrt")


def probe() -> dict[str, Any]:
    """Describes this stack. It needs no GPU, but may initialize CUDA, so it runs in a forked worker."""
    import torch

    versions = {"python": platform.python_version(), "torch": str(torch.__version__)}
    if torch.version.cuda:
        versions["cuda"] = torch.version.cuda
    versions.update(_cudnn_version())
    versions.update(_cublas_version())
    onednn = re.search(r"(?:MKL-DNN|oneDNN) v([\d.]+)", torch.__config__.show())
    if onednn:
        versions["onednn"] = onednn[1]
    versions.update(_tensorrt_version())
    packages, paths, folders = _packages(), loaded(), sources.package_folders()
    if reference := packages.get("onnxruntime") or packages.get("onnxruntime-gpu"):
        versions["onnxruntime"] = reference
    return {
        "versions": versions,
        "libraries": {path: os.path.getsize(path) for path in paths},
        "packages": packages,
        "prefix": os.path.realpath(sys.prefix),
        "torch_folder": os.path.realpath(os.path.dirname(torch.__file__)),
        "import_path": _IMPORT_PATH,
        "rocm": getattr(torch.version, "hip", None),
        "source_folders": folders,
        "changed": sources.changed_files(folders, paths, _IMPORT_PATH),
        "startup": sources.startup_files(_IMPORT_PATH),
    }


def _cudnn_version() -> dict[str, str]:
    library = cudnn()
    if library is None:
        return {}
    for part in _CUDNN_LOADERS:
        if hasattr(library, f"cudnn{part}VersionCheck"):
            getattr(library, f"cudnn{part}VersionCheck")()
    return {"cudnn": _dotted(library.cudnnGetVersion(), wide_from=9)}


def _cublas_version() -> dict[str, str]:
    for path in loaded():
        if os.path.basename(path).startswith("libcublas.so"):
            parts = [ctypes.c_int() for _ in range(3)]
            for index, part in enumerate(parts):
                ctypes.CDLL(path).cublasGetProperty(index, ctypes.byref(part))
            return {"cublas": ".".join(str(part.value) for part in parts)}
    return {}


def _tensorrt_module() -> str | None:
    """Returns the name of the stack's TensorRT module, or None. A namespace package (a bare folder) does not count."""
    return next((name for name in _TENSORRT_MODULES if getattr(importlib.util.find_spec(name), "origin", None)), None)


def _tensorrt_version() -> dict[str, str]:
    module = _tensorrt_module()
    if module is None:
        return {}
    name = "tensorrt-rtx" if "rtx" in module else "tensorrt"
    try:
        version = tensorrt().__version__
    except Exception:  # other cases can still run, and TensorRT cases will report the error
        return {name: "unknown"}
    for path in loaded():
        if re.match(r"lib(nvinfer|tensorrt_rtx)\.so", os.path.basename(path)):
            version = _dotted(ctypes.CDLL(path).getInferLibVersion(), wide_from=1)
    return {name: version}


def _dotted(number: int, wide_from: int) -> str:
    """Formats an NVIDIA version number, whose major counts 10,000 from release `wide_from` on, and 1,000 before."""
    major, rest = divmod(number, 10000 if number >= wide_from * 10000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def _packages() -> dict[str, str]:
    """Returns each Python distribution's version, and each conda package's version and build under `conda:NAME`."""
    packages: dict[str, str] = {}
    for distribution in metadata.distributions(path=_IMPORT_PATH):
        if name := distribution.metadata["Name"]:
            packages.setdefault(re.sub(r"[-_.]+", "-", name).lower(), distribution.version)
    for path in glob.glob(os.path.join(glob.escape(sys.prefix), "conda-meta", "*-*-*.json")):
        name, version, build = os.path.basename(path)[: -len(".json")].rsplit("-", 2)
        packages[f"conda:{name}"] = f"{version} {build}"
    return packages
