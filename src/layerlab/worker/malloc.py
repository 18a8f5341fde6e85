"""Settings of glibc's malloc, which torch's CPU tensors and its libraries' scratch memory come from."""

import ctypes

M_MMAP_THRESHOLD = -3
M_PERTURB = -6
_MAPPED, _IN_HEAPS = 4, 7  # hblkhd and uordblks


class _Mallinfo(ctypes.Structure):
    _fields_ = (("sizes", ctypes.c_size_t * 10),)


def fill_new_memory_with_nan(is_on: bool) -> None:
    """New memory gets the complement of the value's lowest byte, and a value of 0 turns that off."""
    ctypes.CDLL(None).mallopt(M_PERTURB, 0x100 * is_on)


def bytes_in_use() -> int:
    """What malloc has handed out and not got back, or 0 before glibc 2.33."""
    if (mallinfo := getattr(ctypes.CDLL(None), "mallinfo2", None)) is None:
        return 0
    mallinfo.restype = _Mallinfo
    sizes = mallinfo().sizes
    return int(sizes[_MAPPED] + sizes[_IN_HEAPS])


def give_back_freed_blocks(least_bytes: int) -> None:
    """Otherwise malloc keeps many of them, and the process's size does not show when they are used again."""
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, least_bytes)
