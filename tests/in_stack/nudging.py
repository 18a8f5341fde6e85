"""Plants an error that is only just over the tolerance, so that a test fails if the tolerance grows."""

import torch

# Of a tensor's largest value, as docs/method.md gives them. They are not imported, so that they cannot grow unseen.
# That of float64 grows with a tensor's size, and is given for 2^12 elements.
TOLERANCES = {torch.float64: 2.0**-38, torch.float32: 2.0**-13, torch.float16: 2.0**-8, torch.bfloat16: 2.0**-5}
FACTOR = 3


def nudge(tensor):
    size = tensor.abs().nan_to_num(0, 0, 0).max()
    tensor.view(-1)[tensor.numel() // 2] += FACTOR * TOLERANCES[size.dtype] * size
    return tensor
