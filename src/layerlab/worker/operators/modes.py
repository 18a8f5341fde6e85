"""The base of our dispatch modes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode


class Mode(TorchDispatchMode):
    see: Callable[..., Any]  # (func, args, kwargs): makes an operator's call


# Set afterwards, since torch would wrap a method of this name in a call that imports Dynamo, which takes seconds.
Mode.__torch_dispatch__ = lambda mode, func, types, args=(), kwargs=None: mode.see(func, args, kwargs or {})
