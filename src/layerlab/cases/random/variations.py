"""Random changes to a case. Each function returns a variant, or None if its try broke a rule."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from random import Random

from layerlab.cases.interface import Key
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.layers.layer import key_of
from layerlab.cases.settings import SETTINGS
from layerlab.worker.protocol import Device, Shape

TINY_SIZES = (1, 1, 1, 2, 2, 3)
# The exponents of the powers of two to go near: vector widths, tiles and blocks, and the limits of indices and grids.
VECTOR_WIDTHS, TILES, LIMITS = (3, 4, 4, 5, 5, 6, 7), (7, 8, 8, 9, 9, 10, 10, 11), (12, 15, 16, 16, 17, 20, 24)
HALF = ("float16", "bfloat16")
WHOLE = ("int64", "int32", "int16", "int8", "uint8", "bool")

_ORDINARY_VALUES: tuple[dict[str, str], ...] = (
    *({"mean": mean} for mean in ("4", "-4", "100", "-100")),
    *({"std": std} for std in ("0", "0.001", "30", "100")),
    {"mean": "1", "std": "0"},
    {"range": "0:1"},
    {"range": "-1:1"},
    {"range": "1:100"},
)
_NOT_FINITE: tuple[dict[str, str], ...] = tuple({"mean": mean} for mean in ("inf", "-inf", "nan"))
_OPERATOR_SIZES = re.compile(r"tensors?\d?|size|shape|normalized_shape|output_size|k|length|split_size")

Tensors = Mapping[Key, Shape]  # the generated tensors of a case, by the key that their attributes start with


def typed(case: LayerCase, texts: Mapping[Key, object]) -> LayerCase | None:
    """The case with these keys, as they would be typed. A value of None removes its key."""
    changes = {}
    for (index, key), text in texts.items():
        param = SETTINGS[key] if index is None else key_of(case.layers[index].op, key)
        try:
            changes[index, key] = param.kind.parse(str(text)) if param and text is not None else None
        except ValueError:
            return None
    return case.edited(changes)


def awkward_size(rng: Random, exponents: tuple[int, ...]) -> int:
    """Returns a power of two, a size next to one, or a size that leaves a partial tile."""
    power = 2 ** rng.choice(exponents)
    return rng.choice((power - 1, power, power, power + 1, power + rng.randrange(power), power + power // 4))


def resized(rng: Random, case: LayerCase, tensors: Tensors, size: int) -> LayerCase | None:
    """Gives one size a new value, together with some or all of the sizes that are equal to it."""
    sizes, equal, is_operator = case.sizes, defaultdict(list), case.layers[0].is_operator
    if is_operator:  # its other numbers may be flags or values
        sizes = {
            key: shape
            for key, shape in sizes.items()
            if key in tensors or "x" in case.keys[key] or _OPERATOR_SIZES.fullmatch(key[1])
        }
    for key, of_key in sizes.items():
        for place, value in enumerate(of_key):
            equal[value].append((key, place))
    if not equal:
        return None
    is_long = size >= 2 ** TILES[0] and rng.random() < 0.7  # as in models, mostly where a size is already the largest
    (value,) = rng.choices(list(equal), [len(group) * (max(1, old) if is_long else 1) for old, group in equal.items()])
    slots = equal[value]
    key, place = rng.choice(slots)
    aligned = [(other, at) for other, at in slots if len(sizes[other]) - at == len(sizes[key]) - place]
    orders = [slots, aligned], [aligned, slots], [[(key, place)], aligned, slots]
    stay_equal = is_operator or is_long  # nothing checks an operator's sizes here, and long sizes are mostly shared
    for chosen in rng.choices(orders, (6, 2, 1) if stay_equal else (1, 1, 1))[0]:
        new = {key: tuple(size if (key, n) in chosen else old for n, old in enumerate(sizes[key])) for key, _ in chosen}
        if value != size and (found := case.resized(new)):
            return found
    return None


def emptied(rng: Random, case: LayerCase, tensors: Tensors) -> LayerCase | None:
    """Makes a size 0: a layer's batch, or any size of an operator."""
    first = next(iter(tensors.values()))
    if not first or len(case.layers) > 1:
        return None
    place = rng.randrange(len(first)) if case.layers[0].is_operator else 0
    alike = {key: shape for key, shape in tensors.items() if key in case.keys and len(shape) == len(first)}
    new = {
        key: (*shape[:place], 0, *shape[place + 1 :]) for key, shape in alike.items() if shape[place] == first[place]
    }
    return typed(case, {key: "x".join(map(str, shape)) for key, shape in new.items()})


def with_dtype(rng: Random, case: LayerCase, tensors: Tensors) -> LayerCase | None:
    if case.layers[0].is_operator and (case.setting("dtype") in WHOLE or rng.random() < 0.3):
        dtype = rng.choice((*WHOLE, "complex64", "complex64", "complex128"))
        return typed(case, {(None, "dtype"): dtype} | ({(None, "pass"): None} if dtype in WHOLE else {}))
    return typed(case, {(None, "dtype"): rng.choice((*HALF, *HALF, "float64"))})


def with_mixed_dtypes(rng: Random, case: LayerCase, tensors: Tensors) -> LayerCase | None:
    if rng.random() < 0.4:
        return typed(case, {(None, "autocast"): rng.choice(HALF), (None, "dtype"): None})
    if case.layers[0].is_operator:
        index, name = rng.choice(list(tensors))
        return typed(case, {(index, f"{name}.dtype"): rng.choice((*HALF, "float32", "float64"))})
    parameters: dict[Key, str] = {
        (0, f"{name}.dtype"): "float32" for name in list(case.job["layers"][0]["tensors"])[1:]
    }
    return typed(case, {(None, "dtype"): rng.choice(HALF), **parameters})


def with_strides(rng: Random, case: LayerCase, tensors: Tensors) -> LayerCase | None:
    """Makes one tensor a view: transposed, sliced, expanded, or starting at an address that is not aligned."""
    (index, name), shape = rng.choice(list(tensors.items()))
    way = rng.choice(("transposed", "transposed", "sliced", "stepped", "expanded", "offset"))
    if way == "offset" or not shape:
        return typed(case, {(index, f"{name}.offset"): rng.choice((1, 2, 3))})
    order = rng.sample(range(len(shape)), len(shape)) if way == "transposed" else list(range(len(shape)))
    room, dim = list(shape), rng.randrange(len(shape))
    room[dim] += way == "sliced"
    strides = [math.prod(room[later] for later in order[order.index(dim) + 1 :]) for dim in range(len(shape))]
    strides = [stride * (1 + (way == "stepped")) for stride in strides]
    is_written = case.ops[index or 0].split(".")[:2][-1].endswith("_") or name.startswith("running")
    strides[dim] *= way != "expanded" or is_written
    return typed(case, {(index, f"{name}.strides"): ",".join(map(str, strides))})


def with_values(rng: Random, case: LayerCase, tensors: Tensors) -> LayerCase | None:
    """Shifts, scales or ties one tensor's values, or makes them not finite."""
    index, name = rng.choice(list(tensors))
    is_float = "float" in case.setting("dtype")
    values = rng.choice(_NOT_FINITE if is_float and not case.layers[1:] and rng.random() < 0.2 else _ORDINARY_VALUES)
    return typed(case, {(index, f"{name}.{key}"): values.get(key) for key in ("mean", "std", "range")})


def with_switch(rng: Random, case: LayerCase, device: Device) -> LayerCase | None:
    """Flips one of torch's switches that the case's ops may depend on."""
    switches = ["deterministic=true", f"seed={rng.randint(1, 9)}"]
    if "sdpa" in case.ops:
        backends = ("flash", "math") if device == "cpu" else ("flash", "efficient", "cudnn", "math")
        switches += [f"sdpa_backend={backend}" for backend in backends]
    if device == "cpu":
        switches += ["onednn=false"] * 2 if "onednn" in case.libraries else []
    else:
        switches += ["matmul_tf32=true", "cuda_graph=true"]
        switches += ["cudnn=false", "tf32=false", "cudnn_benchmark=true"] if "cudnn" in case.libraries else []
    key, value = rng.choice(switches).split("=")
    return typed(case, {(None, key): value})
