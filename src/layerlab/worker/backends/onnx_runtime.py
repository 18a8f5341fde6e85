"""Runs a whole ONNX model in ONNX Runtime, on the CPU."""

from __future__ import annotations

import time
from typing import Any

import torch

from ..checking.model_reference import check_model
from ..checking.ort_sessions import ort_session
from ..checking.reference import Observed
from ..checking.verdict import Verdict
from ..process.failures import MissingTool
from ..process.progress import Progress
from .base import Backend


class OnnxRuntimeBackend(Backend):
    name = "onnxruntime"
    may_use_cudnn = shows_memory = False

    def first_call(self, progress: Progress) -> list[Observed]:
        import onnxruntime  # noqa: F401  (so that the import does not count as building)

        args = self.layers[0]["args"]
        self.feeds = {name: tensor.numpy() for name, tensor in self.tensors[0].items()}
        progress.enter("build")
        progress.built(passed=False)
        start = time.perf_counter()
        self.session = ort_session(args["path"], args["optimize"], self.settings["threads"])
        progress.built(passed=True, seconds=time.perf_counter() - start)
        with progress.first_call("forward"):
            found = self.call()
        try:
            self.outputs = {port.name: torch.from_numpy(x) for port, x in zip(self.session.get_outputs(), found)}
        except TypeError:
            raise MissingTool("it ran, but layerlab can check only outputs that are tensors of numbers") from None
        return []

    def call(self) -> Any:
        return self.session.run(None, self.feeds)

    def check(self, observed: list[Observed], is_fused: bool) -> Verdict:
        return check_model(self.layers[0]["args"], self.tensors[0], self.outputs, "onnxruntime")
