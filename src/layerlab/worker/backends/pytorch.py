"""Runs a case as a torch program would."""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace
from typing import Any

import torch

from ..checking import dropout_masks
from ..checking.reference import Observed
from ..checking.rounding import autocast_unit
from ..device import Device
from ..operators import calling, random_draws, references, resolving, validity
from ..ops import OPS
from ..ops.base import Op, Tensors
from ..process.failures import InvalidCall, WrongShape, require_dtype, require_shape
from ..process.progress import Progress
from ..protocol import IS_NONE, OPERATOR, Job, LayerSpec
from .base import Backend
from .rewriting import rewritten

Outputs = list[tuple[torch.Tensor, ...]]  # by layer


class TorchBackend(Backend):
    def __init__(self, job: Job, device: Device) -> None:
        super().__init__(resolving.resolved(job, device.kind), device)
        self.functions = [
            _op(layer).make(tensors, **layer["args"]) for layer, tensors in zip(self.layers, self.tensors)
        ]
        self.operators = [index for index, layer in enumerate(self.layers) if layer["family"] == OPERATOR]
        self.overwritten = [
            (self.tensors[index][name], self.tensors[index][name].detach().clone())
            for index in self.operators
            for name in self.layers[index]["args"]["written"]
        ]
        self.input = self.tensors[0][self.layers[0]["input"]]
        self.leaves = [tensor for tensors in self.tensors for tensor in tensors.values() if tensor.requires_grad]
        self.incoming: dict[tuple[int, int], torch.Tensor] = {}  # grad_outputs, by layer and output index
        self.graph: torch.cuda.CUDAGraph | None = None
        self.rewrites: dict[int, str] = {}

    def first_call(self, progress: Progress) -> list[Observed]:
        observed = self._first_eager_call(progress)
        return self._first_replay(progress) if self.settings["cuda_graph"] else observed

    def call(self) -> object:
        return self.graph.replay() if self.graph else self.call_without_graph()

    def call_without_graph(self) -> object:
        self._forget_history()
        outputs = self._forward()
        return self._backward(outputs, self.leaves) if self.incoming else outputs

    def observe_again(self) -> list[Observed]:
        if self.graph:  # an eager call need not give the bits of a replay
            return []
        self.restore()
        before, outputs = self._snapshot(), self._forward()
        return self._observed(before, outputs, self._all_gradients(outputs) if self.incoming else {})

    def restore(self) -> None:
        self._forget_history()
        for tensor, original in self.overwritten:
            tensor.copy_(original)

    def vet(self) -> None:
        for index in self.operators:
            layer, tensors = self.layers[index], self.tensors[index]
            if index:
                shape = self.layers[index - 1]["outputs"]["output"]
                tensors = {**tensors, layer["input"]: torch.empty(shape, dtype=self.input.dtype, device="meta")}
            validity.require_acceptable(layer["args"], tensors)

    def add_dropout_masks(self, observed: list[Observed]) -> None:
        if not self._shows_its_dropout():
            return
        (layer,), (tensors,), (seen,) = self.layers, self.tensors, observed

        def redraw(t: Tensors, **changed: Any) -> torch.Tensor:
            function = _op(layer).make(t := dict(t), **layer["args"] | changed)
            function = rewritten(function, layer, t, self.rewrites[0]) if self.rewrites else function
            torch.manual_seed(self.settings["seed"])
            with self._autocast():
                result = function(t[layer["input"]])
            return result[0] if isinstance(result, tuple) else result

        output, room = seen.outputs["output"], self.device.memory()
        seen.tensors |= dropout_masks.recovered(layer["family"], tensors, output, redraw, room, **layer["args"])

    def _shows_its_dropout(self) -> bool:
        is_plain = len(self.layers) == 1 and not self.settings.get("compile") and not self.settings["cuda_graph"]
        return is_plain and not self.operators and dropout_masks.has_dropout(self.layers[0]["args"])

    def rewrite(self, index: int, lines: str) -> None:
        self.rewrites[index] = lines
        self.functions[index] = rewritten(self.functions[index], self.layers[index], self.tensors[index], lines)

    def _forget_history(self) -> None:
        """A tensor that was overwritten from one with a gradient is now a part of that call's graph."""
        for tensor, _ in self.overwritten if self.incoming else ():
            tensor.detach_()

    def _first_eager_call(self, progress: Progress) -> list[Observed]:
        before = self._snapshot()
        self.poison([math.prod(shape) for layer in self.layers for shape in layer["outputs"].values()], self.input)
        progress.resolved(resolving.report(self.layers))
        if self.operators and self.device.is_gpu and self.operators[0] == 0:
            validity.require_valid_indices(self.layers[0]["args"], self.tensors[0])
        if self._shows_its_dropout():
            torch.manual_seed(self.settings["seed"])  # which also resets the generator of cuDNN's RNNs
        with progress.first_call("forward"), self.poisoning_scratch():
            outputs = self._watched_forward() if self.operators else self._forward()
        self._learn_outputs(outputs, progress)
        for index, (layer, made) in enumerate(zip(self.layers, outputs)):
            flowing = outputs[index - 1][0] if index else self.input
            for (name, shape), output in zip(layer["outputs"].items(), made):
                if output is None:
                    raise WrongShape(f"{layer['op']}'s {name} {IS_NONE} of shape {list(shape)}")
                require_shape(f"{layer['op']}'s {name}", output.shape, shape)
                if (
                    not name.startswith("new_") and index not in self.operators
                ):  # running statistics are updated in place
                    require_dtype(layer["op"], name, output.dtype, self._right_dtypes(index, flowing.dtype), index)
        if self.settings["pass"] == "forward":
            return self._observed(before, outputs, {})
        self._make_incoming(outputs)
        self.poison([leaf.numel() for leaf in self.leaves], self.input)
        with progress.first_call("backward"), self.poisoning_scratch():
            gradients = self._all_gradients(outputs)
        return self._observed(before, outputs, gradients)

    def _watched_forward(self) -> Outputs:
        """The first forward pass of a case with operators. It notes which are random, and which reject their keys."""
        flowing, outputs = self.input, []
        with self._autocast():
            for index, (layer, function) in enumerate(zip(self.layers, self.functions)):
                state = random_draws.state(self.device.kind)
                try:
                    result = function(flowing)
                except Exception as error:
                    if index in self.operators:
                        validity.raise_if_invalid(
                            error, layer["args"], {**self.tensors[index], layer["input"]: flowing}
                        )
                    raise
                self.random |= {index} if state != random_draws.state(self.device.kind) else set()
                outputs.append(result if isinstance(result, tuple) else (result,))
                flowing = outputs[-1][0] if outputs[-1] else flowing
        return outputs

    def _learn_outputs(self, outputs: Outputs, progress: Progress) -> None:
        """Fills in the operators' outputs and the gradients that flow into them, which only a call shows."""
        for index in self.operators:
            layer, is_last = self.layers[index], index == len(self.layers) - 1
            made = dict(zip(calling.output_names(len(outputs[index]), layer["args"]["unreturned"]), outputs[index]))
            layer["outputs"] = {name: tuple(output.shape) for name, output in made.items()}
            attributes = {**layer["args"]["grad_output"], "requires_grad": False}
            layer["gradients"] = {
                name: resolving.tensor_spec("grad_output", tuple(output.shape), attributes, self.settings)
                for name, output in made.items()
                if self.settings["pass"] == "backward" and output.requires_grad and (is_last or name != "output")
            }
        progress.resolved(resolving.report(self.layers))

    def _make_incoming(self, outputs: Outputs) -> None:
        self.incoming = {
            (index, place): self.incoming_gradient(index, name, output)
            for index, layer in enumerate(self.layers)
            for place, (name, output) in enumerate(zip(layer["outputs"], outputs[index]))
            if name in layer["gradients"] and output.requires_grad
        }
        if not self.incoming:
            raise InvalidCall("pass=backward needs an output that has a gradient, and there is none")

    def _right_dtypes(self, index: int, given: torch.dtype) -> list[torch.dtype]:
        """Returns the output dtypes allowed for a layer with this input dtype. Releases autocast different ops."""
        family, autocast = self.layers[index]["family"], self.settings["autocast"]
        right = [given]
        if family == "rms_norm" and "weight" in self.tensors[index]:  # some releases promote to the weight's dtype
            right.append(self.tensors[index]["weight"].dtype)
        if autocast != "off":
            dtypes = [given, *(tensor.dtype for tensor in self.tensors[index].values() if tensor.is_floating_point())]
            right += [torch.float64] if torch.float64 in dtypes else [getattr(torch, autocast), torch.float32]
            if family == "rnn" and self.device.is_gpu:  # autocast runs cuDNN RNNs in float16, whatever its dtype
                right.append(torch.float16)
        return right

    def _first_replay(self, progress: Progress) -> list[Observed]:
        """Captures a CUDA graph and replays it once, so that the check sees the graph's results."""
        progress.enter("build")
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            self.call_without_graph()  # warm up: a stream's handles and workspaces cannot be created during capture
        self.device.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            outputs = self._forward()
            gradients = self._all_gradients(outputs) if self.incoming else {}
        self.restore()
        before = self._snapshot()
        progress.enter(self.settings["pass"])
        self.graph.replay()
        return self._observed(before, outputs, gradients)

    def _forward(self) -> Outputs:
        flowing, outputs = self.input, []
        with self._autocast():
            for function in self.functions:
                result = function(flowing)
                outputs.append(result if isinstance(result, tuple) else (result,))
                flowing = outputs[-1][0] if outputs[-1] else flowing
        return outputs

    def _autocast(self) -> Any:
        if self.settings["autocast"] == "off":
            return contextlib.nullcontext()
        dtype = getattr(torch, self.settings["autocast"])
        return torch.autocast(self.device.kind, dtype, cache_enabled=not self.settings["cuda_graph"])

    def _backward(self, outputs: Outputs, wanted: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        ends = [outputs[index][place] for index, place in self.incoming]
        return torch.autograd.grad(ends, wanted, list(self.incoming.values()), allow_unused=bool(self.operators))

    def _all_gradients(self, outputs: Outputs) -> dict[int, torch.Tensor]:
        """Returns the gradients of the leaves and of the activations between layers, keyed by the tensor's id()."""
        wanted = self.leaves + [layer[0] for layer in outputs[:-1] if layer[0].requires_grad]
        found = self._backward(outputs, wanted)
        return {id(x): torch.zeros_like(x) if gradient is None else gradient for x, gradient in zip(wanted, found)}

    def _snapshot(self) -> list[Tensors]:
        """Returns copies of the tensors that a call updates in place."""
        return [
            {
                name: tensor.detach().clone()
                for name, tensor in tensors.items()
                if f"new_{name}" in layer["outputs"] or name in layer["args"].get("written", ())
            }
            for layer, tensors in zip(self.layers, self.tensors)
        ]

    def _observed(self, before: list[Tensors], outputs: Outputs, gradients: dict[int, Any]) -> list[Observed]:
        observed = []
        for index, layer in enumerate(self.layers):
            given = {layer["input"]: outputs[index - 1][0] if index else self.input, **self.tensors[index]}
            made = dict(zip(layer["outputs"], outputs[index]))
            incoming = {
                name: self.incoming.get((index, place), gradients.get(id(output)))
                for place, (name, output) in enumerate(made.items())
            }
            is_overwritten = bool(layer["args"].get("written"))
            observed.append(
                Observed(
                    _op(layer),
                    layer["args"],
                    {**{name: tensor.detach() for name, tensor in given.items()}, **before[index]},
                    {
                        n: t.detach().clone() if is_overwritten or n.startswith("new_") else t.detach()
                        for n, t in made.items()
                    },
                    {name: gradient for name, gradient in incoming.items() if gradient is not None},
                    {name: gradients[id(tensor)] for name, tensor in given.items() if id(tensor) in gradients},
                )
            )
        return observed

    def for_check(self, observed: list[Observed]) -> list[Observed]:
        """Under autocast, an operator or an RNN may compute in a narrow dtype though its output is float32."""
        unit = autocast_unit(self.settings["autocast"])
        return [
            references.for_check(replace(layer, least_unit=unit), index in self.random)
            if index in self.operators
            else replace(layer, least_unit=unit if self.layers[index]["family"] == "rnn" else 0.0)
            for index, layer in enumerate(observed)
        ]


def _op(layer: LayerSpec) -> Op:
    return references.as_op(layer["args"]["name"]) if layer["family"] == OPERATOR else OPS[layer["family"]]
