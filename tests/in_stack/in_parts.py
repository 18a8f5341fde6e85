"""Checks calls with little free memory: as they are, and with the last element of their results spoiled."""

import json

import torch

from layerlab.worker.operators.calling import results
from layerlab.worker.scripts.calls import arguments, comparing

comparing.SharedDevice.memory = lambda device: 6000 * comparing.BYTES_PER_ELEMENT
torch.manual_seed(0)
aten, x, y = torch.ops.aten, torch.randn(3, 45, 70), torch.randn(3, 45, 70)
rows, labels, steps = x.view(135, 70), torch.randint(70, (135,)), [torch.ones(()), torch.ones(())]
adam = {"lr": 0.1, "beta1": 0.9, "beta2": 0.99, "weight_decay": 0.1, "eps": 1e-8, "amsgrad": False, "maximize": False}


def pair():
    return [torch.rand(9000), torch.rand(5, 7)]


CALLS = [
    (aten.mul.Tensor, x, y[0, :, :1], {}),
    (aten._to_copy.default, x.mT, {"dtype": torch.bfloat16}),
    (aten._log_softmax.default, x, 1, False, {}),
    (aten._log_softmax_backward_data.default, y, x.log_softmax(-1), -1, torch.float32, {}),
    (aten.sum.dim_IntList, torch.randn(40, 9, 50), [0], {}),
    (aten.mean.dim, torch.randn(40, 9, 50), [0, 2], True, {}),
    (aten.cat.default, [x, y[:, :9]], 1, {}),
    (aten.gather.default, x, 2, torch.randint(70, (3, 45, 80)), {}),
    (aten.index_select.default, rows, 0, labels, {}),
    (aten.index_add.default, y.view(135, 70), 0, labels, rows, {}),
    (aten.slice_backward.default, x, [3, 46, 70], 1, 0, 45, 1, {}),
    (aten.nll_loss_backward.default, torch.ones(()), rows, labels, torch.rand(70), 1, -100, torch.tensor(9.0), {}),
    (aten.embedding.default, rows, labels, {}),
    (aten.embedding_dense_backward.default, rows, labels, 70, -1, False, {}),
    (aten._foreach_lerp_.Scalar, pair(), pair(), 0.1, {}),
    (aten._foreach_div.ScalarList, pair(), [2.0, 3.0], {}),
    (aten._fused_adamw_.default, pair(), pair(), pair(), pair(), [], steps, adam),
    (aten._grouped_mm.default, torch.randn(64, 32), torch.randn(2, 32, 128), torch.tensor([9, 64]).int(), {}),
]


def message(func, before, after, result):
    verdict = comparing.of_operator(func, before, after, result, False)
    return verdict.message() if verdict.wrong else ""


found = {}
for func, *args, kwargs in CALLS:
    before = arguments.kept(func, args, kwargs)
    result = func(*args, **kwargs)
    healthy = message(func, before, (args, kwargs), result)
    first = (results(result) or args[0])[0]
    first[(-1,) * first.dim()] += 50
    found[str(func)] = healthy, message(func, before, (args, kwargs), result)
print(json.dumps(found))
