"""Seeded random cases of every op. Many break a rule, on purpose."""

from collections import Counter

from layerlab.cases.job import bytes_needed
from layerlab.cases.suite import load_cases
from layerlab.cases.text import parse_case
from layerlab.triage.sizes import Sizes


def shape(sizes):
    return "x".join(map(str, sizes))


def some(rng, **options):
    """Each option is left out half of the time."""
    return {key: rng.choice(values) for key, values in options.items() if rng.random() < 0.5}


def per_dimension(rng, dimensions, low, high):
    count = rng.choice([1, dimensions]) if rng.random() < 0.97 else dimensions + 1
    return shape(rng.randint(low, high) for _ in range(count))


def conv(rng, op):
    n, groups = int(op[-2]), rng.choice([1, 1, 2, 3])
    batch = [rng.randint(1, 3)] if rng.random() < 0.9 else []
    channels = [groups * rng.randint(1, 4) + (rng.random() < 0.04) for _ in range(2)]
    keys = {
        "input": shape([*batch, channels[0], *(rng.randint(1, 24 // n) for _ in range(n))]),
        "out_channels": channels[1],
        "kernel_size": per_dimension(rng, n, 1, 4),
        "groups": groups,
    } | some(
        rng,
        stride=[per_dimension(rng, n, 1, 3)],
        padding=[per_dimension(rng, n, 0, 3)] * 4 + ([] if "transpose" in op else ["same"]),
        dilation=[per_dimension(rng, n, 1, 2)],
        bias=[False],
        in_channels=[channels[0]] * 9 + [channels[0] + groups],
    )
    if "transpose" in op:
        return keys | some(rng, output_padding=[per_dimension(rng, n, 0, 1)])
    return keys | some(rng, padding_mode=["zeros", "reflect", "replicate", "circular"])


def recurrent(rng, op):
    steps, batch, features = rng.randint(1, 9), rng.randint(1, 4), rng.randint(1, 20)
    keys = {"hidden_size": rng.randint(1, 24)} | some(
        rng,
        num_layers=[1, 2, 3],
        bidirectional=[True],
        batch_first=[True],
        bias=[False],
        hx=[True],
        input_size=[features] * 9 + [features + 1],
        **{"lstm": {"proj_size": [0, 2, 5]}, "rnn": {"nonlinearity": ["relu"]}, "gru": {}}[op],
    )
    if rng.random() < 0.1:
        return keys | {"input": shape([steps, features])}
    lengths = ",".join(str(rng.randint(rng.random() < 0.95, steps)) for _ in range(batch))
    sizes = [batch, steps] if keys.get("batch_first") else [steps, batch]
    return keys | {"input": shape([*sizes, features])} | some(rng, lengths=[lengths])


def recurrent_in_cudnn(rng, op):
    """Many break one of cuDNN's rules on lengths."""
    keys = recurrent(rng, op) | {"backend": "cudnn"}
    keys |= some(rng, sequence_layout=["batch_major", "packed"], math_type=["tensor_op", "allow_conversion", "fma"])
    if keys.get("sequence_layout") != "packed":
        return keys | {"padded_io": rng.random() < 0.8} | some(rng, padding_fill=[-1, 0.5])
    if "lengths" in keys and rng.random() < 0.7:
        steps = keys["input"].split("x")[keys.get("batch_first", False)]
        keys["lengths"] = ",".join([steps, *sorted(keys["lengths"].split(","), reverse=True)[1:]])
    return keys | some(rng, padded_io=[True])


def sdpa(rng, op):
    batch, heads, size = rng.randint(1, 3), rng.choice([1, 2, 4, 6]), rng.choice([4, 8, 24, 64])
    key = [rng.choice([batch] * 5 + [1, 2]), rng.choice([heads] * 4 + [1, 2, 3]), rng.randint(1, 70)]
    skipped = rng.choice([0] * 6 + [1, 2])
    keys = {
        "query": shape([batch, heads, rng.randint(1, 70), size][skipped:]),
        "key": shape([*key, size + (rng.random() < 0.04)][skipped:]),
    } | some(rng, value=[shape([*key, rng.choice([size, 16])][skipped:])], scale=[0.3], enable_gqa=[True])
    hiding = [{}, {"is_causal": True}, *({"mask": m} for m in ("full", "causal", "window:5", "padding:3"))]
    return keys | rng.choice(hiding)


def linear(rng, op):
    sizes = [rng.randint(1, 40) for _ in range(rng.randint(1, 3))]
    keys = {"input": shape(sizes), "out_features": rng.randint(1, 70)}
    return keys | some(rng, bias=[False], in_features=[sizes[-1]] * 4 + [3])


def norm(rng, op):
    sizes = [rng.randint(1, 4), rng.choice([1, 4, 6, 12]), *(rng.randint(1, 9) for _ in range(rng.randint(0, 3)))]
    keys = {"input": shape(sizes)} | some(rng, eps=[1e-3])
    if op == "batch_norm":
        options = {"training": [False], "track_running_stats": [False], "momentum": [0.5], "affine": [False]}
        return keys | some(rng, num_features=[sizes[1]] * 6 + [5], **options)
    if op == "instance_norm":
        options = {"training": [False], "track_running_stats": [True], "momentum": [0.5], "affine": [True]}
        return keys | {"input": shape([*sizes, rng.randint(1, 6)][:5])} | some(rng, **options)
    if op == "group_norm":
        return keys | {"num_groups": rng.randint(1, 4)} | some(rng, affine=[False])
    normalized = [shape(sizes[-2:]), shape(sizes[-1:]), shape(sizes), shape(sizes[:1])]
    own = {"bias": [False]} if op == "layer_norm" else {}
    return keys | some(rng, normalized_shape=normalized, elementwise_affine=[False], **own)


def interpolate(rng, op):
    n = rng.choice([1, 2, 2, 3])
    smooth = [["linear"], ["bilinear", "bicubic"], ["trilinear"]][n - 1]
    mode = rng.choice(["nearest", "nearest-exact", "area", *smooth * 3, "bilinear"])
    keys = {"input": shape([rng.randint(1, 2), rng.randint(1, 5), *(rng.randint(1, 30 // n) for _ in range(n))])}
    scales = shape(rng.choice([0.3, 0.5, 1, 1.5, 1.7, 2, 3]) for _ in range(rng.choice([1, n])))
    keys |= rng.choice([{"size": per_dimension(rng, n, 1, 40 // n)}, {"scale_factor": scales}])
    if mode in smooth or rng.random() < 0.1:
        keys |= some(rng, align_corners=[True, False], antialias=[n == 2 or rng.random() < 0.1])
    return keys | {"mode": mode} | some(rng, recompute_scale_factor=["scale_factor" in keys or rng.random() < 0.1])


def pool(rng, op):
    n = int(op[-2])
    sizes = [rng.randint(1, 3), rng.randint(1, 5), *(rng.randint(1, 24 // n) for _ in range(n))]
    own = {"dilation": [per_dimension(rng, n, 1, 2)]}
    if op.startswith("avg"):
        own = {"count_include_pad": [False]} | ({"divisor_override": [3]} if n > 1 else {})
    return {"input": shape(sizes[rng.random() < 0.1 :]), "kernel_size": per_dimension(rng, n, 1, 5)} | some(
        rng, stride=[per_dimension(rng, n, 1, 3)], padding=[per_dimension(rng, n, 0, 2)], ceil_mode=[True], **own
    )


def near(rng, sizes):
    """Mostly the same sizes; now and then one of them is 1, or one more."""
    return [rng.choice([size] * 12 + [1, 1, size + 1]) for size in sizes]


def glue(rng, op):
    sizes = [rng.randint(1, 9) for _ in range(rng.randint(3 if op == "center_crop" else 1, 4))]
    keys, dim = {"input": shape(sizes)}, rng.randint(-len(sizes), len(sizes))
    if op == "add":
        return keys | some(rng, other=[shape(near(rng, sizes)[rng.randrange(len(sizes)) :])])
    if op == "cat":
        other = near(rng, sizes)
        other[dim % len(sizes)] = rng.randint(1, 9)
        return keys | {"other": shape(other), "dim": dim}
    if op == "center_crop":
        return keys | {"size": shape(rng.randint(1, size + 1) for size in sizes[2:])}
    return keys | (some(rng, dim=[dim]) if op == "softmax" else {})


def matmul(rng, op):
    batch, (rows, inner, columns) = [rng.randint(1, 3), rng.randint(1, 4)], (rng.randint(1, 40) for _ in range(3))
    left, right = [*batch, rows, inner], [*near(rng, [*batch, inner]), columns]
    return {
        "input": shape(left[rng.randrange(4) :]),
        "other": shape(right[rng.randrange(3) :] if rng.random() < 0.9 else [inner]),
    }


def grid_sample(rng, op):
    n, batch = rng.choice([2, 2, 3]), rng.randint(1, 3)
    sizes, points = ([rng.randint(1, 24 // n) for _ in range(n)] for _ in range(2))
    return {
        "input": shape([batch, rng.randint(1, 4), *sizes]),
        "grid": shape([batch + (rng.random() < 0.05), *points, n + (rng.random() < 0.05)]),
    } | some(rng, mode=["nearest", "bicubic"], padding_mode=["border", "reflection"], align_corners=[True])


def ctc_loss(rng, op):
    steps, batch, classes = rng.randint(8, 40), rng.randint(1, 4), rng.randint(2, 30)
    longest = steps if rng.random() < 0.1 else steps // 4
    return {
        "input": shape([steps, batch, classes]),
        "target_lengths": ",".join(str(rng.randint(0, longest)) for _ in range(rng.choice([1, batch]))),
    } | some(
        rng,
        input_lengths=[",".join(str(rng.randint(steps // 2, steps + 1)) for _ in range(batch))],
        blank=[classes - 1, 1, 1, classes],
        reduction=["sum", "none"],
        zero_infinity=[True],
    )


GENERATORS = {
    **{f"{family}{n}d": conv for family in ("conv", "conv_transpose") for n in (1, 2, 3)},
    **dict.fromkeys(["rnn", "lstm", "gru"], recurrent),
    **dict.fromkeys(["batch_norm", "group_norm", "layer_norm", "instance_norm", "rms_norm"], norm),
    "sdpa": sdpa,
    "linear": linear,
    "interpolate": interpolate,
    **{f"{family}{n}d": pool for family in ("max_pool", "avg_pool") for n in (1, 2, 3)},
    **dict.fromkeys(["relu", "softmax", "add", "cat", "center_crop"], glue),
    "matmul": matmul,
    "grid_sample": grid_sample,
    "ctc_loss": ctc_loss,
}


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
        case = larger if larger and bytes_needed(larger.job) <= MAX_AWKWARD_BYTES else case
    return case


def known_bug(case, device):
    """The name in benchmarks/known-bugs.yaml of the bug that this case has in every release that the tests use."""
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
    if layer["family"] == "interpolate" and is_backward and args["scale_factor"]:
        sizes = zip(source["shape"][2:], output[2:], args["scale_factor"], strict=True)
        if any(new / old in (1, 2) and new / old != factor for old, new, factor in sizes):
            return "nearest-gradient-goes-elsewhere"
    return None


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
    names = Counter(known_bug(case, device) for case, _ in failing)
    print(f"{len(cases)} cases: {dict(Counter(r['status'] for r in results))}; known bugs among them: {dict(names)}")
    assert names.keys() - {None} <= {case.name for case in load_cases(["known-bugs"], lab.folder)}
    return {case.text: result["message"] for case, result in failing if not known_bug(case, device)}
