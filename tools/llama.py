"""Trains a Llama-style model for three steps on random tokens, in bfloat16 autocast with AdamW. It needs only torch.

usage: llama.py WIDTH LENGTH [--compile]. It runs on a GPU if there is one.
"""

import sys

import torch
import torch.nn.functional as F
from torch import nn

WIDTH, LENGTH = map(int, sys.argv[1:3])
HEAD, BLOCKS, BATCH, WORDS = 64, 2, 4, 16 * WIDTH
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class RmsNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x):
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


def rotated(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.mlp_norm = RmsNorm(), RmsNorm()
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(WIDTH, 3 * WIDTH, bias=False) for _ in range(2))
        self.down = nn.Linear(3 * WIDTH, WIDTH, bias=False)

    def forward(self, x, cos, sin):
        y = self.attention_norm(x)
        q, k, v = (one(y).unflatten(-1, (-1, HEAD)).transpose(1, 2) for one in (self.query, self.key, self.value))
        y = F.scaled_dot_product_attention(rotated(q, cos, sin), rotated(k, cos, sin), v, is_causal=True)
        x = x + self.out(y.transpose(1, 2).flatten(2))
        y = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm, self.head = (
            nn.Embedding(WORDS, WIDTH),
            RmsNorm(),
            nn.Linear(WIDTH, WORDS, bias=False),
        )
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))
        self.register_buffer("rates", 10000 ** (-torch.arange(0, HEAD, 2) / HEAD))

    def forward(self, tokens):
        angles = (torch.arange(LENGTH, device=tokens.device)[:, None] * self.rates).repeat(1, 2)
        x, turns = self.embedding(tokens), (angles.cos().bfloat16(), angles.sin().bfloat16())
        for block in self.blocks:
            x = block(x, *turns)
        return self.head(self.norm(x))


torch.manual_seed(0)
model = Llama().to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
forward = torch.compile(model) if "--compile" in sys.argv else model
for _ in range(3):
    tokens = torch.randint(WORDS, (BATCH, LENGTH + 1), device=DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16):
        loss = F.cross_entropy(forward(tokens[:, :-1]).float().flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    optimizer.step()
    optimizer.zero_grad()
print(f"loss {loss.item():.3f}")
