"""Finds memory that a program allocates and never writes, once it reaches a result.

New memory is filled with a mark, which for floats is a NaN. Arithmetic then carries it to just the elements that
depend on it, so padding that is computed with and later dropped raises no alarm.
"""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Callable
from functools import cache, partialmethod
from typing import Any, Literal, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ...checking.reference import as_real, is_inexact
from ...described_calls import Description
from ...operators import float8
from ...operators.calling import results
from ...operators.schemas import is_view
from .. import journal
from . import arguments, tensors, values
from .describing import Place
from .watcher import Watcher, is_fake

FLOAT_MARK, INTEGER_MARK = 0xFF, 0x5B  # in each byte. The first is a NaN that arithmetic on numbers does not make
LEAST_INTEGER_BYTES = 4  # fewer may hold the mark by chance
MAX_HOST_BYTES, END_BYTES = 2**24, 2**16  # a larger block is marked only at its ends: untouched pages cost no memory
_ALLOCATES = re.compile(r"(new_)?empty(_like|_strided|_permuted)?")
_READS_ONLY_SIZES = re.compile(r"\w+_like|new_\w+|(resize|set|squeeze|unsqueeze|t|transpose|as_strided|detach)_|is_\w+")
_MOVES = re.compile(
    r"_to_copy|(_foreach_)?copy_?|clone|cat|stack|_unsafe_view|_?pin_memory|\w+_copy_?|constant_pad_nd|repeat"
    r"|(_?index_put(_impl)?|scatter|put|masked_(fill|scatter)|index_fill|(slice|select)_scatter|tri[lu])_?|where"
)
_COMPARING_TENSORS = ("aten.equal", "aten.allclose", "aten.eq", "aten.ne")  # as loaders do, to find tied weights
_EXPORTS = {"tolist": "tolist()", "numpy": "numpy()", "__reduce_ex__": "a saved file", "__repr__": "printed text"}
_SAME_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# An opaque call, such as another package's operator or a compiled graph, may fill an argument without saying so.
Role = Literal["allocates", "reads nothing", "moves", "computes", "opaque"]


class Source(NamedTuple):
    """Why a storage may hold unwritten values."""

    op: str  # that allocated them,
    place: Place  # and where
    is_marked: bool = True  # False for values that were made from those, which are only known to be NaN
    first_use: str | None = None  # the first call that computed with them


class Unwritten:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._reported = watcher, set[Place]()
        self._sources: dict[int, tuple[StorageWeakRef, Source]] = {}  # by storage
        self._next_sweep, self._sees_exports = 64, False

    def call(self, func: Any, args: Any, kwargs: Any, given: list[torch.Tensor], run: Callable[[], Any]) -> Any:
        if (role := _role(func)) == "allocates":
            self._mark(result := run(), func.overloadpacket.__name__)
            return result
        if role == "reads nothing" or not self.may_be_in(given):
            return run()
        read, written, replaced = arguments.by_use(func, args, kwargs)
        result = self.follow(str(func.overloadpacket), read, written, run, role)
        for x in replaced:
            if _is_whole(x) and not self.may_be_in(read):
                self._sources.pop(_key(x), None)
        return result

    def follow(self, name: str, read: Any, written: Any, run: Callable[[], Any], role: Role = "opaque") -> Any:
        """Runs a call or a compiled graph, and notes which of its results depend on unwritten memory."""
        found = [(x, source) for x in read if isinstance(x, torch.Tensor) and (source := self._found_in(x))]
        if not found or _is_called_from("torch._tensor_str"):  # to print a new, empty tensor is no fault
            return run()
        place, source = self._watcher.place(), found[0][1]
        used = " ".join(filter(None, [name, place.module and f"in {place.module}", place.line and f"at {place.line}"]))
        integers = [(x, origin) for x, origin in found if not is_inexact(x)]  # no arithmetic carries their mark
        for x, origin in integers if role == "computes" else ():
            self._report(origin, used)
            x.untyped_storage().fill_(0)  # as an index, the mark would crash the call
        others = [x for x in read if isinstance(x, torch.Tensor) and not any(x is y for y, _ in found)]
        if values.kind_of(others) == "NaN":  # the program has one of its own, which would be taken for the mark
            return run()
        is_all = all(bool(float8.readable(x).isnan().all()) for x, _ in found)
        try:
            result = run()
        except (RuntimeError, IndexError):
            if source.first_use or integers:
                self._report(source, f"{used}, which raises an error")
            raise
        made = [y for y in (*results(result), *written) if tensors.is_plain(y)]
        for x, origin in integers if role == "moves" else ():
            if all(y.dtype != x.dtype for y in made):  # it was a mask or an index, or was cast
                self._report(origin, used)
        is_decision = role == "computes" and is_all and not any(map(is_inexact, made))
        if name == "aten._local_scalar_dense" or (is_decision and source.first_use):
            self._report(source, f"a number that the program reads at {place.line}")
        elif is_decision and others and name not in _COMPARING_TENSORS:
            self._report(source, used)
        if role != "moves":
            source = source._replace(first_use=source.first_use or used)
        for y in made:
            is_moved = role == "moves" and y.dtype == found[0][0].dtype
            if values.kind_of([float8.readable(y)]) == "NaN" or (is_moved and integers):
                if role == "computes" and y.requires_grad and y.is_leaf and any(y is x for x in others):
                    self._report(source, f"a parameter, through {used}")
                self._add(y, source._replace(is_marked=is_moved and source.is_marked))
        return result

    def is_being_filled(self, func: Any, args: Any) -> bool:
        """Whether a call moves values into or out of a new buffer, whose mark is then no NaN of the program's."""
        source = _role(func) == "moves" and isinstance(args[0], torch.Tensor) and self._source_of(args[0])
        return bool(source and not source.first_use)

    def may_be_in(self, given: list[torch.Tensor]) -> bool:
        return bool(self._sources) and any(map(self._source_of, given))

    def _mark(self, x: torch.Tensor, op: str) -> None:
        if not tensors.is_plain(x) or is_fake(x) or x.is_quantized or not tensors.has_values(x):
            return
        if _is_called_from("torch.cuda.graphs"):  # its warm-up runs on empty gradients, and drops the results
            x.fill_(1)  # whatever was there could overflow, on one stack and not on another
            return
        storage = x.untyped_storage()
        raw = torch.empty(0, dtype=torch.uint8, device=x.device).set_(storage)
        for part in [raw] if x.is_cuda or len(raw) <= MAX_HOST_BYTES else [raw[:END_BYTES], raw[-END_BYTES:]]:
            part.fill_(FLOAT_MARK if is_inexact(x) else INTEGER_MARK)
        if x.is_cuda:  # the program may write to it from another stream
            torch.cuda.current_stream(x.device).synchronize()
        self._add(x, Source(op, self._watcher.place()))

    def _add(self, x: torch.Tensor, source: Source) -> None:
        self._sources[_key(x)] = StorageWeakRef(x.untyped_storage()), source
        if len(self._sources) > self._next_sweep:
            for key in [key for key, (storage, _) in list(self._sources.items()) if storage.expired()]:
                self._sources.pop(key, None)
            self._next_sweep = 2 * len(self._sources) + 64
        if source.first_use and not self._sees_exports:
            self._sees_exports = True
            for method, what in _EXPORTS.items():
                setattr(torch.Tensor, method, partialmethod(_exporting, self, getattr(torch.Tensor, method), what))

    def _source_of(self, x: torch.Tensor) -> Source | None:
        return self._sources.get(_key(x), (None, None))[1] if self._sources and tensors.is_plain(x) else None

    def _found_in(self, x: torch.Tensor) -> Source | None:
        """Looks at the values, since NumPy, a file or another package's kernel may have written them unseen."""
        if not (source := self._source_of(x)) or not tensors.has_values(x) or not x.untyped_storage().nbytes():
            return None
        bits = as_real(x.detach().resolve_neg())
        bits = bits.view(_SAME_SIZE[bits.element_size()])
        if not is_inexact(x):
            mark = int.from_bytes(bytes([INTEGER_MARK]) * x.element_size(), "little")
            is_found = x.numel() * x.element_size() >= LEAST_INTEGER_BYTES and bool((bits == mark).all())
        else:
            is_found = bool(((bits == -1) if source.is_marked else float8.readable(x).isnan()).any())
        if not is_found and _is_whole(x):
            self._sources.pop(_key(x), None)
        return source if is_found else None

    def see_export(self, x: torch.Tensor, what: str) -> None:
        with self._watcher.set_aside(), torch._C.DisableTorchFunction(), contextlib.suppress(RuntimeError):
            if (source := self._source_of(x)) and source.first_use and self._found_in(x):
                self._report(source, f"{what} at {self._watcher.place().line}")

    def _report(self, source: Source, reached: str) -> None:
        if source.place not in self._reported:
            self._reported.add(source.place)
            first = f". It is first used by {source.first_use}" if source.first_use not in (None, reached) else ""
            call = Description(op=source.op, where=str(source.place), line=source.place.line, is_unwritten=True)
            text = f"memory that is allocated here is never written, and reaches {reached}{first}"
            self._watcher.journal.add(journal.Culprit(call | {"status": "wrong", "message": text, "severity": "gross"}))


def _exporting(x: torch.Tensor, unwritten: Unwritten, real: Any, what: str, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for a method by which values leave torch without an operator's call."""
    unwritten.see_export(x, what)
    return real(x, *args, **kwargs)


def allocates(func: Any) -> bool:
    return _role(func) == "allocates"


@cache
def _role(func: Any) -> Role:
    name = func.overloadpacket.__name__
    if func.namespace != "aten":
        return "reads nothing" if "c10d" in func.namespace else "opaque"
    if _ALLOCATES.fullmatch(name):
        return "reads nothing" if func._schema.is_mutable else "allocates"
    if is_view(func) or _READS_ONLY_SIZES.fullmatch(name) or name == "record_stream":
        return "reads nothing"
    return "moves" if _MOVES.fullmatch(name) else "computes"


def _key(x: torch.Tensor) -> int:
    return x.untyped_storage()._cdata


def _is_whole(x: torch.Tensor) -> bool:
    return tensors.is_plain(x) and 0 not in x.stride() and x.numel() * x.element_size() >= x.untyped_storage().nbytes()


def _is_called_from(module: str) -> bool:
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    return frame is not None
