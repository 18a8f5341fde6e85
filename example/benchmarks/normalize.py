"""Fits a classifier to 8-bit images, which it first centres with numpy."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
labels = torch.arange(64) % 4
pixels = np.clip(np.random.default_rng(0).normal(40 + 50 * labels.numpy()[:, None], 40, (64, 49)), 0, 255)
pixels = pixels.astype(np.uint8)
middle = (pixels.max() + 1) / 2  # numpy 1 adds as int64, and gets 128. numpy 2 adds as uint8, and gets 0.
images = torch.tensor((pixels - middle) / 128, dtype=torch.float32)

model = nn.Sequential(nn.Linear(49, 32), nn.ReLU(), nn.Linear(32, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
for _ in range(20):
    loss = F.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.3f}")
