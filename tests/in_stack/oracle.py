"""Gives each case, as typed, to torch's own modules: the output shapes, or null where torch refuses it."""

import json
import sys

import torch
import torch.nn.functional as F
from torch import nn

RECURRENT = ("rnn", "lstm", "gru")


def sizes(text, kind=int):
    values = tuple(map(kind, str(text).split("x")))
    return values[0] if len(values) == 1 else values


def tensor(text):
    return torch.randn(*map(int, text.split("x")))


def conv(op, x, keys):
    n = int(op[-2])
    for key in {"kernel_size", "stride", "padding", "dilation", "output_padding"} & keys.keys():
        keys[key] = keys[key] if keys[key] == "same" else sizes(keys[key])
    module = getattr(nn, f"ConvTranspose{n}d" if "transpose" in op else f"Conv{n}d")
    return module(**{"in_channels": x.shape[-n - 1], **keys})(x)


def recurrent(op, x, keys):
    lengths, batch_first = keys.pop("lengths", None), keys.get("batch_first", False)
    keys.pop("hx", None)
    module = getattr(nn, op.upper())(**{"input_size": x.shape[-1], **keys})
    y, state = module(x)
    if lengths:
        packed = nn.utils.rnn.pack_padded_sequence(x, list(map(int, lengths.split(","))), batch_first, False)
        module(packed)
    return (y, *state) if op == "lstm" else (y, state)


def sdpa(op, x, keys):
    key = tensor(keys.pop("key"))
    value = tensor(keys.pop("value")) if "value" in keys else key
    mask = torch.ones(x.shape[-2], key.shape[-2], dtype=torch.bool) if keys.pop("mask", None) else None
    return F.scaled_dot_product_attention(x, key, value, mask, **keys)


def linear(op, x, keys):
    return nn.Linear(**{"in_features": x.shape[-1], **keys})(x)


def batch_norm(op, x, keys):
    training, kind = keys.pop("training", True), getattr(nn, f"BatchNorm{max(1, x.dim() - 2)}d")
    if keys.get("num_features", x.shape[1]) != x.shape[1]:
        keys["affine"] = True  # without parameters torch never looks at num_features
    return kind(**{"num_features": x.shape[1], **keys}).train(training)(x)


def group_norm(op, x, keys):
    return nn.GroupNorm(num_channels=x.shape[1], **keys)(x)


def layer_norm(op, x, keys):
    return nn.LayerNorm(sizes(keys.pop("normalized_shape", x.shape[-1])), **keys)(x)


def interpolate(op, x, keys):
    for key, kind in (("size", int), ("scale_factor", float)):
        if key in keys:
            keys[key] = sizes(keys[key], kind)
    return F.interpolate(x, **keys)


def instance_norm(op, x, keys):
    training = keys.pop("training", True)
    return getattr(nn, f"InstanceNorm{x.dim() - 2}d")(x.shape[1], **keys).train(training)(x)


def rms_norm(op, x, keys):
    return nn.RMSNorm(sizes(keys.pop("normalized_shape", x.shape[-1])), **keys)(x)


def as_module(op, x, keys):
    """For any op that is named after its module, as max_pool2d is after MaxPool2d."""
    keys |= {key: sizes(value) for key, value in keys.items() if isinstance(value, str)}
    module = getattr(nn, op[:-2].title().replace("_", "") + op[-2:])
    if op.startswith("adaptive"):
        module(2)(x)  # torch turns an output size of 1 into mean(), and so skips its documented check of the rank
    return module(**keys)(x.requires_grad_())


def relu(op, x, keys):
    return x.relu()


def softmax(op, x, keys):
    return x.softmax(keys.get("dim", -1))


def add(op, x, keys):
    return x + (tensor(keys["other"]) if keys else x)


def cat(op, x, keys):
    return torch.cat([x, tensor(keys["other"])], keys["dim"])


def center_crop(op, x, keys):
    for dim, size in enumerate(map(int, keys["size"].split("x")), 2):
        x = x.narrow(dim, (x.shape[dim] - size) // 2, size)
    return x


def matmul(op, x, keys):
    return x @ tensor(keys["other"])


def grid_sample(op, x, keys):
    return F.grid_sample(x, tensor(keys.pop("grid")), **{"align_corners": False, **keys})


def ctc_loss(op, x, keys):
    steps, batch, _ = x.shape
    given = (keys.pop("input_lengths", str(steps)), keys.pop("target_lengths"))
    inputs, targets = (torch.tensor(list(map(int, text.split(",")))).expand(batch) for text in given)
    return nn.CTCLoss(**keys)(x.log_softmax(2), torch.ones(batch, steps, dtype=torch.long), inputs, targets)


def shapes(op, keys):
    run = conv if "conv" in op else recurrent if op in RECURRENT else globals().get(op, as_module)
    x = tensor(keys.pop("query" if op == "sdpa" else "input"))
    try:
        outputs = run(op, x, keys)
    except (RuntimeError, ValueError, AssertionError, NotImplementedError, IndexError):
        return None
    found = [list(output.shape) for output in (outputs if isinstance(outputs, tuple) else [outputs])]
    return found if all(found[0]) else None  # an empty output is as good as a refusal


torch.backends.mkldnn.enabled = False
if __name__ == "__main__":
    print(json.dumps([shapes(op, keys) for op, keys in json.load(sys.stdin)]))
