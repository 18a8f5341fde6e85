"""Workarounds that split or pad a dimension. The worker tests the exact lines shown, on the original tensors."""

from collections.abc import Iterator

from layerlab.cases.layers.case import LayerCase
from layerlab.cases.ops import OPS
from layerlab.cases.variants import Remedy
from layerlab.worker.protocol import LayerSpec, Shape

MAX_PARTS = 64
ALIGNMENTS = (8, 128)


def remedies(case: LayerCase, minimal: LayerCase) -> Iterator[Remedy]:
    """Yields splits and pads for each layer that `minimal` still has. Its sizes suggest how small a part must be."""
    if case.setting("backend") != "torch" or case.setting("compile") or 0 in case.input_shape(0):
        return
    needed = {layer.op.name: minimal.input_shape(index) for index, layer in enumerate(minimal.layers)}
    for index, layer in enumerate(case.job["layers"]):
        has_own_mask = "file" in layer["tensors"].get("mask", {})
        if layer["op"] not in needed or case.layers[index].is_operator or has_own_mask:
            continue
        shape, smallest = case.input_shape(index), needed[layer["op"]]
        where = f" of layer {index + 1}" if len(case.layers) > 1 else ""
        for dim in _separable(layer, shape):
            size = min(-(-shape[dim] // 2), smallest[dim] - 1 or shape[dim])
            if shape[dim] > 1 and shape[dim] <= size * MAX_PARTS:
                lines = _split(layer, shape, dim, size)
                change = f"split dimension {dim}{where} into parts of {size}"
                yield Remedy("split", change, lines, case, rewrite=(index, lines))
        for what, lines in dict(_padded(layer, shape, smallest)).items():
            yield Remedy("pad", f"pad {what}{where}", lines, case, rewrite=(index, lines))


def _separable(layer: LayerSpec, shape: Shape) -> list[int]:
    """Returns the dimensions of the input along which the layer can be run piece by piece."""
    family, args = layer["family"], layer["args"]
    if family == "sdpa":
        others = [layer["tensors"][name]["shape"] for name in ("key", "value")]
        leading = [
            dim for dim in range(len(shape) - 2) if all(len(o) == len(shape) and o[dim] == shape[dim] for o in others)
        ]
        return leading + ([len(shape) - 2] if not args["is_causal"] else [])
    if family == "rnn":
        return [] if args["bidirectional"] or args["lengths"] else [int(args["batch_first"])]
    if OPS[layer["op"]].independent == "rows":
        return list(range(len(shape) - len(args.get("normalized_shape", [0]))))
    if OPS[layer["op"]].independent is None:
        joins_samples = len(layer["outputs"]) > 1 or (family == "batch_norm" and args["training"])
        return [0] if family in ("batch_norm", "instance_norm") and not joins_samples else []
    spatial = len(args.get("stride") or args.get("output_size") or shape[2:])
    dims = [0] if len(shape) > spatial + 1 else []
    if family == "conv":
        kernel = layer["tensors"]["weight"]["shape"][2:]
        plain = zip(kernel, args["stride"], args["padding"], args["post_padding"], strict=True)
        dims += [len(shape) - spatial + dim for dim, sizes in enumerate(plain) if sizes == (1, 1, 0, 0)]
    return dims


def _split(layer: LayerSpec, shape: Shape, dim: int, size: int) -> str:
    if layer["family"] == "rnn":
        return (
            f"parts = []\nfor steps in input.split({size}, {dim}):\n"
            f"    part, state = layer(steps, state)\n    parts.append(part)\noutput = torch.cat(parts, {dim})"
        )
    if layer["family"] != "sdpa":
        call = "layer(part)[0]" if layer["family"] in ("batch_norm", "instance_norm") else "layer(part)"
        return f"output = torch.cat([{call} for part in input.split({size}, {dim})], {dim})"
    masked = "mask" in layer["tensors"]
    if dim < len(shape) - 2:
        parts = f"q, k, v in zip(*(x.split({size}, {dim}) for x in (query, key, value)))"
        return f"output = torch.cat([layer(q, k, v{', mask' if masked else ''}) for {parts}], {dim})"
    parts = f"q, m in zip(query.split({size}, -2), mask.split({size}))" if masked else f"q in query.split({size}, -2)"
    return f"output = torch.cat([layer(q, key, value{', m' if masked else ''}) for {parts}], -2)"


def _padded(layer: LayerSpec, shape: Shape, smallest: Shape) -> Iterator[tuple[str, str]]:
    family, output = layer["family"], layer["outputs"]["output"]
    if family == "sdpa":
        yield from _with_four_dimensions(layer)
        yield from _padded_keys(layer, shape)
        return
    dims = _separable(layer, shape) if OPS[layer["op"]].independent else []
    if family == "conv" and layer["args"]["padding_mode"] == "zeros":
        dims += range(len(shape) - len(layer["args"]["stride"]), len(shape))
    for dim in (dim for dim in dims if smallest[dim] > 1):
        if more := -shape[dim] % ALIGNMENTS[0]:
            amounts = (*[0, 0] * (len(shape) - dim - 1), 0, more)
            lines = f"output = layer(F.pad(input, {amounts})).narrow({dim}, 0, {output[dim]})"
            yield f"dimension {dim} to {shape[dim] + more}", lines


def _with_four_dimensions(layer: LayerSpec) -> Iterator[tuple[str, str]]:
    """torch's fused attention kernels take only batch x heads x length x head size."""
    ranks = {len(layer["tensors"][name]["shape"]) for name in ("query", "key", "value")}
    if ranks in ({2}, {3}):
        added, removed = ("None", "0") if ranks == {3} else ("None, None", "0, 0")
        given = ", ".join(f"{name}[{added}]" for name in ("query", "key", "value"))
        yield "the inputs to four dimensions", f"output = layer({given})[{removed}]"


def _padded_keys(layer: LayerSpec, shape: Shape) -> Iterator[tuple[str, str]]:
    """Yields workarounds that pad attention's key and value. The added keys must be masked from every query."""
    length, mask = layer["tensors"]["key"]["shape"][-2], layer["tensors"].get("mask")
    for more in filter(None, (-length % alignment for alignment in ALIGNMENTS)):
        if layer["args"]["is_causal"]:
            if shape[-2] > length:
                return
            hiding = ""
        elif mask:
            hidden = "False" if mask["dtype"] == "bool" else "float('-inf')"
            hiding = f", F.pad(mask, (0, {more}), value={hidden})"
        else:
            hiding = f", torch.arange({length + more}, device=query.device)[None] < {length}"
        padded = ", ".join(f"F.pad({name}, (0, 0, 0, {more}))" for name in ("key", "value"))
        yield f"the keys to {length + more}", f"output = layer(query, {padded}{hiding})"
