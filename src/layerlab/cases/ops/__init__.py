"""Every layer op, by name. The ops are collected from each module of this folder that has a list called OPS."""

import importlib
import pkgutil

from layerlab.cases.ops.base import Op

MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]

OPS: dict[str, Op] = {op.name: op for module in MODULES for op in getattr(module, "OPS", ())}

# The names of torch's modules and functions, in lower case.
ALIASES = {
    "scaled_dot_product_attention": "sdpa",
    "upsample": "interpolate",
    **dict.fromkeys(["concat", "concatenate"], "cat"),
    **{name.replace("_", ""): name for name in OPS},
    **{f"{kind}norm{n}d": f"{kind}_norm" for kind in ("batch", "instance") for n in (1, 2, 3)},
}
