"""A whole ONNX model as a case. It is written and run like one layer, but its bug report includes the model files."""

from dataclasses import dataclass
from pathlib import Path

from layerlab.cases.interface import Bundled, ShrinkableCase
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.layers.layer import Layer
from layerlab.cases.onnx.model_file import weight_files
from layerlab.cases.values import path_text
from layerlab.worker.protocol import LayerSpec

MODEL_FOLDER = "model"  # within a bundle


@dataclass(frozen=True, eq=False)
class OnnxCase(LayerCase):
    @property
    def model_path(self) -> Path:
        return Path(self.layers[0].given["path"].path)

    @property
    def subject(self) -> str:
        return self.model_path.name

    def origin_of(self, part: int, tensor: str) -> tuple[str, str]:
        """A reduced model has other outputs and still the same bug, so neither op nor tensor identifies it."""
        return "", ""

    def dropped_from(self, original: ShrinkableCase) -> list[str]:
        return [key for key in super().dropped_from(original) if not key.startswith(("shapes=", "inputs=", "input."))]

    @property
    def bundled(self) -> Bundled:
        model, (layer,) = self.model_path, self.layers
        name, given = f"{MODEL_FOLDER}/{model.name}", dict(layer.given)
        files = {f"{MODEL_FOLDER}/{file}": model.parent / file for file in (model.name, *weight_files(model))}
        paths = dict.fromkeys([str(model), layer.written()["path"]], name)
        if inputs := given.get("inputs"):
            given["inputs"] = inputs.bundled()
            for (_, old), (_, new) in zip(inputs.files, given["inputs"].files, strict=True):
                files[str(new.path)] = old.path
                paths |= dict.fromkeys([str(old.path), path_text(old.path)], str(new.path))
        rest = LayerCase((Layer(layer.op, given),), self.settings).bundled
        (spec,) = rest.job["layers"]
        moved: LayerSpec = {**spec, "args": spec["args"] | {"path": name}}
        return Bundled(f"onnx path={name}", {**rest.job, "layers": [moved]}, files | rest.files, paths | rest.paths)
