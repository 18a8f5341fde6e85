"""Keeps the worker's dispatch modes away from torch.cond, flex_attention and their kin, which refuse unknown modes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _python_dispatch as dispatch

_WORKER = __name__.partition(".")[0]


def hide_modes(around: Callable[[Any, Any], contextlib.AbstractContextManager[object]], watching: object) -> None:
    """`around` gets the operator and its arguments, for each call that the mode `watching` would have seen."""
    if (kind := getattr(torch._ops, "HigherOrderOperator", None)) is None:
        return
    real = kind.__call__

    @functools.wraps(real)
    def call(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as undo:
            while type(mode := dispatch._get_current_dispatch_mode()).__module__.startswith(_WORKER):
                undo.callback(dispatch._push_mode, dispatch._pop_mode())
                if mode is watching:
                    undo.enter_context(around(operator, args))
            return real(operator, *args, **kwargs)

    kind.__call__ = call
