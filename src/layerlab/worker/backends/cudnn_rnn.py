"""A recurrent layer as cuDNN sees it: its descriptors, its weight space, and its three calls."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator
from typing import Any

import torch

from ..ops.base import Shapes, Tensors
from . import cudnn_api as api
from .cudnn_api import Descriptor

_DATA = {
    torch.float32: "DATA_FLOAT",
    torch.float64: "DATA_DOUBLE",
    torch.float16: "DATA_HALF",
    torch.bfloat16: "DATA_BFLOAT16",
}
_CELLS = {"relu": ("RNN_RELU", 1), "tanh": ("RNN_TANH", 1), "lstm": ("LSTM", 4), "gru": ("GRU", 3)}  # mode, gates
_LAYOUTS = {"seq_major": "SEQ_MAJOR_UNPACKED", "batch_major": "BATCH_MAJOR_UNPACKED", "packed": "SEQ_MAJOR_PACKED"}
_MATH = {
    "default": "DEFAULT_MATH",
    "tensor_op": "TENSOR_OP_MATH",
    "allow_conversion": "TENSOR_OP_MATH_ALLOW_CONVERSION",
    "fma": "FMA_MATH",
}
_PROJECTION = 8  # the projection's index among an LSTM's matrices (cuDNN's linLayerID)


class Rnn:
    def __init__(self, args: dict[str, Any], t: Tensors, outputs: Shapes, steps: int, lengths: list[int], seed: int):
        self.args, self.like, self.handle = args, t["input"], api.handle()
        self.data_type = _DATA[self.like.dtype]
        self.mode = "FWD_MODE_TRAINING" if args["training"] else "FWD_MODE_INFERENCE"
        self.lengths = torch.tensor(lengths, dtype=torch.int32, device=self.like.device)
        self.layer = self._describe_layer(t["weight_ih_l0"].shape[1], seed)
        # cuDNN takes the padding fill as a pointer to host memory, in the data's dtype.
        self.fills = torch.tensor([0, args["padding_fill"]], dtype=self.like.dtype)
        self.x = self._describe_sequences(steps, lengths, self.like.shape[-1], self.fills[0])
        self.y = self._describe_sequences(steps, lengths, outputs["output"][-1], self.fills[1])
        self.h, self.c = (self._describe_state(outputs.get(name, outputs["h_n"])) for name in ("h_n", "c_n"))
        (size,) = api.sizes("cudnnGetRNNWeightSpaceSize", self.handle, self.layer)
        self.weights = self.like.new_zeros(math.ceil(size / self.like.element_size()))
        self.weight_bytes = size
        for name, rows, place in self.places(t, self.weights):
            place.copy_(t[name].detach()[rows])

    def build(self) -> None:
        api.call("cudnnBuildRNNDynamic", self.handle, self.layer, len(self.lengths))

    def spaces(self) -> tuple[Any, ...]:
        """Allocates and returns (size, workspace, size, reserve space). This is done per call, as in real programs."""
        sizes = api.sizes("cudnnGetRNNTempSpaceSizes", self.handle, self.layer, self.mode, self.x, count=2)
        return tuple(part for size in sizes for part in (size, self.like.new_empty(size, dtype=torch.uint8)))

    def forward(self, t: Tensors, out: Tensors, spaces: tuple[Any, ...]) -> None:
        api.call(
            *("cudnnRNNForward", self.handle, self.layer, self.mode, self.lengths),
            *(self.x, t["input"], self.y, out["output"]),
            *(self.h, t.get("h_0"), out["h_n"], self.c, t.get("c_0"), out.get("c_n")),
            *(self.weight_bytes, self.weights, *spaces),
        )

    def backward(self, t: Tensors, out: Tensors, incoming: Tensors, grads: Tensors, spaces: tuple[Any, ...]) -> None:
        """Writes the gradients into `grads`. cuDNN accumulates into `grads["weights"]` instead of overwriting it."""
        api.call(
            *("cudnnRNNBackwardData_v8", self.handle, self.layer, self.lengths),
            *(self.y, out["output"], incoming["output"], self.x, grads["input"]),
            *(self.h, t.get("h_0"), incoming["h_n"], grads.get("h_0")),
            *(self.c, t.get("c_0"), incoming.get("c_n"), grads.get("c_0")),
            *(self.weight_bytes, self.weights, *spaces),
        )
        api.call(
            *("cudnnRNNBackwardWeights_v8", self.handle, self.layer, "WGRAD_MODE_ADD", self.lengths),
            *(self.x, t["input"], self.h, t.get("h_0"), self.y, out["output"]),
            *(self.weight_bytes, grads["weights"], *spaces),
        )

    def places(self, t: Tensors, space: torch.Tensor) -> Iterator[tuple[str, slice, torch.Tensor]]:
        """Yields (torch parameter's name, one gate's rows of it, the view of `space` where cuDNN keeps those rows)."""
        gates, hidden = _CELLS[self.args["cell"]][1], self.args["hidden_size"]
        directions = ("", "_reverse")[: 1 + self.args["bidirectional"]]
        suffixes = [f"l{layer}{direction}" for layer in range(self.args["num_layers"]) for direction in directions]
        matrices = {n: ("ih" if n < gates else "hh", n % gates * hidden) for n in range(2 * gates)}
        if self.args["proj_size"]:
            matrices[_PROJECTION] = "hr", 0
        shapes = Descriptor("Tensor"), Descriptor("Tensor")
        for index, suffix in enumerate(suffixes):
            for number, (side, first) in matrices.items():
                matrix, bias = ctypes.c_void_p(), ctypes.c_void_p()
                api.call(
                    *("cudnnGetRNNWeightParams", self.handle, self.layer, index, self.weight_bytes, space, number),
                    *(shapes[0], ctypes.byref(matrix), shapes[1], ctypes.byref(bias)),
                )
                for name, address in ((f"weight_{side}_{suffix}", matrix), (f"bias_{side}_{suffix}", bias)):
                    if name in t:
                        rows = slice(first, first + hidden)
                        start, shape = (address.value - space.data_ptr()) // space.element_size(), t[name][rows].shape
                        yield name, rows, space.narrow(0, start, math.prod(shape)).view(shape)

    def _describe_layer(self, features: int, seed: int) -> Descriptor:
        args, layer = self.args, Descriptor("RNN")
        self.dropout, rate = Descriptor("Dropout"), args["dropout"] if args["training"] else 0.0
        size = api.sizes("cudnnDropoutGetStatesSize", self.handle)[0] if rate else 0
        self.dropout_states = self.like.new_empty(size, dtype=torch.uint8) if rate else None
        api.call("cudnnSetDropoutDescriptor", self.dropout, self.handle, rate, self.dropout_states, size, seed)
        api.call(
            *("cudnnSetRNNDescriptor_v8", layer, f"RNN_ALGO_{args['algorithm'].upper()}", _CELLS[args["cell"]][0]),
            "RNN_DOUBLE_BIAS" if args["bias"] else "RNN_NO_BIAS",
            "BIDIRECTIONAL" if args["bidirectional"] else "UNIDIRECTIONAL",
            *("LINEAR_INPUT", self.data_type),
            "DATA_DOUBLE" if self.like.dtype == torch.float64 else "DATA_FLOAT",  # the accumulation precision
            *(_MATH[args["math_type"]], features, args["hidden_size"], args["proj_size"] or args["hidden_size"]),
            *(args["num_layers"], self.dropout),
            "RNN_PADDED_IO_ENABLED" if args["padded_io"] else "RNN_PADDED_IO_DISABLED",
        )
        return layer

    def _describe_sequences(self, steps: int, lengths: list[int], width: int, fill: torch.Tensor) -> Descriptor:
        sequences, layout = Descriptor("RNNData"), f"RNN_DATA_LAYOUT_{_LAYOUTS[self.args['sequence_layout']]}"
        api.call(
            *("cudnnSetRNNDataDescriptor", sequences, self.data_type, layout),
            *(steps, len(lengths), width, api.integers(lengths), fill),
        )
        return sequences

    def _describe_state(self, shape: tuple[int, ...]) -> Descriptor:
        state, strides = Descriptor("Tensor"), (shape[1] * shape[2], shape[2], 1)
        api.call("cudnnSetTensorNdDescriptor", state, self.data_type, 3, api.integers(shape), api.integers(strides))
        return state
