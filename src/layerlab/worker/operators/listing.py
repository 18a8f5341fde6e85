"""Lists the operators of this release of torch, so that the lab can make random calls of them."""

from __future__ import annotations

from ..protocol import Schema
from .schemas import aten_names, is_out_variant, signatures


def schemas() -> list[Schema]:
    """One schema for each overload that a Python program can call and that returns its results."""
    found: list[Schema] = []
    for name in aten_names():
        for signature in signatures(name):
            if not is_out_variant(signature):
                overload = signature.text.partition("(")[0]
                arguments = [(p.name, p.kind, p.is_list, p.length, p.default is None) for p in signature.parameters]
                found.append({"name": name, "overload": overload, "arguments": arguments})
    return found
