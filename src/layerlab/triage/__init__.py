"""From a failing case to blame, version ranges, a minimal case, workarounds and a bug report.

`layerlab.triage(case, stacks)` is also the API's function, so calling this package calls `layerlab.api.triage`.
"""

import importlib
import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return importlib.import_module("layerlab.api").triage(*arguments, **options)


sys.modules[__name__].__class__ = _CallablePackage
