"""Parses pasted Python into calls and plain values."""

import ast
import operator
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

MAX_CHARACTERS = 20_000
_START = re.compile(r"\s*(?:>>>\s*)?(?:\([\w.]+\):\s*|[\w.\[\]]+\s*=\s*|return\s+)?(?=[A-Za-z_][\w.]*\()")
_GOES_ON = re.compile(r"\s*\.\w+\(|\(")
_NAMED_VALUES = ("mode", "padding_mode", "padding", "approximate", "nonlinearity")  # old releases print these unquoted
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv}


@dataclass
class Call:
    """`name(args)`, then its methods. Calling its result, as in `nn.ReLU()(x)`, is the method "forward"."""

    name: str
    args: list[Any]
    keywords: dict[str, Any]
    methods: list["Call"] = field(default_factory=list)

    @property
    def word(self) -> str:
        return self.name.rpartition(".")[2]


def is_pasted(text: str) -> bool:
    return _START.match(text) is not None


def read_call(text: str) -> tuple[Call, str]:
    """Returns the call that the text starts with, and the text after it. Raises ValueError."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"pasted text is over the limit of {MAX_CHARACTERS:,} characters")
    text = re.sub(r"#.*", "", _START.sub("", text, count=1) if is_pasted(text) else text)
    end = _end_of_call(text)
    source = re.sub(r"\(\s*\([\w.]+\):", "(", text[:end])  # the names by which print(model) lists its layers
    source = re.sub(r"\([\w.]+\):", ",", source)
    source = re.sub(r"\b\d+(x\d+)+\b", lambda shape: f"({shape[0].replace('x', ',')})", source)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _call(ast.parse(f"({source})", mode="eval").body), text[end:].lstrip(" ,;")
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"it cannot be read as Python: {getattr(error, 'msg', 'it is nested too deeply')}") from None


def _end_of_call(text: str) -> int:
    depth = 0
    for bracket in re.finditer(r"[()]", text):
        depth += 1 if bracket[0] == "(" else -1
        if not depth and not _GOES_ON.match(text, bracket.end()):
            return bracket.end()
    raise ValueError("a bracket is not closed")


def _call(node: ast.expr) -> Call:
    if not isinstance(node, ast.Call) or any(keyword.arg is None for keyword in node.keywords):
        raise ValueError(f"write out the arguments of {ast.unparse(node)}")
    args = [_value(argument) for argument in node.args]
    keywords = {keyword.arg or "": _value(keyword.value, keyword.arg) for keyword in node.keywords}
    function = node.func
    if re.fullmatch(r"[\w.]+", name := ast.unparse(function)):
        return Call(name, args, keywords)
    owner, method = (function.value, function.attr) if isinstance(function, ast.Attribute) else (function, "forward")
    call = _call(owner)
    call.methods.append(Call(method, args, keywords))
    return call


def _value(node: ast.expr, key: str | None = None) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Tuple(items) | ast.List(items):
            return [_value(item) for item in items]
        case ast.UnaryOp(ast.USub(), operand) if isinstance(number := _value(operand), int | float):
            return -number
        case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
            a, b = _value(left), _value(right)
            if type(a) is type(b) is int and (b or not isinstance(sign, ast.FloorDiv)):
                return _ARITHMETIC[type(sign)](a, b)
        case ast.Call():
            call = _call(node)
            return call.args[0] if call.name in ("torch.Size", "torch.device") and call.args else call
        case ast.Attribute(ast.Name("torch"), name):
            return name
        case ast.Name(name) if key in _NAMED_VALUES:
            return name
    raise ValueError(
        f"the value of '{ast.unparse(node)}' is not in the text. "
        "Write it out: a number, or a tensor as in torch.randn(2, 3, 8, 8)"
    )
