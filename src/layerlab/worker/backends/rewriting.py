"""Runs a workaround's lines in place of a layer's call, so that the lines shown are the lines that were checked."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from ..ops.base import Function, Tensors
from ..protocol import LayerSpec


def rewritten(function: Function, layer: LayerSpec, t: Tensors, lines: str) -> Function:
    """Returns a function that runs `lines` instead of the layer's call.

    The lines can use `layer` and the tensors by name, and must set `output`. For a recurrent layer they also get the
    initial `state`, and must replace it with the final one.
    """
    code = compile(lines, "workaround", "exec")

    def call(x: torch.Tensor) -> Any:
        names: dict[str, Any] = {"torch": torch, "F": F, "layer": function, **t, layer["input"]: x}
        if layer["family"] != "rnn":
            exec(code, names)
            return names["output"]
        names.update(layer=as_torch_s_module, state=(t["h_0"], t["c_0"]) if "c_0" in t else t.get("h_0"))
        exec(code, names)
        return (names["output"], *names["state"]) if "c_n" in layer["outputs"] else (names["output"], names["state"])

    def as_torch_s_module(x: torch.Tensor, state: Any) -> Any:
        y, *last = function(x, state)
        return y, tuple(last) if len(last) > 1 else last[0]

    return call
