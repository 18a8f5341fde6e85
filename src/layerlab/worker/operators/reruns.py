"""References that run the operator again in float64: as it is, on the CPU, or through torch's decompositions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .. import switches
from ..checking.reference import is_inexact
from ..checking.rounding import Exact
from ..ops.base import Results, Tensors
from .calling import as_function, results
from .schemas import is_view

FLOAT64, ON_CPU, DECOMPOSED = "float64", "cpu", "decomposition"
Reference = Callable[[Exact, Tensors], Results]
_ONLY_MOVING = (
    "clone",
    "detach",
    "_to_copy",
    "copy",
    "empty",
    "zeros",
    "ones",
    "full",
    "fill",
    "zero",
    "new_",
    "_unsafe_view",
)
# These decompositions pair each value with every other in its row: 20 GB for one row of a language model's logits.
_QUADRATIC = ("cumsum", "cumprod", "multilabel_margin_loss_forward")
MAX_PAIRS = 2**25
_PREPARING = {"convert_element_type", "to_copy", "broadcast_in_dim", "expand", "view_of", "alias", "detach"}


def rerun(args: dict[str, Any], way: str) -> Reference:
    function = as_function(args["exact_call"])

    def reference(r: Exact, t: Tensors) -> Results:
        home, decomposing = t[args["input"]].device, _Decomposing()
        device = "cpu" if way == ON_CPU else home.type

        @contextlib.contextmanager
        def conditions() -> Iterator[None]:
            with without_libraries(), decomposing if way == DECOMPOSED else contextlib.nullcontext(), r.inside():
                yield

        def run(tensors: list[torch.Tensor]) -> Results:
            own = dict(zip(t, tensors))
            return tuple(map(plain, results(function(own[args["input"]], own, device))))

        given = [r.entering(x) if is_inexact(x) else x for x in t.values()]
        outputs = _Sealed.apply(run, conditions, *(x.to(device) for x in given))
        if way == DECOMPOSED and not decomposing.has_replaced:
            raise NotImplementedError("torch has no decomposition of it")
        return tuple(r.leaving(output.to(home)) for output in outputs)

    return reference


def plain(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.resolve_conj().resolve_neg() if tensor.layout == torch.strided else tensor.to_dense()


@contextlib.contextmanager
def without_libraries() -> Iterator[None]:
    """It does not go through torch.backends, whose flags a script may have frozen."""
    if not switches.may_change_flags():  # few of their kernels take float64
        with switches.default_dtype(torch.float64):
            yield
        return
    backends = torch.backends
    before = backends.cudnn.enabled, backends.mkldnn.enabled
    torch._C._set_cudnn_enabled(False)
    torch._C._set_mkldnn_enabled(False)
    try:
        with switches.default_dtype(torch.float64), switches.attention_by_math():
            yield
    finally:
        torch._C._set_cudnn_enabled(before[0])
        torch._C._set_mkldnn_enabled(before[1])


class _Sealed(torch.autograd.Function):
    """Runs a function on contiguous copies under some conditions, and its backward pass under the same ones."""

    @staticmethod
    def forward(context: Any, run: Any, conditions: Any, *tensors: torch.Tensor) -> Results:
        context.conditions = conditions
        context.leaves = [x.detach().requires_grad_(wanted) for x, wanted in zip(tensors, context.needs_input_grad[2:])]
        with torch.enable_grad():
            copies = [x.clone(memory_format=torch.contiguous_format) for x in context.leaves]
            with conditions():
                context.outputs = run(copies)
        outputs = tuple(output.detach() for output in context.outputs)
        context.mark_non_differentiable(*(a for a, b in zip(outputs, context.outputs) if not b.requires_grad))
        context.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(context: Any, *incoming: torch.Tensor) -> tuple[Any, ...]:
        ends = [(y, grad) for y, grad in zip(context.outputs, incoming) if grad is not None and y.requires_grad]
        wanted = [x for x in context.leaves if x.requires_grad]
        with context.conditions():
            found = iter(torch.autograd.grad([y for y, _ in ends], wanted, [g for _, g in ends], allow_unused=True))
        return None, None, *(next(found) if x.requires_grad else None for x in context.leaves)


class _Decomposing(TorchDispatchMode):
    """Replaces each operator with torch's definition of it in simpler ones."""

    has_replaced = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        from torch._decomp import decomposition_table

        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if func not in decomposition_table or is_view(func) or name.startswith(_ONLY_MOVING):
            return func(*args, **kwargs)
        if name.startswith(_QUADRATIC) and args[0].numel() * max(args[0].shape, default=1) > MAX_PAIRS:
            return func(*args, **kwargs)
        with _Listing() as used:
            returned = decomposition_table[func](*args, **kwargs)
        # A primitive's "decomposition" is its own kernel, at times under another name.
        self.has_replaced |= name.strip("_") not in used.names and len(used.names - _PREPARING) > 1
        return returned


class _Listing(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.add(func.overloadpacket.__name__.strip("_"))
        return func(*args, **kwargs or {})
