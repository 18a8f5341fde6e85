"""The exit codes of the commands."""

FOUND, BAD_USAGE, NOTHING_ESTABLISHED = 1, 2, 3
INTERRUPTED, BROKEN_PIPE = 130, 141


def exit_code(found: bool, established: int, total: int, strict: bool) -> int:
    """`established` of the `total` cases have an answer."""
    if found:
        return FOUND
    return NOTHING_ESTABLISHED if not established or (strict and established < total) else 0
