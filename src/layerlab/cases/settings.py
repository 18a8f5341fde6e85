"""Keys that all ops share: the settings of a whole case, and the attributes of a tensor."""

from layerlab.cases import values as kinds
from layerlab.cases.ops.base import Param, by_name
from layerlab.cases.tensor_file import FILE

# These defaults are frozen: a case's id hashes what differs from them.
SETTINGS = by_name(
    Param("dtype", kinds.ANY_DTYPE, "float32"),
    Param("layout", kinds.LAYOUT, "contiguous"),
    Param("pass", kinds.choice("forward", "backward", aliases={"fwd": "forward", "bwd": "backward"}), "forward"),
    Param(
        "backend",
        kinds.choice(
            "torch",
            "cudnn",
            "tensorrt",
            "onnxruntime",
            aliases={"pytorch": "torch", "trt": "tensorrt", "ort": "onnxruntime"},
        ),
        "torch",
    ),
    Param("autocast", kinds.AUTOCAST, "off"),
    Param("training", kinds.BOOLEAN, True),
    Param("tf32", kinds.BOOLEAN, True),
    Param("matmul_tf32", kinds.BOOLEAN, False),
    Param("fp16_accumulation", kinds.BOOLEAN, False),
    Param("cudnn", kinds.BOOLEAN, True),
    Param("onednn", kinds.BOOLEAN, True),
    Param("cudnn_benchmark", kinds.BOOLEAN, False),
    Param("deterministic", kinds.BOOLEAN, False),
    Param(
        "sdpa_backend",
        kinds.choice(
            *("auto", "flash", "efficient", "cudnn", "math"),
            aliases={f"{name}_attention": name for name in ("flash", "efficient", "cudnn")},
        ),
        "auto",
    ),
    Param("cuda_graph", kinds.BOOLEAN, False),
    Param("compile", kinds.COMPILE, False),
    Param("compile_backend", kinds.choice("inductor", "aot_eager", "eager"), "inductor"),
    Param("dynamic", kinds.BOOLEAN, False),
    Param("compile_options", kinds.OPTIONS),
    Param("workspace", kinds.BYTES),
    Param("compute_capability", kinds.CAPABILITY),
    Param("threads", kinds.at_least(1, kinds.INTEGER), 1),
    Param("seed", kinds.at_least(0, kinds.INTEGER), 0),
    Param("device", kinds.choice("any", "cpu", "cuda", aliases={"gpu": "cuda"}), "any"),
)

ATTRIBUTES = by_name(
    Param("mean", kinds.ANY_NUMBER),
    Param("std", kinds.at_least(0, kinds.NUMBER)),
    Param("range", kinds.RANGE),
    Param("file", FILE),
    Param("dtype", kinds.DTYPE),
    Param("layout", kinds.LAYOUT),
    Param("strides", kinds.at_least(0, kinds.LIST)),
    Param("offset", kinds.at_least(0, kinds.INTEGER)),
    Param("requires_grad", kinds.BOOLEAN),
)
