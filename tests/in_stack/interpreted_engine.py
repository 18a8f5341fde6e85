"""Measures TensorRT jobs without a GPU. The real builder builds each; its real network is then interpreted in torch.

That checks the layers that we give TensorRT, as its headers describe them, and all that we do around an engine.
It does not check TensorRT's kernels.
"""

import ctypes
import json
import math
import sys

import torch
import torch.nn.functional as F

from layerlab.worker import libraries
from layerlab.worker.backends import BACKENDS
from layerlab.worker.backends.tensorrt import TensorRtBackend
from layerlab.worker.backends.trt_builder import torch_dtype
from layerlab.worker.device import Device
from layerlab.worker.measure import measure
from layerlab.worker.process import failures
from layerlab.worker.process.progress import Progress

trt = libraries.tensorrt()
request = json.load(sys.stdin)


def values(weights):
    return torch.tensor(weights).double() if weights.size else None


def dims(mask):
    return [dim for dim in range(8) if mask >> dim & 1]


def padded(x, layer, sign=1, fill=0.0):
    pairs = reversed(list(zip(layer.pre_padding, layer.post_padding, strict=True)))
    return F.pad(x, [sign * amount for pair in pairs for amount in pair], value=fill)


def convolution(layer, x):
    size, groups = tuple(layer.kernel_size_nd), layer.num_groups
    weight = values(layer.kernel).view(layer.num_output_maps, -1, *size)
    function = getattr(F, f"conv{len(size)}d")
    return function(
        padded(x, layer), weight, values(layer.bias), tuple(layer.stride_nd), 0, tuple(layer.dilation_nd), groups
    )


def deconvolution(layer, x):
    size, groups = tuple(layer.kernel_size_nd), layer.num_groups
    weight = values(layer.kernel).view(x.shape[1], -1, *size)
    function = getattr(F, f"conv_transpose{len(size)}d")
    y = function(x, weight, values(layer.bias), tuple(layer.stride_nd), 0, 0, groups, tuple(layer.dilation_nd))
    return padded(y, layer, -1)


def pooling(layer, x):
    window = tuple(layer.window_size_nd), tuple(layer.stride_nd)
    if layer.type == trt.PoolingType.MAX:
        return getattr(F, f"max_pool{x.dim() - 2}d")(padded(x, layer, fill=-math.inf), *window)
    average = getattr(F, f"avg_pool{x.dim() - 2}d")
    share = average(padded(torch.ones_like(x), layer), *window) if layer.average_count_excludes_padding else 1
    return average(padded(x, layer), *window) / share


def normalization(layer, x, scale, bias):
    groups, shape = layer.num_groups, x.shape
    if groups > 1:
        x = x.reshape(len(x), groups, -1)
    variance, mean = torch.var_mean(x, [2] if groups > 1 else dims(layer.axes), unbiased=False, keepdim=True)
    return ((x - mean) / (variance + layer.epsilon).sqrt()).reshape(shape) * scale + bias


def scale(layer, x):
    by_channel = (-1, *[1] * (x.dim() - 1 - layer.channel_axis))
    return x * values(layer.scale).view(by_channel) + values(layer.shift).view(by_channel)


def sliced(layer, x):
    for dim, (start, count, stride) in enumerate(zip(layer.start, layer.shape, layer.stride, strict=True)):
        size, place = x.shape[dim], start + stride * torch.arange(count)
        outside = (place < 0) | (place >= size)
        assert layer.mode.name != "STRICT_BOUNDS" or not outside.any()
        reflected = size - 1 - (size - 1 - place.abs()).abs()
        place = {"WRAP": place % size, "REFLECT": reflected}.get(layer.mode.name, place.clamp(0, size - 1))
        x = x.index_select(dim, place)
        if layer.mode.name == "FILL":
            x = x.index_fill(dim, outside.nonzero().flatten(), 0)
    return x


def product(layer, left, right):
    left, right = (x.mT if op.name == "TRANSPOSE" else x for x, op in ((left, layer.op0), (right, layer.op1)))
    return left @ right


BINARY = {"SUM": torch.add, "PROD": torch.mul, "DIV": torch.div}
LAYERS = {
    "Convolution": convolution,
    "Deconvolution": deconvolution,
    "Pooling": pooling,
    "Normalization": normalization,
    "Scale": scale,
    "Slice": sliced,
    "MatrixMultiply": product,
    "Constant": lambda layer: values(layer.weights).view(tuple(layer.shape)),
    "Shuffle": lambda layer, x: x.reshape(tuple(layer.reshape_dims)),
    "ElementWise": lambda layer, a, b: BINARY[layer.op.name](a, b),
    "Unary": lambda layer, x: getattr(x, layer.op.name.lower())(),
    "Activation": lambda layer, x: getattr(x, layer.type.name.lower())(),
    "Reduce": lambda layer, x: {"AVG": x.mean}[layer.op.name](dims(layer.axes), keepdim=layer.keep_dims),
    "SoftMax": lambda layer, x: x.softmax(*dims(layer.axes)),
    "Concatenation": lambda layer, *parts: torch.cat(parts, layer.axis),
    "Cast": lambda layer, x: x,
}


def interpret(network, tensors):
    for layer in network:
        kind = next(name for name in LAYERS if name.upper() == layer.type.name.replace("_", ""))
        layer.__class__ = getattr(trt, f"I{kind}Layer")
        given = [tensors[layer.get_input(index).name].double() for index in range(layer.num_inputs)]
        made = layer.get_output(0)
        tensors[made.name] = LAYERS[kind](layer, *given).to(torch_dtype(made.dtype))
        layer.__class__ = trt.ILayer
    return tensors


class Engine:
    """Stands for both an engine and its context."""

    device_memory_size_v2 = 0

    def __init__(self, network):
        self._network, self._shapes, self._addresses = network, {}, {}
        self._inputs = [network.get_input(index) for index in range(network.num_inputs)]
        self._outputs = [network.get_output(index) for index in range(network.num_outputs)]
        self._ports = {port.name: port for port in self._inputs + self._outputs}
        self.num_io_tensors = len(self._ports)

    def create_execution_context(self):
        return self

    def get_tensor_name(self, index):
        return list(self._ports)[index]

    def get_tensor_dtype(self, name):
        return self._ports[name].dtype

    def get_tensor_location(self, name):
        return trt.TensorLocation.DEVICE

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape

    def set_tensor_address(self, name, address):
        self._addresses[name] = address

    def get_tensor_shape(self, name):
        return self._results()[name].shape

    def execute_async_v3(self, stream):
        results = self._results()
        for port in self._outputs:
            memory = self._memory(port.name, results[port.name].shape).copy_(results[port.name])
            memory.view(-1)[-1] += request["damage"] * memory.abs().max()
        return True

    def _results(self):
        return interpret(self._network, {name: self._memory(name, shape) for name, shape in self._shapes.items()})

    def _memory(self, name, shape):
        dtype = torch_dtype(self._ports[name].dtype)
        raw = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(self._addresses[name])
        return torch.frombuffer(raw, dtype=dtype).view(shape)


class Interpreted(TensorRtBackend):
    def _define(self, builder):
        self.builder = builder
        return super()._define(builder)

    def load(self, plan):
        return Engine(self.builder.network)


def outcome(job):
    found, progress = {}, Progress(lambda reply: None, device)
    try:
        measure({"job": job, "check": True, "timer": request["timer"]}, device, progress, found)
    except Exception as error:
        found.update(failures.describe(error, progress.phase))
    return found


for name in dir(Engine):
    assert name.startswith("_") or hasattr(trt.ICudaEngine, name) or hasattr(trt.IExecutionContext, name), name
BACKENDS["tensorrt"] = Interpreted
device = Device("cpu", 1)
print(json.dumps(list(map(outcome, request["jobs"]))))
