"""What triage varies about a layer case: settings and environment variables, to assign blame and to avoid the bug."""

from collections.abc import Iterator
from typing import Any

from packaging.version import Version

from layerlab.cases.interface import Case
from layerlab.cases.layers import reshaping
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.layers.layer import Layer
from layerlab.cases.ops import OPS
from layerlab.cases.repro.excerpt import switch_lines
from layerlab.cases.settings import SETTINGS
from layerlab.cases.symptom import Symptom
from layerlab.cases.variants import Remedy, Variants
from layerlab.worker.protocol import ATTENTION_SWITCHES

Change = tuple[str, Any, str]  # a key, its new value, and the line that does the same in a user's program

ATTENTION_BACKENDS = {"cuda": ("cudnn", "efficient", "flash", "math"), "cpu": ("flash", "math")}


_SDP_BACKEND = {"cudnn": "CUDNN_ATTENTION", "efficient": "EFFICIENT_ATTENTION", "flash": "FLASH_ATTENTION"}
_CONVOLUTIONS = {"conv", "conv_transpose"}
_CUDNN_VARIABLES = {
    "TORCH_CUDNN_V8_API_DISABLED": _CONVOLUTIONS,
    "TORCH_CUDNN_USE_HEURISTIC_MODE_B": _CONVOLUTIONS,
    "TORCH_CUDNN_SDPA_DEPRIORITIZED": {"sdpa"},
}
# By name in torch._inductor.config: the value that turns an optimization off, and the only device that has it.
INDUCTOR_SWITCHES = {
    "pattern_matcher": (False, None),
    "max_fusion_size": (1, None),
    "layout_optimization": (False, None),
    "cpp.simdlen": (1, "cpu"),
    "split_reductions": (False, "cuda"),
}
_PRECISION = ("bfloat16", "float16", "float32", "float64")  # the least precise first
_WORKSPACE_FACTOR = 8
_TRIVIAL: dict[str, dict[str, Any]] = {
    "lstm": {"input": (3, 2, 8), "hidden_size": 8},
    "conv2d": {"input": (1, 8, 8, 8), "out_channels": 8, "kernel_size": (3,)},
    "linear": {"input": (8, 8), "out_features": 8},
}


def variants(case: LayerCase, symptom: Symptom) -> Variants:
    return Variants(
        case.libraries,
        case.with_settings(**library_off(case, symptom)),
        _trivial(case),
        _compiler_stages(case),
        _forced_backends(case, symptom),
        # torch reads an errata file only for convolutions.
        takes_errata=_may_run_in_cudnn(case, symptom) and bool(set(case.families) & _CONVOLUTIONS),
    )


def remedies(case: LayerCase, symptom: Symptom, minimal: Case) -> list[Remedy]:
    reshaped = reshaping.remedies(case, minimal) if isinstance(minimal, LayerCase) else ()
    return [*_by_compiler(case, symptom), *_by_settings(case, symptom), *_by_variables(case, symptom), *reshaped]


def library_off(case: Case, symptom: Symptom) -> dict[str, Any]:
    """The settings that turn off cuDNN on a GPU, or oneDNN on a CPU."""
    library = "cudnn" if symptom.device == "cuda" else "onednn"
    return {library: False, "sdpa_backend": "auto"} if case.setting("sdpa_backend") == library else {library: False}


def _trivial(case: LayerCase) -> LayerCase | None:
    if case.setting("backend") == "onnxruntime":  # it runs only whole models
        return None
    may_convolve = any("cudnn" in layer.op.libraries for layer in case.layers if not layer.is_operator)
    op = "lstm" if "rnn" in case.families else "conv2d" if may_convolve else "linear"
    return LayerCase.of([Layer(OPS[op], _TRIVIAL[op])], {"backend": case.setting("backend")})


def _compiler_stages(case: LayerCase) -> dict[str, LayerCase]:
    if not case.setting("compile"):
        return {}
    plain = {"compile": True, "compile_options": None}
    stages = {
        "eager": case.with_settings(compile=None, compile_backend=None, dynamic=None, compile_options=None),
        "dynamo": case.with_settings(**plain, compile_backend="eager"),
        "aot_autograd": case.with_settings(**plain, compile_backend="aot_eager"),
        "inductor": case,
    }
    count = 2 + ("eager", "aot_eager", "inductor").index(case.setting("compile_backend"))
    return {name: variant for name, variant in list(stages.items())[:count] if variant}


def _by_settings(case: LayerCase, symptom: Symptom) -> Iterator[Remedy]:
    ways = {"torch": _in_torch, "cudnn": _in_cudnn, "tensorrt": _in_tensorrt, "onnxruntime": _in_onnx_runtime}
    for key, value, line in ways[case.setting("backend")](case, symptom):
        variant = case.edited({(None if key in SETTINGS else 0, key): value})
        if variant and variant != case:
            notes = ("it changes the precision",) if key in ("dtype", "autocast") else ()
            yield Remedy(
                "setting",
                f"{key}={SETTINGS[key].kind.write(value) if key in SETTINGS else value}",
                line,
                variant,
                notes=notes,
            )
    for index, tensor in dict.fromkeys(
        (index, key.rpartition(".")[0]) for index, key in case.keys if key.endswith((".strides", ".offset"))
    ):
        if variant := case.edited({(index, f"{tensor}.strides"): None, (index, f"{tensor}.offset"): None}):
            line = f"{tensor} = {tensor}.clone(memory_format=torch.contiguous_format)"
            yield Remedy("setting", f"a contiguous {tensor}", line, variant)


def _by_compiler(case: LayerCase, symptom: Symptom) -> Iterator[Remedy]:
    """Yields ways to compile less, or differently. They come in the order of the speed that they keep."""
    if not case.setting("compile"):
        return
    stages, dynamic = _compiler_stages(case), not case.setting("dynamic")
    changes = [
        ("compile=true", "torch.compile(model)  # with no mode", case.with_settings(compile=True)),
        (
            f"dynamic={str(dynamic).lower()}",
            f"torch.compile(model, dynamic={dynamic})",
            case.with_settings(dynamic=dynamic),
        ),
    ]
    for name, (value, device) in INDUCTOR_SWITCHES.items():
        options = tuple(sorted((dict(case.setting("compile_options") or ()) | {name: value}).items()))
        if device in (None, symptom.device) and (name != "layout_optimization" or _CONVOLUTIONS & set(case.families)):
            change = f"compile_options={SETTINGS['compile_options'].kind.write(((name, value),))}"
            changes.append(
                (change, f"torch._inductor.config.{name} = {value}", case.with_settings(compile_options=options))
            )
    for stage, backend in (("aot_autograd", "aot_eager"), ("dynamo", "eager")):
        changes.append((f"compile_backend={backend}", f"torch.compile(model, backend={backend!r})", stages.get(stage)))
    for change, line, variant in changes:
        if variant and variant != case:
            yield Remedy("setting", change, line, variant)
    yield Remedy("setting", "compile=false", "forward = torch._dynamo.disable(forward)", stages["eager"])


def _by_variables(case: LayerCase, symptom: Symptom) -> Iterator[Remedy]:
    for name, families in _CUDNN_VARIABLES.items():
        if _may_run_in_cudnn(case, symptom) and set(case.families) & families and name not in symptom.variables:
            yield Remedy("variable", f"{name}=1", f"export {name}=1", case, variables={name: "1"})


def _forced_backends(case: LayerCase, symptom: Symptom) -> dict[str, Case]:
    settings: list[tuple[str, Any]] = [("cudnn" if symptom.device == "cuda" else "onednn", False)]
    if case.setting("sdpa_backend") == "auto" and "sdpa" in case.families:
        names = ATTENTION_BACKENDS[symptom.device]
        settings = [("sdpa_backend", name) for name in names if name in (symptom.backend or name)]
    forced = {f"{key}={SETTINGS[key].kind.write(value)}": case.with_settings(**{key: value}) for key, value in settings}
    return {setting: variant for setting, variant in forced.items() if variant and variant != case}


def _in_torch(case: LayerCase, symptom: Symptom) -> Iterator[Change]:
    families, on_gpu = set(case.families), symptom.device == "cuda"
    if "sdpa" in families:
        for name in ATTENTION_BACKENDS[symptom.device]:
            if name != symptom.backend:
                yield "sdpa_backend", name, attention_line(name, symptom)
    elif case.setting("layout") == "channels_last":
        yield "layout", "contiguous", _moved("memory_format=torch.contiguous_format")
    elif len(case.input_shape(0)) in (4, 5):
        ending = "_3d" if len(case.input_shape(0)) == 5 else ""
        yield "layout", "channels_last", _moved(f"memory_format=torch.channels_last{ending}")
    switches = ["deterministic"]
    if on_gpu and families & _CONVOLUTIONS and case.setting("cudnn"):
        switches.append("cudnn_benchmark")
    if on_gpu and case.setting("dtype") == "float32" and case.setting("autocast") == "off":
        switches += [key for key in ("tf32", "matmul_tf32") if case.setting(key) or symptom.metric]
    switches += ["fp16_accumulation"] if case.setting("fp16_accumulation") else []
    switches += {"cudnn" if on_gpu else "onednn"} & case.libraries
    for key in switches:
        value = not case.setting(key)
        lines = switch_lines(key, value)
        if key == "cudnn" and "sdpa" in families:
            lines = [*lines[: len(families) > 1], f"torch.backends.cuda.enable_cudnn_sdp({value})"]
        if key == "deterministic" and value and on_gpu:
            lines.append("os.environ.setdefault('CUBLAS_WORKSPACE_CONFIG', ':4096:8')  # before CUDA is used")
        yield key, value, "\n".join(lines)
    yield "threads", 1, "torch.set_num_threads(1)"
    yield "cuda_graph", False, "call the layer outside torch.cuda.graph"
    yield "autocast", "off", f"with torch.autocast('{symptom.device}', enabled=False):"
    if case.setting("autocast") == "off":
        for dtype in _other_dtypes(case, symptom):
            cast = f"query, key, value = (x.to(torch.{dtype}) for x in (query, key, value))"
            yield "dtype", dtype, cast if families == {"sdpa"} else _moved(f"torch.{dtype}")


def _in_cudnn(case: LayerCase, symptom: Symptom) -> Iterator[Change]:
    yield "algorithm", "standard", "give cudnnSetRNNDescriptor_v8 CUDNN_RNN_ALGO_STANDARD"
    yield "math_type", "fma", "give cudnnSetRNNDescriptor_v8 CUDNN_FMA_MATH"
    yield from (
        ("dtype", dtype, f"describe the layer and its data as {dtype}") for dtype in _other_dtypes(case, symptom)
    )


def _in_tensorrt(case: LayerCase, symptom: Symptom) -> Iterator[Change]:
    yield "tf32", False, "config.clear_flag(trt.BuilderFlag.TF32)"
    if (workspace := case.setting("workspace")) is not None:
        size = max(2**30, _WORKSPACE_FACTOR * workspace)
        yield "workspace", size, f"config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, {size})"
    yield from (
        ("dtype", dtype, f"give the network {dtype} inputs and weights") for dtype in _other_dtypes(case, symptom)
    )


def _in_onnx_runtime(case: LayerCase, symptom: Symptom) -> Iterator[Change]:
    for level, name in (("extended", "ENABLE_EXTENDED"), ("basic", "ENABLE_BASIC"), ("off", "DISABLE_ALL")):
        yield "optimize", level, f"options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_{name}"
    yield "threads", 1, "options.intra_op_num_threads = 1"


def _other_dtypes(case: LayerCase, symptom: Symptom) -> list[str]:
    """Returns dtypes to try. For wrong values only a wider dtype is tried: a looser tolerance would just hide them."""
    if case.setting("dtype") not in _PRECISION:
        return []
    rank = _PRECISION.index(case.setting("dtype"))
    wider = ["float32" if rank < 2 else "float64"]
    return wider if symptom.status == "wrong" else [*wider, "float16", "bfloat16"]


def attention_line(name: str, symptom: Symptom) -> str:
    if Version(symptom.versions["torch"]).release >= (2, 3):
        return f"with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.{_SDP_BACKEND.get(name, 'MATH')}):"
    flags = {backend: switch for backend, switch in ATTENTION_SWITCHES.items() if backend != "cudnn"}
    return f"with torch.backends.cuda.sdp_kernel({', '.join(f'enable_{f}={n == name}' for n, f in flags.items())}):"


def _moved(how: str) -> str:
    return f"layer.to({how}); input = input.to({how})"


def _may_run_in_cudnn(case: LayerCase, symptom: Symptom) -> bool:
    is_on = case.setting("backend") == "torch" and case.setting("cudnn") and symptom.device == "cuda"
    return is_on and "cudnn" in (symptom.backend or "cudnn")
