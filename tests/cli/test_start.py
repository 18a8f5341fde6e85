"""Every command pays for what it imports before it does anything."""

import re

from support import linear

NEEDLESS = {"asv", "jinja2", "layerlab.cli.report", "numpy", "onnx", "packaging.specifiers", "pandas", "rich.progress"}


def test_running_a_layer_imports_nothing_slow_that_it_does_not_use(lab):
    printed = lab("run", linear(2), "-s", "no-such-python/bin/python", code=2, env={"PYTHONVERBOSE": "1"}).stderr
    imported = set(re.findall(r"^import '([\w.]+)'", printed, re.M))
    assert "layerlab.api" in imported and not imported & NEEDLESS
