"""Makes a case from another. Every edit goes through the text form, and gives None where that breaks a rule."""

from collections.abc import Iterable, Mapping, Sequence

from layerlab.cases.case import Case
from layerlab.cases.layer import write
from layerlab.cases.settings import SETTINGS
from layerlab.cases.text import Mistake, parse_case
from layerlab.cases.values import shape_text

Key = tuple[int | None, str]  # a layer's index and one of its keys, or None and a setting


def keys_of(case: Case) -> dict[Key, str]:
    """Every key that the case gives, with its value as it is written."""
    own: dict[Key, str] = {
        (index, key): value for index, layer in enumerate(case.layers) for key, value in layer.written().items()
    }
    return own | {(None, key): value for key, value in write(case.settings, SETTINGS).items()}


def edited(case: Case, changes: Mapping[Key, str | None], layers: Iterable[int] | None = None) -> Case | None:
    """A value of None takes a key out. With `layers`, only those are kept."""
    keys = {key: value for key, value in {**keys_of(case), **changes}.items() if value is not None}

    def pairs(owner: int | None) -> list[str]:
        return [f"{key}={value}" for (index, key), value in keys.items() if index == owner]

    kept = range(len(case.layers)) if layers is None else layers
    chain = " | ".join(" ".join([case.layers[index].op.name, *pairs(index)]) for index in kept)
    try:
        new = parse_case(" ".join([chain, *pairs(None)]))
    except Mistake:
        return None
    return None if new.problem else new


def with_settings(case: Case, **settings: str) -> Case | None:
    return edited(case, {(None, key): value for key, value in settings.items()})


def with_layers(case: Case, kept: Sequence[int]) -> Case | None:
    """A layer that becomes the first is given an input of the shape that it got."""
    first, changes = kept[0], dict[Key, str | None]()
    if first:
        changes[first, case.layers[first].op.input] = shape_text(input_shape(case, first))
    return edited(case, changes, kept)


def input_shape(case: Case, index: int) -> tuple[int, ...]:
    layers = case.job["layers"]
    return layers[index - 1]["outputs"]["output"] if index else layers[0]["tensors"][layers[0]["input"]]["shape"]


def label(case: Case, key: Key) -> str:
    index, name = key
    return name if index is None or len(case.layers) == 1 else f"layer {index + 1} {name}"
