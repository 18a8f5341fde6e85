import torch


class Gated(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gate = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return x * self.gate.clamp(0.0, 1.0)
