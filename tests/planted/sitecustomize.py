"""Plants faults in a stack's `linear`. PLANTED holds words such as `segfault=11`: a fault, and its out_features.

Where the stack has TensorRT-RTX, the same fault strikes as it builds a network with an output of that width.

PLANTED_IF holds lines such as `conv2d error x.shape[0] > 4`: a function, a fault, and when it strikes.
`aten.silu` names a CPU kernel of one tensor, in every dtype. With PLANTED_INDUCTOR, Inductor compiles relu wrongly.
"""

import ctypes
import gc
import getpass
import importlib.util
import itertools
import os
import signal
import sys
import time
from pathlib import Path

gc.disable()  # going through torch's objects takes half of a short process's time, in the import and at its exit
import torch  # noqa: E402

gc.freeze()
gc.enable()

real_linear = torch.nn.functional.linear
calls = 0
KERNELS = torch.library.Library("aten", "IMPL")


def segfault(y):
    ctypes.string_at(0)


def segfault_in_backward(y):
    y.register_hook(segfault)


def abort(y):
    os.abort()


def leave(y):
    os._exit(0)


def killed(y):
    os.kill(os.getpid(), signal.SIGKILL)


def hang(y):
    Path("hanging").touch()
    time.sleep(600)


def error(y):
    raise RuntimeError("planted <b>error</b> | [red]`text`")


def unsupported(y):
    raise NotImplementedError("planted")


def out_of_memory(y):
    torch.empty(2**50, device=y.device)


def wrong(y):
    y.detach()[2, 3] += 1


def narrowed(y):
    y.data = y.data.bfloat16()


def invalid_backend(y):
    raise RuntimeError("Invalid backend")


def parent_killed(y):
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(600)


def flood(y):
    if not hasattr(flood, "done"):
        flood.done = True
        for stream in (sys.stdout, sys.stderr):
            stream.write('{"ended": {}}\n' * 500_000)


def endless_flood(y):
    while True:
        os.write(1, b"\xff\0" * 2**15)


def after_others(y):
    if calls > 1:
        error(y)


def slow(y):
    end = time.process_time() + 0.003
    while time.process_time() < end:
        pass


def hungry(y):
    torch.empty(2**22, device=y.device)


def cuda_fault(y):
    y[torch.tensor([2**20], device=y.device)]


def cuda_sleep(y):
    torch.cuda._sleep(2_000_000)


def waits(y):
    torch.cuda.synchronize()


def varies(y):
    y.detach()[0, 0] *= 1 + 2e-7 * (calls % 2)


def through_float32(y):
    y.detach().copy_(y.float())


def reads_unwritten_scratch(y):
    """So large a block comes straight from the system, which fills it with zeros."""
    y.detach().add_(0 * torch.empty(2**24)[-1])


def off_by_one(y):
    y.detach()[(-1,) * y.dim()] += 1


def infinite(y):
    y.detach().fill_(float("inf"))


def not_a_number(y):
    y.detach().fill_(float("nan"))


def wrong_gradient(y):
    if y.requires_grad:
        y.register_hook(lambda gradient: gradient * 1.5)


def ecc(y):
    raise RuntimeError("CUDA error: uncorrectable ECC error encountered")


def bad_launch(y):
    raise RuntimeError(
        "CUDA error: invalid argument\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."
    )


def tells_paths(y):
    raise RuntimeError(f"{getpass.getuser()} cannot read {Path.home()}/data or {os.environ['LAYERLAB_TEST_LAB']}/x")


def rough_weight_gradient(weight, share):
    """A condition that plants its own fault: the first element is off by this share of the largest."""
    first = (torch.arange(weight.numel()) == 0).view(weight.shape)
    weight.register_hook(lambda gradient: gradient + first * (share * gradient.abs().max()))


def kernel(name):
    return lambda x, *more: getattr(torch.ops.aten, name).out(
        x, *more, out=x.new_empty(0) if more else torch.empty_like(x)
    )


def plant(name, fault, condition):
    is_kernel, name = name.startswith("aten."), name.removeprefix("aten.")
    real, count = kernel(name) if is_kernel else getattr(torch.nn.functional, name), itertools.count()

    def planted(x, *args, **kwargs):
        y = real(x, *args, **kwargs)
        if eval(condition, globals() | {"x": x, "args": args, "y": y, "call": next(count)}):
            globals()[fault](y)
        return y

    if is_kernel:
        KERNELS.impl(name, planted, "CPU")
    else:
        setattr(torch.nn.functional, name, planted)


def every_other_time():
    """Across processes, so that a test of a flaky failure is not flaky itself."""
    with Path(os.environ["LAYERLAB_TEST_LAB"], "turns").open("ab") as turns:
        turns.write(b".")
        return turns.tell() % 2


def first_time(name):
    """Across processes."""
    mark = Path(os.environ["LAYERLAB_TEST_LAB"], name)
    is_first = not mark.exists()
    mark.touch()
    return is_first


def logged(y):
    """Notes who called, and whether from the timer, which turns the collector off. Waits for a second worker."""
    log = Path(os.environ["LAYERLAB_TEST_LAB"], "calls")
    with log.open("a") as calls:
        calls.write(f"{os.getpid()} {y.shape[-1]} {'checking' if gc.isenabled() else 'timing'}\n")
    while gc.isenabled() and len({line.split()[0] for line in log.read_text().splitlines()}) < 2:
        time.sleep(0.01)


def cudnn_version():
    return ctypes.CDLL("libcudnn.so.9").cudnnGetVersion()


FAULTS = {int(size): globals()[name] for name, size in (word.split("=") for word in os.environ["PLANTED"].split())}


def linear(x, weight, bias=None):
    global calls
    y = real_linear(x, weight, bias)
    fault = FAULTS.get(len(weight))
    calls += fault is not after_others
    if fault:
        fault(y)
    return y


torch.nn.functional.linear = linear
for line in os.environ.get("PLANTED_IF", "").splitlines():
    plant(*line.split(maxsplit=2))

if "PLANTED_INDUCTOR" in os.environ:
    from torch._inductor import config

    config.cpp.inject_relu_bug_TESTING_ONLY = config.triton.inject_relu_bug_TESTING_ONLY = "accuracy"

if importlib.util.find_spec("tensorrt_rtx_bindings"):
    from tensorrt_rtx_bindings import Builder

    real_build = Builder.build_serialized_network

    def build(builder, network, config):
        plan = real_build(builder, network, config)
        if fault := FAULTS.get(network.get_output(0).shape[-1]):
            fault(None)
        return plan

    Builder.build_serialized_network = build

if "SLOWING" in os.environ:  # the worker's modules are there only once it is forked
    os.register_at_fork(after_in_child=lambda: importlib.import_module("slowing"))
if "DUMMY_GPUS" in os.environ:
    os.register_at_fork(after_in_child=lambda: importlib.import_module("pretending"))
if "PLANTED_NODE" in os.environ:
    import in_onnx_runtime  # noqa: F401
