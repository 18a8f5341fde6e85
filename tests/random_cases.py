"""Seeded random cases of every op. Many break a rule, on purpose."""

import math
import re
from collections import Counter
from fractions import Fraction
from pathlib import Path

from layerlab.cases.ops import OPS
from layerlab.cases.ops.drawing import some
from layerlab.cases.sizes import Sizes
from layerlab.cases.suite import load_cases
from layerlab.cases.text import parse_case


def recurrent_in_cudnn(rng, op):
    """Many break one of cuDNN's rules on lengths."""
    keys = GENERATORS[op](rng, op) | {"backend": "cudnn"}
    keys |= some(rng, sequence_layout=["batch_major", "packed"], math_type=["tensor_op", "allow_conversion", "fma"])
    if keys.get("sequence_layout") != "packed":
        return keys | {"padded_io": rng.random() < 0.8} | some(rng, padding_fill=[-1, 0.5])
    if "lengths" in keys and rng.random() < 0.7:
        steps = keys["input"].split("x")[keys.get("batch_first", False)]
        keys["lengths"] = ",".join([steps, *sorted(keys["lengths"].split(","), reverse=True)[1:]])
    return keys | some(rng, padded_io=[True])


GENERATORS = {name: op.generate for name, op in OPS.items() if op.generate}


def as_text(op, keys):
    return " ".join([op, *(f"{key}={value}" for key, value in keys.items())])


def valid_cases(rng, op, count, **settings):
    """Each setting is drawn from its list of values."""
    found = {}
    while len(found) < count:
        keys = GENERATORS[op](rng, op) | {key: rng.choice(values) for key, values in settings.items()}
        if not (case := parse_case(as_text(op, keys))).problem:
            found[case.id] = case
    return list(found.values())


AWKWARD_SIZES = (7, 17, 31, 33, 63, 64, 65, 96, 127, 129, 256)  # around vector widths and tiles
MAX_AWKWARD_BYTES = 2**24
SIZE_KEYS = {"input", "query", "key", "value", "other", "grid", "out_channels", "out_features", "hidden_size"}


def awkward(rng, case):
    """With some of its tensors' sizes replaced, wherever the case stays valid."""
    for _ in range(4):
        axes = [axis for axis in Sizes(case).axes if {key for (_, key), _ in axis.slots} & SIZE_KEYS]
        larger = rng.choice(axes).at(rng.choice(AWKWARD_SIZES)) if axes else None
        case = larger if larger and larger.bytes_needed <= MAX_AWKWARD_BYTES else case
    return case


BFLOAT16_COUNTS = 256  # a sum that is kept in bfloat16 stops growing after this many equal terms
HAS_AMX = "amx_bf16" in Path("/proc/cpuinfo").read_text()


def suspected_bug(case, device):
    """The name in benchmarks/known-bugs.yaml of a bug that such a case may have, in every release that tests use."""
    layer = case.job["layers"][0]
    args, output, source = layer["args"], layer["outputs"]["output"], layer["tensors"][layer["input"]]
    is_backward = case.setting("pass") == "backward"
    if args.get("antialias") and output[-1] == 1 and device == "cpu":
        return "antialias-to-one-column"
    if layer["family"] == "max_pool" and is_backward and _has_window_in_padding(source["shape"], output, args):
        return "window-wholly-in-the-padding"
    if layer["family"] == "avg_pool" and is_backward and source["channels_last"] and device == "cuda":
        return "average-pool-in-channels-last" if any(args["padding"]) and len(output) == 4 else None
    if layer["family"] == "ctc_loss" and 0 in args["target_lengths"] and device == "cuda":
        return "ctc-loss-of-an-empty-target"
    if case.layers[0].op.name == "adaptive_max_pool3d" and case.setting("deterministic") and device == "cuda":
        return "adaptive-max-pool-ignores-deterministic" if is_backward else None
    is_cpu_bfloat16 = device == "cpu" and case.setting("dtype") == "bfloat16"
    if HAS_AMX and is_cpu_bfloat16 and layer["family"] == "conv" and output[-1] == 1 and args["stride"][-1] > 1:
        return "transposed-conv-gradient-in-bfloat16"  # that gradient is such a convolution
    if is_cpu_bfloat16 and is_backward:
        if layer["family"] == "layer_norm" and math.prod(output[: -len(args["normalized_shape"])]) > BFLOAT16_COUNTS:
            return "layer-norm-gradient-in-bfloat16"
        if HAS_AMX and layer["family"] == "conv_transpose" and source["shape"][-1] == 1 and args["stride"][-1] > 1:
            return "transposed-conv-gradient-in-bfloat16"
    if layer["family"] == "interpolate" and is_backward and args["scale_factor"]:
        sizes = zip(source["shape"][2:], output[2:], args["scale_factor"], strict=True)
        if any(new / old in (1, 2) and new / old != factor for old, new, factor in sizes):
            return "nearest-gradient-goes-elsewhere"
    if args.get("mode") == "nearest-exact" and is_backward and device == "cuda":
        has_tie = any(map(_has_rounded_tie, source["shape"][2:], output[2:]))
        return "nearest-exact-gradient-goes-next-door" if has_tie else None
    return None


def known_bug(case, result, device):
    """The suspected bug's name, if the result shows just that bug. Any other failure of the case is a new one."""
    name, is_conv = suspected_bug(case, device), case.job["layers"][0]["family"] == "conv"
    tensors = {wrong["tensor"] for wrong in result["wrong"]}

    def is_off_in(*names):
        return result["severity"] in ("gross", "imprecise") and bool(tensors) and tensors <= set(names)

    shows = {
        "antialias-to-one-column": is_off_in("output"),
        "window-wholly-in-the-padding": result["status"] == "crash" or tensors == {"grad_input"},
        "average-pool-in-channels-last": is_off_in("grad_input"),
        "ctc-loss-of-an-empty-target": "output" in tensors and tensors <= {"output", "grad_input"},
        "adaptive-max-pool-ignores-deterministic": bool(re.match("grad_input: .* vary between", result["message"])),
        "transposed-conv-gradient-in-bfloat16": tensors == ({"output"} if is_conv else {"grad_input"}),
        "layer-norm-gradient-in-bfloat16": is_off_in("grad_weight", "grad_bias"),
        "nearest-gradient-goes-elsewhere": is_off_in("grad_input"),
        "nearest-exact-gradient-goes-next-door": is_off_in("grad_input"),
    }
    return name if name and shows[name] else None


def _has_rounded_tie(old, new):
    """Whether an output's centre lies just between two inputs, at a scale that no float holds."""
    return Fraction(new, old) != new / old and any((2 * place + 1) * old % (2 * new) == 0 for place in range(new))


def _has_window_in_padding(shape, output, args):
    sizes = shape, output, *map(args.get, ("kernel_size", "stride", "padding", "dilation"))
    return any(
        not any(0 <= window * stride - padding + tap * gap < size for tap in range(kernel))
        for size, count, kernel, stride, padding, gap in zip(*map(reversed, sizes), strict=False)
        for window in range(count)
    )


def unexplained(cases, results, device, lab):
    """The failures that are no known bug's. Each bug that explains one must be in the shipped suite."""
    failing = [(c, r) for c, r in zip(cases, results, strict=True) if r["status"] not in ("pass", "unsupported")]
    names = Counter(known_bug(case, result, device) for case, result in failing)
    print(f"{len(cases)} cases: {dict(Counter(r['status'] for r in results))}; known bugs among them: {dict(names)}")
    assert names.keys() - {None} <= {case.name for case in load_cases(["known-bugs"], lab.folder)}
    return {case.text: result["message"] for case, result in failing if not known_bug(case, result, device)}
