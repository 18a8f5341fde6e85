"""Records a training step as a CUDA graph's capture is recorded, and makes it again from the state before it."""

import json
import sys

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from layerlab.worker.scripts.calls.tape import Tape


class Recording(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return tape.record(func, args, kwargs or {})


def step():
    optimizer.zero_grad(set_to_none=False)
    loss = model(x[:, 1:]).square().mean()
    loss.backward()
    optimizer.step()
    return loss.detach()


compared, differing = 0, []
for seed in range(json.load(sys.stdin)["seeds"]):
    torch.manual_seed(seed)
    nn, width = torch.nn, 2 + seed
    model = nn.Sequential(nn.Linear(width, 8), nn.LayerNorm(8), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(8, 1))
    optimizer, x = torch.optim.SGD(model.parameters(), 0.1, 0.9, foreach=seed % 2 == 0), torch.randn(5, width + 1)
    step()
    tape = Tape()
    with Recording():
        loss = step()
    torch.manual_seed(seed)
    again = tape.rerun(tape.inputs(), torch.clone)
    torch.manual_seed(seed)
    wanted = [step(), *model.parameters(), *(weight.grad for weight in model.parameters())]
    compared += 1
    differing += [seed for one in wanted if not any(y.shape == one.shape and y.equal(one) for y in again.values())]
print(json.dumps({"compared": compared, "differing": differing}))
