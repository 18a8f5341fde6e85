"""Lock files. They name files and hashes, never a host, so that they work behind a mirror."""

import json
import re
from pathlib import Path

from layerlab.stacks import conda, from_files, pip
from layerlab.stacks.model import Stack
from layerlab.util.digest import digest
from layerlab.util.errors import StackError
from layerlab.util.files import write_whole


def lock_path(stack: Stack, installer: str) -> Path:
    return stack.home / "locks" / f"{stack.file_name}.{installer}.txt"


def write_locks(stack: Stack) -> list[Path]:
    """Resolves the stack's requirements again, writes its lock files, and returns their paths."""
    recipe, written = stack.recipe, []
    python_version = recipe.python_version
    for installer, header in _headers(stack).items():
        if installer == "conda":
            body = conda.solve(recipe.conda)
            python_version = conda.versions(body).get("python", python_version)
        elif stack.source:
            body = from_files.solve(stack.source, python_version)
        else:
            body = pip.solve(recipe.pip, recipe.overrides, python_version)
        path = lock_path(stack, installer)
        write_whole(path, f"{header}\n{body}")
        written.append(path)
    return written


def read_locks(stack: Stack) -> dict[str, str]:
    """The text of each lock, by installer. Raises StackError if one is missing or out of date."""
    locks = {}
    for installer, header in _headers(stack).items():
        path = lock_path(stack, installer)
        remedy = f"Run `layerlab stacks lock` with {stack.name} or its stack file."
        if not path.exists():
            raise StackError(f"the stack has no lock at {path}. {remedy}", stack.name)
        locks[installer] = path.read_text("utf-8-sig")
        if not locks[installer].startswith(header + "\n"):
            raise StackError(f"the lock {path} was made from other requirements. {remedy}", stack.name)
    return locks


def lock_digest(stack: Stack) -> str:
    return digest(read_locks(stack))


def pins(stack: Stack) -> dict[str, str]:
    """The version of every locked package."""
    locks = read_locks(stack)
    from_pip = re.findall(r"^([\w.-]+)==(\S+)", locks.get("pip", ""), re.MULTILINE)
    return conda.versions(locks.get("conda", "")) | dict(from_pip)


def _headers(stack: Stack) -> dict[str, str]:
    recipe = stack.recipe
    wanted = {
        "conda": recipe.conda,
        "pip": recipe.pip and [f"python {recipe.python_version}", *recipe.pip, *recipe.overrides],
    }
    return {name: f"# Locked by layerlab from {json.dumps(specs)}" for name, specs in wanted.items() if specs}
