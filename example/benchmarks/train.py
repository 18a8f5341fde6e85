"""Trains a small classifier of sound clips, on random data. Each batch is padded only to its own longest clip."""

import torch
import torch.nn.functional as F
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BANDS, WIDTH, HEADS, CLASSES = 16, 256, 4, 10


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, WIDTH // BANDS, 3, padding=1)
        self.smooth = nn.AvgPool2d(3, stride=1, padding=1)
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        self.classify = nn.Linear(WIDTH, CLASSES)

    def forward(self, clips):
        frames = self.smooth(self.conv(clips).relu()).permute(0, 2, 3, 1).flatten(2)
        query, key, value = self.project(frames).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value)
        return self.classify(mixed.mean(2).flatten(1))


torch.manual_seed(0)
model = Classifier().to(DEVICE, memory_format=torch.channels_last)
optimizer = torch.optim.AdamW(model.parameters())
for length in (310, 254, 402, 377):
    clips = torch.randn(8, 2, length, BANDS, device=DEVICE).to(memory_format=torch.channels_last)
    with torch.autocast(DEVICE, torch.bfloat16):
        loss = F.cross_entropy(model(clips), torch.randint(CLASSES, (8,), device=DEVICE))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{length} frames: loss {loss.item():.3f}")
