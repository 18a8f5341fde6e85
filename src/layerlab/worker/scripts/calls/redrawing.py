"""Makes a call of a random operator again, with other tensors and the same random numbers."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from ...checking.dropout_masks import Redraw
from ...operators.calling import results
from ...ops.attention import MASKS
from ...ops.base import Tensors
from .arguments import Arguments, by_name


@contextlib.contextmanager
def drawing_from(state: bytes, device: torch.device) -> Iterator[None]:
    """`state` is from `random_draws.state`. The script's own generators are put back afterwards."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        as_tensor = torch.frombuffer(bytearray(state), dtype=torch.uint8)
        torch.cuda.set_rng_state(as_tensor, device) if device.type == "cuda" else torch.set_rng_state(as_tensor)
        yield


def of_layer(func: Any, before: Arguments, state: bytes, device: torch.device) -> Redraw:
    """For fused attention and cuDNN's RNN, which has a generator of its own in `dropout_state`."""
    given = by_name(func, *before)

    def redraw(t: Tensors, **changed: Any) -> torch.Tensor:
        if "dropout_state" in given:
            weights, layers = [x for name, x in t.items() if "_l" in name], changed["num_layers"]
            new = {"input": t["input"], "weight": weights, "weight_buf": None, "hx": t["h_0"], "cx": t.get("c_0")}
            new |= {"num_layers": layers, "weight_stride0": len(weights) // len(t["h_0"])}
            new["dropout_state"] = given["dropout_state"].clone()
        else:
            new = {name: t[name] for name in ("query", "key", "value")}
            new |= {name: t["mask"] for name in MASKS if given.get(name) is not None}
        with drawing_from(state, device), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # cuDNN would have the weights in one block
            return results(func(**given | new))[0]

    return redraw
