"""A layer or a chain of layers, as a case."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from layerlab.cases.interface import Bundled, Key, PlannedCase, Problem, ShrinkableCase
from layerlab.cases.layers.backends import all_settings
from layerlab.cases.layers.job import InvalidCase, bytes_needed, make_job
from layerlab.cases.layers.layer import Layer, key_of, write
from layerlab.cases.layers.operator import is_argument
from layerlab.cases.layers.reading import (
    missing_keys,
    non_default_settings,
    read_layers,
    shortest_form,
    without_defaults,
)
from layerlab.cases.layers.traits import stem, traits
from layerlab.cases.ops import OPS
from layerlab.cases.settings import SETTINGS
from layerlab.cases.tensor_file import TensorFile
from layerlab.cases.typed import Draft
from layerlab.cases.values import path_text
from layerlab.util.digest import digest
from layerlab.worker.protocol import Device, Job, Shape, shape_argument


@dataclass(frozen=True, eq=False)
class _Chain:
    """A separate base class, so that these fields are the first arguments of LayerCase."""

    layers: tuple[Layer, ...]
    settings: dict[str, Any]  # only the settings that differ from the defaults


@dataclass(frozen=True, eq=False)
class LayerCase(PlannedCase, ShrinkableCase, _Chain):
    @classmethod
    def read(cls, drafts: Sequence[Draft], home: Path) -> Self:
        layers, settings, places = read_layers(drafts, home)
        return cls.of(layers, settings, places, drafts[0].place)

    @classmethod
    def of(
        cls,
        layers: Iterable[Layer],
        settings: dict[str, Any],
        places: Mapping[Key, str | None] | None = None,
        place: str | None = None,
    ) -> Self:
        """Builds a case in its shortest form, so that it has one id. `places` and `place` say where keys were typed."""
        layers = tuple(map(without_defaults, layers))
        settings, places = non_default_settings(layers, settings), places or {}
        try:
            return cls(shortest_form(layers, settings), settings)
        except InvalidCase as error:
            place = places.get((error.layer, error.key)) or places.get((None, error.key)) or place
            return cls(layers, settings, Problem(str(error), error.key, place))

    @cached_property
    def text(self) -> str:
        *earlier, last = [layer.written() for layer in self.layers]
        attributes = {key: value for key, value in last.items() if not is_argument(key)}
        last = {key: value for key, value in last.items() if is_argument(key)}
        written = [*earlier, last | write(self.settings, SETTINGS) | attributes]
        return " | ".join(
            " ".join([layer.op.name, *(f"{key}={value}" for key, value in keys.items())])
            for layer, keys in zip(self.layers, written, strict=True)
        )

    @cached_property
    def id(self) -> str:
        parts = [[[layer.op.name, layer.identity()] for layer in self.layers], write(self.settings, SETTINGS)]
        return digest([*parts, "anyway"] if self.ignored else parts)

    @cached_property
    def ops(self) -> tuple[str, ...]:
        return tuple(layer.op.name for layer in self.layers)

    @property
    def families(self) -> tuple[str, ...]:
        return tuple(layer.op.name if layer.is_operator else layer.op.family for layer in self.layers)

    @property
    def stems(self) -> tuple[str, ...]:
        """Like `families`, but an operator's variants, such as its in-place form, have the same name too."""
        return tuple(map(stem, self.layers))

    @cached_property
    def traits(self) -> frozenset[str]:
        """What is left of the case when sizes are ignored: its stems, and its other keys with coarse values."""
        return frozenset(traits(self.layers, self.settings))

    @property
    def has_all_rules(self) -> bool:
        return not any(layer.is_operator for layer in self.layers)

    @property
    def has_empty_input(self) -> bool:
        first = self.layers[0]
        return not first.is_operator and 0 in first.given.get(first.op.input, ())

    def setting(self, name: str) -> Any:
        return self._settings[name]

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return all_settings(self.layers, self.settings)

    def problem_on(self, device: Device) -> Problem | None:
        if device == "cuda" and self.setting("device") == "any" and not self.ignored:
            try:
                make_job(self.layers, self.settings | {"device": device})
            except InvalidCase as error:
                return Problem(str(error), error.key, None)
        return None

    def anyway(self) -> Self:
        """Returns a variant that ignores the library's rules. The variant has its own id, and so its own results."""
        if not self.problem:
            return self
        try:
            make_job(self.layers, self.settings, anyway=True)
        except InvalidCase as error:
            message = f"{error}. The layer cannot even be called like this, so --anyway does not help"
            return replace(self, problem=replace(self.problem, message=message))
        return replace(self, problem=None, ignored=self.problem)

    @cached_property
    def job(self) -> Job:
        return make_job(self.layers, self.settings, anyway=self.ignored is not None)

    @property
    def bytes_needed(self) -> int:
        return bytes_needed(self.job)

    @property
    def output_shape(self) -> Shape | None:
        return None if self.layers[-1].is_operator else self.job["layers"][-1]["outputs"].get("output")

    @property
    def shapes(self) -> dict[str, Shape]:
        layers, shapes = self.job["layers"], dict[str, Shape]()
        for index, layer in enumerate(layers):
            if self.layers[index].is_operator:
                continue
            given = {layer["input"]: self.input_shape(index)} | {n: t["shape"] for n, t in layer["tensors"].items()}
            of_layer = {f"grad_{name}": shape for name, shape in given.items()} | layer["outputs"]
            shapes |= {f"layer {index + 1} {name}" if layers[1:] else name: shape for name, shape in of_layer.items()}
        return shapes

    def input_shape(self, index: int) -> Shape:
        layers = self.job["layers"]
        return layers[index - 1]["outputs"]["output"] if index else layers[0]["tensors"][layers[0]["input"]]["shape"]

    def origin_of(self, part: int, tensor: str) -> tuple[str, str]:
        """An engine or a compiled chain is checked as a whole, so the op at fault is unknown."""
        is_whole = self.setting("backend") == "tensorrt" or (self.setting("compile") and len(self.layers) > 1)
        return "" if is_whole else self.ops[part], tensor

    @cached_property
    def keys(self) -> dict[Key, str]:
        of_layers: dict[Key, str] = {
            (index, key): value for index, layer in enumerate(self.layers) for key, value in layer.written().items()
        }
        return of_layers | {(None, key): value for key, value in write(self.settings, SETTINGS).items()}

    @property
    def sizes(self) -> dict[Key, Shape]:
        specs = zip(self.layers, self.job["layers"], strict=True)
        return {
            (index, key): sizes for index, (layer, spec) in enumerate(specs) for key, sizes in layer.sizes(spec).items()
        }

    def edited(self, changes: Mapping[Key, Any], kept: Sequence[int] | None = None) -> Self | None:
        """Returns a variant with `changes` applied, or None if it would break a rule.

        A value of None removes its key. If `kept` is given, only the layers at those indices stay.
        """
        given: dict[int | None, dict[str, Any]] = {index: dict(layer.given) for index, layer in enumerate(self.layers)}
        given[None] = dict(self.settings)
        for (index, key), value in changes.items():
            if not (key in SETTINGS if index is None else key_of(self.layers[index].op, key)):
                return None
            given[index][key] = value
        given = {index: {k: v for k, v in keys.items() if v is not None} for index, keys in given.items()}
        layers = [Layer(self.layers[index].op, given[index]) for index in kept or range(len(self.layers))]
        if any(missing_keys(layer, first=index == 0) for index, layer in enumerate(layers)):
            return None
        new = self.of(layers, given[None])
        return None if new.problem else new

    def resized(self, sizes: Mapping[Key, Shape]) -> Self | None:
        with contextlib.suppress(ValueError):
            return self.edited({(i, key): self.layers[i or 0].resized(key, shape) for (i, key), shape in sizes.items()})
        return None

    def without_key(self, key: Key) -> Self | None:
        return None if key == (None, "backend") else self.edited({key: None})

    def with_layers(self, kept: Sequence[int]) -> Self | None:
        """Keeps only these layers. A layer that becomes the first gets an input of the same shape as before."""
        first, shape = self.layers[kept[0]], self.input_shape(kept[0])
        changes: dict[Key, Any] = {(kept[0], first.op.input): shape_argument(shape) if first.is_operator else shape}
        return self.edited(changes if kept[0] else {}, kept)

    def without_parts(self) -> Iterator[Self | None]:
        count = len(self.layers)
        alone = [[index] for index in range(count)]
        without = [[other for other in range(count) if other != index] for index in reversed(range(count))]
        return map(self.with_layers, alone + without if count > 1 else ())

    def plainer_forms(self) -> Iterator[Self | None]:
        return map(self.edited, self._plainer_keys())  # unlike a generator, a map goes on after one variant raises

    def _plainer_keys(self) -> Iterator[dict[Key, Any]]:
        for (index, key), text in self.keys.items():
            if key == "autocast" or (key.endswith(".dtype") and not is_argument(key) and "float" in text):
                yield {(index, key): None, (None, "dtype"): text}
            elif key == "scale_factor" and index is not None and self.ops[index] == "interpolate":
                yield {(index, key): None, (index, "size"): self.job["layers"][index]["outputs"]["output"][2:]}

    def dropped_from(self, original: ShrinkableCase) -> list[str]:
        kept = {"device", *(key for _, key in self.keys)}
        gone = [op for op in original.ops if op not in self.ops]
        for (index, key), value in original.keys.items():
            op = None if index is None else original.ops[index]
            is_input = op in OPS and key == OPS[op].input
            if key not in kept and (op is None or (op in self.ops and not is_input)):
                gone.append(f"{key}={value}")
        return list(dict.fromkeys(gone))

    @property
    def libraries(self) -> frozenset[str]:
        return frozenset(library for layer in self.layers for library in layer.op.libraries)

    def with_settings(self, **settings: Any) -> Self | None:
        return self.edited({(None, key): value for key, value in settings.items()})

    @property
    def bundled(self) -> Bundled:
        files = [value for layer in self.layers for value in layer.given.values() if isinstance(value, TensorFile)]
        moved = {file: replace(file, path=file.bundled_path) for file in files}
        layers = [
            Layer(layer.op, {k: moved[v] if isinstance(v, TensorFile) else v for k, v in layer.given.items()})
            for layer in self.layers
        ]
        case = replace(self, layers=tuple(layers)) if files else self
        paths = {name: str(file.bundled_path) for file in files for name in (str(file.path), path_text(file.path))}
        return Bundled(case.text, case.job, {str(file.bundled_path): file.path for file in files}, paths)
