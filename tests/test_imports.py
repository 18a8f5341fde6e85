"""No module of layerlab imports itself through others, even inside a function or under TYPE_CHECKING."""

import graphlib

import grimp

# The imports that still close a circle, all inside worker/scripts. Add no others.
SCRIPTS = "layerlab.worker.scripts"
ALLOWED = {
    f"{SCRIPTS}.calls.layer_gradients": f"{SCRIPTS}.calls.checker",  # only for a type annotation
    f"{SCRIPTS}.calls.graph_calls": f"{SCRIPTS}.calls.checker",  # likewise
    f"{SCRIPTS}.measure": "layerlab.worker.process.parent",  # for oom_kills
}


def test_there_is_no_import_circle():
    graph = grimp.build_graph("layerlab", cache_dir=None)
    imports = {
        name: graph.find_modules_directly_imported_by(name) - {name, ALLOWED.get(name)} for name in graph.modules
    }
    ordered = list(graphlib.TopologicalSorter(imports).static_order())  # raises CycleError, which names a circle
    assert ordered.index("layerlab.cases.interface") < ordered.index("layerlab.api")
