"""Makes a suite of the layers of an ONNX model."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

from layerlab.cases.onnx.model_file import load_model
from layerlab.cases.onnx.node import Inexpressible, Node, NodeLayer
from layerlab.cases.ops import MODULES
from layerlab.importers.draft import Draft, case_of
from layerlab.importers.onnx.shapes import Values
from layerlab.util.errors import LabError

OLDEST_OPSET = 9
LAYERS: dict[str, Callable[[Node], NodeLayer]] = {
    name: reader for module in MODULES for name, reader in getattr(module, "FROM_ONNX", {}).items()
}


def read_onnx(path: Path, sizes: Mapping[str, tuple[int, ...]]) -> Draft:
    """Imports a model. `sizes` maps the name of a dynamic size to a number, or the name of an input to a shape."""
    model = _load(path)
    values = Values(model, sizes, str(path))
    if values.opset < OLDEST_OPSET:
        raise LabError(f"its opset is {values.opset}; export the model with opset {OLDEST_OPSET} or later", str(path))
    given = "".join(f", {name}={'x'.join(map(str, size))}" for name, size in sizes.items())
    draft = Draft(f"The layers of {path.name}{given}")
    for number, node in enumerate(model.graph.node):
        values.follow(node)
        is_standard = node.domain in ("", "ai.onnx")
        if is_standard and node.op_type in LAYERS:
            _add(draft, node, values, node.name.strip("/") or f"{node.op_type} {number}")
        elif any(attribute.HasField("g") for attribute in node.attribute):
            draft.unseen[f"the subgraphs of {node.op_type}"] += 1
        elif not all(name in values.constants or name in values.weights for name in node.output):
            draft.unseen[node.op_type if is_standard else f"the custom operator {node.domain}.{node.op_type}"] += 1
    return draft


def _load(path: Path) -> Any:
    try:
        model = load_model(path)
    except ValueError as error:
        raise LabError(str(error), str(path)) from None
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _add(draft: Draft, node: Any, values: Values, name: str) -> None:
    try:
        op, own = LAYERS[node.op_type](Node(node, values))
        keys = {"input": values.shape(node.input[0]), "dtype": values.dtype(node.input[0]), **own}
    except KeyError:
        draft.unseen[f"{node.op_type} whose shapes could not be worked out"] += 1
    except Inexpressible as error:
        draft.unseen[f"{node.op_type} {error}"] += 1
    except (IndexError, TypeError, ValueError):
        draft.unseen[f"{node.op_type} with unexpected inputs or attributes"] += 1
    else:
        if (case := case_of(op, keys)) and case.problem:  # valid in ONNX, so not the model's fault
            draft.unseen[f"{node.op_type} that torch does not accept ({case.problem.message})"] += 1
        else:
            draft.add(op, keys, name)
