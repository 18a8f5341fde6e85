"""Builds a case into a TensorRT engine, and then, as a phase of its own, runs it."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch

from .. import libraries
from ..checking import chains
from ..checking.model_reference import check_model
from ..checking.reference import Observed
from ..checking.rounding import HALF_UNITS
from ..checking.verdict import Verdict
from ..ops import OPS, TENSORRT
from ..ops.base import Tensors
from ..process.failures import NotRun, require_dtype, require_shape
from ..process.progress import Progress
from .base import Backend
from .trt_builder import Builder, Log, capability_name, torch_dtype
from .trt_network import Network

# A float16 tactic may also accumulate in float16, which loses about three more bits.
FLOAT16_UNIT = 8 * HALF_UNITS[torch.float16]


class TensorRtBackend(Backend):
    name = "tensorrt"
    may_use_cudnn = False
    fuses_attention = False  # TensorRT does not always fuse it

    def first_call(self, progress: Progress) -> list[Observed]:
        self.trt = libraries.tensorrt()
        self.log = Log(self.trt)
        progress.enter("build")
        progress.built(passed=False)
        builder = Builder(self.settings, self.device.capability, self.log)
        inputs = self._define(builder)
        plan = builder.build(progress)

        self.stream = self.device.use_own_stream()  # on the default stream, TensorRT synchronizes at each call
        with progress.first_call("forward"):
            self.engine = self.load(plan)
            self.context = self.engine.create_execution_context()
            if self.context is None:
                raise self.log.failure("TensorRT could not make an execution context")
            outputs = self._bind(inputs)
            self.call()
        scratch = getattr(self.engine, "device_memory_size_v2", None)
        self.held_memory = sum(x.numel() * x.element_size() for x in outputs.values()) + (
            self.engine.device_memory_size if scratch is None else scratch
        )
        self.outputs = {name: x.clone() for name, x in outputs.items()}
        return [] if self.layers[0]["family"] == "onnx" else [self._observed(self.outputs)]

    def check(self, observed: list[Observed], is_fused: bool) -> Verdict:
        if observed:
            return super().check(observed, is_fused)
        return check_model(self.layers[0]["args"], self.tensors[0], self.outputs, "tensorrt")

    def call(self) -> object:
        if not self.context.execute_async_v3(self.stream):
            raise self.log.failure("TensorRT could not run the engine")
        return None

    def load(self, plan: Any) -> Any:
        capability, wanted = self.device.capability, self.settings["compute_capability"]
        if capability is None:
            raise NotRun("built, but not run: that takes a GPU")
        if wanted not in (None, capability):
            raise NotRun(f"built, but not run: it is for compute capability {wanted}, and this GPU has {capability}")
        self.runtime = self.trt.Runtime(self.log.logger)
        engine = self.runtime.deserialize_cuda_engine(plan)
        if engine is not None:
            return engine
        supported = getattr(self.trt, "ComputeCapability", None)
        if supported and not hasattr(supported, capability_name(capability)):
            raise NotRun(f"built, but not run: TensorRT-RTX does not support GPUs of compute capability {capability}")
        raise self.log.failure("TensorRT could not load the engine")

    def _define(self, builder: Builder) -> Tensors:
        """Adds the case's layers or ONNX model to the network, and returns the input tensors by name."""
        first = self.layers[0]
        if first["family"] == "onnx":
            builder.parse(first["args"]["path"], self.tensors[0])
            return self.tensors[0]
        self.network = network = Network(builder, getattr(torch, self.settings["dtype"]))
        x = network.input(self.tensors[0][first["input"]])
        for layer, tensors in zip(self.layers, self.tensors):
            x = TENSORRT[layer["family"]](network, x, tensors, layer["outputs"]["output"], **layer["args"])
            require_shape(f"{layer['op']}'s output", network.shape(x), layer["outputs"]["output"])
        network.output(x)
        return network.inputs

    def _bind(self, inputs: Tensors) -> Tensors:
        """Binds a tensor to each of the engine's inputs and outputs, and returns the output tensors."""
        engine, context = self.engine, self.context
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        dtypes = {name: torch_dtype(engine.get_tensor_dtype(name)) for name in names}
        places = {
            name: "cpu" if engine.get_tensor_location(name) == self.trt.TensorLocation.HOST else self.device.kind
            for name in names
        }
        self.bound: Tensors = {}
        for name in filter(inputs.__contains__, names):
            self.bound[name] = inputs[name].to(places[name], dtypes[name]).contiguous()
            context.set_input_shape(name, tuple(inputs[name].shape))
            context.set_tensor_address(name, self.bound[name].data_ptr())
        outputs = {}
        for name in [name for name in names if name not in inputs]:
            shape = tuple(context.get_tensor_shape(name))
            if -1 in shape:
                raise NotRun(f"built, but not run: the size of the output '{name}' depends on the data")
            unwritten = math.nan if dtypes[name].is_floating_point else 0
            self.bound[name] = outputs[name] = torch.full(shape, unwritten, dtype=dtypes[name], device=places[name])
            context.set_tensor_address(name, outputs[name].data_ptr())
        return outputs

    def _observed(self, outputs: Tensors) -> Observed:
        require_dtype("the engine", "output", outputs["output"].dtype, [getattr(torch, self.settings["dtype"])])
        layers = [Observed(OPS[spec["family"]], spec["args"], t, outputs) for spec, t in zip(self.layers, self.tensors)]
        whole = chains.joined(self.layers, layers, self.device.tile_elements()) if layers[1:] else layers[0]
        op = replace(whole.op, tf32_switches=("tf32",) if whole.op.tf32_switches else ())  # one serves all its layers
        return replace(whole, op=op, least_unit=FLOAT16_UNIT if self.settings["dtype"] == "float16" else 0.0)
