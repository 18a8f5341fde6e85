"""Reads the typed keys of layers, and reduces them to the canonical form from which a case's id is computed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from layerlab.cases.interface import Key
from layerlab.cases.layers.backends import all_settings
from layerlab.cases.layers.job import InvalidCase, make_job
from layerlab.cases.layers.layer import Layer, key_of
from layerlab.cases.layers.operator import operator_key
from layerlab.cases.layers.weight_key import spelled_out
from layerlab.cases.ops.base import Op
from layerlab.cases.settings import ATTRIBUTES, SETTINGS
from layerlab.cases.tensor_file import TensorFile, names_a_file
from layerlab.cases.typed import Draft, Mistake, Typed, normal_key, read_pair
from layerlab.cases.values import FLOAT_DTYPES, SHAPE
from layerlab.worker.protocol import shape_argument


def read_layers(drafts: Sequence[Draft], home: Path) -> tuple[list[Layer], dict[str, Any], dict[Key, str | None]]:
    """Returns the layers, the settings, and the place where each key was typed."""
    layers = [Layer(draft.op, {}) for draft in drafts if isinstance(draft.op, Op)]
    settings: dict[str, Any] = {}
    places: dict[Key, str | None] = {}
    for index, (draft, layer) in enumerate(zip(drafts, layers, strict=True)):
        for pair in spelled_out(layer.op, draft.pairs):
            key, value = _read(pair, layer, home)
            if index > 0 and key.startswith(f"{layer.op.input}."):
                raise Mistake(f"{key}: in a chain, only the first layer takes this key", pair.place)
            owner = None if key in SETTINGS else len(drafts) - 1 if key.startswith("grad_output.") else index
            given = settings if owner is None else layers[owner].given
            if repr(given.setdefault(key, value)) != repr(value):
                raise Mistake(f"{key} is given twice, with different values", pair.place)
            places[owner, key] = pair.place
        _take_shapes_from_files(layer)
        if missing := missing_keys(layer, first=index == 0):
            raise Mistake(f"{layer.op.name} needs {' and '.join(missing)}", draft.place)
    dtype = settings.get("dtype", "float32")
    if dtype not in FLOAT_DTYPES and (name := next((layer.op.name for layer in layers if not layer.is_operator), None)):
        remedy = f"For {dtype}, use an operator, such as aten.matmul"
        raise Mistake(f"dtype={dtype}: {name} takes {', '.join(FLOAT_DTYPES)}. {remedy}", places[None, "dtype"])
    return layers, settings, places


def _read(pair: Typed, layer: Layer, home: Path) -> tuple[str, Any]:
    key = normal_key(pair.key)
    if key == "mask" and names_a_file(pair.value):
        key, pair = "mask.file", replace(pair, key="mask.file")
    if key in SETTINGS and layer.is_operator:
        keys = SETTINGS
    elif layer.is_operator:
        owner = key.rpartition(".")[0]
        spellings = (key, *(f"{owner}.{name}" for name in ATTRIBUTES))
        keys = {name: param for name in spellings if (param := operator_key(name))}
    else:
        keys = layer.keys | SETTINGS
    return read_pair(pair, layer.op.name, keys, home)


def _take_shapes_from_files(layer: Layer) -> None:
    for key, value in list(layer.given.items()):
        tensor = key.removesuffix(".file")
        if isinstance(value, TensorFile) and (param := key_of(layer.op, tensor)):
            if layer.is_operator:
                layer.given.setdefault(tensor, shape_argument(value.shape))
            elif param.kind is SHAPE and value.shape and min(value.shape) > 0:
                layer.given.setdefault(tensor, value.shape)


def missing_keys(layer: Layer, first: bool) -> list[str]:
    """Returns the required keys that a layer lacks. Only the first layer of a chain needs an input."""
    required = [name for name, param in layer.op.params.items() if param.required and (first or name != layer.op.input)]
    return [name for name in required if name not in layer.given]


def non_default_settings(layers: Sequence[Layer], given: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings that differ from their defaults and are not implied by the others."""
    settings = {key: value for key, value in given.items() if value != SETTINGS[key].default}
    whole = all_settings(layers, settings)
    for key in list(settings):
        if all_settings(layers, rest := {k: v for k, v in settings.items() if k != key}) == whole:
            settings = rest
    return settings


def without_defaults(layer: Layer) -> Layer:
    keys = layer.keys
    return Layer(layer.op, {key: value for key, value in layer.given.items() if value != keys[key].default})


def shortest_form(layers: Sequence[Layer], settings: dict[str, Any]) -> tuple[Layer, ...]:
    """Drops every key that does not change the job, so that a case has one id. Raises InvalidCase."""
    job = repr(make_job(layers, settings))  # compared as text, in which nan equals nan
    short = [without_defaults(_collapsed(layer)) for layer in layers]
    for index, layer in enumerate(short):
        keys = layer.keys
        for key in [key for key in keys if key in layer.given]:
            if keys[key].implied or (index > 0 and key == layer.op.input):
                trial = short.copy()
                trial[index] = Layer(layer.op, {k: v for k, v in short[index].given.items() if k != key})
                if _job_text(trial, settings) == job:
                    short = trial
    return tuple(short)


def _collapsed(layer: Layer) -> Layer:
    given = dict(layer.given)
    for key, param in layer.op.params.items():
        if param.per_dimension and isinstance(given.get(key), tuple) and len(set(given[key])) == 1:
            given[key] = given[key][:1]
    return Layer(layer.op, given)


def _job_text(layers: Sequence[Layer], settings: dict[str, Any]) -> str | None:
    try:
        return repr(make_job(layers, settings))
    except InvalidCase:
        return None
