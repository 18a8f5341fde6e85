"""Counts the operators of one scaled_dot_product_attention as that one call, which is what the user wrote.

torch makes attention of a dozen operators unless it has a fused kernel, and which they are changes between releases.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import Any, NamedTuple

import torch

from ...described_calls import Description
from ...ops.base import Inexpressible
from ..inside.replacing import replace
from ..inside.steps import is_compiling
from . import describing, layer_calls, surroundings
from .watcher import running_node

NAME = "scaled_dot_product_attention"
_ARGUMENTS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")
_NUMBER = "layerlab attention"  # a key in an autograd node's metadata


class Attention(NamedTuple):
    arguments: dict[str, Any]
    autocast: str
    needs_gradient: bool

    @property
    def name(self) -> str:
        tensors = (self.arguments[name] for name in _ARGUMENTS[:3])
        return f"{NAME} {[list(x.shape) for x in tensors if not x.is_nested]}"

    def describe(self, place: describing.Place) -> Description:
        given = {"is_causal": False, "dropout_p": 0.0, **self.arguments}
        tensors = {name: given.pop(name) for name in _ARGUMENTS[:3]}
        if (mask := given.pop("attn_mask", None)) is not None:
            tensors["mask"] = mask
        query = tensors["query"]
        found: Description = {"op": NAME, "where": str(place), "on_gpu": query.is_cuda}
        with contextlib.suppress(Inexpressible):
            gradient = query.new_empty(*query.shape[:-1], tensors["value"].shape[-1]) if self.needs_gradient else None
            found["layer"] = describing.of_layer(layer_calls.Layer("sdpa", tensors, given, []), True, None, gradient)
            found["layer"]["settings"]["autocast"] = self.autocast
        return found


class AttentionCalls(threading.local):
    running: Attention | None = None

    def watch(self) -> None:
        real = getattr(torch.nn.functional, NAME)

        @functools.wraps(real)
        def attend(*args: Any, **kwargs: Any) -> Any:
            if is_compiling():
                return real(*args, **kwargs)
            arguments = dict(zip(_ARGUMENTS, args), **kwargs)
            tensors: list[Any] = [arguments.get(name) for name in _ARGUMENTS[:3]]
            if all(isinstance(x, torch.Tensor) for x in tensors):
                needs_gradient = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
                self.running = Attention(arguments, surroundings.autocast(tensors[0].is_cuda), needs_gradient)
            try:
                return real(*args, **kwargs)
            finally:
                self.running = None

        torch.jit._builtins._register_builtin(attend, f"aten::{NAME}")  # TorchScript cannot compile the wrapper
        replace(torch.nn.functional, NAME, attend)

    @staticmethod
    def mark(number: int, node: Any) -> None:
        node.metadata[_NUMBER] = number

    @staticmethod
    def number_in_backward() -> int | None:
        """The number of the attention whose gradient is being computed."""
        node = running_node()
        return None if node is None else node.metadata.get(_NUMBER)
