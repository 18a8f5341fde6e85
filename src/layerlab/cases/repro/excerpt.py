"""Copies functions from the worker's source into a standalone script, with only the definitions that they need.

The lab never imports the worker, which needs torch, so this works on syntax trees.
"""

import ast
import posixpath
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from layerlab.cases.repro.simplifying import fold, names, plain
from layerlab.util.worker_source import worker_files

ROOT = "layerlab_worker"
Name = tuple[str, str]  # a module's path without .py, such as ops/conv, and a name in it


class Excerpt:
    def __init__(self) -> None:
        self._names: dict[Name, str] = {}  # each definition's name in the script
        self._known: dict[Name, dict[str, Any]] = {}

    def take(self, module: str, name: str, known: Mapping[str, Any] | None = None) -> str:
        """Adds a definition to the script, and returns its name there. `known` holds this call's argument values."""
        key, now = (module, name), dict(known or {})
        before = self._known.get(key, now)
        self._known[key] = {argument: value for argument, value in now.items() if before.get(argument, ...) == value}
        return self._name(key)

    def text(self, main: str) -> str:
        """Returns the script: the imports and definitions that the code in `main` needs, followed by `main`."""
        imports: set[str] = set()
        done: dict[Name, ast.stmt] = {}
        called = _attributes(ast.parse(main))
        while True:
            for key in list(self._names):
                done[key] = self._definition(key, called, imports)
            found = called.union(*map(_attributes, done.values()))
            if found == called and done.keys() == self._names.keys():
                break
            called = found
        ordered = sorted(done.items(), key=lambda item: (not isinstance(item[1], ast.Assign), _place(item[0])))
        constants = "\n".join(ast.unparse(node) for _, node in ordered if isinstance(node, ast.Assign))
        others = [ast.unparse(node) for _, node in ordered if not isinstance(node, ast.Assign)]
        imports |= {f"import {name}" for name in names(ast.parse(main)) & {"faulthandler", "os", "sys", "torch"}}
        lines = sorted(imports, key=lambda line: (line.startswith("from"), line))
        groups = ([line for line in lines if ("torch" in line) == is_torch] for is_torch in (False, True))
        head = "\n\n".join("\n".join(group) for group in groups if group)
        return "\n\n\n".join(filter(None, ["\n\n".join(filter(None, [head, constants])), *others, main]))

    def _name(self, key: Name) -> str:
        if key not in self._names:
            is_taken = key[1] in self._names.values()
            self._names[key] = f"{posixpath.basename(key[0])}_{key[1]}" if is_taken else key[1]
        return self._names[key]

    def _definition(self, key: Name, called: set[str], imports: set[str]) -> ast.stmt:
        module, name = key
        node = plain(_definitions(module)[name], exact=_definitions("checking/rounding")["Exact"])
        if isinstance(node, ast.ClassDef):
            node.body = [one for one in node.body if isinstance(one, ast.FunctionDef) and _is_used(one.name, called)]
        if isinstance(node, ast.FunctionDef):
            fold(node, self._known.get(key, {}))
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            node.name = self._names[key]
        return ast.fix_missing_locations(_Linked(self, module, node, imports).visit(node))


def op_function(family: str, part: int) -> tuple[Name, dict[str, Any]]:
    """Returns an op's call function (part 0) or reference (part 1), and the arguments that its entry in OPS binds."""
    module, op = _entry("OPS", family)
    assert isinstance(op, ast.Call)
    if not isinstance(entry := op.args[part], ast.Call):
        return (module, ast.unparse(entry)), {}
    return (module, ast.unparse(entry.args[0])), {str(w.arg): ast.literal_eval(w.value) for w in entry.keywords}


def tensorrt_function(family: str) -> Name:
    module, function = _entry("TENSORRT", family)
    return module, ast.unparse(function)


def _entry(table: str, family: str) -> tuple[str, ast.expr]:
    """Finds the family in a table of the worker's ops/ modules. Returns the module and the entry."""
    for module in _modules():
        found = _definitions(module).get(table) if module.startswith("ops/") else None
        if isinstance(found, ast.Assign) and isinstance(found.value, ast.Dict):
            for key, entry in zip(found.value.keys, found.value.values, strict=True):
                if isinstance(key, ast.Constant) and key.value == family:
                    return module, entry
    raise KeyError(family)


def switch_lines(setting: str, value: object) -> list[str]:
    """Returns the source lines with which the worker applies one setting."""
    lookup, body = f"settings[{setting!r}]", getattr(_definitions("switches")["apply"], "body", [])
    lines = (line.strip() for statement in body for line in ast.unparse(statement).splitlines())
    return [line.replace(lookup, repr(value)) for line in lines if lookup in line and line.startswith("torch.")]


class _Linked(ast.NodeTransformer):
    """Points each global name at its definition in the script, or notes the import that it needs."""

    def __init__(self, excerpt: Excerpt, module: str, node: ast.AST, imports: set[str]) -> None:
        self.excerpt, self.module, self.imports = excerpt, module, imports
        arguments = {one.arg for one in ast.walk(node) if isinstance(one, ast.arg)}
        self.local = set() if isinstance(node, ast.Assign) else arguments | names(node, ast.Store)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        target = _imported(self.module).get(ast.unparse(node.value))
        if isinstance(target, tuple) and (module := posixpath.join(*target)) in _modules():
            return ast.Name(self.excerpt.take(module, node.attr), ast.Load())
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        target = (self.module, node.id) if node.id in _definitions(self.module) else _imported(self.module).get(node.id)
        if target is None or node.id in self.local:
            return node
        if isinstance(target, str):
            self.imports.add(target)
            return node
        return ast.Name(self.excerpt.take(*target), node.ctx)


@cache
def _modules() -> dict[str, ast.Module]:
    files = worker_files().items()
    return {path.removeprefix(f"{ROOT}/").removesuffix(".py"): ast.parse(text) for path, text in sorted(files)}


@cache
def _definitions(module: str) -> dict[str, ast.stmt]:
    found: dict[str, ast.stmt] = {}
    for node in _modules()[module].body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            found[ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0])] = node
    return found


@cache
def _imported(module: str) -> dict[str, Name | str]:
    """Maps each name that a module imports to its place in the worker or, if it is external, to its import line."""
    found: dict[str, Name | str] = {}
    for node, alias in _aliases(_modules()[module]):
        if isinstance(node, ast.ImportFrom) and node.level:
            parts = [*module.split("/")[: -node.level], *(node.module.split(".") if node.module else ())]
            found[alias.asname or alias.name] = "/".join(parts), alias.name
        else:
            start = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
            found[alias.asname or alias.name.partition(".")[0]] = f"{start}import {ast.unparse(alias)}"
    return found


def _aliases(module: ast.Module) -> Iterator[tuple[ast.Import | ast.ImportFrom, ast.alias]]:
    return ((node, one) for node in module.body if isinstance(node, ast.Import | ast.ImportFrom) for one in node.names)


def _place(key: Name) -> tuple[bool, str, int]:
    return key[0] != "inputs", key[0], _definitions(key[0])[key[1]].lineno


def _is_used(method: str, called: set[str]) -> bool:
    return method == "__init__" or method in called


def _attributes(node: ast.AST) -> set[str]:
    return {one.attr for one in ast.walk(node) if isinstance(one, ast.Attribute)}
