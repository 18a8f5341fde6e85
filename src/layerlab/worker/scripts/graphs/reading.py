"""Turns one call of a graph that Dynamo captured into a snippet, with the flags under which it was compiled."""

from __future__ import annotations

import ast
import contextlib
import importlib
import re
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from ...protocol import ATTENTION_SWITCHES
from ..calls import surroundings
from .snippet import Snippet, Step, substituted
from .values import Input, is_tensor, snapshot

_CONFIGS = ("torch._inductor.config", "torch._functorch.config", "torch._dynamo.config")
_SWITCH = re.compile(r"(\w+ = )?torch\.(_C|_functorch|nn\.attention|autograd|ops\.profiler)\.")
_FLAGS = {  # how each is set: how it is read, and its default
    "torch.set_float32_matmul_precision()": ("torch.get_float32_matmul_precision()", "highest"),
    "torch.use_deterministic_algorithms()": ("torch.are_deterministic_algorithms_enabled()", False),
    "torch.set_default_dtype()": ("torch.get_default_dtype()", torch.float32),
    **{
        f"torch.backends.{name}": (f"torch.backends.{name}", default)
        for name, default in [
            *(("cudnn.enabled", True), ("cudnn.benchmark", False), ("cudnn.allow_tf32", True)),
            ("mkldnn.enabled", True),
        ]
    },
    **{
        f"torch.backends.cuda.enable_{name}_sdp()": (f"torch.backends.cuda.{name}_sdp_enabled()", is_enabled())
        for name in ATTENTION_SWITCHES.values()
        if (is_enabled := getattr(torch.backends.cuda, f"{name}_sdp_enabled", None))
    },
}


def read(module: Any, args: Any, options: dict[str, Any], is_backward: bool) -> Snippet:
    python = module.graph.python_code("self")
    function = next(node for node in ast.parse(python.src).body if isinstance(node, ast.FunctionDef))
    placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
    inputs, names, steps, outputs = dict[str, Input](), dict[str, str](), list[Step](), list[str]()
    sizes = _sizes(function, placeholders)
    for argument, node, value in zip(function.args.args[1:], placeholders, args):
        if (size := sizes.get(str(_example(node)))) and isinstance(value, int):
            names[argument.arg] = size
        elif _is_a_python_float(value, node):
            inputs[argument.arg] = Input(value.item())
        else:
            inputs[argument.arg] = _input(value, node, options)

    floats = {name for name, given in inputs.items() if isinstance(given.value, float)}

    def held(path: str) -> str:
        """Older releases keep parameters and whole layers inside the graph's module."""
        inputs[name := f"held_{len(inputs)}"] = _input(eval(path, {"self": module}), None, options)
        return name

    for statement in _Plainer(held).visit(function).body:
        code = substituted(ast.unparse(ast.fix_missing_locations(statement)), names)
        if isinstance(statement, ast.Return):
            outputs = re.findall(r"[A-Za-z_]\w*", code.removeprefix("return"))
        elif (read := re.fullmatch(r"(\w+) = (\w+)\.item\(\)", code)) and read[2] in floats:
            names[read[1]] = read[2]
        elif same := re.fullmatch(r"(\w+) = ([A-Za-z_]\w*)", code):
            names |= {} if same[2] == "None" else {same[1]: same[2]}
        elif not isinstance(statement, ast.Assign) or ast.unparse(statement.value) != "None" or "[" in code:
            steps.append(Step(code))
    scope = {**python.globals, "torch": torch}
    snippet = Snippet(inputs, tuple(steps), (), is_backward, _context(), options, settings(), scope)
    steps, values = _with_contexts(snippet)
    made = {step.name for step in steps}
    outputs = [name for name in dict.fromkeys(outputs) if name in made and is_tensor(values[name])]
    return Snippet(inputs, tuple(steps), tuple(outputs), is_backward, snippet.context, options, snippet.settings, scope)


def settings() -> dict[str, Any]:
    return {name: value for name, (value, default) in flags().items() if value != default}


def flags() -> dict[str, tuple[Any, Any]]:
    """The value and the default of each flag of torch and of its compiler that a line of code can set."""
    found = {}
    for name, (getter, default) in _FLAGS.items():
        with contextlib.suppress(RuntimeError):  # torch refuses to read allow_tf32 once fp32_precision is set
            found[name] = eval(getter), default
    for path in _CONFIGS:
        config = importlib.import_module(path)
        entries = getattr(config, "_default", None) or getattr(config, "_config", {})
        for key, entry in entries.items():
            with contextlib.suppress(AttributeError), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # some are deprecated
                value, default = eval(f"config.{key}"), getattr(entry, "default", entry)
                if _is_plain(value) and _is_plain(default) and not key.startswith("compile_threads"):
                    found[f"{path}.{key}"] = value, default
    return found


@contextlib.contextmanager
def entered(context: tuple[str, ...]) -> Iterator[None]:
    """Tensors made in inference mode do not count their writes, so no_grad stands in for it."""
    with contextlib.ExitStack() as stack:
        for manager in context:
            stack.enter_context(eval(manager.replace("inference_mode", "no_grad")))
        yield


def _is_plain(value: Any) -> bool:
    """A path is left out, since it may be private."""
    if isinstance(value, (list, dict)):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, (int, float)) or (isinstance(value, str) and "/" not in value)


def _example(node: Any) -> Any:
    return node and node.meta.get("example_value")


def _sizes(function: ast.FunctionDef, placeholders: list[Any]) -> dict[str, str]:
    """For each symbolic size, an expression that reads it from an input."""
    return {
        str(size): f"{argument.arg}.size({dim})"
        for argument, node in reversed(list(zip(function.args.args[1:], placeholders)))
        for dim, size in enumerate(getattr(_example(node), "shape", ()))
        if not isinstance(size, int)
    }


def _is_a_python_float(value: Any, node: Any) -> bool:
    """Dynamo passes a float that may change as a tensor."""
    is_alike = is_tensor(value) and (value.dim(), value.dtype, value.is_cuda) == (0, torch.float64, False)
    return is_alike and all(user.target == "item" for user in node.users)


def _input(value: Any, node: Any, options: dict[str, Any]) -> Input:
    if not is_tensor(value):
        return Input(snapshot(value))
    shape = () if options.get("dynamic") else getattr(_example(node), "shape", ())
    dynamic = tuple(dim for dim, size in enumerate(shape) if not isinstance(size, int))
    return Input(snapshot(value), "real", value.requires_grad, isinstance(value, torch.nn.Parameter), dynamic)


def _state() -> dict[str, str]:
    """The context managers that would bring about the present grad mode and autocast."""
    state = {"grad": "torch.enable_grad()" if torch.is_grad_enabled() else "torch.no_grad()"}
    for device in ("cpu", "cuda"):
        dtype = surroundings.autocast(device == "cuda")
        state[device] = f"torch.autocast({device!r}, {'enabled=False' if dtype == 'off' else f'torch.{dtype}'})"
    return state


def _context() -> tuple[str, ...]:
    managers = (manager for manager in _state().values() if "enable" not in manager)
    is_inferring = torch.is_inference_mode_enabled()
    return tuple(manager.replace("no_grad", "inference_mode") if is_inferring else manager for manager in managers)


def _with_contexts(snippet: Snippet) -> tuple[list[Step], dict[str, Any]]:
    """Runs the steps. Those that switch the grad mode or autocast become the context of the steps that follow."""
    values = {**snippet.scope, **{name: snapshot(given.value) for name, given in snippet.inputs.items()}}
    outer, steps = _state(), []
    for step in snippet.steps:
        context = tuple(manager for key, manager in _state().items() if manager != outer[key])
        exec(step.code, values)
        if not re.search(r"\b(_set_grad_enabled|_enter_autocast|_exit_autocast)\(", step.code):
            touched = [values.get(name) for name in (step.name, *step.reads) if name]
            has_tensor = any(isinstance(x, (torch.Tensor, tuple, list)) for x in touched)
            steps.append(Step(step.code, context, bool(_SWITCH.match(step.code)) and not has_tensor))
    return steps, values


class _Plainer(ast.NodeTransformer):
    """Writes the graph's code as a user would."""

    def __init__(self, held: Any) -> None:
        self.held = held

    def visit_AnnAssign(self, node: Any) -> ast.AST:
        return self.generic_visit(ast.Assign([node.target], node.value))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        path = ast.unparse(node)
        if re.fullmatch(r"self\.[\w.]+", path):
            return ast.Name(self.held(path), ast.Load())
        public = getattr(torch.nn.functional, node.attr, None)
        if path == f"torch._C._nn.{node.attr}" and public is getattr(torch._C._nn, node.attr):
            return ast.parse(f"torch.nn.functional.{node.attr}", mode="eval").body
        return self.generic_visit(node)

    def visit_Subscript(self, node: Any) -> ast.AST:
        def plain(index: Any) -> Any:
            if isinstance(index, ast.Call) and ast.unparse(index.func) == "slice" and len(index.args) == 3:
                return ast.Slice(*(None if ast.unparse(end) == "None" else end for end in index.args))
            return ast.Constant(...) if ast.unparse(index) == "Ellipsis" else index

        self.generic_visit(node)
        is_tuple = isinstance(node.slice, ast.Tuple)
        node.slice = ast.Tuple(list(map(plain, node.slice.elts)), ast.Load()) if is_tuple else plain(node.slice)
        return node
