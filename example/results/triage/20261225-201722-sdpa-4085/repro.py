# sdpa query=1x1x1x40 key=1x1x64x40 dtype=bfloat16 pass=backward query.mean=4 key.mean=-4
# Exits with 0 unless the bug is there. See issue.md.
import sys

import torch
import torch.nn.functional as F


def sdpa(t, is_causal, dropout_p, scale, enable_gqa):
    key, value, mask = (t["key"], t["value"], t.get("mask"))
    newer = {}
    return lambda q, k=key, v=value, m=mask: F.scaled_dot_product_attention(q, k, v, m, dropout_p, is_causal, **newer)


torch.manual_seed(0)
t = {
    "query": torch.randn((1, 1, 1, 40), dtype=torch.bfloat16, device="cuda").add_(4.0).requires_grad_(),
    "key": torch.randn((1, 1, 64, 40), dtype=torch.bfloat16, device="cuda").add_(-4.0).requires_grad_(),
    "value": torch.randn((1, 1, 64, 40), dtype=torch.bfloat16, device="cuda").requires_grad_(),
}
layer = sdpa(t, is_causal=False, dropout_p=0.0, scale=None, enable_gqa=False)
y = layer(t["query"])
grad_y = torch.randn((1, 1, 1, 40), dtype=y.dtype, device="cuda")
torch.autograd.backward([y], [grad_y])
torch.cuda.synchronize()
wrong = ~t["query"].grad.isfinite()
if wrong.any():
    sys.exit(f"BUG: {int(wrong.sum())} of {wrong.numel()} values of grad_query are not finite")
print("ok")
