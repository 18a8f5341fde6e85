"""Calls each op that can be recorded, as modules and as functions."""

import threading

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

torch.manual_seed(0)
x = torch.randn(2, 4, 6, 6)
nn.Conv2d(4, 8, (3, 1), padding="same", groups=2, bias=False)(x)
nn.ConvTranspose1d(4, 2, 3, stride=2, output_padding=1)(x[..., 0])
F.relu(nn.Linear(6, 3)(x), inplace=True).sum().backward()
torch.addmm(torch.randn(5), torch.randn(3, 4), torch.randn(4, 5))
x @ x.transpose(-1, -2)
nn.BatchNorm2d(4).eval()(x * 100 + 1000)
nn.InstanceNorm2d(4)(x)
nn.GroupNorm(2, 4).to(memory_format=torch.channels_last)(x.to(memory_format=torch.channels_last))
torch.layer_norm(x, [6], eps=1e-6)
nn.MaxPool2d(3, 2, 1, ceil_mode=True)(x)
F.avg_pool2d(x, 2)
nn.AdaptiveAvgPool2d(1)(x)
nn.AdaptiveMaxPool2d((None, 4))(x)
F.interpolate(x, scale_factor=1.5, mode="bilinear")
F.grid_sample(x, torch.randn(2, 3, 3, 2), align_corners=True)
F.ctc_loss(torch.randn(9, 2, 5).log_softmax(2), torch.ones(2, 2, dtype=torch.long), (9, 8), (2, 1))
x.softmax(1)
nn.LSTM(3, 5, 2, bidirectional=True)(pack_padded_sequence(torch.randn(4, 2, 3), [4, 2]))[0].data.sum().backward()
nn.GRU(3, 5, batch_first=True).eval()(torch.randn(4, 2, 3))
with torch.autocast("cpu", torch.bfloat16):
    F.linear(x, torch.randn(7, 6))
torch.backends.mkldnn.enabled = False
F.conv1d(torch.randn(1, 2, 9), torch.randn(3, 2, 2))
torch.backends.mkldnn.enabled = True

q, rows = torch.randn(1, 2, 6, 4), torch.ones(6, 6, dtype=torch.bool)
F.scaled_dot_product_attention(q, q, q, rows)
F.scaled_dot_product_attention(q, q, q, rows.tril())
F.scaled_dot_product_attention(q, q, q, torch.zeros(6, 6).masked_fill(~rows.tril().triu(-1), -1e9))
F.scaled_dot_product_attention(q, q, q, (torch.arange(6) < 4).view(1, 1, 1, 6))
F.scaled_dot_product_attention(q, q, q, rows.triu())
nn.MultiheadAttention(8, 2)(*[torch.randn(5, 1, 8)] * 3, need_weights=False)

thread = threading.Thread(target=lambda: torch.relu(torch.randn(77)))
thread.start()
thread.join()


class Kernel(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x + 1


Kernel.apply(x)
F.gelu(x)
torch.vmap(torch.relu)(x)
torch.ones(2, 2, dtype=torch.long) @ torch.ones(2, 2, dtype=torch.long)
assert torch.jit.script(nn.Linear(6, 11))(x).shape[-1] == 11
if not torch.__version__.startswith("2.0"):
    assert torch.compile(nn.Linear(6, 13), backend="eager")(x).shape[-1] == 13
