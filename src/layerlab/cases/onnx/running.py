"""Runs a model in the lab's own ONNX Runtime, to learn the values inside it. A crash there must not end the lab."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from layerlab.util import extras
from layerlab.worker.protocol import needed_by

Arrays = dict[str, Any]
_RUN = """
import sys, numpy, onnxruntime as ort
ort.set_seed(0)
options = ort.SessionOptions()
options.graph_optimization_level, options.log_severity_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL, 4
options.add_session_config_entry("session.model_external_initializers_file_folder_path", sys.argv[1])
with open("model.onnx", "rb") as file:
    session = ort.InferenceSession(file.read(), options, providers=["CPUExecutionProvider"])
numpy.savez("out.npz", *session.run(None, dict(zip(sys.argv[2:], numpy.load("in.npz").values()))))
"""


class CannotRun(Exception):
    pass


def values_in(model: Any, folder: Path, inputs: Mapping[str, Any], names: Sequence[str], timeout: float) -> Arrays:
    """Returns the named values. `folder` holds the model's weight files."""
    extras.require("onnxruntime", "running a model to learn the sizes and values inside it")
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    needed, nodes = set(names), []
    for node in reversed(model.graph.node):  # a node that leads to none of the names may be one that cannot run
        if needed.intersection(node.output):
            needed.update(needed_by(node))
            nodes.append(node)
    del exposed.graph.output[:], exposed.graph.node[:]
    exposed.graph.node.extend(reversed(nodes))
    exposed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "model.onnx").write_bytes(exposed.SerializeToString())
        np.savez(Path(scratch, "in.npz"), *inputs.values())
        command = [sys.executable, "-c", _RUN, str(folder.absolute()), *inputs]
        try:
            done = subprocess.run(command, cwd=scratch, capture_output=True, errors="replace", timeout=timeout)
        except subprocess.TimeoutExpired:
            raise CannotRun(f"it was still running after {timeout:.0f} s") from None
        if done.returncode:
            raise CannotRun((done.stderr.strip().splitlines() or ["it crashed"])[-1].rpartition(" : ")[2][:300])
        try:
            with np.load(Path(scratch, "out.npz")) as found:
                return dict(zip(names, found.values(), strict=True))
        except ValueError:
            raise CannotRun("a value is not a tensor of numbers") from None


def types_in(model: Any, folder: Path, inputs: Mapping[str, Any], names: Sequence[str], timeout: float) -> Arrays:
    """Like `values_in`, but returns only each value's type. So the values need not all be in memory at once."""
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    for name, value in {"flat": [-1], "nothing": []}.items():
        probed.graph.initializer.append(numpy_helper.from_array(np.array(value, np.int64), f"layerlab {name}"))
    for name in names:
        probed.graph.node.append(helper.make_node("Shape", [name], [f"{name} shape"]))
        probed.graph.node.append(helper.make_node("Reshape", [name, "layerlab flat"], [f"{name} flat"]))
        probed.graph.node.append(helper.make_node("Gather", [f"{name} flat", "layerlab nothing"], [f"{name} dtype"]))
    found = values_in(probed, folder, inputs, [f"{n} {what}" for n in names for what in ("shape", "dtype")], timeout)
    dtypes = {name: helper.np_dtype_to_tensor_dtype(found[f"{name} dtype"].dtype) for name in names}
    return {name: helper.make_tensor_type_proto(dtypes[name], found[f"{name} shape"].tolist()) for name in names}
