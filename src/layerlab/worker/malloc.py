"""Settings of glibc's malloc, which torch's CPU tensors and its libraries' scratch memory come from."""

import ctypes

M_MMAP_THRESHOLD = -3
M_PERTURB = -6


def fill_new_memory_with_nan(is_on: bool) -> None:
    """New memory gets the complement of the value's lowest byte, and a value of 0 turns that off."""
    ctypes.CDLL(None).mallopt(M_PERTURB, 0x100 * is_on)


def give_back_freed_blocks(least_bytes: int) -> None:
    """Otherwise malloc keeps many of them, and the process's size does not show when they are used again."""
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, least_bytes)
