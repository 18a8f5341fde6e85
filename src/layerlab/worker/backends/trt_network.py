"""Helpers for adding layers to a TensorRT network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from ..ops.base import Tensors
from .trt_builder import Builder

Node = Any  # a tensor of the network
_SAMPLE_MODES = {"zeros": "FILL", "reflect": "REFLECT", "replicate": "CLAMP", "circular": "WRAP"}


class Network:
    def __init__(self, builder: Builder, dtype: torch.dtype) -> None:
        self.builder, self.trt, self.definition = builder, builder.trt, builder.network
        self.dtype = dtype  # the dtype of the layers that are added next
        self.inputs: Tensors = {}
        self._weights: list[torch.Tensor] = []  # kept alive, because TensorRT does not copy them

    def add(self, kind: str, *arguments: Any, **attributes: Any) -> Node:
        layer = getattr(self.definition, f"add_{kind}")(*arguments)
        if layer is None:
            raise self.builder.log.failure(f"TensorRT refused a {kind} layer")
        for name, value in attributes.items():
            setattr(layer, name, value)
        if not self.builder.is_strongly_typed:
            if kind != "cast":
                layer.precision = self.builder.dtype(self.dtype)
            layer.set_output_type(0, self.builder.dtype(self.dtype))
        return layer.get_output(0)

    def shape(self, x: Node) -> tuple[int, ...]:
        try:
            return tuple(x.shape)
        except (ValueError, RuntimeError):  # a tensor has no shape if an earlier layer is invalid
            raise self.builder.log.failure("TensorRT refused the network") from None

    def input(self, tensor: torch.Tensor) -> Node:
        name = f"input_{len(self.inputs)}"
        self.inputs[name] = tensor
        node = self.definition.add_input(name, self.builder.dtype(tensor.dtype), tuple(tensor.shape))
        if node is None:
            raise self.builder.log.failure("TensorRT refused an input")
        return node

    def output(self, x: Node) -> None:
        x.name = "output"
        self.definition.mark_output(x)
        if not self.builder.is_strongly_typed:
            x.dtype = self.builder.dtype(self.dtype)

    def weights(self, tensor: torch.Tensor | None) -> Any:
        dtype = self.builder.dtype(self.dtype)
        if tensor is None:
            return self.trt.Weights(dtype)
        self._weights.append(kept := tensor.to("cpu", self.dtype).contiguous())
        if self.dtype == torch.bfloat16:  # numpy has no bfloat16; other dtypes use numpy, as TensorRT 8.6 requires
            return self.trt.Weights(dtype, kept.data_ptr(), kept.numel())
        return self.trt.Weights(kept.numpy())

    def constant(self, tensor: torch.Tensor, rank: int) -> Node:
        return self.add("constant", (*[1] * (rank - tensor.dim()), *tensor.shape), self.weights(tensor))

    def reshape(self, x: Node, shape: Sequence[int]) -> Node:
        return x if self.shape(x) == tuple(shape) else self.add("shuffle", x, reshape_dims=tuple(shape))

    def wide(self, values: Sequence[int], fill: int) -> tuple[int, ...]:
        """Appends `fill` to a 1-D kernel size, stride or padding, because TensorRT's have two or three dimensions."""
        return (*values, fill)[: max(2, len(values))]

    def batched(self, x: Node, dimensions: int) -> Node:
        """Reshapes `x` to have a batch dimension and at least two spatial dimensions."""
        shape = self.shape(x)
        return self.reshape(x, (*(1, *shape)[-dimensions - 2 : -dimensions], *self.wide(shape[-dimensions:], 1)))

    def unfolded(self, y: Node, output: Sequence[int]) -> Node:
        """Reshapes `y` to `output` if they differ only in dimensions of size 1. Otherwise returns `y` as it is."""
        is_alike = [size for size in self.shape(y) if size != 1] == [size for size in output if size != 1]
        return self.reshape(y, output) if is_alike else y

    def same_rank(self, *nodes: Node) -> list[Node]:
        """Prepends dimensions of size 1 until the ranks match: TensorRT broadcasts only between equal ranks."""
        rank = max(len(self.shape(x)) for x in nodes)
        return [self.reshape(x, (*[1] * (rank - len(self.shape(x))), *self.shape(x))) for x in nodes]

    def combine(self, operation: str, x: Node, other: Node | torch.Tensor | float) -> Node:
        if isinstance(other, (torch.Tensor, float)):
            other = self.constant(torch.as_tensor(other), len(self.shape(x)))
        return self.add("elementwise", *self.same_rank(x, other), getattr(self.trt.ElementWiseOperation, operation))

    def product(self, left: Node, right: Node, transposed: bool = False) -> Node:
        left, right = self.same_rank(left, right)
        operations = self.trt.MatrixOperation
        second = operations.TRANSPOSE if transposed else operations.NONE
        return self.add("matrix_multiply", left, operations.NONE, right, second)

    def pad(self, x: Node, before: Sequence[int], after: Sequence[int], mode: str = "zeros") -> Node:
        """Pads the last `len(before)` dimensions of `x`."""
        if not any(before) and not any(after):
            return x
        shape = self.shape(x)
        before, after = ((*[0] * (len(shape) - len(side)), *side) for side in (before, after))
        outside = getattr(self.trt.SampleMode, _SAMPLE_MODES[mode])
        size = tuple(map(sum, zip(before, shape, after)))
        return self.add("slice", x, tuple(-n for n in before), size, (1,) * len(shape), mode=outside)

    def cast(self, x: Node, dtype: torch.dtype) -> Node:
        """Casts `x`, and makes `dtype` the dtype of the layers that are added next."""
        if dtype == self.dtype:
            return x
        self.dtype = dtype
        return self.add("cast", x, self.builder.dtype(dtype))
