"""The kinds of value that a key can take: how each is parsed, and its canonical written form."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any
from urllib.parse import quote

from layerlab.util.errors import suggest

ONLY_A_BATCH = "Only a layer's batch may be 0; an aten operator takes 0 anywhere"


@dataclass(frozen=True)
class Kind:
    parse: Callable[[str], Any]  # raises ValueError with the cause
    write: Callable[[Any], str] = str
    identify: Callable[[Any], str] | None = None  # if set, replaces `write` in computing a case's id
    minimum: int | None = None  # applies to a number, or to each of several
    is_path: bool = False  # a relative path starts from the suite's folder
    # For values other than plain integers: `sizes` extracts the sizes, and `resized` replaces them.
    sizes: Callable[[Any], tuple[int, ...]] | None = None
    resized: Callable[[Any, tuple[int, ...]], Any] | None = None
    parse_from: Callable[[str, Path], Any] | None = None  # replaces `parse` for a value that holds several paths


def _integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?\d[\d_]{0,17}", text, re.ASCII):
        raise ValueError("expected a whole number")
    return int(text.replace("_", ""))


def _number(text: str) -> float:
    try:
        return float(re.sub(r"^([+-]?)\.(nan|inf)$", r"\1\2", text.lower())) + 0.0  # -0.0 becomes 0.0
    except ValueError:
        raise ValueError("expected a number, such as 0.5 or 1e-5") from None


def _finite(text: str) -> float:
    if not math.isfinite(value := _number(text)):
        raise ValueError("expected a finite number")
    return value


def _write_number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _bytes(text: str) -> int:
    found = re.fullmatch(r"(\d{1,18}(?:\.\d{1,9})?)\s*(?:([kmgt])i?b?|b?)", text.lower(), re.ASCII)
    if not found:
        raise ValueError("expected a size, such as 8GiB or 512MiB")
    size = int(Fraction(found[1]) * 1024 ** " kmgt".index(found[2] or " "))
    if size >= 2**50:
        raise ValueError("over the limit of 1024 TiB")
    return size


def _write_bytes(size: int) -> str:
    power = max(power for power in range(5) if power == 0 or (size and size % 1024**power == 0))
    return f"{size >> 10 * power}{('', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def _capability(text: str) -> str:
    found = re.fullmatch(r"(?:sm_?)?([1-9]\d?)\.?(\d)", text.lower(), re.ASCII)
    if not found:
        raise ValueError("expected a compute capability, such as 8.6")
    return f"{found[1]}.{found[2]}"


def refuse_thousands(text: str) -> None:
    if re.search(r"\d,0\d\d(?![\d.])", text):
        raise ValueError("a comma starts the next number, so write 1024 or 1_024 for 1,024")


def _refuse_ambiguous(text: str) -> None:
    refuse_thousands(text)
    if re.search(r"\d\s*[x\u00d7]\s*\d", text) and re.search(r"\d(\s*[,;]\s*|\s+)\d", text):
        raise ValueError(
            "the numbers are separated both by x and by commas or spaces. Write 1024 for 1,024, and 1.5 for 1,5; "
            "for several values, list them under matrix, as in [2x8, 4x8]"
        )


def _several(item: Kind, separator: str, example: str) -> Kind:
    def parse(text: str) -> tuple[Any, ...]:
        inner = re.sub(r"^torch\.size", "", text.lower()).strip("[]() ,")
        _refuse_ambiguous(inner)
        try:
            return tuple(item.parse(part) for part in re.split(r"\s*[x\u00d7,;]\s*|\s+", inner))
        except ValueError:
            raise ValueError(f"expected {example}") from None

    return Kind(parse, lambda values: separator.join(map(item.write, values)))


def _shape(text: str) -> tuple[int, ...]:
    shape: tuple[int, ...] = _ANY_SHAPE.parse(text)
    if min(shape) < 0 or 0 in (shape[1:] or shape):
        raise ValueError(f"must be at least 1. {ONLY_A_BATCH}")
    return shape


def _range(text: str) -> tuple[float, float]:
    ends = text.strip("[]() ").split(":")
    if len(ends) != 2:
        raise ValueError("expected LOW:HIGH, such as 0:1000. HIGH is left out")
    low, high = (int(end) if re.fullmatch(r"\s*[+-]?\d{1,19}\s*", end, re.ASCII) else _finite(end) for end in ends)
    if not low < high:
        raise ValueError("HIGH is left out, so it must be above LOW")
    low, high = (int(end) if end == int(end) and abs(end) < 2**53 else end for end in (low, high))
    return low, high


def _range_size(ends: tuple[float, float]) -> tuple[int, ...]:
    """A range of indices ends at the size of what they index, so the two shrink together."""
    return (ends[1],) if ends[0] == 0 and isinstance(ends[1], int) else ()


def _resized_range(ends: tuple[float, float], sizes: tuple[int, ...]) -> tuple[float, float]:
    return _range(f"0:{sizes[0]}")


def _options(text: str) -> tuple[tuple[str, bool | int | str], ...]:
    option = r"\s*([a-z][\w.]*)\s*:\s*(true|false|\d{1,9}|(?:(?<=disabled_passes:)|(?<=make_fallback:))\w+)\s*"
    found = [re.fullmatch(option, item) for item in text.lower().split(",")]
    if not all(found):
        raise ValueError("expected NAME:VALUE, such as pattern_matcher:false,max_fusion_size:1")
    words: dict[str, bool | str] = {"true": True, "false": False}
    options = {m[1]: int(m[2]) if m[2].isdigit() else words.get(m[2], m[2]) for m in found if m}
    return tuple(sorted(options.items()))


def at_least(minimum: int, kind: Kind) -> Kind:
    def parse(text: str) -> Any:
        value = kind.parse(text)
        if (min(value) if isinstance(value, tuple) else value) < minimum:
            raise ValueError(f"must be at least {minimum}")
        return value

    return Kind(parse, kind.write, minimum=minimum)


def choice(*names: str, aliases: Mapping[str, str] | None = None, prefix: str = "torch.") -> Kind:
    spellings = {name.replace("-", "_"): name for name in names} | dict(aliases or {})

    def parse(text: str) -> str:
        word = text.lower().removeprefix(prefix).replace("-", "_")
        if word not in spellings:
            raise ValueError(f"unknown value. {suggest(word, names)}")
        return spellings[word]

    return Kind(parse)


_TRUTH = choice(
    "true",
    "false",
    aliases=dict.fromkeys(["yes", "on", "1"], "true") | dict.fromkeys(["no", "off", "0"], "false"),
)
_DTYPE_ALIASES = {
    **dict.fromkeys(["fp32", "f32", "float"], "float32"),
    **dict.fromkeys(["fp16", "f16", "half"], "float16"),
    **dict.fromkeys(["fp64", "f64", "double"], "float64"),
    "bf16": "bfloat16",
}
_OTHER_DTYPE_ALIASES = {
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "cfloat": "complex64",
    "cdouble": "complex128",
}
FLOAT_DTYPES = ("float32", "float16", "bfloat16", "float64")
BYTES_PER_ELEMENT = {
    "float32": 4,
    "float16": 2,
    "bfloat16": 2,
    "float64": 8,
    "float8_e4m3fn": 1,
    "float8_e5m2": 1,
    "complex64": 8,
    "complex128": 16,
    "int64": 8,
    "int32": 4,
    "int16": 2,
    "int8": 1,
    "uint8": 1,
    "bool": 1,
}

BOOLEAN = Kind(lambda text: _TRUTH.parse(text) == "true", lambda value: str(value).lower())
INTEGER = Kind(_integer)
NUMBER = Kind(_finite, _write_number)
ANY_NUMBER = Kind(_number, _write_number)
BYTES = Kind(_bytes, _write_bytes)
CAPABILITY = Kind(_capability)
INTEGERS = _several(INTEGER, "x", "whole numbers, such as 3 or 1x3x3")
NUMBERS = _several(NUMBER, "x", "numbers, such as 2 or 1.5x2")
LIST = _several(INTEGER, ",", "whole numbers, such as 6,4,2")
_ANY_SHAPE = _several(INTEGER, "x", "a shape, such as 2x3x32x32")
NONEMPTY_SHAPE = at_least(1, _ANY_SHAPE)
SHAPE = Kind(_shape, _ANY_SHAPE.write, minimum=1)
RANGE = Kind(_range, lambda ends: ":".join(map(str, ends)), sizes=_range_size, resized=_resized_range)
DTYPE = choice(*FLOAT_DTYPES, aliases=_DTYPE_ALIASES)
MASK_DTYPE = choice(*FLOAT_DTYPES, "bool", aliases=_DTYPE_ALIASES)
ANY_DTYPE = choice(*BYTES_PER_ELEMENT, aliases=_DTYPE_ALIASES | _OTHER_DTYPE_ALIASES)
_COMPILE_MODE = choice(
    *("true", "false", "reduce-overhead", "max-autotune"),
    aliases=dict.fromkeys(["yes", "on", "1", "default"], "true") | dict.fromkeys(["no", "off", "0"], "false"),
)
COMPILE = Kind(lambda text: {"true": True, "false": False}.get(mode := _COMPILE_MODE.parse(text), mode), BOOLEAN.write)
OPTIONS = Kind(_options, lambda options: ",".join(f"{name}:{BOOLEAN.write(value)}" for name, value in options))
AUTOCAST = choice(
    "off",
    "float16",
    "bfloat16",
    aliases={alias: name for alias, name in _DTYPE_ALIASES.items() if "16" in name}
    | dict.fromkeys(["false", "no", "none"], "off"),
)
LAYOUT = choice(
    "contiguous",
    "channels_last",
    aliases=dict.fromkeys(["nchw", "ncdhw", "contiguous_format", "channels_first"], "contiguous")
    | dict.fromkeys(["nhwc", "ndhwc", "channels_last_3d"], "channels_last"),
)


def shape_text(shape: tuple[int, ...]) -> str:
    return INTEGERS.write(shape) or "a single number"


def escaped(text: str) -> str:
    """Percent-encodes text as in a URL, so that the text form holds no spaces, bars or markup."""
    return re.sub(r"[^\w./:+@~-]", lambda found: quote(found[0], errors="surrogateescape"), text)


def path_text(path: Path) -> str:
    """A path as a case writes it: escaped, and relative if it lies under the working folder."""
    path = Path(os.path.normpath(path))
    return escaped(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def from_home(text: str, home: Path) -> str:
    return text if text.startswith("~") else os.path.join(escaped(str(home)), text)
