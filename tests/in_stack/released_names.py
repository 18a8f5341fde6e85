"""Lists the released names that are gone, or that no longer take their arguments. Runs in the lab or in a stack."""

import functools
import importlib
import inspect
import json
import sys


def broken(modules):
    """Each name comes with its arguments in order, if it can be called."""
    found = []
    for module, names in modules.items():
        imported = importlib.import_module(module)
        for name, arguments in names.items():
            try:
                thing = functools.reduce(getattr, name.split("."), imported)
            except AttributeError:
                found.append(f"{module}.{name} is gone")
                continue
            if arguments is not None and callable(thing) and not takes(thing, arguments.split()):
                found.append(f"{module}.{name} no longer takes ({arguments})")
    return found


def takes(function, arguments):
    """In the same order, with a default for any that came since."""
    own = [one for one in inspect.signature(function).parameters.values() if one.name not in ("self", "cls")]
    own = [one for one in own if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    later = own[len(arguments) :]
    return [one.name for one in own[: len(arguments)]] == arguments and all(
        one.default is not one.empty for one in later
    )


if __name__ == "__main__":
    print(json.dumps(broken(json.load(sys.stdin))))
