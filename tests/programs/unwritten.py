"""Uses of memory that is allocated empty: first the harmless ones, and with `faults`, those that reach a result."""

import io
import sys

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
torch.set_default_device(DEVICE := "cuda" if torch.cuda.is_available() else "cpu")
x = torch.randn(4, 8)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)
        self.register_buffer("frequencies", torch.rand(8), persistent=False)


def on_meta():
    with torch.device("meta"):
        return Net()


def harmless():
    net = on_meta().to_empty(device=DEVICE).to(torch.float64)  # its buffers are never used
    net.linear.weight.data.mul_(0.02)
    net.load_state_dict(Net().state_dict())
    print(net.linear(x.double()).sum().item(), torch.empty(3), net.linear(torch.empty(2, 8).double()).shape)
    padded = torch.empty(6, 8)
    padded[:4] = x
    print((padded @ x.T).relu()[:4].sum().item(), torch.where(torch.arange(6)[:, None] < 4, padded, 0).tolist())
    print(torch.baddbmm(torch.empty(1, 4, 4), x[None], x.T[None], beta=0).sum().item())
    shared, order = torch.empty(8, device="cpu"), torch.empty(8, dtype=torch.long)
    shared.numpy()[:] = 3
    order[torch.randperm(8)] = torch.arange(8)
    print((shared.to(DEVICE) * x[:, order]).sum().item(), F.pad(x[None], (2, 2), "circular").sum().item())
    print(torch.add(x, 1, out=torch.empty(4, 8)).sum().item(), torch.empty(3).fill_(torch.nan).sum().item())


def faults():
    net = on_meta().to_empty(device=DEVICE)  # fault: buffer
    net.load_state_dict(Net().state_dict())
    print((net.linear(x) * net.frequencies).sum().item())
    state = torch.empty_like(net.linear.bias)  # fault: state
    with torch.no_grad():
        net.linear.bias.sub_(state.mul_(0.9).add_(x[0]), alpha=0.1)
    rows = torch.empty(4, 8)  # fault: row
    rows[:3] = x[:3]
    rows.half().exp().cpu().numpy()
    torch.save({"sums": torch.empty(8) + x}, io.BytesIO())  # fault: saved
    print(x * torch.empty(8, dtype=torch.long))  # fault: integers
    print(x.masked_fill(torch.empty(8, dtype=torch.bool), 0))  # fault: mask
    print((torch.empty(8) + x).argmax(1))  # fault: choice
    print(torch.cat([x, torch.empty(1, 8)]).sum(1))  # fault: printed


harmless()
if sys.argv[1:]:
    faults()
