"""The worker's source as text, to send to a stack and to quote in repro scripts."""

from functools import cache
from pathlib import Path


@cache
def worker_files() -> dict[str, str]:
    root = Path(__file__).parents[1] / "worker"
    return {f"layerlab_worker/{path.relative_to(root)}": path.read_text("utf-8") for path in root.rglob("*.py")}


def lay_out(place: Path, sitecustomize: str) -> None:
    """Writes a folder for PYTHONPATH, from which a program's processes start a part of the worker."""
    for name, text in {**worker_files(), "sitecustomize.py": sitecustomize}.items():
        (place / name).parent.mkdir(parents=True, exist_ok=True)
        (place / name).write_text(text, "utf-8")
