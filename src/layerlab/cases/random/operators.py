"""Draws a call of an operator from its schema. Many are invalid; the worker asks the meta device which."""

import re
from collections.abc import Iterable
from random import Random

from layerlab.cases.ops.drawing import Keys
from layerlab.cases.settings import SETTINGS
from layerlab.worker.protocol import Schema, Shape, shape_argument

# Not drawn. Private operators and gradient kernels trust their callers; pass=backward reaches them through public ones.
_LEFT_OUT = re.compile(
    r"^_(?!foreach_|_i?(and|or|xor)__)|backward|_forward$|^native_|^slow_|^thnn_|_jvp$"
    r"|mkldnn|cudnn|miopen|mps|fbgemm|quant|^q_|int_repr|sparse|nested|_csr|indices(_copy)?$(?<!with_indices)|coalesce"
    r"|^(s|ssp|hsp)(add)?mm|slice_inverse|qscheme|qparams|result_type|hash_tensor"
    r"|conv\w*(\dd|_tbc)|convolution|_cell$|^(lstm|gru|rnn_\w+|ctc_loss|scaled_dot_product_attention)$"  # our layers
    r"|^(batch|instance)_norm|upsample|^grid_sampler"
    r"|^(is|sym|can|has)_|as_strided|^set_?$|set_data|shallow_copy_data|resize|empty|_grad_?$|stream|pin_memory|^(to|data|values)(_|$)"
    r"|^(size|stride|dim|numel|item|output_nr|detach_|storage_offset|element_size|get_device|cpu|cuda|len|list|hash)$"
    # What these compute is undefined unless their inputs are sorted, are pivots, or are in range.
    r"|searchsorted|bucketize|unpool|lu_solve|lu_unpack|ldl_solve|segment_reduce|embedding_bag|shift|index_put"
)
_DTYPES = {"bitwise|^__|gcd|lcm|bincount": "int64", "view_as_real|^imag|istft": "complex64"}  # others are rejected
_KINDS = {"Tensor", "Scalar", "int", "float", "bool", "str", "ScalarType"}

# The shapes of tensors that must fit each other. A letter is a size, and * is any batch.
_SHAPES = {
    "mm": "self=ab mat2=bc",
    "bmm": "self=nab mat2=nbc",
    "(linalg_)?matmul": "self=*ab other=*bc",
    "addmm": "self=ac mat1=ab mat2=bc",
    "baddbmm": "self=nac batch1=nab batch2=nbc",
    "addbmm": "self=ac batch1=nab batch2=nbc",
    "mv": "self=ab vec=b",
    "addmv": "self=a mat=ab vec=b",
    "addr|outer|ger": "self=ab vec1=a vec2=b",
    "v?dot": "self=a tensor=a other=a",
    "(linalg_)?cross": "self=*3 other=*3",
    "linear": "input=*a weight=ba bias=b",
    "bilinear": "input1=*a input2=*b weight=cab bias=c",
    "cdist": "x1=*ab x2=*cb",
    "embedding": "weight=ab indices=*c",
    "prelu": "self=na* weight=a",
    "group_norm": "input=na* weight=a bias=a",
    "nll_loss(_nd)?|cross_entropy_loss|multi_margin_loss": "self=na target=n weight=a",
    "nll_loss2d": "self=nabc target=nbc weight=a",
    "cosine_embedding_loss": "input1=na input2=na target=n",
    "(linalg_)?(solve\\w*|triangular_solve|cholesky_solve)": "A=*aa self=*aa B=*ab input2=*aa",
    "linalg_(svd\\w*|qr|pinv|lu\\w*|matrix_(norm|rank))|svd|qr|geqrf|pinverse|tri[ul]|nuclear_norm": "self=*ab A=*ab",
    "linalg_(?!vec|norm)\\w+|inverse|\\w*det|cholesky\\w*|matrix_(exp|power)": "self=*aa A=*aa input=*aa",
    "trace|pdist|t|cov|corrcoef": "self=ab",
    "im2col|pixel_(un)?shuffle|channel_shuffle": "self=nabc",
}
_WORDS = {
    "reduce": ("sum", "prod", "mean", "amax", "amin"),
    "rounding_mode": ("floor", "trunc"),
    "approximate": ("tanh",),
    "interpolation": ("lower", "higher", "midpoint", "nearest"),
    "UPLO": ("L", "U"),
    "norm": ("ortho", "forward"),
    "mode": ("reflect", "replicate", "circular", "constant"),
    "indexing": ("ij", "xy"),
}
_NUMBERS = ("0", "1", "-1", "2", "3", "0.5", "-0.5", "1.5", "-2.5", "0.01", "10.0")
_FRACTIONS = ("0.0", "0.1", "0.5", "0.9", "1.0")
_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17)


def drawable(schemas: Iterable[Schema]) -> dict[str, list[Schema]]:
    """The overloads that can be drawn, by operator."""
    found: dict[str, list[Schema]] = {}
    for schema in schemas:
        required = [(name, kind) for name, kind, _, _, is_required in schema["arguments"] if is_required]
        is_known = all(kind in _KINDS and (kind != "str" or name in _WORDS) for name, kind in required)
        if is_known and required and required[0][1] == "Tensor" and not _LEFT_OUT.search(_bare(schema)):
            found.setdefault(schema["name"], []).append(schema)
    return found


def draw(rng: Random, schema: Schema) -> Keys:
    name, keys = _bare(schema).rstrip("_"), Keys()
    shapes = _fitting_shapes(rng, name)
    tensors = [argument[0] for argument in schema["arguments"] if argument[1] == "Tensor"]
    first = shapes.get(tensors[0], _any_shape(rng, name))
    call = _Call(rng, name, first, rng.randrange(-len(first), len(first)) if first else 0)
    for key, kind, is_list, length, is_required in schema["arguments"]:
        value: str | None
        if kind in _KINDS and (is_required or rng.random() < (0.75 if key == "dim" else 0.4)):
            if kind == "Tensor":
                value = call.tensors(key) if is_list else shape_argument(shapes.get(key, call.tensor(key, tensors[0])))
            else:
                value = call.several(key, kind, length) if is_list else call.one(key, kind)
            keys |= {("arg." if key in SETTINGS else "") + key: value} if value else {}
    return keys | next(({"dtype": dtype} for names, dtype in _DTYPES.items() if re.search(names, _bare(schema))), {})


def _bare(schema: Schema) -> str:
    return schema["name"].removeprefix("aten.")


def _fitting_shapes(rng: Random, name: str) -> dict[str, Shape]:
    pattern = next((shapes for names, shapes in _SHAPES.items() if re.fullmatch(names, name)), "")
    sizes: dict[str, Shape] = {letter: (rng.choice(_SIZES),) for letter in "abcn"}
    sizes |= {"3": (3,), "*": tuple(rng.choices((1, 2, 3), k=rng.randrange(3)))}
    pairs = (word.split("=") for word in pattern.split())
    shapes = {key: tuple(size for letter in letters for size in sizes[letter]) for key, letters in pairs}
    return shapes | ({"self": shapes["vec1"]} if name in ("outer", "ger") else {})


def _any_shape(rng: Random, name: str) -> Shape:
    spatial = re.search(r"([123])d", name)
    rank = int(spatial[1]) + rng.choice((1, 2, 2)) if spatial else rng.choice((0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 5))
    return tuple(rng.choices(_SIZES[: 8 if rank > 3 else None], k=rank))


class _Call:
    """Draws the arguments of one call, so that they fit its first tensor."""

    def __init__(self, rng: Random, name: str, shape: Shape, dim: int) -> None:
        self.rng, self.name, self.shape, self.dim = rng, name, shape, dim
        self.count = rng.randint(1, 3)  # of the tensors in a list
        self.indexed = rng.choice(_SIZES)

    def tensor(self, key: str, first: str) -> Shape:
        shape, rng = self.shape, self.rng
        if key == first:
            return shape
        if self.name.startswith("index_"):
            resized = (self.indexed if dim == self.dim % len(shape) else size for dim, size in enumerate(shape))
            return (self.indexed,) if key == "index" else () if key == "value" else tuple(resized)
        if key in ("index", "src", "source", "indices", "target") or self.name.startswith("_foreach"):
            return shape
        broadcast = tuple(rng.choice((size, 1)) for size in shape)[rng.randint(0, len(shape)) :]
        return rng.choice((shape, shape, broadcast))

    def tensors(self, key: str) -> str:
        return ",".join([shape_argument(self.shape)] * self.count)

    def one(self, key: str, kind: str) -> str | None:
        rng, rank = self.rng, max(1, len(self.shape))
        if kind == "bool":
            return (
                rng.choice(("true", "false"))
                if not re.search("sparse|non_blocking|check_errors|pin_memory", key)
                else None
            )
        if kind == "ScalarType":
            return rng.choice(("float32", "float64"))
        if kind == "str":
            return rng.choice(_WORDS.get(key, (None,)))
        if re.search("dim|axis|source|destination", key) and kind == "int":
            return str(self.dim if key == "dim" else rng.randrange(-rank, rank))
        if kind == "int":
            size = self.shape[self.dim] if self.shape else 1
            return str(rng.choice((0, 1, 2) if key == "reduction" else (-1, 0, 1, 1, 2, 2, 3, 4, size, size - 1)))
        if re.search("eps|tol|rcond", key):
            return "0.001"
        is_fraction = key in ("q", "label_smoothing", "lambd", "beta", "delta") or "dropout" in self.name
        return rng.choice(_FRACTIONS if is_fraction and kind == "float" else _NUMBERS)

    def several(self, key: str, kind: str, length: int | None) -> str | None:
        rng, rank = self.rng, len(self.shape)
        values: list[object]
        if kind != "int":
            values = [self.one(key, kind) for _ in range(length or self.count)]
        elif re.search("dim|axes|source|destination", key):
            values = list(rng.sample(range(rank), rank if self.name.startswith("permute") else rng.randint(0, rank)))
        elif key == "normalized_shape":
            values = list(self.shape[-rng.randint(1, 2) :])
        elif key in ("size", "shape") and not length:
            values = list(rng.choice((self.shape[::-1], (-1,), (2, *self.shape))))
        else:
            count = length or (2 * rng.randint(1, max(1, rank - 1)) if key == "pad" else max(1, rank))
            values = list(
                rng.choices(
                    (0, 1, 1, 2, -1) if key == "pad" else (0, 0, 1) if key == "padding" else (1, 1, 2, 3), k=count
                )
            )
        return None if None in values else ",".join(map(str, values)) or "[]"
