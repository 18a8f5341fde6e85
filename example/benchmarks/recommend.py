"""Trains the item embeddings of a recommender, looking each distinct item of a batch up once."""

import torch
import torch.nn.functional as F
from torch import nn

ITEMS, WIDTH, CLICKS = 1000, 8, 200_000

torch.manual_seed(0)
table, score = nn.Embedding(ITEMS, WIDTH), nn.Linear(WIDTH, 1)
optimizer = torch.optim.SGD([*table.parameters(), *score.parameters()], lr=0.1)
clicks = torch.arange(CLICKS) ** 2 % 7919 % ITEMS
for step in range(12):
    items = torch.unique(clicks.roll(step))
    loss = F.mse_loss(score(table(items)).squeeze(1), (items % 2).float())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.3f}")
