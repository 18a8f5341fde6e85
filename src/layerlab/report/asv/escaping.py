"""Keeps users' text, such as a script's arguments or an interpreter's path, from being read as markup."""

import html
import json
import re
from pathlib import Path

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def escape_index(site: Path) -> None:
    """Escapes the free text in a published index.json, all of which asv's pages insert as HTML.

    It cannot be escaped in the exported results, because asv's list page and its commands show the same fields as text.
    The names of benchmarks, machines and branches hold no markup by construction.
    """
    index = json.loads((site / "index.json").read_text("utf-8"))
    for benchmark in index["benchmarks"].values():
        benchmark.update({key: html.escape(benchmark[key]) for key in ("pretty_name", "code")})
    for machine in index["machines"].values():
        machine["hardware"] = html.escape(machine["hardware"])
    index["tags"] = {html.escape(label): place for label, place in index["tags"].items()}
    (site / "index.json").write_text(json.dumps(index))


def for_xml(text: str) -> str:
    """Spells out the characters that XML forbids, since one of them would make the whole feed unreadable."""
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], text)
