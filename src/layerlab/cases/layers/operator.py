"""Any torch operator as a layer. Only the worker has torch's schemas, so here an argument is just tidied text."""

import math
import re
from functools import cache
from typing import Any, NoReturn

from layerlab.cases import values as kinds
from layerlab.cases.ops.base import Op, Param, Shape
from layerlab.cases.settings import ATTRIBUTES
from layerlab.worker.protocol import OPERATOR

# The functions of torch.nn.functional that are no layer of ours.
FUNCTIONS = (
    *("celu", "elu", "gelu", "glu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "log_softmax"),
    *("logsigmoid", "mish", "prelu", "relu6", "rrelu", "selu", "sigmoid", "silu", "softmin", "softplus", "softshrink"),
    *("softsign", "tanh", "tanhshrink", "threshold", "gumbel_softmax", "normalize", "local_response_norm"),
    *("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"),
    *("embedding", "embedding_bag", "one_hot", "bilinear", "cosine_similarity", "pairwise_distance", "pdist"),
    *("pad", "fold", "unfold", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "affine_grid"),
    *("lp_pool1d", "lp_pool2d", "lp_pool3d", "cross_entropy", "nll_loss", "binary_cross_entropy", "kl_div"),
    *("binary_cross_entropy_with_logits", "cosine_embedding_loss", "gaussian_nll_loss", "hinge_embedding_loss"),
    *("huber_loss", "l1_loss", "margin_ranking_loss", "mse_loss", "multi_margin_loss", "multilabel_margin_loss"),
    *("multilabel_soft_margin_loss", "poisson_nll_loss", "smooth_l1_loss", "soft_margin_loss", "triplet_margin_loss"),
)
_BY_SPELLING = {name.replace("_", "") + end: name for name in reversed(FUNCTIONS) for end in ("", "loss")}
MAX_VALUE_CHARACTERS = 100_000  # room for the shapes of every parameter of a large model
_ATEN = re.compile(r"(?:torch\.)?(?:ops\.)?aten(?:\.|::)(\w+)(?:\.(\w+))?", re.IGNORECASE | re.ASCII)
_OF_A_PACKAGE = re.compile(r"(?:torch\.ops\.(?=\w+\.)|(?=\w+::))([a-zA-Z_]\w*)(?:\.|::)(\w+(?:\.\w+)?)", re.ASCII)
_SHAPE = re.compile(r"\d{1,18}(x\d{1,18})*")
_ARGUMENT_KEY = re.compile(r"(arg\.)?[a-z_]\w*", re.ASCII)
_ATTRIBUTE_KEY = re.compile(r"[a-z_]\w*(?:\.\d{1,5})?\.(\w+)", re.ASCII)


def operator_name(typed: str) -> str | None:
    """The canonical name of an operator or of a function of torch.nn.functional, or None if `typed` is neither."""
    if found := _ATEN.fullmatch(typed):
        return ".".join(filter(None, ["aten", found[1], found[2]])).lower().removesuffix(".default")
    if found := _OF_A_PACKAGE.fullmatch(typed):
        return f"torch.ops.{found[1]}.{found[2]}".removesuffix(".default")
    return _BY_SPELLING.get(typed.lower().rpartition(".")[2].replace("_", ""))


@cache
def operator_op(name: str) -> Op:
    first = "self" if name.startswith("aten.") else "input"
    return Op(name, OPERATOR, {}, (first,), _planned_by_the_worker, libraries=("cudnn", "onednn", "blas"))


def operator_key(key: str) -> Param | None:
    """The key of an operator's argument, or of an attribute of a tensor or of one tensor in a list; else None."""
    if _ARGUMENT_KEY.fullmatch(key):
        return Param(key, _DIMENSIONS if re.search("dim|ax[ie]s", key) else _ARGUMENT, default="")
    found = _ATTRIBUTE_KEY.fullmatch(key)
    if found and found[1] in ATTRIBUTES:
        return Param(key, kinds.ANY_DTYPE if found[1] == "dtype" else ATTRIBUTES[found[1]].kind)
    return None


def is_argument(key: str) -> bool:
    return _ARGUMENT_KEY.fullmatch(key) is not None


def likely_shape(given: dict[str, Any]) -> Shape:
    """The shape of the operator's first tensor, as far as its keys show it."""
    values = [value for key, value in given.items() if is_argument(key) and "x" in value and "size" not in key]
    first = (given.get("self") or given.get("input") or next(iter(values), "")).partition(",")[0]
    return tuple(map(int, first.split("x"))) if _SHAPE.fullmatch(first) else ()


def _planned_by_the_worker(values: object) -> NoReturn:
    raise NotImplementedError("only the worker knows an operator's tensors and outputs")


def _parse(text: str) -> str:
    """Returns the canonical text: items are separated by commas, and a shape's sizes by x."""
    if len(text) > MAX_VALUE_CHARACTERS:
        raise ValueError(f"over the limit of {MAX_VALUE_CHARACTERS:,} characters")
    kinds.refuse_thousands(text)
    text = re.sub(r"(?i)torch\.size\(\[([^\]]*)\]\)", r"(\1)", text.strip())
    text = re.sub(r"(?<=\d)\s*[xX\u00d7]\s*(?=-?\d)", "x", text)
    text = re.sub(r"(?<=.)\[([^\[\]]*)\]", r"(\1)", text)
    text = re.sub(r"\((\s*-?\d[-\d,\s]*)\)", lambda found: "x".join(re.findall(r"-?\d+", found[1])), text)
    inner = text[1:-1] if re.fullmatch(r"\[.*\]|\([^()]+\)", text) else text
    if not text or not re.fullmatch(r"[\w\s.,;+>-]*", inner.replace("()", ""), re.ASCII):
        raise ValueError("expected a shape such as 8x64, a number, a word, or a list of those")
    return ",".join(map(_item, filter(None, re.split(r"[\s,;]+", inner)))) or "[]"


def _item(text: str) -> str:
    if text.lower() in ("true", "false", "none", "null", "inf", "-inf", "nan"):
        return text.lower().replace("null", "none")
    if re.fullmatch(r"[+-]?(\d+\.\d*|\.\d+|\d+(?=e))(e[+-]?\d+)?", text.lower()) and math.isfinite(float(text)):
        return repr(float(text))
    return re.sub(r"(?<=\d)_(?=\d\d\d)", "", text) if text[0].isdigit() else text.removeprefix("torch.")


def _sizes(value: str) -> Shape:
    is_shapes = all(_SHAPE.fullmatch(item) for item in value.split(","))
    return tuple(map(int, re.findall(r"\d+", value))) if is_shapes else ()


def _resized(value: str, sizes: Shape) -> str:
    if any(new < min(1, old) for new, old in zip(sizes, _sizes(value), strict=True)):
        raise ValueError("shrinking never empties a tensor")
    rest = iter(sizes)
    return re.sub(r"\d+", lambda _: str(next(rest)), value)


_ARGUMENT = kinds.Kind(_parse, sizes=_sizes, resized=_resized)
_DIMENSIONS = kinds.Kind(_parse)
