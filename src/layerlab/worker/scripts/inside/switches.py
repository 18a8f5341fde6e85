"""Sets the flags of torch that a script's case gives. They are set once, so the script can still set them itself."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import torch

from ...switches import choose_attention

_FLAGS = {
    "cudnn": (torch.backends.cudnn, "enabled"),
    "onednn": (torch.backends.mkldnn, "enabled"),
    "cudnn_benchmark": (torch.backends.cudnn, "benchmark"),
    "tf32": (torch.backends.cudnn, "allow_tf32"),
    "matmul_tf32": (torch.backends.cuda.matmul, "allow_tf32"),
    "fp16_accumulation": (torch.backends.cuda.matmul, "allow_fp16_accumulation"),
}


def apply(switches: Mapping[str, Any]) -> None:
    for name in switches.keys() & _FLAGS.keys():
        setattr(*_FLAGS[name], switches[name])
    if switches.get("deterministic"):
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    if "fast_path" in switches:
        if not hasattr(torch.backends, "mha"):
            raise NotImplementedError(f"fast_path: torch {torch.__version__} has no switch for it")
        torch.backends.mha.set_fastpath_enabled(switches["fast_path"])
    if "threads" in switches:
        torch.set_num_threads(switches["threads"])
    if "sdpa_backend" in switches or "cudnn" in switches:
        choose_attention(switches.get("sdpa_backend", "auto"), switches.get("cudnn", True))
