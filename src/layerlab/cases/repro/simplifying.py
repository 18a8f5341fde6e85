"""Simplifies a worker function for a repro script by removing the code that one case does not use."""

import ast
import contextlib
import copy
from collections import Counter
from typing import Any


def plain(node: ast.stmt, exact: ast.stmt) -> Any:
    """Returns a copy without annotations or the rounding argument `r`. Calls on `r` are inlined from class `exact`."""
    methods = {definition.name: definition for definition in ast.walk(exact) if isinstance(definition, ast.FunctionDef)}
    return _Plain(methods).visit(copy.deepcopy(node))


def fold(function: ast.FunctionDef, known: dict[str, Any]) -> None:
    """Removes the branches that the `known` arguments rule out, and then any assignments that are never read."""
    stores = Counter(
        child.id for child in ast.walk(function) if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store)
    )
    values = {name: value for name, value in known.items() if name not in stores}
    for statement in function.body:
        if isinstance(statement, ast.Assign) and all(stores[name] == 1 for name in _targets(statement)):
            with contextlib.suppress(*_UNKNOWN):
                exec(ast.unparse(statement), found := dict(values))
                # An empty container is not a constant: later code fills it.
                values |= {name: found[name] for name in _targets(statement) if found[name] not in ([], {})}
    _Folded(values).visit(function)
    while unread := [statement for statement in function.body if _is_unread(statement, function)]:
        function.body = [statement for statement in function.body if statement not in unread]


def names(node: ast.AST, context: type[ast.expr_context] = ast.Load) -> set[str]:
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name) and isinstance(child.ctx, context)}


_UNKNOWN = (NameError, TypeError, AttributeError)  # raised by evaluating an expression that needs a tensor, or torch


def _targets(statement: ast.Assign) -> set[str]:
    return names(statement.targets[0], ast.Store)


def _is_unread(statement: ast.stmt, function: ast.FunctionDef) -> bool:
    if not isinstance(statement, ast.Assign) or not _targets(statement):
        return False
    return _is_idle(statement) or not _targets(statement) & names(function)


def _is_idle(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == ast.unparse(statement.value)


class _Plain(ast.NodeTransformer):
    def __init__(self, methods: dict[str, Any]) -> None:
        self.methods = methods

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if node.args.args and node.args.args[0].arg == "r":
            del node.args.args[0]
            node.body = node.body[ast.get_docstring(node) is not None :]  # the docstring describes rounding
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and ast.Assign([node.target], self.visit(node.value), lineno=node.lineno)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if node.args and ast.unparse(node.args[0]) == "r":
            del node.args[0]
        if isinstance(node.func, ast.Attribute) and ast.unparse(node.func.value) == "r":
            method = self.methods[node.func.attr]
            given = dict(zip((argument.arg for argument in method.args.args[1:]), node.args, strict=True))
            return _Substituted(given).visit(copy.deepcopy(method.body[-1].value))
        return node


class _Substituted(ast.NodeTransformer):
    def __init__(self, given: dict[str, ast.expr]) -> None:
        self.given = given

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return copy.deepcopy(self.given.get(node.id, node))


class _Folded(ast.NodeTransformer):
    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values

    def visit_If(self, node: ast.If) -> Any:
        self.generic_visit(node)
        holds = self._decided(node.test)
        node.body = [statement for statement in node.body if not _is_idle(statement)]
        if not node.body and not node.orelse:
            return None
        node.body = node.body or [ast.Pass()]
        return node if holds is None else node.body if holds else node.orelse

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        holds = self._decided(node.test)
        return node if holds is None else node.body if holds else node.orelse

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        returns = [index for index, statement in enumerate(node.body) if isinstance(statement, ast.Return)]
        node.body = node.body[: returns[0] + 1] if returns else node.body
        return node

    def _decided(self, test: ast.expr) -> bool | None:
        try:
            return bool(eval(ast.unparse(test), dict(self.values)))
        except _UNKNOWN:
            return None
