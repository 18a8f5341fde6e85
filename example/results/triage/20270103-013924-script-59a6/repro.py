# aten._unique2 self=6908 self.dtype=int64
# Exits with 0 unless the bug is there. See issue.md.
import math
import sys
import time
import zlib

import torch

_STEP = 11400714819323198485 - 2 ** 64
_MIXERS = ((30, 13787848793156543929 - 2 ** 64), (27, 10723151780598845931 - 2 ** 64))


def spread(name, shape, dtype, device, low, high):
    """Returns uniform values from `low` up to but not including `high`, with the same bits on every torch release."""
    bits = mixed(torch.arange(math.prod(shape), device=device), zlib.crc32(name.encode())).view(tuple(shape))
    if not dtype.is_floating_point:
        count = min(max(1, math.ceil(high) - math.ceil(low)), 2 ** 63 - 1)
        return bits.bitwise_and_(2 ** 63 - 1).remainder_(count).add_(math.ceil(low)).to(dtype)
    exact = (bits >> 11).bitwise_and_(2 ** 53 - 1).double().mul_((high - low) / 2 ** 53).add_(low)
    values = (exact if dtype == torch.float64 else exact.float()).to(dtype)
    return values.masked_fill_(values.double() >= high, low)


def mixed(places, stream):
    """Hashes 64-bit indices in place."""
    bits = places.add_(stream << 31).mul_(_STEP)
    for shift, factor in _MIXERS:
        bits.bitwise_xor_((bits >> shift).bitwise_and_(2 ** (64 - shift) - 1)).mul_(factor)
    return bits


def results(returned):
    """Returns the tensors and numbers that an operator returned, as a flat tuple of tensors."""
    if isinstance(returned, (list, tuple)):
        return tuple([tensor for part in returned for tensor in results(part)])
    if isinstance(returned, (bool, int, float, complex)):
        return (torch.tensor(returned, dtype=torch.float64 if isinstance(returned, float) else None),)
    return (returned,) if isinstance(returned, torch.Tensor) else ()


def wall_time(call):
    """Returns the wall time of one call, in seconds."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def cpu_time(call):
    """Returns the wall time of the fastest of ten calls, in seconds."""
    return min((wall_time(call) for _ in range(10)))


torch.set_num_threads(1)
torch.manual_seed(0)
t = {
    'self': spread('0 0 self', (200000,), torch.int64, 'cpu', 0, 512),
}
layer = lambda x: results(torch.ops.aten._unique2.default(x))


def call():
    y, output2, output3 = layer(t['self'])


value = cpu_time(call)
limit = 0.00112  # between good and bad, on the reporter's machine
print(f'measured: {value:.4g} seconds')
if value > limit:
    sys.exit(f'BUG: {value:.4g} seconds is over {limit:.4g}')
print('ok')
