# sdpa query=65536x1x1x8 key=65536x1x2x8 mask=full dtype=float16
# Exits with 0 unless the bug is there. See issue.md.
import math

import torch
import torch.nn.functional as F


def mask(fill, rows, columns, dtype, device):
    """True, or 0 in an additive mask, where a query may see a key."""
    keep = torch.ones(rows, columns, dtype=torch.bool, device=device)
    if dtype == torch.bool:
        return keep
    return torch.zeros(rows, columns, dtype=dtype, device=device).masked_fill_(~keep, -math.inf)


def sdpa(t, is_causal, dropout_p, scale, enable_gqa):
    key, value, mask = (t["key"], t["value"], t.get("mask"))
    newer = {}
    return lambda q, k=key, v=value, m=mask: F.scaled_dot_product_attention(q, k, v, m, dropout_p, is_causal, **newer)


torch.manual_seed(0)
t = {
    "query": torch.randn((65536, 1, 1, 8), dtype=torch.float16, device="cuda"),
    "key": torch.randn((65536, 1, 2, 8), dtype=torch.float16, device="cuda"),
    "value": torch.randn((65536, 1, 2, 8), dtype=torch.float16, device="cuda"),
    "mask": mask("full", 1, 2, torch.bool, "cuda"),
}
layer = sdpa(t, is_causal=False, dropout_p=0.0, scale=None, enable_gqa=False)
y = layer(t["query"])
torch.cuda.synchronize()
print("ok")
