"""Replaces a published folder only once its successor is complete."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staged(published: Path) -> Iterator[Path]:
    """Yields a path to build in. It takes the place of `published` unless the block raises."""
    published = published.resolve()
    new, old = (published.with_name(f".{published.name}-{secrets.token_hex(4)}") for _ in range(2))
    published.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield new
        if published.exists():
            published.rename(old)
        new.rename(published)
    finally:
        if old.exists() and not published.exists():
            old.rename(published)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
