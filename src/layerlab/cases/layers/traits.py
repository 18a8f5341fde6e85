"""What is left of a case when its sizes are ignored. Two shrunk cases with the same traits likely show one bug."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from layerlab.cases.layers.layer import Layer
from layerlab.cases.settings import SETTINGS

NOT_FINITE = "values that are not finite"
_IGNORED_SETTINGS = ("seed", "device", "threads", "compute_capability", "workspace")
_KINDS_OF_DTYPE = {"b?float16": "half", "complex.*": "complex", "u?int.*": "integer"}


def stem(layer: Layer) -> str:
    """The op's name without what its variants add: the rank, the overload, in place and foreach."""
    if not layer.is_operator:
        return layer.op.family
    name = layer.op.name.removeprefix("aten.").partition(".")[0]
    return re.sub(r"^_foreach_|^special_|^linalg_|_?[123]d|_with_indices|_copy$|_ex$", "", name).strip("_")


def traits(layers: Sequence[Layer], settings: dict[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        if key not in _IGNORED_SETTINGS:
            yield f"{key}={_coarse(SETTINGS[key].kind.write(value))}"
    if settings.get("autocast", "off") != "off":  # the kernels are those of the narrow dtype
        yield "dtype=half"
    for layer in layers:
        yield stem(layer)
        for key, text in layer.written().items():
            if trait := _of_key(layer, key, text):
                yield trait


def _of_key(layer: Layer, key: str, text: str) -> str | None:
    attribute = key.rpartition(".")[2] if "." in key and not key.startswith("arg.") else None
    if attribute in ("mean", "std", "range", "file"):
        return NOT_FINITE if text.lstrip("-") in ("inf", "nan") else "other values"
    if attribute:
        return "a view" if attribute in ("strides", "offset") else f"{attribute}={_coarse(text)}"
    if re.fullmatch(r"(\d+x)*0(x\d+)+|(\d+x)+0", text) and (layer.is_operator or key == layer.op.input):
        return "an empty tensor"
    if re.match("[a-z]", text):
        return f"{key}={_coarse(text.partition(':')[0])}"
    return None if layer.is_operator or layer.op.params[key].required else key


def _coarse(text: str) -> str:
    return next((kind for pattern, kind in _KINDS_OF_DTYPE.items() if re.fullmatch(pattern, text)), text)
