"""The exit codes of the commands."""

FOUND, BAD_USAGE, NOTHING_ESTABLISHED = 1, 2, 3
INTERRUPTED, BROKEN_PIPE = 130, 141


def exit_code(found: bool, established: int, total: int, strict: bool) -> int:
    """Returns a command's exit code. `established` is how many of the `total` cases have a verdict."""
    if found:
        return FOUND
    return NOTHING_ESTABLISHED if not established or (strict and established < total) else 0
