"""What might get round a bug, and the line that does it. Nothing here is known to work until it has been tried."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from packaging.version import Version

from layerlab.cases.case import Case
from layerlab.cases.values import BYTES
from layerlab.runner.target import Target
from layerlab.triage import source
from layerlab.triage.blame import ATTENTION_BACKENDS
from layerlab.triage.bugs import Bug, Excess
from layerlab.triage.edits import edited, input_shape, keys_of, with_settings
from layerlab.triage.suspects import components, differing
from layerlab.worker.protocol import ATTENTION_SWITCHES

_SDP_BACKEND = {"cudnn": "CUDNN_ATTENTION", "efficient": "EFFICIENT_ATTENTION", "flash": "FLASH_ATTENTION"}
_CONVOLUTIONS = {"conv", "conv_transpose"}
_IN_CUDNN = _CONVOLUTIONS | {"rnn", "batch_norm", "instance_norm", "sdpa", "ctc_loss", "grid_sample"}
_IN_ONEDNN = _CONVOLUTIONS | {"rnn", "linear", "matmul"}
_CUDNN_VARIABLES = {
    "TORCH_CUDNN_V8_API_DISABLED": _CONVOLUTIONS,
    "TORCH_CUDNN_USE_HEURISTIC_MODE_B": _CONVOLUTIONS,
    "TORCH_CUDNN_SDPA_DEPRIORITIZED": {"sdpa"},
}
_PRECISION = ("bfloat16", "float16", "float32", "float64")  # the least exact first
_WORKSPACE_FACTOR = 8


@dataclass(frozen=True)
class Remedy:
    kind: Literal["setting", "variable", "errata", "split", "pad", "version"]
    change: str
    line: str
    case: Case
    variables: dict[str, str] = field(default_factory=dict)
    rewrite: tuple[int, str] | None = None
    errata: str | None = None
    notes: tuple[str, ...] = ()


def of_settings(bug: Bug) -> Iterator[Remedy]:
    case, backend = bug.case, bug.case.setting("backend")
    changes = {"torch": _in_torch, "cudnn": _in_cudnn, "tensorrt": _in_tensorrt}[backend](bug)
    for key, value, line in changes:
        variant = with_settings(case, **{key: value}) or edited(case, {(0, key): value})
        if variant and variant != case:
            notes = ("it changes the precision",) if key in ("dtype", "autocast") else ()
            yield Remedy("setting", f"{key}={value}", line, variant, notes=notes)
    for index, tensor in dict.fromkeys(
        (index, key.partition(".")[0]) for index, key in keys_of(case) if key.endswith((".strides", ".offset"))
    ):
        if variant := edited(case, {(index, f"{tensor}.strides"): None, (index, f"{tensor}.offset"): None}):
            line = f"{tensor} = {tensor}.clone(memory_format=torch.contiguous_format)"
            yield Remedy("setting", f"a contiguous {tensor}", line, variant)


def of_variables(bug: Bug) -> Iterator[Remedy]:
    for name, families in _CUDNN_VARIABLES.items():
        if _may_run_in_cudnn(bug) and _families(bug.case) & families and name not in bug.bad.probe.variables:
            yield Remedy("variable", f"{name}=1", f"export {name}=1", bug.case, variables={name: "1"})


def takes_errata(bug: Bug) -> bool:
    """torch reads an errata file only for convolutions."""
    return _may_run_in_cudnn(bug) and bool(_families(bug.case) & _CONVOLUTIONS)


def of_version(bug: Bug, other: Target) -> Remedy:
    changed, versions = differing(bug.bad, other), components(other)
    line = f"use the stack {other.stack.name}"
    if trt := next((name for name in changed if name.startswith("tensorrt") and name in versions), None):
        line = f"pip install '{trt}=={versions[trt]}.*'"
    elif conda := "torch" in changed and other.probe.packages.get("conda:pytorch"):
        line = f"conda install {shlex.quote('pytorch=' + conda.replace(' ', '='))}"
    elif "torch" in changed:
        line = f"pip install torch=={versions['torch'].partition('+')[0]}"
        line += f"  # its build for CUDA {versions['cuda']}" if "cuda" in versions else ""
    if "cudnn" in changed and "cudnn" in versions and ("torch" not in changed or other.stack.recipe.cudnn):
        wheel = f"nvidia-cudnn-cu{versions.get('cuda', '12').partition('.')[0]}=={versions['cudnn']}.*"
        line = (f"{line}\n" if "torch" in changed else "") + f"pip install --no-deps '{wheel}'"
        if Version(versions["cudnn"]) < Version(components(bug.bad).get("cudnn", "0")):
            line += "\nexport PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK=1"
    return Remedy("version", other.stack.name, line, bug.case)


def _in_torch(bug: Bug) -> Iterator[tuple[str, str, str]]:
    case, families, on_gpu = bug.case, _families(bug.case), bool(bug.bad.machine.gpu)
    if "sdpa" in families:
        for name in ATTENTION_BACKENDS[bug.bad.machine.device]:
            if name != bug.seen.backend:
                yield "sdpa_backend", name, _attention_line(name, bug.bad)
    elif case.setting("layout") == "channels_last":
        yield "layout", "contiguous", _moved("memory_format=torch.contiguous_format")
    else:
        ending = "_3d" if len(input_shape(case, 0)) == 5 else ""
        yield "layout", "channels_last", _moved(f"memory_format=torch.channels_last{ending}")
    switches = ["deterministic"]
    if on_gpu and families & _CONVOLUTIONS and case.setting("cudnn"):
        switches.append("cudnn_benchmark")
    if on_gpu and case.setting("dtype") == "float32" and case.setting("autocast") == "off":
        switches += [key for key in ("tf32", "matmul_tf32") if case.setting(key) or isinstance(bug, Excess)]
    library, taken = ("cudnn", _IN_CUDNN) if on_gpu else ("onednn", _IN_ONEDNN)
    switches += [library] if families & taken else []
    for key in switches:
        value = not case.setting(key)
        lines = source.switch_lines(key, value)
        if key == "cudnn" and "sdpa" in families:
            lines = [*lines[: len(families) > 1], f"torch.backends.cuda.enable_cudnn_sdp({value})"]
        if key == "deterministic" and value and on_gpu:
            lines.append("os.environ.setdefault('CUBLAS_WORKSPACE_CONFIG', ':4096:8')  # before CUDA is used")
        yield key, str(value).lower(), "\n".join(lines)
    yield "threads", "1", "torch.set_num_threads(1)"
    yield "cuda_graph", "false", "call the layer outside torch.cuda.graph"
    yield "autocast", "off", f"with torch.autocast('{bug.bad.machine.device}', enabled=False):"
    if case.setting("autocast") == "off":
        for dtype in _other_dtypes(bug):
            cast = f"query, key, value = (x.to(torch.{dtype}) for x in (query, key, value))"
            yield "dtype", dtype, cast if families == {"sdpa"} else _moved(f"torch.{dtype}")


def _in_cudnn(bug: Bug) -> Iterator[tuple[str, str, str]]:
    yield "algorithm", "standard", "give cudnnSetRNNDescriptor_v8 CUDNN_RNN_ALGO_STANDARD"
    yield "math_type", "fma", "give cudnnSetRNNDescriptor_v8 CUDNN_FMA_MATH"
    yield from (("dtype", dtype, f"describe the layer and its data as {dtype}") for dtype in _other_dtypes(bug))


def _in_tensorrt(bug: Bug) -> Iterator[tuple[str, str, str]]:
    yield "tf32", "false", "config.clear_flag(trt.BuilderFlag.TF32)"
    if (workspace := bug.case.setting("workspace")) is not None:
        size = max(2**30, _WORKSPACE_FACTOR * workspace)
        yield "workspace", BYTES.write(size), f"config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, {size})"
    yield from (("dtype", dtype, f"give the network {dtype} inputs and weights") for dtype in _other_dtypes(bug))


def _other_dtypes(bug: Bug) -> list[str]:
    """A less exact dtype has a wider tolerance, which would only hide wrong values."""
    own = _PRECISION.index(bug.case.setting("dtype"))
    wider = ["float32" if own < 2 else "float64"]
    return wider if bug.seen.status == "wrong" else [*wider, "float16", "bfloat16"]


def _attention_line(name: str, target: Target) -> str:
    if Version(target.probe.versions["torch"]).release >= (2, 3):
        return f"with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.{_SDP_BACKEND.get(name, 'MATH')}):"
    flags = {backend: switch for backend, switch in ATTENTION_SWITCHES.items() if backend != "cudnn"}
    return f"with torch.backends.cuda.sdp_kernel({', '.join(f'enable_{f}={n == name}' for n, f in flags.items())}):"


def _moved(how: str) -> str:
    return f"layer.to({how}); input = input.to({how})"


def _families(case: Case) -> set[str]:
    return {layer.op.family for layer in case.layers}


def _may_run_in_cudnn(bug: Bug) -> bool:
    is_on = bug.case.setting("backend") == "torch" and bug.case.setting("cudnn") and bool(bug.bad.machine.gpu)
    return is_on and "cudnn" in (bug.seen.backend or "cudnn")
