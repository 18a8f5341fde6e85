"""Configures TensorRT's builder to behave alike on 8.6, 10, 11 and TensorRT-RTX. Flags are looked up by name."""

from __future__ import annotations

import re
import sys
import time
from typing import Any

import torch

from .. import libraries
from ..ops.base import Tensors
from ..process.progress import Progress

MAX_TACTICS = 200
TURING = "7.5"  # by default, TensorRT-RTX builds only for later GPUs

# The builder's verbose log lists the engine's layers in one of two forms.
_TACTICS = re.compile(r"LayerType: (\w+),.*?TacticName: ([^,\n]*)|^Layer\((\w+)\): .*?Tactic: ([\w-]+)", re.MULTILINE)
_DTYPES = {
    "FLOAT": torch.float32,
    "HALF": torch.float16,
    "BF16": torch.bfloat16,
    "INT64": torch.int64,
    "INT32": torch.int32,
    "INT8": torch.int8,
    "UINT8": torch.uint8,
    "BOOL": torch.bool,
}


def torch_dtype(dtype: Any) -> torch.dtype:
    return _DTYPES[dtype.name]


def capability_name(capability: str) -> str:
    return "SM" + capability.replace(".", "")


class Log:
    """Collects TensorRT's errors and tactics. It prints messages at once, so that they survive a crash."""

    def __init__(self, trt: Any) -> None:
        self.errors: list[str] = []
        self.tactics: list[str] = []

        class Logger(trt.ILogger):
            def log(_, severity: Any, message: str) -> None:
                self._take(severity.name, message)

        self.logger = Logger()

    def failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"{what}: {' '.join(dict.fromkeys(self.errors)) or 'TensorRT logged no error'}")

    def _take(self, severity: str, message: str) -> None:
        if severity == "VERBOSE":
            self.tactics += [" ".join(filter(None, found)) for found in _TACTICS.findall(message)]
            return
        print(f"[{severity.lower()}] {message}", file=sys.stderr, flush=True)
        if severity.endswith("ERROR"):
            self.errors.append(" ".join(message.split()))


class Builder:
    def __init__(self, settings: dict[str, Any], capability: str | None, log: Log) -> None:
        """`capability` is the GPU's compute capability, or None without a GPU."""
        self.trt = trt = libraries.tensorrt()
        self.log, self.builder = log, trt.Builder(log.logger)
        flags = trt.NetworkDefinitionCreationFlag
        self.is_strongly_typed = hasattr(flags, "STRONGLY_TYPED")  # from TensorRT 10 on
        self.network = self.builder.create_network(
            1 << int(flags.STRONGLY_TYPED if self.is_strongly_typed else flags.EXPLICIT_BATCH)
        )
        self.config = config = self.builder.create_builder_config()
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        (config.set_flag if settings["tf32"] else config.clear_flag)(trt.BuilderFlag.TF32)
        if settings["workspace"] is not None:
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, settings["workspace"])
        is_rtx = hasattr(config, "set_compute_capability")
        if target := settings["compute_capability"] or (is_rtx and capability == TURING and TURING):
            self._build_for(target)

    def dtype(self, dtype: torch.dtype) -> Any:
        name = next(name for name, known in _DTYPES.items() if known == dtype)
        if not hasattr(self.trt.DataType, name):
            raise NotImplementedError(f"TensorRT {self.trt.__version__} has no {str(dtype).removeprefix('torch.')}")
        if dtype == torch.float16 and not self.is_strongly_typed:
            self.config.set_flag(self.trt.BuilderFlag.FP16)
            self.config.set_flag(self.trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        return getattr(self.trt.DataType, name)

    def parse(self, path: str, inputs: Tensors) -> None:
        """Parses an ONNX model into the network, and fixes its dynamic inputs to the shapes of `inputs`."""
        if hasattr(self.trt, "init_libnvinfer_plugins"):
            self.trt.init_libnvinfer_plugins(self.log.logger, "")
        self.parser = parser = self.trt.OnnxParser(self.network, self.log.logger)  # kept: it owns the weights
        if not parser.parse_from_file(path):
            self.log.errors[:0] = [str(parser.get_error(index)) for index in range(parser.num_errors)]
            raise self.log.failure("TensorRT could not parse the model")
        profile, is_dynamic = self.builder.create_optimization_profile(), False
        for port in map(self.network.get_input, range(self.network.num_inputs)):
            self.dtype(torch_dtype(port.dtype))
            if port.is_shape_tensor:
                profile.set_shape_input(port.name, *[inputs[port.name].flatten().tolist()] * 3)
            elif -1 in tuple(port.shape):
                profile.set_shape(port.name, *[tuple(inputs[port.name].shape)] * 3)
            is_dynamic |= port.is_shape_tensor or -1 in tuple(port.shape)
        if is_dynamic:
            self.config.add_optimization_profile(profile)

    def build(self, progress: Progress) -> Any:
        """Builds and returns the serialized engine, and reports its build time, size and tactics."""
        start = time.perf_counter()
        plan = self.serialize()
        seconds = time.perf_counter() - start
        progress.built(passed=True, seconds=seconds, engine_bytes=plan.nbytes, tactics=self.log.tactics[:MAX_TACTICS])
        return plan

    def serialize(self) -> Any:
        plan = self.builder.build_serialized_network(self.network, self.config)
        if plan is None:
            raise self.log.failure("TensorRT could not build the engine")
        return plan

    def _build_for(self, capability: str) -> None:
        if not hasattr(self.trt.ComputeCapability, capability_name(capability)):
            raise NotImplementedError(f"TensorRT-RTX {self.trt.__version__} has no compute capability {capability}")
        self.config.num_compute_capabilities = 1
        self.config.set_compute_capability(getattr(self.trt.ComputeCapability, capability_name(capability)), 0)
