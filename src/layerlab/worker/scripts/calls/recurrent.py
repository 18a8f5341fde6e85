"""Reads cuDNN's and oneDNN's recurrent operators as our `rnn` layer."""

from __future__ import annotations

from typing import Any

import torch

from ...ops import READERS
from ...ops.base import Call, Tensors

OPERATORS = ("_cudnn_rnn", "mkldnn_rnn_layer")
_CELLS = ("relu", "tanh", "lstm", "gru")  # by `mode`
_KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def read(name: str, v: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """Returns the tensors in the order of their gradients, with None for one that is unused, and the arguments."""
    if v["batch_sizes"]:
        return None
    args = {"cell": _CELLS[v["mode"]], "hidden_size": v["hidden_size"], "training": v["train"], "lengths": None}
    if name == "mkldnn_rnn_layer":  # one layer in one direction, with time first
        args |= {"num_layers": 1, "bidirectional": False, "batch_first": False, "dropout": 0.0}
        weights = {f"{kind}_l0": v[f"weight{n}"] if n < 2 or v["has_biases"] else None for n, kind in enumerate(_KINDS)}
        return {"input": v["input"], **weights, "h_0": v["hx_"], "c_0": v["cx_"]}, args | {"reverse": v["reverse"]}
    args |= {key: v[key] for key in ("num_layers", "bidirectional", "batch_first")}
    kinds = [*_KINDS[: v["weight_stride0"] - bool(v["proj_size"])], *(["weight_hr"] if v["proj_size"] else [])]
    directions = ("", "_reverse")[: 1 + v["bidirectional"]]
    names = [f"{kind}_l{layer}{way}" for layer in range(v["num_layers"]) for way in directions for kind in kinds]
    given = {"input": v["input"], **dict(zip(names, v["weight"])), "h_0": v["hx"], "c_0": v["cx"]}
    return given, args | {"dropout": v["dropout"] if v["num_layers"] > 1 else 0.0}


def as_the_layer_has_them(tensors: Tensors, args: dict[str, Any]) -> Tensors:
    """oneDNN's states lack the layers' dimension, and its sequences may run backwards."""
    if "reverse" not in args:
        return tensors

    def adapted(name: str, x: torch.Tensor) -> torch.Tensor:
        if name in ("input", "output"):
            return x.flip(0) if args["reverse"] else x
        return x.reshape(1, *x.shape[-2:]) if name[0] in "hc" else x

    return {name: adapted(name, x) for name, x in tensors.items()}


def as_call(given: Tensors, args: dict[str, Any]) -> Call:
    cell, weights = args["cell"], [x for name, x in given.items() if "_l" in name]
    state = (given["h_0"], given["c_0"]) if cell == "lstm" else given["h_0"]
    options = (args[key] for key in ("num_layers", "dropout", "training", "bidirectional", "batch_first"))
    reader = READERS[cell if cell in ("lstm", "gru") else f"rnn_{cell}"]
    return reader(given["input"], state, weights, "bias_ih_l0" in given, *options)
