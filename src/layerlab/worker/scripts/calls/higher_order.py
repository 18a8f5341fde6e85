"""torch.cond, flex_attention and their kin refuse unknown dispatch modes. This hides the modes, or spells them out."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _python_dispatch as dispatch

from . import surroundings

_WORKER = __name__.partition(".")[0]
_WITH_A_GENERATOR = ("run_and_save_rng_state", "graphsafe_run_with_rng_state")  # each makes one ordinary call


def hide_modes(make: Callable[[Any, Any, Callable[[], Any]], Any], watching: object) -> None:
    """`make` makes each call that the mode `watching` would have seen."""
    if (kind := getattr(torch._ops, "HigherOrderOperator", None)) is None:
        return
    real = kind.__call__

    @functools.wraps(real)
    def call(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
        if operator.name() == "custom_function_call":  # an autograd.Function under vmap, whose calls are ordinary
            return real(operator, *args, **kwargs)
        with contextlib.ExitStack() as undo:
            hidden = []
            while type(dispatch._get_current_dispatch_mode()).__module__.startswith(_WORKER):
                hidden.append(dispatch._pop_mode())
                undo.callback(dispatch._push_mode, hidden[-1])
            if hidden and watching not in hidden and operator.name() in _WITH_A_GENERATOR:
                args = functools.partial(_within, hidden[0], args[0]), *args[1:]
            as_it_is = functools.partial(real, operator, *args, **kwargs)
            return make(operator, args, as_it_is) if watching in hidden else as_it_is()

    kind.__call__ = call


def _within(mode: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    with mode:
        return function(*args, **kwargs)


def spelled_out(module: Any) -> Any:
    """Copies a graph with ordinary calls in place of the higher-order ones, so that modes see inside them."""
    plain = torch.fx.GraphModule(module, copy.deepcopy(module.graph))
    for name, child in plain.named_children():
        if isinstance(child, torch.fx.GraphModule):
            setattr(plain, name, spelled_out(child))
    kind: Any = getattr(torch._ops, "HigherOrderOperator", ())
    for node in plain.graph.nodes:
        if isinstance(node.target, kind):
            node.target = _DEFINITIONS.get(node.target.name(), node.target)
    plain.recompile()
    return plain


def _cond(predicate: Any, if_true: Any, if_false: Any, operands: Any) -> Any:
    return (if_true if predicate else if_false)(*operands)


def _while_loop(goes_on: Any, body: Any, carried: Any, constant: Any) -> Any:
    while goes_on(*carried, *constant):
        carried = body(*carried, *constant)
    return tuple(carried)


def _checkpoint(body: Any, *args: Any, **_: Any) -> Any:
    return body(*args)


def _subgraph(body: Any, _: str, *operands: Any) -> Any:
    return body(*operands)


def _flex_attention(query: Any, key: Any, value: Any, score_mod: Any, block_mask: Any, *rest: Any) -> Any:
    """torch's unfused formula. That reads only `mask_mod`, so the blocks that the kernel visits are added to it."""
    *lists, rows, columns, mask_mod = block_mask
    lists = lists[next(place for place, x in enumerate(lists) if isinstance(x, torch.Tensor)) :]
    blocks = torch.arange(-(-key.shape[-2] // columns), device=key.device)

    def visited(counts: Any, indices: Any) -> torch.Tensor:
        is_listed = torch.arange(indices.shape[-1], device=key.device) < counts[..., None]
        found = ((indices[..., None] == blocks) & is_listed[..., None]).any(-2)
        return found.expand(*query.shape[:2], -1, -1)

    partial = visited(*lists[:2])
    full = torch.zeros_like(partial) if lists[2] is None else visited(*lists[2:4])

    def is_visible(batch: Any, head: Any, row: Any, column: Any, *buffers: Any) -> Any:
        block = batch, head, row // rows, column // columns
        return full[block] | (partial[block] & mask_mod(batch, head, row, column, *buffers))

    formula = importlib.import_module("torch._higher_order_ops.flex_attention").math_attention
    narrow = getattr(torch, surroundings.autocast(query.is_cuda), None)
    given = [x.to(narrow) if narrow and x.dtype != torch.float64 else x for x in (query, key, value)]
    with torch.autocast(query.device.type, enabled=False), torch._C._EnableTorchFunction():
        return formula(*given, score_mod, (is_visible,), *rest)


CONTROL_FLOW: dict[str, Callable[..., Any]] = {"cond": _cond, "while_loop": _while_loop}
_DEFINITIONS: dict[str, Callable[..., Any]] = {
    **CONTROL_FLOW,
    "tag_activation_checkpoint": _checkpoint,
    "wrap_activation_checkpoint": _checkpoint,
    "invoke_subgraph": _subgraph,
    "flex_attention": _flex_attention,
}
