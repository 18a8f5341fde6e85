"""Writes a recorded call as the keys of a case."""

import json
import math
from collections import defaultdict
from typing import Any

from layerlab.cases.ops import OPS
from layerlab.cases.recorded.writing import layout_keys, with_shared_layout
from layerlab.cases.settings import SETTINGS
from layerlab.cases.values import FLOAT_DTYPES
from layerlab.worker.described_calls import RecordedCall, TensorForm

# Values vary from run to run, so a case keeps a tensor's mean and std only if they are unusual, and rounds them.
USUAL_STD = (2**-7, 8)
LEAST_MEAN = 2  # a mean is kept if it is at least this large, and at least this many standard deviations


def of_layer(call: RecordedCall, gradient: str | None) -> dict[str, Any]:
    """Returns the case keys of a recorded call. `gradient` is None for a forward call."""
    op, forms = OPS[call["op"]], dict(call["tensors"])
    keys = {op.input: forms[op.input]["shape"], **call["params"], **call["settings"]}
    keys["dtype"] = forms.get("weight", forms[op.input])["dtype"]
    if mask := forms.pop("mask", None):
        keys |= {"mask": mask["kind"], "mask.dtype": mask["dtype"]}
    if gradient:
        keys["pass"] = "backward"
        keys |= {f"{name}.requires_grad": False for name, form in forms.items() if not form["requires_grad"]}
    has_many_weights = op.family == "rnn"  # so only the input's layout is kept
    images = [name for name, form in forms.items() if len(form["shape"]) in (4, 5)]
    for name, form in forms.items():
        keys |= {f"{name}.dtype": form["dtype"]} if form["dtype"] != keys["dtype"] or name != op.input else {}
        keys |= _placement(name, form) if name == op.input or not has_many_weights else {}
        if "mean" in form and op.family not in ("ctc_loss", "relu"):
            keys |= {f"{name}.{key}": value for key, value in rounded(form["mean"], form["std"]).items()}
    if gradient and (form := json.loads(gradient)) and not keys.get("lengths"):
        keys |= _placement("grad_output", form)
        images += ["grad_output"] if len(form["shape"]) in (4, 5) else []
    return with_shared_layout(keys, images) if op.input in images else keys


def of_operator(call: RecordedCall) -> dict[str, Any]:
    forms = call["tensors"]
    dtype = next((form["dtype"] for form in forms.values() if form["dtype"] in FLOAT_DTYPES), "float32")
    keys = {("arg." if name in SETTINGS else "") + name: value for name, value in call["params"].items()}
    keys |= call["settings"] | {"dtype": dtype}
    lists: dict[str, dict[str, TensorForm]] = defaultdict(dict)
    for name, form in forms.items():
        lists[name.partition(".")[0]][name] = form
        keys |= _placement(name, form)
    for parameter, of_parameter in lists.items():
        is_alike = len({form["dtype"] for form in of_parameter.values()}) == 1
        groups = {parameter: list(of_parameter.values())} if is_alike else {n: [f] for n, f in of_parameter.items()}
        for name, alike in groups.items():
            is_told = alike[0]["dtype"] != dtype or name == "mask"  # which is bool unless it is told otherwise
            keys |= {f"{name}.dtype": alike[0]["dtype"]} if is_told else {}
            keys |= {f"{name}.{key}": value for key, value in _values(alike).items()}
    return keys


def _values(forms: list[TensorForm]) -> dict[str, Any]:
    """Returns keys for values like the recorded ones. Indices stay in bounds, and positive values stay positive."""
    read = [form for form in forms if "low" in form]
    if not read or read[0]["dtype"] == "bool":
        return {}
    low, high = min(form["low"] for form in read), max(form["high"] for form in read)
    if "float" not in read[0]["dtype"]:
        if high <= 0:
            return {"range": f"{int(low)}:{int(high) + 1}"}
        end = 2 ** int(math.log2(high + 1))  # rounded down, so that it seldom depends on the data
        return {"range": f"{int(low > 0)}:{end}"}
    if low >= 0:
        end = 4.0 ** math.ceil(math.log(high, 4)) if 1e-30 < high < 1e30 else 1.0
        return {"range": f"{end / 16:g}:{end:g}"}
    return rounded(read[0]["mean"], read[0]["std"]) if math.isfinite(read[0]["mean"]) else {}


def _placement(name: str, form: TensorForm) -> dict[str, Any]:
    return layout_keys(name, form["shape"], form["strides"]) | {f"{name}.offset": form["offset"] or None}


def rounded(mean: float, std: float) -> dict[str, float]:
    if not math.isfinite(mean):
        return {"mean": mean}
    if abs(mean) >= LEAST_MEAN * max(1, std):
        return {"mean": math.copysign(_power(abs(mean), 2), mean), "std": _power(std, 4)}
    return {} if USUAL_STD[0] <= std < USUAL_STD[1] else {"std": _power(std, 4 if std > 1 else 256)}


def _power(value: float, base: int) -> float:
    return float(base) ** round(math.log(value, base)) if value else 0.0
