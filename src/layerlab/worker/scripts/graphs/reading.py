"""Turns one call of a graph that Dynamo captured into a snippet, with the flags under which it was compiled."""

from __future__ import annotations

import ast
import contextlib
import copy
import importlib
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from ...protocol import ATTENTION_SWITCHES
from ..calls import surroundings
from .snippet import Snippet, Step, substituted
from .values import Function, Input, is_tensor, snapshot

_CONFIGS = ("torch._inductor.config", "torch._functorch.config", "torch._dynamo.config")
_CHECKPOINT = "tag_activation_checkpoint"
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


def forms(
    module: Any, args: Any, options: dict[str, Any], is_backward: bool, first_sizes: dict[int, int]
) -> list[Snippet]:
    """Ways to write one call of the graph: the one that is easiest to cut first, and the most faithful last."""
    options = {key: value for key, value in options.items() if key != "fullgraph"}  # Dynamo cannot retrace every step
    modules = filter(None, [_without_checkpoints(module), module])
    found = [replace(_read(form, args, options, is_backward), first_sizes=first_sizes) for form in modules]
    is_symbolic = any(isinstance(_example(node), torch.SymInt) for node in module.graph.nodes)
    if is_symbolic and not options.get("dynamic"):  # a value at a cut has no marks on its dimensions
        inputs = {name: replace(given, dynamic=()) for name, given in found[0].inputs.items()}
        found.insert(0, replace(found[0], inputs=inputs, options=options | {"dynamic": True}))
    return found


def _read(module: Any, args: Any, options: dict[str, Any], is_backward: bool) -> Snippet:
    code, placeholders = _Code(module, {"torch": torch}), [x for x in module.graph.nodes if x.op == "placeholder"]
    inputs, names, sizes = dict[str, Input](), dict[str, str](), _sizes(code.parameters, placeholders)
    for name, node, value in zip(code.parameters, placeholders, args):
        if (size := sizes.get(str(_example(node)))) and isinstance(value, int):
            names[name] = size
        elif _is_a_python_float(value, node):
            inputs[name] = Input(value.item())
            names |= {user.name: name for user in node.users}
        else:
            inputs[name] = _input(value, node, options)
    inputs |= {name: _input(value, None, options) for name, value in code.held.items()}
    steps = tuple(step.substituted(names) for step in code.steps if step.name not in names)
    snippet = Snippet(inputs, steps, (), is_backward, _context(), options, _settings(options), code.scope)
    steps, values = _with_contexts(snippet)
    made = {step.name for step in steps}
    outputs = dict.fromkeys(name for name in re.findall(r"\w+", code.result) if name in made)
    return replace(snippet, steps=steps, outputs=tuple(name for name in outputs if is_tensor(values[name])))


def _without_checkpoints(module: Any) -> Any:
    """Returns the graph with the body of each checkpoint in its place, where it can be cut; or None if it has none."""
    graph, has_any = copy.deepcopy(module.graph), False
    while node := next((node for node in graph.nodes if str(node.target).endswith(_CHECKPOINT)), None):
        body, has_any = module.get_submodule(node.args[0].target).graph, True
        copies = dict(zip((inner for inner in body.nodes if inner.op == "placeholder"), node.args[1:]))
        with graph.inserting_before(node):
            results = graph.graph_copy(body, copies)
        for inner in (inner for inner in body.nodes if inner.op in ("get_attr", "call_module")):
            copies[inner].target = f"{node.args[0].target}.{inner.target}"
        for item in list(node.users):
            item.replace_all_uses_with(results[item.args[1]])
            graph.erase_node(item)
        graph.erase_node(node)
    return torch.fx.GraphModule(module, graph) if has_any else None


class _Code(ast.NodeTransformer):
    """A graph's code as a user would write it. It adds the functions and constants that it names to `scope`."""

    def __init__(self, module: Any, scope: dict[str, Any]) -> None:
        python = module.graph.python_code("self")
        function = next(node for node in ast.parse(python.src).body if isinstance(node, ast.FunctionDef))
        scope.update(python.globals)
        self.module, self.scope, self.parameters = module, scope, [argument.arg for argument in function.args.args[1:]]
        self.held: dict[str, Any] = {}  # subgraphs, and in older releases parameters and whole layers
        self.steps, self.result, names = list[Step](), "", dict[str, str]()
        places = {node.name: _place(node) for node in module.graph.nodes}
        for statement in self.visit(function).body:
            code = substituted(ast.unparse(ast.fix_missing_locations(statement)), names)
            if isinstance(statement, ast.Return):
                self.result = code.removeprefix("return ")
            elif re.fullmatch(r"(\w+ = )+None", code):
                continue
            elif same := re.fullmatch(r"(\w+) = ([A-Za-z_]\w*)", code):
                names[same[1]] = same[2]
                if self.steps and not self.steps[-1].name and not self.steps[-1].place:  # that was a write in place
                    self.steps[-1] = self.steps[-1]._replace(place=places.get(same[1], ""))
            else:
                self.steps.append(Step(self._with_class(code), place=places.get(Step(code).name or "", "")))

    def _with_class(self, code: str) -> str:
        """Writes a call of a user's autograd.Function as one again, since Dynamo cannot trace its own form of it."""
        if not re.match(r"\w+ = torch.ops.higher_order.autograd_function_apply\(", code):
            return code
        call = ast.parse(code.partition(" = ")[2], mode="eval").body
        first, second, *args = map(ast.unparse, call.args)  # type: ignore[attr-defined]
        methods = []
        for name, function in (("forward", self.held[first]), ("backward", self.held.pop(second))):
            *steps, result = (line for line in function.body if "_set_grad_enabled(" not in line)
            given = function.parameters["args_tensor_mask" in code :]  # older releases begin with a context
            if name == "forward":
                steps += [f"results, ctx.kept = {result.removeprefix('return ')}", "return results"]
            else:
                steps, given = [f"{', '.join(given)}, = (*gradients, *ctx.kept)", *steps, result], ("*gradients",)
            methods += ["@staticmethod", *Function(("ctx", *given), tuple(steps)).lines(name)]
        self.held[first] = Function(("torch.autograd.Function",), tuple(methods), "class")
        return f"{code.partition(' = ')[0]} = {first}.apply({', '.join(args)})"

    def as_function(self) -> Function:
        names = {name: f"a{number}" for number, name in enumerate([*self.parameters, *self.held], 1)}
        names |= {step.name: f"y{number}" for number, step in enumerate(self.steps, 1) if step.name}
        body = [line for name, value in self.held.items() for line in Input(value).lines(names[name])]
        body += [*(step.substituted(names).code for step in self.steps), f"return {substituted(self.result, names)}"]
        return Function(tuple(names[name] for name in self.parameters), tuple(body))

    def visit_AnnAssign(self, node: Any) -> ast.AST:
        return self.generic_visit(ast.Assign([node.target], node.value))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        path = ast.unparse(node)
        if re.fullmatch(r"self\.[\w.]+", path):
            value = eval(path, {"self": self.module})
            name = f"{type(value).__name__.partition('(')[0]}__{len(self.held)}"
            self.held[name] = _Code(value, self.scope).as_function() if hasattr(value, "graph") else value
            return ast.Name(name, ast.Load())
        public = getattr(torch.nn.functional, node.attr, None)
        if path == f"torch._C._nn.{node.attr}" and public is getattr(torch._C._nn, node.attr):
            return ast.parse(f"torch.nn.functional.{node.attr}", mode="eval").body
        if path.endswith(_CHECKPOINT):
            return ast.parse("torch.utils.checkpoint.checkpoint", mode="eval").body
        return self.generic_visit(node)

    def visit_Call(self, node: Any) -> ast.AST:
        """Dynamo takes flex_attention's captured tensors only in closures, though it writes them as arguments."""
        self.generic_visit(node)
        if ast.unparse(node.func) == "torch.ops.higher_order.flex_attention" and len(node.args) == 9:
            mask, (of_score, of_mask) = node.args[4].elts, (ast.unparse(node.args.pop(7)) for _ in range(2))
            node.args[3] = ast.parse(f"lambda *_: {ast.unparse(node.args[3])}(*_, *{of_score})", mode="eval").body
            mask[-1] = ast.parse(f"lambda *_: {ast.unparse(mask[-1])}(*_, *{of_mask})", mode="eval").body
        return node

    def visit_Subscript(self, node: Any) -> ast.AST:
        def plain(index: Any) -> Any:
            if isinstance(index, ast.Call) and ast.unparse(index.func) == "slice" and len(index.args) == 3:
                return ast.Slice(*(None if ast.unparse(end) == "None" else end for end in index.args))
            return ast.Constant(...) if ast.unparse(index) == "Ellipsis" else index

        self.generic_visit(node)
        is_tuple = isinstance(node.slice, ast.Tuple)
        node.slice = ast.Tuple(list(map(plain, node.slice.elts)), ast.Load()) if is_tuple else plain(node.slice)
        return node


def _settings(options: dict[str, Any]) -> dict[str, Any]:
    """torch.compile sets two flags itself, when it is given `dynamic`."""
    its_own = ("assume_static_by_default", "automatic_dynamic_shapes") if "dynamic" in options else ()
    return {
        name: value for name, (value, default) in flags().items() if value != default and not name.endswith(its_own)
    }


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


def _sizes(names: list[str], placeholders: list[Any]) -> dict[str, str]:
    """For each symbolic size, an expression that reads it from an input."""
    return {
        str(size): f"{name}.size({dim})"
        for name, node in reversed(list(zip(names, placeholders)))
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


def _with_contexts(snippet: Snippet) -> tuple[tuple[Step, ...], dict[str, Any]]:
    """Runs the steps. Those that switch the grad mode or autocast become the context of the steps that follow."""
    values, outer, steps = snippet.made_inputs(), _state(), []
    for step in snippet.steps:
        context = tuple(manager for key, manager in _state().items() if manager != outer[key])
        exec(step.code, values)
        if not re.search(
            r"\b(_set_grad_enabled|_enter_autocast|_exit_autocast|FunctionCtx|_log_api_usage_once)\(", step.code
        ):
            touched = [values.get(name) for name in (step.name, *step.reads) if name]
            has_tensor = any(isinstance(x, (torch.Tensor, tuple, list)) for x in touched)
            steps.append(step._replace(context=context, is_switch=bool(_SWITCH.match(step.code)) and not has_tensor))
    return tuple(steps), values


def _place(node: Any) -> str:
    """The innermost line outside torch from which the node comes."""
    frames = re.findall(r'File "([^"\n]+)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [(file, line) for file, line in frames if not file.startswith(os.path.dirname(torch.__file__) + os.sep)]
    return f"{os.path.basename(own[-1][0])}:{own[-1][1]}" if own else ""
