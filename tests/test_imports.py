"""No module of layerlab imports itself through others, even inside a function or under TYPE_CHECKING."""

import graphlib

import grimp


def test_there_is_no_import_circle():
    graph = grimp.build_graph("layerlab", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) - {name} for name in graph.modules}
    ordered = list(graphlib.TopologicalSorter(imports).static_order())  # raises CycleError, which names a circle
    assert ordered.index("layerlab.cases.interface") < ordered.index("layerlab.api")
