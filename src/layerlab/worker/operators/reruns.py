"""References that run the operator again in float64: as it is, on the CPU, decomposed, or in Python."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import torch

from .. import switches
from ..checking.comparison import MARGIN
from ..checking.large_tensors import copied, is_large
from ..checking.reference import Reference, is_inexact, widened
from ..checking.rounding import HALF_UNITS, Exact
from ..ops.base import Results, Tensors
from .calling import as_function, results
from .modes import Mode
from .quirks import quirks_of
from .schemas import is_view

FLOAT64, ON_CPU, DECOMPOSED, IN_PYTHON = "float64", "cpu", "decomposition", "python"
ELEMENTS_IN_PYTHON = 2**12  # of one call, evenly spread. The others come from torch's float64 kernel
LARGEST_FLOAT16 = 65504 * (1 - MARGIN * HALF_UNITS[torch.float16])  # a value so near the limit may round over it
NO_REDUCTION = 0  # as aten numbers a loss's `reduction`
_PREPARING = {"convert_element_type", "to_copy", "broadcast_in_dim", "expand", "view_of", "alias", "detach"}
_NOTHING_SIMPLER, MAX_UNDEFINED = "nothing simpler defines it", 10_000
_UNDEFINED: set[tuple[Any, ...]] = set()  # the forms of calls whose decomposition was only their own kernel


def rerun(args: dict[str, Any], way: str) -> Reference:
    function = as_function(args["exact_call"])
    is_primitive = _is_primitive(args["name"])
    shared = {args["name"]} if way == FLOAT64 and not is_primitive else set()
    only_reads = is_primitive and not args["written"]

    def compute(r: Exact, t: Tensors) -> Results:
        home = t[args["input"]].device
        device = "cpu" if way == ON_CPU else home.type
        noted = shared if r.around is Exact.around else set()  # a witness calls operators for its own purposes
        replacing = _Replacing(noted) if way in (DECOMPOSED, IN_PYTHON) else None
        form = _form_of(args, t) if replacing and is_primitive else None
        if form in _UNDEFINED:
            raise NotImplementedError(_NOTHING_SIMPLER)

        @contextlib.contextmanager
        def conditions() -> Iterator[None]:
            with without_libraries(not is_primitive), replacing or contextlib.nullcontext(), r.around.context():
                yield

        def run(tensors: list[torch.Tensor]) -> Results:
            copies = {name: x if only_reads and _is_costly_to_copy(x) else copied(x) for name, x in zip(t, tensors)}
            with conditions():
                return call(copies)

        def call(copies: Tensors) -> Results:
            quirks_of(args["name"])[0].mend(copies)
            try:
                return tuple(map(plain, results(function(copies[args["input"]], copies, device))))
            except (RuntimeError, AssertionError, TypeError, ValueError):
                if way != ON_CPU or "::" not in args["name"]:
                    raise
            # Another package's kernel for the CPU may take only float32. It is still not the one that ran.
            copies = {name: x.float() if x.is_floating_point() else x for name, x in copies.items()}
            return tuple(map(widened, results(function(copies[args["input"]], copies, device))))

        given = [r.around.argument(x) if is_inexact(x) else x for x in t.values()]
        given = [x.to(device) for x in given]
        has_gradients = any(x.requires_grad for x in given)
        outputs = _Sealed.apply(run, conditions, r.around.gradient, *given) if has_gradients else run(given)
        if replacing and not replacing.has_replaced:
            if form and len(_UNDEFINED) < MAX_UNDEFINED:
                _UNDEFINED.add(form)
            raise NotImplementedError(_NOTHING_SIMPLER)
        return tuple(output.to(home) for output in outputs)

    return Reference(way, compute, shared)


def _form_of(args: dict[str, Any], t: Tensors) -> tuple[Any, ...]:
    """What a primitive's decomposition goes by. Of a size, that is only whether it is 0 or 1."""
    return args["exact_call"], *((x.dtype, x.device, *(min(size, 2) for size in x.shape)) for x in t.values())


def _is_costly_to_copy(x: torch.Tensor) -> bool:
    return is_large(x) and x.is_contiguous() and not x.storage_offset() and not x.requires_grad


def misreads_float64(args: dict[str, Any], t: Tensors) -> bool:
    """Whether most results change wholly in float64, as they do if a kernel takes any pointer for one to floats."""
    copies = {name: x.detach().clone(memory_format=torch.contiguous_format) for name, x in t.items()}
    try:
        wide = rerun(args, FLOAT64).compute(Exact(), {name: widened(x) for name, x in copies.items()})[0].double()
        narrow = results(as_function(args["call"])(copies[args["input"]], copies, wide.device.type))[0].double()
    except Exception:  # it is for the references to say that they cannot be computed
        return False
    is_near = wide.shape == narrow.shape and (wide - narrow).abs() <= narrow.abs() / 2
    return is_near is False or 4 * int((is_near & (narrow != 0)).sum()) < int((narrow.abs() > 0).sum())


@functools.cache
def _is_primitive(name: str) -> bool:
    packet = getattr(torch.ops.aten, name.rstrip("_"), None)
    views = [is_view(getattr(packet, overload)) for overload in packet.overloads()] if packet is not None else []
    return any(views) or any(quirk.is_primitive for quirk in quirks_of(name))


def plain(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.resolve_conj().resolve_neg() if tensor.layout == torch.strided else tensor.to_dense()


@contextlib.contextmanager
def without_libraries(may_attend: bool = True) -> Iterator[None]:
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
        with (
            switches.default_dtype(torch.float64),
            switches.attention_by_math() if may_attend else contextlib.nullcontext(),
        ):
            yield
    finally:
        torch._C._set_cudnn_enabled(before[0])
        torch._C._set_mkldnn_enabled(before[1])


class _Sealed(torch.autograd.Function):
    """Runs a function that sets some conditions, and its backward pass under the same ones."""

    @staticmethod
    def forward(context: Any, run: Any, conditions: Any, change: Any, *tensors: torch.Tensor) -> Results:
        context.conditions, context.change = conditions, change
        context.leaves = [x.detach().requires_grad_(wanted) for x, wanted in zip(tensors, context.needs_input_grad[3:])]
        with torch.enable_grad():
            context.outputs = run(context.leaves)
        outputs = tuple(output.detach() for output in context.outputs)
        context.mark_non_differentiable(*(a for a, b in zip(outputs, context.outputs) if not b.requires_grad))
        context.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(context: Any, *incoming: torch.Tensor) -> tuple[Any, ...]:
        ends = [(y, context.change(g)) for y, g in zip(context.outputs, incoming) if g is not None and y.requires_grad]
        wanted = [x for x in context.leaves if x.requires_grad]
        with context.conditions():
            found = iter(torch.autograd.grad([y for y, _ in ends], wanted, [g for _, g in ends], allow_unused=True))
        return None, None, None, *(next(found) if x.requires_grad else None for x in context.leaves)


class _Replacing(Mode):
    """Computes each operator by a definition, if it has one. The names of the others are added to `shared`."""

    def __init__(self, shared: set[str]) -> None:
        super().__init__()
        self.shared, self.has_replaced = shared, False

    def see(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        from torch._decomp import decomposition_table

        name = func.overloadpacket.__name__
        quirks, is_replaced = quirks_of(name), False
        if quirks[0].in_python and not kwargs and not any(torch.as_tensor(x).is_complex() for x in args):
            returned, is_replaced = _in_python(func, quirks[0].in_python, args)
        elif name.startswith("_foreach_"):
            returned, is_replaced = _one_by_one(func, name.removeprefix("_foreach_"), args, kwargs), True
        elif (out_of_place := _out_of_place(func)) in decomposition_table and not _is_primitive(name):
            return args[0].copy_(self.see(out_of_place, args, kwargs))
        elif func in decomposition_table and not is_view(func) and all(q.decomposes(args[0]) for q in quirks):
            with _Listing() as used:
                returned = decomposition_table[func](*args, **kwargs)
            # A primitive's "decomposition" is its own kernel, at times under another name.
            steps = used.names - _PREPARING
            is_replaced = name.strip("_") not in used.names and (len(steps) > 1 or all(map(_is_primitive, steps)))
        else:
            returned = func(*args, **kwargs)
        self.has_replaced |= is_replaced
        if not (is_replaced or quirks[0].in_python or _is_primitive(name)):
            self.shared.add(name)
        return returned


def _out_of_place(func: Any) -> Any:
    """The decomposition of an in-place operator only calls this one, and copies its result."""
    name, _, overload = func.__name__.partition(".")
    is_in_place = name.endswith("_") and not name.endswith("__")
    return getattr(getattr(torch.ops.aten, name[:-1], None), overload, None) if is_in_place else None


def _in_python(func: Any, function: Any, args: Any) -> tuple[torch.Tensor, bool]:
    """Returns the operator's result, with Python's values in some places, and whether there are any."""
    device = next(x.device for x in args if isinstance(x, torch.Tensor))
    operands = torch.broadcast_tensors(*(torch.as_tensor(x, dtype=torch.float64, device=device) for x in args))
    count = min(size := operands[0].numel(), ELEMENTS_IN_PYTHON)
    places = torch.arange(count, device=device) * (size - 1) // max(1, count - 1)
    rows = zip(*(x.take(places).tolist() for x in operands))  # read first, since the call may overwrite them
    y = func(*args)
    if y.dtype != torch.float64:
        return y, False
    values = y.take(places).tolist()
    for number, row in enumerate(rows):
        with contextlib.suppress(ValueError, ArithmeticError):  # Python raises where torch gives NaN or inf
            values[number] = float(function(*row))
    return y.put_(places, y.new_tensor(values)), True


def _one_by_one(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """A `_foreach_` operator is the operator of that name, on each tensor of its lists."""
    single, made = getattr(torch.ops.aten, "linalg_vector_norm" if name == "norm" else name), []
    for number in range(len(args[0])):
        row = [x[number] if isinstance(x, (list, tuple)) else x for x in args]
        made.append(single(*row[:3], value=row[3]) if name.startswith("addc") and row[3:] else single(*row, **kwargs))
    return made if func._schema.returns else None


class _Listing(Mode):
    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def see(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        self.names.add(func.overloadpacket.__name__.strip("_"))
        return func(*args, **kwargs)


class NarrowSteps(Mode):
    """Holds the operators that a float64 rerun calls to the precision of a dtype or, without `rounds`, to its range.

    An operator that is made of others stores the result of each. That rounding may cross a step, as of a hinge, and
    one of them may overflow where the whole does not.
    """

    def __init__(self, dtype: torch.dtype, rounds: bool) -> None:
        super().__init__()
        self.dtype, self.rounds = dtype, rounds

    def see(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        step = None if self.rounds else quirks_of(func.overloadpacket.__name__)[0].narrow_step
        y = step(self.dtype, func, *args, **kwargs) if step else func(*args, **kwargs)
        is_new = isinstance(y, torch.Tensor) and not func._schema.returns[0].alias_info
        if not is_new or y.dtype != torch.float64 or y.layout != torch.strided:
            return y
        if self.rounds:
            return y.to(self.dtype).double()
        if self.dtype != torch.float16:
            return y
        names = [argument.name for argument in func._schema.arguments]
        if "reduction" in names and "backward" not in func._schema.name and not y.dim():  # a loss may store its terms
            terms = func(args[0], **{**dict(zip(names[1:], args[1:])), **kwargs, "reduction": NO_REDUCTION})
            y = y + torch.where(terms.isfinite(), _overflowed(terms) - terms, 0).mean()
        return _overflowed(y)


def _overflowed(y: torch.Tensor) -> torch.Tensor:
    return y.masked_fill(y.abs() > LARGEST_FLOAT16, math.inf).copysign_(y)
