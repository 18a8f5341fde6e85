"""What a check found, as a message."""

from __future__ import annotations

from typing import Any

from .opinions import IN_WORDS


def in_words(wrong: list[dict[str, Any]], references: list[str]) -> str:
    first, others = wrong[0], [tensor["tensor"] for tensor in wrong[1:]]
    how = first["severity"].replace("_", " ")
    if first["severity"] == "not_finite" and first["not_finite"] < first["count"]:
        how = f"{first['not_finite']:,} of them not finite"
    if first["severity"] != "not_finite" and first["error_share"] is not None:
        how += f": off by up to {first['error_share']:.2g} times the largest value"
    if references[:1] in (["cpu"], ["decomposition"]):
        how += f"; by {IN_WORDS[references[0]]}"
    if first.get("by_identity"):
        return (
            f"{first['tensor']} does not agree with the kernel's own forward pass: weighted by the inputs, "
            f"its column {first['index'][-1]} adds up to {first['seen']}, not {first['expected']} ({how})"
        )
    return (
        f"{first['tensor']}: {first['count']:,} of {first['of']:,} values are wrong; "
        f"at {first['index']} it is {first['seen']}, not {first['expected']} ({how})"
        + (f". Also wrong: {', '.join(others)}" if others else "")
    )
