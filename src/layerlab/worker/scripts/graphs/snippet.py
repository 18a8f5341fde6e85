"""A graph as lines of plain torch. The text that is tried while it shrinks is the text that the user gets."""

from __future__ import annotations

import ast
import functools
import itertools
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch

from ...protocol import GRAPH_INPUTS_FILE
from .values import Input

_FIND_CONDA = "os.environ.setdefault('CONDA_PREFIX', sys.prefix)  # Inductor looks for OpenMP there"


class Step(NamedTuple):
    """One operation: an assignment to a new name, or a write in place."""

    code: str
    context: tuple[str, ...] = ()  # what it runs `with`, such as torch.no_grad()
    is_switch: bool = False  # it takes and gives no tensor, and may change torch's state for the steps after it
    place: str = ""  # the file and the line in the program

    @property
    def name(self) -> str | None:
        return _parsed(self.code)[0]

    @property
    def reads(self) -> tuple[str, ...]:
        return _parsed(self.code)[1]

    @property
    def operation(self) -> str:
        return _parsed(self.code)[2]

    def substituted(self, expressions: Mapping[str, str]) -> Step:
        return self._replace(code=substituted(self.code, expressions))


@dataclass(frozen=True)
class Snippet:
    inputs: dict[str, Input]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    is_backward: bool = False
    context: tuple[str, ...] = ()  # around the call
    options: dict[str, Any] = field(default_factory=dict)  # for torch.compile
    settings: dict[str, Any] = field(default_factory=dict)  # torch's flags that differ from their defaults
    scope: dict[str, Any] = field(default_factory=dict)  # the functions and constants that the steps name
    first_sizes: dict[int, int] = field(default_factory=dict)  # for each size, what it was when the graph was compiled

    @property
    def saved(self) -> dict[str, Any]:
        """The program's own values, of the inputs that are not generated."""
        return {name: given.stored for name, given in self.inputs.items() if given.is_real}

    @property
    def operations(self) -> list[str]:
        """The last of those that come from one line of the program names that line."""
        places = [step.place for step in self.steps[1:]]
        pairs = itertools.zip_longest(self.steps, places)
        return [f"{s.operation} at {s.place}" if s.place not in ("", after) else s.operation for s, after in pairs]

    def made_inputs(self) -> dict[str, Any]:
        """Makes the inputs as the repro does, in a scope in which the steps can run."""
        values = {**self.scope, "saved": self.saved}
        exec("\n".join(self._input_lines()), values)
        return values

    def _input_lines(self) -> list[str]:
        return ["torch.manual_seed(0)", *(line for name, given in self.inputs.items() for line in given.lines(name))]

    def definitions(self, results: str = "locals()") -> str:
        """Defines `f`, which is to be compiled, and the functions that call a function on new inputs."""
        body = [line for context, steps in _by_context(self.steps) for line in _within(context, steps)]
        body += [f"return {', '.join(self.outputs)}"] if self.outputs else []
        functions = {f"f({', '.join(self.inputs)})": body}
        if self.first_sizes:
            inputs = {name: given.with_sizes(self.first_sizes) for name, given in self.inputs.items()}
            functions["run_with_other_sizes(function)"] = replace(self, inputs=inputs)._call_lines()
        functions["run(function)"] = self._call_lines() + [f"return {results}"] * bool(results)
        return "\n\n\n".join("\n".join([f"def {head}:", *_indented(lines)]) for head, lines in functions.items())

    @property
    def first_calls(self) -> list[str]:
        """The lines that call `compiled` before the call that is at fault."""
        text = str([self.options, self.settings]).replace("max-autotune-no-cudagraphs", "")
        replayed = "run(compiled), run(compiled)  # a CUDA graph is replayed from its third call"
        lines = ["run_with_other_sizes(compiled)"] if self.first_sizes else []
        return lines + [replayed] * bool(re.search("reduce-overhead|max-autotune|cudagraphs", text))

    def _call_lines(self) -> list[str]:
        run, outputs, arguments = self._input_lines(), ", ".join(self.outputs), ", ".join(self.inputs)
        run += _within(self.context, [f"{outputs} = function({arguments})".removeprefix(" = ")])
        if self.is_backward and self.outputs[1:]:
            run += [f"ends = [y for y in ({outputs}) if y.requires_grad]"]
            run += ["torch.autograd.backward(ends, [torch.randn(y.shape).to(y) for y in ends])"]
        elif self.is_backward:
            run += [f"{outputs}.backward(torch.randn({outputs}.shape).to({outputs}))"]
        return run

    def script(self, wrong: str | None, tolerance: float) -> str:
        """The repro. It compares the expression `wrong` with eager's; without one, it only runs the compiled code."""
        named = set(re.findall(r"(?<![\w.'])\w+\b(?!=)", code := self.definitions(wrong or "")))
        imports = [_import_of(name, self.scope[name]) for name in sorted(named & self.scope.keys() - {"torch"})]
        libraries = re.findall(r"(?<=torch\.ops\.)torch[a-z]+(?=\.)|torch\.utils\.checkpoint", code)
        modules = {"torch", *libraries, *re.findall(r"torch\._\w+\.config", " ".join(self.settings))}
        head = [*(f"import {module}" for module in sorted(modules)), *imports, ""]
        head = ["import os", "import sys", "", *head, _FIND_CONDA] if _needs_conda() else head
        head += [setting_line(name, value) for name, value in self.settings.items()]
        head += [f"saved = torch.load({GRAPH_INPUTS_FILE!r}, weights_only=False)"] if self.saved else []
        compiled = ", ".join(["f", *(f"{key}={_written(value)}" for key, value in self.options.items())])
        tail = [f"compiled = torch.compile({compiled})", *self.first_calls]
        limits = f"rtol=0, atol={tolerance:.2g}, equal_nan=True"
        tail += [f"torch.testing.assert_close(run(compiled), run(f), {limits})" if wrong else "run(compiled)"]
        return "\n\n\n".join(["\n".join(head).rstrip(), code, "\n".join(tail)]) + "\n"

    def tidy_names(self) -> dict[str, str]:
        """New names, which say nothing of the user's model."""
        names, counts = {name: f"x{number}" for number, name in enumerate(self.inputs, 1)}, Counter[str]()
        for step in self.steps:
            if step.name:
                word = step.operation.strip("_").lower()
                counts[word] += 1
                names[step.name] = f"{word}_{counts[word]}"
        return names

    def renamed(self, names: Mapping[str, str]) -> Snippet:
        return replace(
            self,
            inputs={names[name]: given for name, given in self.inputs.items()},
            steps=tuple(step.substituted(names) for step in self.steps),
            outputs=tuple(names[name] for name in self.outputs),
        )


def setting_line(name: str, value: Any) -> str:
    """A name that ends in () is a function that sets the flag."""
    return f"{name[:-2]}({value!r})" if name.endswith("()") else f"{name} = {value!r}"


def substituted(code: str, expressions: Mapping[str, str]) -> str:
    class Substituting(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            return ast.parse(expressions[node.id], mode="eval").body if node.id in expressions else node

    return ast.unparse(Substituting().visit(ast.parse(code)))


@functools.cache
def _parsed(code: str) -> tuple[str | None, tuple[str, ...], str]:
    """A statement's new name, the names that it reads, and a word for what it does."""
    statement: Any = ast.parse(code).body[0]
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    names = (node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and node is not target)
    value = statement.value
    if isinstance(statement, ast.AugAssign):
        word = f"i{type(statement.op).__name__}".lower()
    elif isinstance(target, ast.Subscript):
        word = "setitem"
    elif isinstance(value, ast.Call):
        word = re.findall(r"\w+", re.sub(r"(torch\.ops\.\w+\.\w+).*", r"\1", ast.unparse(value.func)))[-1]
    else:
        kind = type(value.ops[0] if isinstance(value, ast.Compare) else getattr(value, "op", value)).__name__
        word = {"Subscript": "getitem", "Mult": "mul", "MatMult": "matmul"}.get(kind, kind.lower())
    name = target.id if isinstance(target, ast.Name) else None
    return name, tuple(dict.fromkeys(names)), getattr(value, "attr", re.sub(r"__\d+$", "", word)) if name else word


def _by_context(steps: Sequence[Step]) -> Iterable[tuple[tuple[str, ...], list[str]]]:
    for context, group in itertools.groupby(steps, lambda step: step.context):
        yield context, [step.code for step in group]


def _within(context: Sequence[str], lines: list[str]) -> list[str]:
    return [f"with {', '.join(context)}:", *_indented(lines)] if context else lines


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _import_of(name: str, value: Any) -> str:
    if isinstance(value, float):
        return f"from math import {name}"
    own = getattr(value, "__name__", name)
    start = "" if isinstance(value, type(ast)) else f"from {getattr(value, '__module__', None) or 'torch'} "
    return f"{start}import {own}" + (f" as {name}" if own != name else "")


def _needs_conda() -> bool:
    return "2.5" <= torch.__version__ < "2.8" and os.path.isdir(os.path.join(sys.prefix, "conda-meta"))


def _written(option: Any) -> str:
    """A backend of the user's own is only named, so a repro that needs one does not stand alone."""
    return getattr(option, "__name__", "backend") if callable(option) else repr(option)
