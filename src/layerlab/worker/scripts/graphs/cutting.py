"""Makes smaller snippets from one, by what an eager run of it shows. Nothing here compiles."""

from __future__ import annotations

import ast
import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map

from ...operators import random_draws
from .reading import entered
from .snippet import Snippet, Step
from .values import Input, is_literal, is_tensor, literal, snapshot


class Recording:
    """A snippet, with the values that each of its steps reads in an eager run, and the memory that it writes."""

    def __init__(self, snippet: Snippet) -> None:
        self.snippet, self.steps = snippet, snippet.steps
        self.made_by = {step.name: number for number, step in enumerate(self.steps) if step.name}
        self.seen: list[dict[str, Any]] = []  # for each step, by name
        self.writes: list[set[int]] = []  # for each step, the storages
        self.values, copies = snippet.made_inputs(), dict[str, tuple[Any, Any]]()
        devices = ["cpu", "cuda"][: 1 + torch.cuda.is_initialized()]
        states = list(map(random_draws.state, devices))
        for step in self.steps:
            before = {name: _versions(self.values[name]) for name in self.reads(step)}
            for name, versions in before.items():
                if copies.get(name, (None,))[0] != versions:
                    copies[name] = versions, tree_map(snapshot, self.values[name])
            self.seen.append({name: copies[name][1] for name in before})
            with entered(snippet.context + step.context):
                exec(step.code, self.values)
            written = (name for name, versions in before.items() if _versions(self.values[name]) != versions)
            self.writes.append({storage for name in written for storage in self._storages(name)})
        self.is_random = states != list(map(random_draws.state, devices))

    def reads(self, step: Step) -> list[str]:
        return [name for name in step.reads if name in self.made_by or name in self.snippet.inputs]

    def exposed(self) -> Snippet:
        """Every step's result is an output, which shows the first that is wrong. But it also stops their fusion."""
        return replace(self.snippet, outputs=tuple(name for name in self.made_by if is_tensor(self.values[name])))

    def upstream(self, names: Iterable[str]) -> list[int]:
        """The steps on which these values depend, through their arguments or through writes to their memory."""
        needed, found = set(names), []
        for number, step in reversed(list(enumerate(self.steps))):
            is_written = self.writes[number] and any(self.writes[number] & self._storages(name) for name in needed)
            if step.name in needed or is_written:
                found.append(number)
                needed.update(self.reads(step))
        return found[::-1]

    def downstream(self, name: str) -> list[int]:
        reached, found = {name}, []
        for number, step in enumerate(self.steps):
            if reached.intersection(step.reads):
                found.append(number)
                reached.update([step.name] if step.name else self.reads(step))
        return found

    def part(self, numbers: Iterable[int], outputs: Iterable[str] | None = None) -> Snippet | None:
        """Keeps these steps. What they read from the others becomes an input, with the value that it had.

        By default, what the others read from them becomes an output, so that it is still written to memory.
        """
        kept = self._whole_views(set(numbers))
        inputs, steps = dict[str, Input](), []
        written = {storage for number in kept for storage in self.writes[number]}
        for number in sorted(kept):
            step, cut = self.steps[number], {}
            for name in (name for name in self.reads(step) if self.made_by.get(name) not in kept):
                copy, given = self.seen[number][name], self.snippet.inputs.get(name)
                if given is None:
                    cut[name] = self._as_input(name, self.values[name], copy, inputs, written)
                elif name not in inputs:
                    was_written = any(self._storages(name) & writes for writes in self.writes[:number])
                    inputs[name] = replace(given, value=copy, fill="real") if was_written else given
            steps.append(step.substituted(cut))
        if outputs is None:
            others = (step for number, step in enumerate(self.steps) if number not in kept)
            outputs = {*self.snippet.outputs, *(name for step in others for name in step.reads)}
            outputs |= self.made_by.keys() - {name for number in kept for name in self.steps[number].reads}
        ends = [name for name in self.made_by if name in outputs and self.made_by[name] in kept]
        for name in [name for name in ends if isinstance(self.values[name], (tuple, list))]:
            picked = [f"{name}_at_{n}" for n, x in enumerate(self.values[name]) if is_tensor(x)][:1]
            steps += [Step(f"{item} = {name}[{item.rpartition('_')[2]}]") for item in picked]
            ends += picked
        ends = [name for name in ends if name not in self.values or is_tensor(self.values[name])]
        taken = (x.value for x in inputs.values() if isinstance(x.value, torch.Tensor))
        if not (ends or written) or any(map(torch._C._functorch.is_functorch_wrapped_tensor, taken)):
            return None
        return replace(self.snippet, inputs=inputs, steps=tuple(steps), outputs=tuple(ends))

    def bypassed(self, number: int) -> Snippet | None:
        """Drops a step whose result is like one of its arguments, and joins that argument to its readers."""
        step = self.steps[number]
        if not (step.name and is_tensor(y := self.values[step.name])):
            return None
        alike = (name for name in self.reads(step) if is_tensor(x := self.values[name]) and x.shape == y.shape)
        if (source := next((name for name in alike if name in self.made_by), None)) is None:
            return None
        steps = [other.substituted({step.name: source}) for other in self.steps if other is not step]
        outputs = dict.fromkeys(source if name == step.name else name for name in self.snippet.outputs)
        read = {name for other in steps for name in other.reads}
        inputs = {name: given for name, given in self.snippet.inputs.items() if name in read}
        return replace(self.snippet, inputs=inputs, steps=tuple(steps), outputs=tuple(outputs))

    def sizes(self) -> list[int]:
        """The distinct sizes of all tensors, the largest first."""
        every = (x for name in (*self.snippet.inputs, *self.made_by) for x in _tensors(self.values[name]))
        return sorted({size for x in every for size in x.shape if size > 1}, reverse=True)

    def resized(self, new: dict[int, int]) -> Snippet | None:
        """Replaces sizes. Their multiples, and equal numbers in the code, follow if it cannot run otherwise."""
        scaled = dict(new)
        for size, (old, small) in itertools.product(self.sizes(), new.items()):
            if size not in new and scaled.get(size, size) % old == 0:
                scaled[size] = scaled.get(size, size) // old * small
        for sizes, in_code, limit in itertools.product((new, scaled), (False, True), (None, min(new.values()))):
            inputs = {
                name: x.resized([sizes.get(size, size) for size in x.value.shape], limit) if x.is_tensor else x
                for name, x in self.snippet.inputs.items()
            }
            steps = tuple(_with_numbers(step, sizes if in_code else {}) for step in self.steps)
            elements = elements_of(smaller := replace(self.snippet, inputs=inputs, steps=steps))
            if elements is not None and elements < _elements(self.snippet, self.values):
                return smaller
        return None

    def _as_input(self, name: str, value: Any, copy: Any, inputs: dict[str, Input], written: set[int]) -> str:
        """Adds to `inputs`, and returns the expression that stands for the name."""
        if is_literal(value):
            return literal(value)
        if isinstance(value, (tuple, list)):
            items = (
                self._as_input(f"{name}_of_{n}", *pair, inputs, written) for n, pair in enumerate(zip(value, copy))
            )
            return f"({''.join(f'{item}, ' for item in items)})"
        if is_tensor(value):  # a leaf that requires its gradient cannot be written
            inputs.setdefault(name, Input(copy, "real", value.requires_grad and _storage(value) not in written))
        else:
            inputs.setdefault(name, Input(copy))
        return name

    def _whole_views(self, kept: set[int]) -> set[int]:
        """Adds the switches, and the steps that make views of memory which is written and is read by two names.

        It drops the steps that only take an item from a tuple which is cut off.
        """
        kept = {number for number in kept if not self._unpacks_one_of(number, kept)}
        while True:
            written = {storage for number in kept for storage in self.writes[number]}
            cut = {name for n in kept for name in self.reads(self.steps[n]) if self.made_by.get(name) not in kept}
            shared = [
                max(self.made_by.get(a, -1), self.made_by.get(b, -1))
                for a, b in itertools.combinations([name for name in cut if self._storages(name) & written], 2)
                if self._storages(a) & self._storages(b)
            ]
            if max(shared, default=-1) < 0:
                return kept | {number for number, step in enumerate(self.steps) if step.is_switch and kept}
            kept.add(max(shared))

    def _unpacks_one_of(self, number: int, kept: set[int]) -> bool:
        source = self.steps[number].reads[0] if self.steps[number].operation == "getitem" else ""
        is_cut = source in self.made_by and self.made_by[source] not in kept
        return is_cut and isinstance(self.values[source], (tuple, list))

    def _storages(self, name: str) -> set[int]:
        return {_storage(x) for x in _tensors(self.values[name]) if x.numel()}


def elements_of(snippet: Snippet) -> int | None:
    """Counts the elements of all tensors, or returns None if the snippet is invalid or leaves a tensor empty.

    A bad index would end a GPU's context, so a snippet that takes whole numbers is first run on the CPU.
    """
    with contextlib.suppress(Exception):
        values = snippet.made_inputs()
        given = {name: values[name] for name in snippet.inputs if is_tensor(values[name])}
        if any(x.is_cuda for x in given.values()) and _has_bad_index(snippet, values, given):
            return None
        _run(snippet, values)
        made = (x for step in snippet.steps if step.name for x in _tensors(values[step.name]))
        return _elements(snippet, values) if all(x.numel() for x in made) else None
    return None


def _has_bad_index(snippet: Snippet, values: dict[str, Any], given: dict[str, torch.Tensor]) -> bool:
    if all(x.is_floating_point() for x in given.values()) and not any("device" in step.code for step in snippet.steps):
        return False
    steps = tuple(step._replace(code=step.code.replace("'cuda'", "'cpu'")) for step in snippet.steps)
    on_cpu = {name: x.detach().cpu().float() if x.is_floating_point() else x.cpu() for name, x in given.items()}
    try:
        _run(replace(snippet, steps=steps), values | on_cpu)
    except Exception as error:
        return isinstance(error, IndexError) or "out of" in str(error) or "must be" in str(error)
    return False


def _run(snippet: Snippet, values: dict[str, Any]) -> None:
    for step in snippet.steps:
        with entered(snippet.context + step.context):
            exec(step.code, values)


def _elements(snippet: Snippet, values: dict[str, Any]) -> int:
    names = [*snippet.inputs, *(step.name for step in snippet.steps if step.name)]
    return sum(x.numel() for name in names for x in _tensors(values[name]))


def _with_numbers(step: Step, new: dict[int, int]) -> Step:
    """Numbers up to 4 are left alone, since most of them name a dimension. So is what a tensor is multiplied by."""
    tree, least = ast.parse(step.code), 2 if step.operation in ("view", "reshape", "expand") else 5
    for node in ast.walk(tree) if not isinstance(getattr(tree.body[0], "value", None), ast.BinOp) else ():
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value >= least:
            node.value = new.get(node.value, node.value)
    return step._replace(code=ast.unparse(tree))


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    return filter(is_tensor, value if isinstance(value, tuple) else tree_flatten(value)[0])


def _versions(value: Any) -> list[int]:
    return [x._version for x in _tensors(value)]


def _storage(x: torch.Tensor) -> int:
    return x.untyped_storage().data_ptr()
