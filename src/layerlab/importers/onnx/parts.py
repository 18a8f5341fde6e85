"""Cuts parts out of an ONNX model. Where a part is cut off, it is fed the values of a real run."""

import contextlib
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from layerlab.cases.interface import Case
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.onnx import running
from layerlab.cases.onnx.case import MODEL_FOLDER, OnnxCase
from layerlab.cases.onnx.inputs import arrays, read_inputs
from layerlab.cases.onnx.model_file import read_model
from layerlab.cases.onnx.node import Inexpressible
from layerlab.cases.recorded.writing import case_of
from layerlab.cases.values import escaped
from layerlab.importers.onnx.nodes import is_taken, read_node
from layerlab.importers.onnx.to_suite import followed
from layerlab.worker.protocol import needed_by

RUN_SECONDS = 120
_REPLACED = ("shapes", "input.file", "input.mean", "input.std", "input.range")  # by the file of a part's inputs


class Graph:
    def __init__(self, case: Case, origin: "Graph | None" = None) -> None:
        """`origin` is the graph that this one is a part of."""
        assert isinstance(case, OnnxCase)
        self.case, self.model = case, onnx.load(case.model_path, load_external_data=False)
        self.inputs = arrays(case.job["layers"][0]["tensors"], case.setting("seed"))
        self.nodes = [node for node in self.model.graph.node if node.op_type != "Constant"]
        self.values: Any = origin.values if origin else self._followed()
        self._known: running.Arrays = dict(self.inputs)

    def part(self, kept: Sequence[int], path: Path) -> OnnxCase | None:
        """Writes a model of these nodes, with its inputs beside it. None if the values at the cut cannot be had."""
        graph, nodes = self.model.graph, [self.nodes[number] for number in kept]
        made, read = {name for node in nodes for name in node.output}, _read_by(nodes)
        needed = [name for name in read if name not in made]
        constants = [node for node in graph.node if node.op_type == "Constant" and node.output[0] in needed]
        weights = [tensor for tensor in graph.initializer if tensor.name in needed]
        at_hand = {*(tensor.name for tensor in weights), *(node.output[0] for node in constants)}
        if (fed := self._values([name for name in needed if name not in at_hand])) is None:
            return None
        fixed = [name for name in fed if name in self.values.fixed]
        for name in fixed[len(fixed) == len(fed) :]:  # a case needs one input
            weights.append(numpy_helper.from_array(fed.pop(name), name))
        declared = {port.name: port for port in graph.input}
        inputs = [declared.get(name) or _port(name, value) for name, value in fed.items()]
        outside = {*_read_by([n for n in self.nodes if n.output[0] not in made]), *(port.name for port in graph.output)}
        ends = [name for node in nodes for name in node.output if name and (name in outside or name not in read)]
        part = helper.make_graph([*constants, *nodes], "part", inputs, list(map(self._output, ends)), weights)
        model = helper.make_model(part, opset_imports=self.model.opset_import, functions=self.model.functions)
        model.ir_version = max(4, self.model.ir_version)  # before 4, every weight had to be an input too
        onnx.load_external_data_for_model(model, str(self.case.model_path.parent))
        return self._saved(model, fed, path)

    def move_to(self, bundle: Path) -> OnnxCase:
        """Moves a part's files to their places in a bundle, and returns its case there."""
        model = self.case.model_path
        (inputs,) = (bundle / name for name in self.case.bundled.files if name.endswith(".npz"))
        inputs.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(model.with_suffix(".npz"), inputs)
        shutil.move(model.parent, bundle / MODEL_FOLDER)
        return _at(self.case, bundle / MODEL_FOLDER / model.name, inputs) or self.case

    def describe(self, node: Any) -> str:
        return f"{node.op_type} {node.name or node.output[0]}"

    def as_layer(self) -> LayerCase | None:
        """The layer or operator that the graph's only node is, as torch would run it."""
        with contextlib.suppress(Inexpressible):
            return case_of(*read_node(self.nodes[0], self.values)[0]) if is_taken(self.nodes[0]) else None
        return None

    def _followed(self) -> Any:
        sizes, path = {name: value.shape for name, value in self.inputs.items()}, self.case.model_path
        values = followed(self.model, sizes, path)
        names = [name for node in self.nodes for name in node.output if name]
        with contextlib.suppress(running.CannotRun):
            if not all(map(values.knows, names)):
                seen = running.types_in(self.model, path.parent, self.inputs, names, RUN_SECONDS)
                return followed(self.model, sizes, path, seen)
        return values

    def _values(self, names: list[str]) -> running.Arrays | None:
        """Returns these values from a real run. If the model cannot run that far, ones may still show the bug."""
        self._known |= {name: self.values.constants[name] for name in names if name in self.values.constants}
        if missing := [name for name in names if name not in self._known]:
            folder = self.case.model_path.parent
            try:
                self._known |= running.values_in(self.model, folder, self.inputs, missing, RUN_SECONDS)
            except running.CannotRun:
                if not all(self.values.knows(name) and self.values.dtype(name) in np.sctypeDict for name in missing):
                    return None
                self._known |= {name: np.ones(self.values.shape(name), self.values.dtype(name)) for name in missing}
        return {name: self._known[name] for name in names}

    def _output(self, name: str) -> Any:
        kind = self.values.types[name].tensor_type.elem_type if name in self.values.types else 0
        return helper.make_tensor_value_info(name, kind or onnx.TensorProto.FLOAT, None)

    def _saved(self, model: Any, inputs: running.Arrays, path: Path) -> OnnxCase | None:
        path.parent.mkdir(parents=True, exist_ok=True)
        is_large = sum(tensor.ByteSize() for tensor in model.graph.initializer) > 2**30
        onnx.save(model, path, save_as_external_data=is_large, location=f"{path.name}.data")
        with zipfile.ZipFile(path.with_suffix(".npz"), "w") as archive:  # numpy.savez cannot take every name
            for name, value in inputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, np.asarray(value))
        return _at(self.case, path, path.with_suffix(".npz"))


def _at(case: OnnxCase, model: Path, inputs: Path) -> OnnxCase | None:
    """The case with another model and other inputs."""
    try:
        keys = {"path": read_model(model), "inputs": read_inputs(escaped(str(inputs)))}
    except ValueError:  # a dtype that no case can feed
        return None
    return case.edited({(0, key): value for key, value in (dict.fromkeys(_REPLACED) | keys).items()})


def _read_by(nodes: Sequence[Any]) -> dict[str, None]:
    return dict.fromkeys(name for node in nodes for name in needed_by(node))


def _port(name: str, value: Any) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
