"""The store's files: JSON lines, plain or compressed."""

import gzip
import shutil
import time
import zlib
from functools import cache
from pathlib import Path

from layerlab.util.errors import LabError
from layerlab.util.files import files_under

PLAIN, COMPRESSED = ".jsonl", ".jsonl.gz"
BLOCK_BYTES = 2**15
_RECORD_START = b'{"format":'


def listed(folder: Path) -> list[Path]:
    """Lists the store's files. A compressed file is left out while its uncompressed original still exists."""
    found = [path for path in files_under(folder, f"*{PLAIN}*") if path.name.endswith((PLAIN, COMPRESSED))]
    plain = set(found)
    return [path for path in found if path.suffix != ".gz" or path.with_suffix("") not in plain]


def read(path: Path, start: int = 0, length: int = -1) -> bytes:
    """Reads a range of bytes. In a compressed file, offsets refer to the uncompressed content."""
    if path.suffix == ".gz":
        first, offset = divmod(start, BLOCK_BYTES)
        end = (start + length) // BLOCK_BYTES + 1 if length >= 0 else None
        content = b"".join(map(zlib.decompress, _blocks(path, path.stat().st_mtime_ns)[first:end]))
        return content[offset : offset + length if length >= 0 else None]
    with path.open("rb") as file:
        file.seek(start)
        return file.read(length)


@cache
def _blocks(path: Path, _changed: int) -> list[bytes]:
    """The file, compressed again in blocks that can each be read alone, which gzip does not allow.

    A report reads from all files in turn, so each must stay in memory, and unpacked they might not fit.
    """
    try:
        with gzip.open(path) as file:
            return [zlib.compress(block, level=1) for block in iter(lambda: file.read(BLOCK_BYTES), b"")]
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise LabError("this compressed file of results is damaged. Restore it, or move it away", str(path)) from None


def compress(folder: Path, days: float) -> tuple[int, int]:
    """Compresses the files that have not changed for so long, and returns their count and the bytes saved."""
    count = saved = 0
    for path in listed(folder):
        before = path.stat()
        if path.suffix == ".gz" or path.is_symlink() or time.time() - before.st_mtime < days * 86400:
            continue
        if read(path, 0, len(_RECORD_START)) != _RECORD_START:  # the user's program may keep its own files here
            continue
        packed, unfinished = path.with_name(f"{path.name}.gz"), path.with_name(f".{path.stem}.part")
        try:
            with path.open("rb") as source, gzip.open(unfinished, "wb") as target:
                shutil.copyfileobj(source, target)
            if gzip.decompress(unfinished.read_bytes()) == path.read_bytes():  # or a run has just added to it
                unfinished.replace(packed)
                path.unlink()
                count, saved = count + 1, saved + before.st_size - packed.stat().st_size
        finally:
            unfinished.unlink(missing_ok=True)
    return count, saved
