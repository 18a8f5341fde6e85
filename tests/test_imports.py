"""No module of layerlab imports itself through others, even inside a function or under TYPE_CHECKING."""

import graphlib

import grimp

# These two modules name the class `Checker` in type annotations, and it imports them. Add no others.
CALLS = "layerlab.worker.scripts.calls"
ALLOWED = {f"{CALLS}.layer_gradients": f"{CALLS}.checker", f"{CALLS}.graph_calls": f"{CALLS}.checker"}


def test_there_is_no_import_circle():
    graph = grimp.build_graph("layerlab", cache_dir=None)
    imports = {
        name: graph.find_modules_directly_imported_by(name) - {name, ALLOWED.get(name)} for name in graph.modules
    }
    ordered = list(graphlib.TopologicalSorter(imports).static_order())  # raises CycleError, which names a circle
    assert ordered.index("layerlab.cases.interface") < ordered.index("layerlab.api")
