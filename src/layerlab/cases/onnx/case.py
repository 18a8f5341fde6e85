"""A whole ONNX model as a case. It is written and run like one layer, but its bug report includes the model files."""

from dataclasses import dataclass
from pathlib import Path

from layerlab.cases.interface import Bundled
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.onnx.model_file import weight_files
from layerlab.worker.protocol import LayerSpec

MODEL_FOLDER = "model"  # within a bundle


@dataclass(frozen=True, eq=False)
class OnnxCase(LayerCase):
    @property
    def bundled(self) -> Bundled:
        (spec,) = self.job["layers"]
        model = Path(spec["args"]["path"])
        name = f"{MODEL_FOLDER}/{model.name}"
        moved: LayerSpec = {**spec, "args": spec["args"] | {"path": name}}
        return Bundled(
            f"onnx path={name}",
            {**self.job, "layers": [moved]},
            {f"{MODEL_FOLDER}/{file}": model.parent / file for file in (model.name, *weight_files(model))},
            dict.fromkeys([str(model), self.layers[0].written()["path"]], name),
        )
