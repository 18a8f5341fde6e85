"""Turns a pasted module or function call into the text form."""

import re
from collections.abc import Callable
from typing import Any

from layerlab.cases.pasted.signatures import OF_FUNCTIONS, OF_MODULES
from layerlab.cases.pasted.syntax import Call, read_call
from layerlab.cases.pasted.tensors import PastedTensor, placement, read_tensor
from layerlab.worker.protocol import shape_argument

Keys = dict[str, Any]
Finder = Callable[[str], tuple[str, str] | None]  # gives the op and the family that a name stands for
_AFFINE = {"batch_norm": "affine", "instance_norm": "affine", "group_norm": "affine"}
_AFFINE |= dict.fromkeys(["layer_norm", "rms_norm"], "elementwise_affine")
_WEIGHTED = ("conv", "conv_transpose", "linear")


def as_text_form(text: str, find: Finder) -> str:
    """Keys that follow the call go to its first layer. Raises ValueError with the cause."""
    call, rest = read_call(text)
    names = [method.name for method in call.methods]
    settings = {"pass": "backward"} if "backward" in names else {}
    call.methods = [method for method in call.methods if not (settings and method.name in ("backward", "sum", "mean"))]
    is_function = call.word[0].islower() and any(map(_holds_a_tensor, [*call.args, *call.keywords.values()]))
    if not (layers := [_function(call, find)] if is_function else _module(call, find)):
        raise ValueError("the text has no layer that computes anything")
    layers[0][1].update(settings)
    first, *others = (" ".join([op, *(f"{key}={_text(v)}" for key, v in keys.items())]) for op, keys in layers)
    return " | ".join([f"{first} {rest}", *others])


def _module(call: Call, find: Finder) -> list[tuple[str, Keys]]:
    methods = [method for method in call.methods if method.name not in ("eval", "forward")]
    named: Keys = {key: call.keywords.pop(key) for key in ("device", "dtype") if key in call.keywords}
    settings: Keys = placement([Call("to", [], named), *methods])
    settings |= {"training": False} if any(method.name == "eval" for method in call.methods) else {}
    if call.word in ("Sequential", "Identity") and all(isinstance(argument, Call) for argument in call.args):
        layers = [layer for module in call.args for layer in _module(module, find)]
    else:
        layers = [_one_module(call, find)]
    for forward in (method for method in call.methods if method.name == "forward" and layers):
        tensors = _named(forward, "input target")
        if not all(isinstance(tensor, PastedTensor) for tensor in tensors.values()):
            raise ValueError("call the module on tensors, as in torch.randn(2, 3, 8, 8)")
        is_weighted = any((found := find(op)) and found[1] in (*_WEIGHTED, "rnn") for op, _ in layers)
        settings = _with_tensors(tensors, {"dtype": "float32"} | settings if is_weighted else settings)
    for _, keys in layers[:1]:
        keys |= settings
    return layers


def _one_module(call: Call, find: Finder) -> tuple[str, Keys]:
    if not (found := find(call.name)):
        if any(isinstance(argument, Call) for argument in call.args):
            advice = "Paste one of its layers, or give the program: `layerlab run SCRIPT.py`"
            raise ValueError(f"the text does not say how {call.word} connects its layers. {advice}")
        return call.name, {}
    op, family = found
    keys = _named(call, OF_MODULES.get(op) or OF_MODULES.get(family, ""))
    if family in _AFFINE and family != "layer_norm" and keys.get("bias") == keys.get("affine", True):
        del keys["bias"]
    if op == "embedding" and {"num_embeddings", "embedding_dim"} <= keys.keys():
        keys["weight"] = PastedTensor([keys.pop("num_embeddings"), keys.pop("embedding_dim")])
    return op, _tidied(op, keys)


def _function(call: Call, find: Finder) -> tuple[str, Keys]:
    if call.methods:
        raise ValueError(f".{call.methods[0].name}(...) cannot be read. For a chain, put | between the layers")
    op, family = find(call.name) or (f"aten.{call.word}", "")
    usual = "self other" if op.startswith("aten.") else "input"
    keys = _named(call, OF_FUNCTIONS.get(op) or OF_FUNCTIONS.get(family, usual))
    if op == "cat":
        if len(tensors := keys.pop("tensors", [])) != 2:
            raise ValueError("cat takes two tensors. For more, write aten.cat tensors=2x3,2x3,2x3")
        keys = {"input": tensors[0], "other": tensors[1], "dim": 0} | keys
    if keys.pop("attn_mask", None):
        raise ValueError("leave attn_mask out, and write mask=causal, mask=window:N or mask=FILE.npy after the call")
    keys = _with_tensors(_tidied(op, keys), {})
    if family in _AFFINE:
        _to_module_keys(family, keys)
    if family in _WEIGHTED or family == "layer_norm":
        keys["bias"] = bool(keys.get("bias"))
    return op, keys


def _to_module_keys(family: str, keys: Keys) -> None:
    """A norm's function takes tensors where its module has flags."""
    keys[_AFFINE[family]] = bool(keys.pop("weight", None))
    has_bias = bool(keys.get("bias") if family == "layer_norm" else keys.pop("bias", None))
    if has_bias != keys[_AFFINE[family]] and (has_bias or family not in ("layer_norm", "rms_norm")):
        raise ValueError(f"{family} takes a weight and a bias, or neither. For only one, write aten.{family}")
    if family in ("batch_norm", "instance_norm"):
        keys["track_running_stats"] = bool(keys.pop("running_mean", None))
        keys.pop("running_var", None)
        keys["training"] = keys.pop("use_input_stats", keys.get("training", family == "instance_norm"))


def _named(call: Call, order: str) -> Keys:
    names = order.split()
    if len(call.args) > len(names):
        raise ValueError(f"give argument {len(names) + 1} of {call.word} by its name, as in dim=1")
    if twice := call.keywords.keys() & set(names[: len(call.args)]):
        raise ValueError(f"{min(twice)} is given twice")
    given = dict(zip(names, call.args, strict=False)) | call.keywords
    return {key: _with_read_tensors(value) for key, value in given.items()}


def _with_read_tensors(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_read_tensors, value))
    return read_tensor(value) if isinstance(value, Call) else value


def _holds_a_tensor(value: Any) -> bool:
    return any(map(_holds_a_tensor, value)) if isinstance(value, list) else isinstance(value, Call)


def _tidied(op: str, keys: Keys) -> Keys:
    if op == "softmax" and keys.get("dim") is None:
        raise ValueError("give softmax its dim; without one, torch chooses by the number of dimensions")
    if keys.get("momentum", 0) is None:
        raise ValueError("momentum=None, a cumulative average, is not supported. Give a number")
    return {key: value for key, value in keys.items() if key not in ("inplace", "return_indices") and value is not None}


def _with_tensors(keys: Keys, settings: Keys) -> Keys:
    """Adds the tensors' attributes. The first floating-point tensor gives the case its dtype."""
    tensors = {key: value for key, value in keys.items() if isinstance(value, PastedTensor)}
    dtypes = {key: tensor.placement.get("dtype", "float32") for key, tensor in tensors.items()}
    first = next((dtype for dtype in dtypes.values() if "float" in dtype), next(iter(dtypes.values()), "float32"))
    keys = keys | {"dtype": first} | settings
    for key, tensor in tensors.items():
        attributes = tensor.values | tensor.placement | {"dtype": dtypes[key]}
        keys |= {"device": attributes.pop("device")} if "device" in attributes else {}
        keys |= {f"{key}.{k}": v for k, v in attributes.items() if (k, v) != ("dtype", keys["dtype"])}
    return keys


def _text(value: Any) -> str:
    if isinstance(value, PastedTensor):
        return shape_argument(tuple(value.shape))
    if isinstance(value, list):
        return ",".join(map(_text, value)) or "[]"
    if not re.fullmatch(r"[\w.:+-]+", str(value)):
        raise ValueError(f"{value!r} cannot be written as a value in a case")
    return str(value)
