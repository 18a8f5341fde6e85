# sdpa query=1x1x513x1 key=1x1x513x1 mask=window:1
# Exits with 0 unless the bug is there. See issue.md.
import math
import sys

import torch
import torch.nn.functional as F


def mask(fill, rows, columns, dtype, device):
    """True, or 0 in an additive mask, where a query may see a key."""
    kind, _, number = fill.partition(':')
    i, j = (torch.arange(rows, device=device)[:, None], torch.arange(columns, device=device))
    keep = torch.ones(rows, columns, dtype=torch.bool, device=device)
    keep &= j <= i
    keep &= j > i - int(number)
    if dtype == torch.bool:
        return keep
    return torch.zeros(rows, columns, dtype=dtype, device=device).masked_fill_(~keep, -math.inf)


def sdpa(t, is_causal, dropout_p, scale, enable_gqa):
    key, value, mask = (t['key'], t['value'], t.get('mask'))
    newer = {}
    return lambda q, k=key, v=value, m=mask: F.scaled_dot_product_attention(q, k, v, m, dropout_p, is_causal, **newer)


torch.set_num_threads(1)
torch.manual_seed(0)
t = {
    'query': torch.randn((1, 1, 513, 1), dtype=torch.float32, device='cpu'),
    'key': torch.randn((1, 1, 513, 1), dtype=torch.float32, device='cpu'),
    'value': torch.randn((1, 1, 513, 1), dtype=torch.float32, device='cpu'),
    'mask': mask('window:1', 513, 513, torch.bool, 'cpu'),
}
layer = sdpa(t, is_causal=False, dropout_p=0.0, scale=None, enable_gqa=False)
y = layer(t['query'])
wrong = ~y.isfinite()
if wrong.any():
    sys.exit(f'BUG: {int(wrong.sum())} of {wrong.numel()} values of output are not finite')
print('ok')
