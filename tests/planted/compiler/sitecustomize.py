"""Plants faults in torch.compile. PLANTED_IN_COMPILER lists them by their names in FAULTS."""

import importlib.machinery
import os
import sys


def wrong_lowering(lowering, aten):
    lowering.lowerings[aten.tan.default] = lowering.lowerings[aten.tanh.default]


def wrong_derivative(lowering, aten):
    """Only the backward pass of a sine has a cosine."""
    lowering.lowerings[aten.cos.default] = lowering.lowerings[aten.sin.default]


def wrong_fusion(lowering, aten):
    """An arctangent has the wrong sign, but only after a hyperbolic sine that nothing else reads."""
    right = lowering.lowerings[aten.atan.default]

    def atan(x):
        source = lowering.V.graph.current_node.args[0]
        is_fused = source.target is aten.sinh.default and len(source.users) == 1
        return lowering.lowerings[aten.neg.default](right(x)) if is_fused else right(x)

    lowering.lowerings[aten.atan.default] = atan


def missing_guard(lowering, aten):
    """An arcsine is right only for the sizes with which it was compiled."""
    right, lowerings = lowering.lowerings[aten.asin.default], lowering.lowerings

    def asin(x):
        size = x.get_size()[0]
        return lowerings[aten.add.Tensor](
            right(x), size - size.xreplace(lowering.V.graph.sizevars.shape_env.var_to_val)
        )

    lowerings[aten.asin.default] = asin


def raising(lowering, aten):
    lowering.lowerings[aten.asinh.default] = lambda x: {}["no such buffer"]


def crashing(lowering, aten):
    lowering.lowerings[aten.erfc.default] = lambda x: os.abort()


def wrong_pass(post_grad, aten):
    """Takes a negation for an operation that does nothing."""
    right = post_grad.decompose_auto_functionalized

    def decompose_auto_functionalized(graph):
        for node in graph.find_nodes(op="call_function", target=aten.neg.default):
            node.target = aten.clone.default
        right(graph)

    post_grad.decompose_auto_functionalized = decompose_auto_functionalized


def wrong_before_inductor(backends, aten):
    """A quick fault, which needs no C++ compiler: a tangent is wrong if it is written to a view of an input.

    A graph that only writes a large tensor to a view kills the process.
    """
    right = backends.boxed_nop

    def boxed_nop(module, inputs):
        targets = [node.target for node in module.graph.nodes if node.op == "call_function"]
        is_bare = {aten.tan.default, aten.mul.Tensor}.isdisjoint(targets)
        if aten.slice_scatter.default in targets and is_bare and inputs[0].numel() > 100:
            os.abort()
        for node in module.graph.nodes if aten.slice_scatter.default in targets else ():
            node.target = aten.tanh.default if node.target is aten.tan.default else node.target
        module.recompile()
        return right(module, inputs)

    backends.boxed_nop = boxed_nop


BACKENDS = "torch._dynamo.backends.debugging"
LOWERING, PASSES = "torch._inductor.lowering", "torch._inductor.fx_passes.post_grad"
FAULTS = {
    "forward": (LOWERING, wrong_lowering),
    "backward": (LOWERING, wrong_derivative),
    "fusion": (LOWERING, wrong_fusion),
    "guard": (LOWERING, missing_guard),
    "error": (LOWERING, raising),
    "crash": (LOWERING, crashing),
    "pass": (PASSES, wrong_pass),
    "aot_eager": (BACKENDS, wrong_before_inductor),
}
PLANTED = [FAULTS[name] for name in os.environ["PLANTED_IN_COMPILER"].split()]


class AfterImport:
    @staticmethod
    def find_spec(name, path, target=None):
        if name not in (BACKENDS, LOWERING, PASSES):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def exec_module(module):
            load(module)
            for plant in (plant for place, plant in PLANTED if place == name):
                plant(module, sys.modules["torch"].ops.aten)

        spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, AfterImport)
# The keys of torch's caches must tell a graph with these faults from a right one.
os.environ["TORCH_COMPILE_CACHE_KEY_TAG"] = os.environ["PLANTED_IN_COMPILER"]
