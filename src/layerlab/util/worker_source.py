"""The worker's source as text, to send to a stack and to quote in repro scripts."""

from functools import cache
from pathlib import Path


@cache
def worker_files() -> dict[str, str]:
    root = Path(__file__).parents[1] / "worker"
    return {f"layerlab_worker/{path.relative_to(root)}": path.read_text("utf-8") for path in root.rglob("*.py")}
