"""Healthy programs that use torch in many ways. Each prints a digest of its values and of the generator's state."""

import hashlib
import io
import itertools
import sys
import threading

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def train(model, make_loss, optimizer=torch.optim.AdamW, **options):
    optimizer = optimizer(model.to(DEVICE).parameters(), lr=0.01, **options)
    for _ in range(2):
        make_loss(model).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return list(model.state_dict().values())


def randn(*shape):
    return torch.randn(*shape, device=DEVICE)


def images():
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.ConvTranspose2d(8, 8, 2, 2, bias=False), nn.GroupNorm(2, 8), nn.SiLU(), nn.AvgPool2d(3, 2, 1)),
        *(nn.Upsample(scale_factor=2), nn.InstanceNorm2d(8, affine=True), nn.AdaptiveAvgPool2d(2), nn.Flatten()),
        *(nn.Dropout(0.2), nn.Linear(32, 5)),
    )
    labels = torch.arange(4, device=DEVICE)
    return train(model, lambda m: F.cross_entropy(m(randn(4, 3, 12, 12)), labels), torch.optim.SGD, momentum=0.9)


def attention():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    padding = torch.arange(9, device=DEVICE) >= torch.tensor([[9], [4]], device=DEVICE)

    def loss(model):
        return checkpoint(lambda x: model(x, src_key_padding_mask=padding), randn(2, 9, 16), use_reentrant=False).std()

    trained = train(layer, loss, foreach=True)
    x = randn(1, 2, 6, 8).requires_grad_()
    hidden = torch.zeros(6, 6, device=DEVICE).masked_fill(torch.arange(6, device=DEVICE)[:, None] < 2, -3.4e38)
    F.scaled_dot_product_attention(x, x, x, hidden)[:, :, 2:].sum().backward()
    with torch.inference_mode():
        return [*trained, x.grad, layer.eval()(randn(2, 9, 16))]


def recurrent():
    options = {"num_layers": 2, "bidirectional": True, "batch_first": True}
    models = nn.LSTM(6, 8, **options), nn.LSTM(6, 8, bias=False), nn.GRU(6, 8, **options)
    return [one for model in models for one in train(model, lambda m: m(randn(3, 5, 6))[0].square().mean())]


def speech():
    """The targets and their lengths lie on either device, in the dtypes that steer torch's choice of kernel."""
    found, scripted = [], torch.jit.script(nn.CTCLoss())
    for dtype, home, lengths_home in itertools.product((torch.int64, torch.int32), (DEVICE, "cpu"), (DEVICE, "cpu")):
        if dtype == torch.int32 and lengths_home != DEVICE:  # torch 2.11 itself raises
            continue
        targets = torch.tensor([1, 2, 3, 1, 4], dtype=dtype, device=home)
        lengths = (torch.tensor(one, dtype=dtype, device=lengths_home) for one in ([9, 9], [3, 2]))
        found.append(F.ctc_loss(randn(9, 2, 5).requires_grad_().log_softmax(2), targets, *lengths))
        found[-1].backward()
    lengths = (torch.tensor(one, device=DEVICE) for one in ([9, 9], [3, 2]))
    return [*found, scripted(randn(9, 2, 5).log_softmax(2), targets.to(DEVICE).long(), *lengths)]


def others():
    model, found = nn.Sequential(nn.Embedding(20, 8), nn.LayerNorm(8), nn.Linear(8, 1)).to(DEVICE), []
    loader = torch.utils.data.DataLoader(torch.arange(20), batch_size=10, num_workers=1, shuffle=True)
    with torch.autocast(DEVICE, torch.bfloat16):
        found += [model(batch.to(DEVICE)).float() for _ in range(2) for batch in loader]  # it forks after GPU work
    x = randn(4, 8).requires_grad_()
    (slope,) = torch.autograd.grad(model[1:](x).tanh().sum(), x, create_graph=True)
    slope.square().sum().backward()
    thread = threading.Thread(target=lambda: found.append(x.detach().cumsum(1)))
    thread.start()
    thread.join()
    doubled = x.detach().clone()
    doubled.mul_(doubled).add_(doubled.flip(0))
    torch.save(model, io.BytesIO())
    mapped = torch.func.vmap(torch.func.grad(lambda row: row.sin().sum()))(x.detach())
    traced = torch.jit.trace(model[2], x)(x)
    return [*found, x.grad, doubled, mapped, traced, x.topk(2).indices, torch.multinomial(x.softmax(1), 2)]


torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
values = [one.tolist() for one in globals()[sys.argv[1]]()] + [torch.rand(4, device=DEVICE).tolist()]
with open("digests", "a") as file:
    print(hashlib.sha256(repr(values).encode()).hexdigest(), file=file)
