"""Uses many of torch's features that hooks can break. Its results differ by a rounding if NUDGE is set."""

import copy
import os
import tempfile

import torch
from torch import nn
from torch.nn import functional

torch.manual_seed(0)
x = torch.randn(6, 8) * (1 + 1e-7 * ("NUDGE" in os.environ))


def network():
    return nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.1), nn.Tanh(), nn.Linear(8, 2))


@torch.jit.script
def scripted(x):
    print("scripted")
    return functional.dropout(x.sin(), 0.5)


scripted(x)
torch.jit.script(network())(x).sum().backward()
torch.jit.trace(network().eval(), x)(x)
torch.fx.symbolic_trace(network())(x)

model = network().eval()
weights = dict(model.named_parameters())
torch.func.vmap(torch.func.grad(lambda w, row: torch.func.functional_call(model, w, row).sum()), (None, 0))(weights, x)
torch.autograd.functional.jacobian(model, x, vectorize=True)
given = x.clone().requires_grad_()
torch.autograd.grad(model(given).sum(), given, create_graph=True)[0].square().sum().backward()

lazy = nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d(), nn.utils.parametrizations.spectral_norm(nn.Linear(4, 2)))
lazy(x).sum().backward()
average = copy.deepcopy(lazy)
torch.save(lazy[0], os.path.join(tempfile.mkdtemp(), "whole.pt"))

table = nn.Embedding(10, 4, sparse=True)
optimizer = torch.optim.SparseAdam(table.parameters())
for _ in range(2):
    optimizer.zero_grad()
    table(torch.tensor([1, 2, 2])).square().sum().backward()
    optimizer.step()

packed = nn.utils.rnn.pack_padded_sequence(x.view(3, 2, 8), [3, 2])
nn.GRU(8, 4, 2, dropout=0.2)(packed)[1].sum().backward()
with torch.device("meta"):
    network()(torch.empty(2, 8))
with torch.device("cpu"), torch.inference_mode():
    buffer = torch.empty(6, 2)
    for row in range(6):
        buffer[row] = average.eval()(x[row : row + 1])[0]
    print(buffer.expand(2, 6, 2).sum().item(), torch.fft.fft(x).abs().max(), torch.empty(0).sum())
torch.ao.quantization.quantize_dynamic(model, {nn.Linear})(x)
