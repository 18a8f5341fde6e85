"""A compiled model of over 200 operations, one of which meets a fault of tests/planted/compiler. See graphs.py.

usage: compiled_model.py FAULT [BLOCKS]
"""

import sys

import torch
import torch.nn.functional as F

FAULT, BLOCKS = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 12
DEVICE, WIDTH, HEADS = "cuda" if torch.cuda.is_available() else "cpu", 128, 4


class Block(torch.nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.norms = torch.nn.ModuleList(torch.nn.LayerNorm(WIDTH) for _ in range(2))
        self.qkv, self.out = torch.nn.Linear(WIDTH, 3 * WIDTH), torch.nn.Linear(WIDTH, WIDTH)
        self.up, self.down = torch.nn.Linear(WIDTH, 4 * WIDTH), torch.nn.Linear(4 * WIDTH, WIDTH)
        self.activation = activation

    def forward(self, x):
        batch, length, _ = x.shape
        heads = self.qkv(self.norms[0](x)).view(batch, length, 3, HEADS, WIDTH // HEADS).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*heads.unbind(0), is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, length, WIDTH))
        return x + self.down(self.activation(self.up(self.norms[1](x))))


ACTIVATIONS = {
    "forward": lambda x: (0.5 * x).tan(),
    "backward": torch.sin,
    "fusion": lambda x: x.sinh().atan(),
    "guard": lambda x: (0.5 * x.tanh()).asin(),
    "pass": torch.neg,
    "error": torch.asinh,
    "crash": torch.erfc,
}
torch.manual_seed(0)
blocks = [Block(ACTIVATIONS[FAULT] if number == 2 * BLOCKS // 3 else F.gelu) for number in range(BLOCKS)]
model = torch.nn.Sequential(torch.nn.Embedding(1000, WIDTH), *blocks, torch.nn.Linear(WIDTH, 1000)).to(DEVICE)
compiled = torch.compile(model, dynamic=True if FAULT == "guard" else None)
for batch in (6, 10) if FAULT == "guard" else (4,):
    with torch.set_grad_enabled(FAULT == "backward"):
        loss = compiled(torch.randint(1000, (batch, 48), device=DEVICE)).square().mean()
    if FAULT == "backward":
        loss.backward()
