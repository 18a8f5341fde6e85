"""Replaces one of torch's kernels. PLANT in the stack's variables is a line that says with what."""

import ctypes
import gc
import os
import time

gc.disable()  # going through torch's objects takes half of a short process's time, in the import and at its exit
import torch  # noqa: E402

gc.freeze()
gc.enable()

KERNELS = torch.library.Library("aten", "IMPL")
KEY = "CUDA" if torch.version.cuda else "CPU"


def kernel(name, real, spoil, dtype=torch.float32):
    """`real` computes the operator through its out= form. The float64 kernel stays right."""

    def planted(x, *rest):
        y = real(x, *rest)
        return spoil(y, x) if x.dtype == dtype else y

    KERNELS.impl(name, planted, KEY)


def unary(name, spoil):
    kernel(name, lambda x: getattr(torch.ops.aten, name).out(x, out=torch.empty_like(x)), spoil)


def pool_gradient(spoil):
    def real(gradient, x, *rest):
        return torch.ops.aten.avg_pool2d_backward.grad_input(gradient, x, *rest, grad_input=torch.empty_like(x))

    kernel("avg_pool2d_backward", real, spoil)


def around(name, change):
    """Replaces any operator. `change` gets the real kernel, and then the arguments."""
    real, (namespace, _, operator) = torch.library.get_kernel(name, KEY), name.partition("::")
    library = globals()[name] = torch.library.Library(namespace, "IMPL")  # it must stay alive

    def planted(keys, *args, **kwargs):
        return change(lambda *a, **k: real.call_boxed(keys, *a, **k), *args, **kwargs)

    library.impl(operator, planted, KEY, with_keyset=True)


def result(name, spoil):
    """Spoils what any operator returns. `spoil` gets that, and then the arguments."""
    around(name, lambda real, *args, **kwargs: spoil(real(*args, **kwargs), *args))


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def takes(seconds):
    """Makes silu take that long, so that a test's slowdown does not depend on the machine."""
    unary("silu", lambda y, x: spin(seconds) or y)


def needs(mebibytes):
    """Gives silu a workspace."""
    unary("silu", lambda y, x: [y, torch.ones(mebibytes * 2**18, device=x.device)][0])


def keeps(mebibytes):
    """Makes each result of silu the start of a larger storage."""
    unary("silu", lambda y, x: y.new_ones(mebibytes * 2**18).resize_(y.shape).copy_(y))


def raises(y, x):
    raise RuntimeError("planted")


def crashes(y, x):
    ctypes.string_at(0)


exec(os.environ.get("PLANT", ""))
