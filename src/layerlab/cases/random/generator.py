"""The one entry to random cases: new ones of an op, and variants of a given one."""

import contextlib
import re
from collections.abc import Callable, Iterable
from functools import partial
from random import Random
from typing import TypeGuard

from layerlab.cases.interface import Case
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.layers.traits import NOT_FINITE
from layerlab.cases.ops import OPS
from layerlab.cases.ops.base import Op
from layerlab.cases.ops.drawing import Keys
from layerlab.cases.random import operators, variations
from layerlab.cases.random.variations import Tensors, awkward_size, typed
from layerlab.cases.random.work import work
from layerlab.cases.text import find_op, parse_case
from layerlab.cases.typed import Mistake
from layerlab.worker.protocol import Device, Schema

MAX_WORK: dict[Device, float] = {"cpu": 1.5e6, "cuda": 3e8}  # see work.py
ATTEMPTS = 30
_FAMILY_WEIGHTS = {"conv": 400, "sdpa": 500, "conv_transpose": 250, "rnn": 120}  # libraries have many kernels for these
# What may follow a layer in a chain. Each keeps its input's shape.
_FOLLOWERS = ("relu", "add", "softmax", "batch_norm", "layer_norm", "gelu", "silu", "tanh", "aten.mul other=0.5")
_INDICES = re.compile("index|indices|mask|condition|target|offsets|running_var|repeats")  # not any value is valid

Change = Callable[[Random, LayerCase], LayerCase | None]


class Generator:
    """Makes cases for one backend. `schemas` are the stack's operators."""

    def __init__(self, device: Device, backend: str = "torch", schemas: Iterable[Schema] = ()) -> None:
        self.device, self.backend = device, backend
        self.operators = operators.drawable(schemas) if backend == "torch" else {}
        self.ops = [*(name for name, op in OPS.items() if op.generate and _runs_on(op, backend)), *self.operators]

    def named(self, word: str) -> list[str]:
        """The ops that a word names. A family, such as `conv`, stands for all its ops."""
        spellings = _spellings(word)
        layers = [name for name in self.ops if name in OPS and {name, OPS[name].family} & set(spellings)]
        return layers or [name for name in spellings if name in self.operators][:1]

    def is_of(self, case: Case, word: str) -> bool:
        """Whether the word names one of the case's ops."""
        return bool({*map(_without_overload, case.ops), *case.families} & set(_spellings(word)))

    def weight(self, name: str) -> float:
        """How often to draw an op, relative to a plain operator. The ops of a family share its weight."""
        if name not in OPS:
            return 1.0
        family = OPS[name].family
        return _FAMILY_WEIGHTS.get(family, 40) / sum(op.family == family for op in OPS.values()) ** 0.5

    def draw(self, rng: Random, name: str, may_chain: bool = True) -> LayerCase | None:
        """A valid case of the op, as far as the lab knows its rules. None if every attempt broke one."""
        case = next(filter(None, (self._plain(rng, name) for _ in range(ATTEMPTS))), None)
        if case is None:
            return None
        for change in self._new_sizes(rng):
            case = self._changed(rng, case, change)
        for chance, change in self._changes(may_chain):
            case = self._changed(rng, case, change) if rng.random() < chance else case
        return case

    def vary(self, rng: Random, case: LayerCase, may_chain: bool = True) -> LayerCase:
        """A case that differs from this one in a few sizes or keys."""
        views = [key for key in case.keys if key[1].endswith(".strides")]  # they would not fit other sizes
        varied, changes = case, self._changes(may_chain)
        if rng.random() < 0.7:
            varied = case.edited(dict.fromkeys(views)) or case
            for change in self._new_sizes(rng)[:3]:
                varied = self._changed(rng, varied, change, limit=work(case))
        for _, change in rng.choices(changes, [chance for chance, _ in changes], k=rng.randint(varied == case, 2)):
            varied = self._changed(rng, varied, change, limit=work(case))
        return varied

    def compiled(self, rng: Random, case: LayerCase, may_chain: bool = True) -> LayerCase | None:
        """The case under torch.compile, with more layers for the compiler to fuse."""
        for _ in range(rng.randint(1, 2) * may_chain):
            case = self._changed(rng, case, self._chained)
        return case.with_settings(compile=True, dynamic=rng.random() < 0.25, cuda_graph=False)

    def _plain(self, rng: Random, name: str) -> LayerCase | None:
        keys: Keys
        if name in OPS and (generate := OPS[name].generate):
            keys = generate(rng, name) | {"backend": self.backend}
            keys |= {"padded_io": True} if self.backend == "cudnn" else {}
            has_choice = self.backend == "tensorrt" and self.device == "cpu"  # with no GPU, an engine may be for any
            keys |= {"compute_capability": rng.choice(("7.5", "8.6", "8.9", "12.0"))} if has_choice else {}
        else:
            schema = rng.choice(self.operators[name])
            name, keys = schema["overload"], operators.draw(rng, schema)
        case = _parsed(" ".join([name, *(f"{key}={value}" for key, value in keys.items())]))
        return case if case and self._fits(case, 0) else None

    def _changed(self, rng: Random, case: LayerCase, change: Change, limit: float = 0) -> LayerCase:
        tries = (change(rng, case) for _ in range(3))
        return next((new for new in tries if new and self._fits(new, limit)), case)

    def _fits(self, case: LayerCase, limit: float) -> bool:
        return work(case) <= max(MAX_WORK[self.device], 2 * limit) and not case.problem_on(self.device)

    def _resized(self, rng: Random, case: LayerCase, size: int) -> LayerCase | None:
        """Changes a size. If that makes the case too large, other sizes are lowered."""
        tensors = self._tensors(case, False)
        new = variations.resized(rng, case, tensors, size)
        for _ in range(4):
            if new and not self._fits(new, work(case) / 2):
                smaller = variations.resized(rng, new, tensors, 1)
                new = smaller if smaller and any(size in shape for shape in smaller.sizes.values()) else new
        return new

    def _new_sizes(self, rng: Random) -> list[Change]:
        """Draws sizes that are mostly of one kind: several tiny ones, a few near vector widths, or some long ones."""

        def to(size: int) -> Change:
            return partial(self._resized, size=size)

        tiny = [to(rng.choice(variations.TINY_SIZES)) for _ in range(rng.randint(1, 5))]
        wide, long, longest = (
            [to(awkward_size(rng, exponents)) for _ in range(rng.randint(1, count))]
            for exponents, count in ((variations.VECTOR_WIDTHS, 3), (variations.TILES, 4), (variations.LIMITS, 1))
        )
        choices = [[], tiny, tiny + wide[:1], wide, long, tiny[:2] + long, tiny + longest]
        return rng.choices(choices, (6, 5, 3, 6, 2, 2, 1))[0]

    def _changes(self, may_chain: bool) -> list[tuple[float, Change]]:
        """Returns each kind of variation, with the chance that a new case gets it."""

        def setting(key: str, value: str) -> Change:
            return lambda rng, case: typed(case, {(None, key): value})

        def of_tensors(change: Callable[[Random, LayerCase, Tensors], LayerCase | None], any_values: bool) -> Change:
            return lambda rng, case: change(rng, case, found) if (found := self._tensors(case, any_values)) else None

        return [
            (0.06 * may_chain, self._chained),
            (0.02, of_tensors(variations.emptied, False)),
            (0.45, setting("pass", "backward")),
            (0.4, of_tensors(variations.with_dtype, False)),
            (0.08, of_tensors(variations.with_mixed_dtypes, True)),
            (0.5, setting("layout", "channels_last")),
            (0.25, of_tensors(variations.with_strides, False)),
            (0.25, of_tensors(variations.with_values, True)),
            (0.1, partial(variations.with_switch, device=self.device)),
        ]

    def _tensors(self, case: LayerCase, any_values: bool) -> Tensors:
        """The first layer's tensors; with `any_values`, only those for which every value is valid."""
        layer = case.layers[0]
        if layer.is_operator:
            overloads = self.operators.get(_without_overload(layer.op.name), [])
            named_last = sorted(overloads, key=lambda schema: schema["overload"].lower() == layer.op.name)
            kinds = {name.lower(): kind for schema in named_last for name, kind, *_ in schema["arguments"]}
            named = {
                key: text for key, text in layer.given.items() if kinds.get(key, key) in ("Tensor", layer.op.input)
            }
            texts = {key: text for key, text in named.items() if re.fullmatch(r"\(\)|\d+(x\d+)*", text)}
            shapes = {key: tuple(map(int, re.findall(r"\d+", text))) for key, text in texts.items()}
        else:
            specs = case.job["layers"][0]["tensors"]
            shapes = {key: specs[key]["shape"] for key in layer.op.tensors if key in specs and not specs[key]["fill"]}
        return {(0, name): shape for name, shape in shapes.items() if not (any_values and _INDICES.fullmatch(name))}

    def _chained(self, rng: Random, case: LayerCase) -> LayerCase | None:
        if (case.output_shape is None and case.ops[-1] not in _FOLLOWERS) or len(case.layers) > 3:
            return None
        if NOT_FINITE in case.traits:  # a later layer that mishandles NaN would look like a bug of the chain
            return None
        return _parsed(f"{case.text} | {rng.choice(_FOLLOWERS)}")


def can_vary(case: Case) -> TypeGuard[LayerCase]:
    return isinstance(case, LayerCase) and not case.problem and not case.layers[0].op.is_model


def _parsed(text: str) -> LayerCase | None:
    try:
        case = parse_case(text)
    except Mistake:
        return None
    return case if isinstance(case, LayerCase) and not case.problem else None


def _runs_on(op: Op, backend: str) -> bool:
    return {"torch": True, "cudnn": op.family == "rnn", "tensorrt": "tensorrt" in op.libraries}[backend]


def _spellings(word: str) -> list[str]:
    names = [word.lower()]
    with contextlib.suppress(Mistake):
        names.append(_without_overload(find_op(word, None).name))
    return [*names, *(f"aten.{name}{end}" for name in names for end in ("", "_loss"))]


def _without_overload(name: str) -> str:
    return ".".join(name.split(".")[:2])
