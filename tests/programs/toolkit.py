"""A package whose releases differ by the words in CHANGES. The tests install it in a folder named site-packages."""

import os

import torch
from torch import nn
from torch.nn import functional

CHANGES = os.environ.get("CHANGES", "").split()
__version__ = f"1.{len(CHANGES)}.0"


def either(change, usual, changed):
    return changed if change in CHANGES else usual


class Embedding(nn.Embedding):
    def forward(self, tokens):
        return super().forward(tokens) * either("moved_scale", 1, 8)


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.project, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        query, key, value = self.project(x).chunk(3, -1)
        if "own_attention" in CHANGES:
            scores = (query @ key.mT) * query.shape[-1] ** -0.5
            return self.out(functional.dropout(scores.softmax(-1), 0.1, self.training) @ value)
        rate = either("dropout", 0.1, 0.2)
        query = query * either("scale", 1, 1.001)
        return self.out(functional.scaled_dot_product_attention(query, key, value, dropout_p=rate * self.training))


class Model(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        if "other_order" in CHANGES:
            torch.randn(3)
        self.embed, self.norm = Embedding(50, width), nn.LayerNorm(width, eps=either("epsilon", 1e-5, 1e-1))
        self.names = either("renamed", ("attention", "activation"), ("mixer", "act"))
        self.add_module(self.names[0], Attention(width))
        self.add_module(self.names[1], nn.GELU(either("tanh", "none", "tanh")))
        self.gate, self.head = nn.Linear(width, width), nn.Linear(width, 50)
        self.frozen = nn.BatchNorm1d(12).train("frozen" not in CHANGES)
        nn.init.normal_(self.head.weight, std=either("initial", 0.02, 0.024))

    def forward(self, tokens):
        x = self.norm(self.frozen(self.embed(tokens) * either("moved_scale", 8, 1)))
        x = x + getattr(self, self.names[0])(x)
        gate = self.gate(x)
        x = getattr(self, self.names[1])(x) * either("detached", gate, gate.detach())
        return self.head(x * (1.02 if "evaluation" in CHANGES and not self.training else 1))


def load(model):
    return model.to(either("bfloat16", torch.float32, torch.bfloat16))


def tokenize(count):
    return (torch.arange(count * 12).reshape(count, 12) * 7 + either("tokens", 0, 1)) % 50


def optimizer(model):
    return torch.optim.Adam(model.parameters(), 1e-3, amsgrad=False, maximize=either("maximize", False, True))


def rate(step):
    return 1e-3 * (0.5 if "late_rate" in CHANGES and step > 35 else 1)


def sample(count):
    if "other_sampler" in CHANGES:
        torch.rand(1)
    return torch.randint(either("range", 50, 45), (count,))


def score(loss):
    return loss * either("score", 1, 1.01)
