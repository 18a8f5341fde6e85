"""The triage support of every kind of case. It is apart from kinds.py, since reading a case must not need pydantic."""

from typing import Any

from layerlab.cases.interface import Case
from layerlab.cases.layers import remedies as layer_remedies
from layerlab.cases.layers import repro as layer_repro
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.onnx import repro as onnx_repro
from layerlab.cases.onnx.case import OnnxCase
from layerlab.cases.script import remedies as script_remedies
from layerlab.cases.script import repro as script_repro
from layerlab.cases.script.case import ScriptCase
from layerlab.cases.variants import TriageSupport

SUPPORT: dict[type[Case], TriageSupport[Any]] = {
    LayerCase: TriageSupport(layer_remedies.variants, layer_remedies.remedies, layer_repro.repro),
    OnnxCase: TriageSupport(layer_remedies.variants, layer_remedies.remedies, onnx_repro.repro),
    ScriptCase: TriageSupport(script_remedies.variants, script_remedies.remedies, script_repro.repro),
}


def support_for(case: Case) -> TriageSupport[Any]:
    return SUPPORT[type(case)]
