"""Reads a pasted tensor, such as torch.randn(2, 3).half(), and the methods that tensors and modules share."""

from dataclasses import dataclass, field
from typing import Any

from layerlab.cases import values as kinds
from layerlab.cases.pasted.syntax import Call

_VALUES: dict[str, dict[str, Any]] = {
    "randn": {},
    "empty": {},
    "rand": {"range": "0:1"},
    "zeros": {"mean": 0, "std": 0},
    "ones": {"mean": 1, "std": 0},
    "randint": {},
    "full": {"std": 0},
}
_DTYPE_METHODS = ("half", "float", "double", "bfloat16", "long", "int", "bool")
_WITHOUT_EFFECT = ("requires_grad_", "detach", "clone", "train")


@dataclass
class PastedTensor:
    shape: list[int]
    values: dict[str, Any] = field(default_factory=dict)  # its attributes, such as mean
    placement: dict[str, str] = field(default_factory=dict)  # its dtype, layout and device


def read_tensor(call: Call) -> PastedTensor:
    if call.word not in _VALUES:
        raise ValueError(f"{call.name}(...) cannot stand for a tensor. Use torch.{', torch.'.join(_VALUES)}")
    args, keywords, values = list(call.args), dict(call.keywords), dict(_VALUES[call.word])
    if call.word == "randint":
        shape = keywords.pop("size", None) or (args.pop() if args else None)
        ends = [*args, *(keywords.pop(key) for key in ("low", "high") if key in keywords)]
        values["range"], keywords = ":".join(map(str, [0, *ends][-2:])), {"dtype": "int64"} | keywords
    elif call.word == "full":
        shape, values["mean"], *_ = *args, keywords.pop("fill_value", None), None
    else:
        shape = keywords.pop("size", args[0] if len(args) == 1 and isinstance(args[0], list) else args)
    if not isinstance(shape, list) or not all(type(size) is int for size in shape):
        raise ValueError(f"{call.name} needs its sizes as whole numbers")
    keywords.pop("requires_grad", None)
    return PastedTensor(shape, values, placement([Call("to", [], keywords), *call.methods]))


def placement(methods: list[Call]) -> dict[str, str]:
    """The settings that methods such as .cuda() and .to(...) stand for."""
    found: dict[str, str] = {}
    for method in methods:
        if method.name in ("to", "contiguous", "type"):
            words = [*method.args, *(value for key, value in method.keywords.items() if key != "non_blocking")]
        elif method.name in (*_DTYPE_METHODS, "cuda", "cpu"):
            words = [method.name]
        elif method.name in _WITHOUT_EFFECT and False not in method.args:
            continue
        else:
            raise ValueError(f".{method.name}(...) cannot be read. Leave it out, and give its effect as a key")
        found |= dict(map(_setting, map(str, filter(None, words))))
    return found


def _setting(word: str) -> tuple[str, str]:
    if word.partition(":")[0] in ("cuda", "cpu"):
        return "device", word.partition(":")[0]
    if word.startswith(("channels_last", "contiguous")):
        return "layout", kinds.LAYOUT.parse(word)
    try:
        return "dtype", kinds.ANY_DTYPE.parse(word)
    except ValueError:
        raise ValueError(f"'{word}' is not a dtype, device or memory format that layerlab supports") from None
