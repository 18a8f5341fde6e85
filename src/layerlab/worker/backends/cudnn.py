"""Runs a recurrent layer as a C program would, through the stack's libcudnn. torch only holds the memory."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch

from ..checking.reference import Observed
from ..checking.rounding import HALF_UNITS
from ..device import Device
from ..ops import OPS
from ..ops.base import Tensors
from ..process.progress import Progress
from ..protocol import Job
from .base import Backend
from .cudnn_rnn import Rnn

_SEQUENCES = ("input", "output")


class CudnnBackend(Backend):
    name = "cudnn"

    def __init__(self, job: Job, device: Device) -> None:
        super().__init__(job, device)
        (self.layer,), (self.t,) = self.layers, self.tensors
        self.t = {name: tensor.detach() for name, tensor in self.t.items()}
        self.args = args = self.layer["args"]
        steps, batch = self._time_first(self.t["input"]).shape[:2]
        lengths = args["lengths"] or [steps] * batch
        self.live = (torch.arange(steps)[:, None] < torch.tensor(lengths)).to(device.kind)
        self.rnn = Rnn(args, self.t, self.layer["outputs"], steps, lengths, self.settings["seed"])

        self.given = self._for_cudnn({name: self.t[name] for name in ("input", "h_0", "c_0") if name in self.t})
        blank = {name: self.t["input"].new_empty(shape) for name, shape in self.layer["outputs"].items()}
        self.incoming = {name: self.incoming_gradient(0, name, blank[name]) for name in self.layer["gradients"]}
        self.incoming_for_cudnn = self._for_cudnn(self.incoming)
        self.shapes = {name: tensor.shape for name, tensor in self._for_cudnn(blank).items()}

    def first_call(self, progress: Progress) -> list[Observed]:
        if self.args["algorithm"] == "persist_dynamic":
            with progress.first_call("build"):
                self.rnn.build()
        outputs, gradients = self._buffers()
        for name, buffer in {**outputs, **gradients}.items():
            if name != "weights":
                buffer.fill_(math.nan)  # so that an unwritten element shows
        with progress.first_call("forward"):
            spaces = self.rnn.spaces()
            self.rnn.forward(self.given, outputs, spaces)
        if gradients:
            with progress.first_call("backward"):
                self.rnn.backward(self.given, outputs, self.incoming_for_cudnn, gradients, spaces)
            gradients = {**self._by_parameter(gradients.pop("weights")), **self._from_cudnn(gradients)}

        math_type = self.args["math_type"]
        op = replace(OPS["rnn"], tf32_switches=() if math_type == "fma" else ("tf32",))
        narrowed = math_type == "allow_conversion" and self.t["input"].dtype == torch.float32
        observed = Observed(op, self.args, self.t, self._from_cudnn(outputs), self.incoming, gradients)
        return [replace(observed, least_unit=HALF_UNITS[torch.float16] * narrowed)]

    def call(self) -> object:
        (outputs, gradients), spaces = self._buffers(), self.rnn.spaces()
        self.rnn.forward(self.given, outputs, spaces)
        if gradients:
            self.rnn.backward(self.given, outputs, self.incoming_for_cudnn, gradients, spaces)
        return outputs, gradients

    def _buffers(self) -> tuple[Tensors, Tensors]:
        outputs = {name: self.t["input"].new_empty(shape) for name, shape in self.shapes.items()}
        if not self.incoming:
            return outputs, {}
        gradients = {name: torch.empty_like(tensor) for name, tensor in self.given.items()}
        return outputs, {**gradients, "weights": torch.zeros_like(self.rnn.weights)}

    def _by_parameter(self, space: torch.Tensor) -> Tensors:
        places = list(self.rnn.places(self.t, space))
        gradients = {
            name: torch.full_like(self.t[name], math.nan) for name in dict.fromkeys(place[0] for place in places)
        }
        for name, rows, place in places:
            gradients[name][rows] = place
        return gradients

    def _time_first(self, x: torch.Tensor) -> torch.Tensor:
        """Converts from the case's dimension order to time-first, or back: it is the same transpose."""
        return x.transpose(0, 1) if self.args["batch_first"] else x

    def _for_cudnn(self, tensors: Tensors) -> Tensors:
        def laid_out(x: torch.Tensor) -> torch.Tensor:
            layout = self.args["sequence_layout"]
            return x[self.live] if layout == "packed" else x.transpose(0, 1) if layout == "batch_major" else x

        return {n: (laid_out(self._time_first(x)) if n in _SEQUENCES else x).contiguous() for n, x in tensors.items()}

    def _from_cudnn(self, tensors: Tensors) -> Tensors:
        def restored(x: torch.Tensor) -> Any:
            layout = self.args["sequence_layout"]
            if layout == "packed":
                return x.new_zeros(*self.live.shape, x.shape[-1]).index_put_((self.live,), x)
            return x.transpose(0, 1) if layout == "batch_major" else x

        return {name: self._time_first(restored(x)) if name in _SEQUENCES else x for name, x in tensors.items()}
