"""Keeps ctc_loss on its usual path. Under a dispatch mode torch takes another, which needs the lengths on the GPU."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ..inside.replacing import replace
from ..inside.steps import is_compiling


def keep_usual_path() -> None:
    real = torch.ctc_loss

    @functools.wraps(real)
    def ctc_loss(log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any, *rest: Any, **more: Any) -> Any:
        lengths = [input_lengths, target_lengths]
        if not is_compiling() and any(isinstance(x, torch.Tensor) and x.device != log_probs.device for x in lengths):
            lengths = [torch.as_tensor(x).reshape(-1).tolist() for x in lengths]  # as torch does without a mode
        return real(log_probs, targets, *lengths, *rest, **more)

    replace(torch, "ctc_loss", ctc_loss)
    torch.jit._builtins._register_builtin(ctc_loss, "aten::ctc_loss")
