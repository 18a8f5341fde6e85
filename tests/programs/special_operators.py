"""Calls of the operators that have no float64 kernel or that other packages bring. Each argument names a function."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
ON_GPU = torch.cuda.is_available()
torch.set_default_device("cuda" if ON_GPU else "cpu")
FLOAT8, BFLOAT16 = torch.float8_e4m3fn, torch.bfloat16


def float8(*shape):
    return torch.randn(shape).to(FLOAT8)


def scales(*shape):
    return torch.rand(shape) + 0.5


def ends(*values):
    return torch.tensor(values, dtype=torch.int32)


def scaled():
    a, b, one = float8(256, 512), float8(128, 512).T, scales()
    torch._scaled_mm(a, b, one, one * 2, out_dtype=torch.float32)
    torch._scaled_mm(a, b, one, one, bias=torch.randn(128, dtype=BFLOAT16), out_dtype=BFLOAT16, use_fast_accum=True)
    torch._scaled_mm(a, b, one, one, out_dtype=FLOAT8)
    torch._scaled_mm(a, b, scales(256, 1), scales(1, 128), out_dtype=BFLOAT16)
    kinds = F.ScalingType
    F.scaled_mm(a, b, one, kinds.TensorWise, one, kinds.TensorWise)
    F.scaled_mm(a, b, scales(256, 1), kinds.RowWise, scales(1, 128), kinds.RowWise)
    (torch.randn(64, 64) * 300).clamp(-448, 448).to(FLOAT8).float().to(torch.float8_e5m2).T.contiguous()
    if not ON_GPU:
        torch._scaled_mm(a, b, one, one, scale_result=one * 4, out_dtype=FLOAT8)
        return
    b, strips, squares = float8(384, 512).T, kinds.BlockWise1x128, kinds.BlockWise128x128
    torch._scaled_mm(a, b, scales(4, 256).T, scales(3, 4).T, out_dtype=BFLOAT16)
    torch._scaled_mm(a, b, scales(4, 256).T, scales(4, 384), out_dtype=BFLOAT16)
    F.scaled_mm(a, b, scales(4, 256).T, strips, scales(3, 4).T, squares)
    F.scaled_mm(a, b, scales(4, 256).T, strips, scales(4, 384).T, strips)
    F.scaled_mm(a, b, scales(2, 4).T, squares, scales(4, 384).T, strips)
    experts, offs = float8(3, 128, 512).mT, ends(64, 64, 256)
    torch._scaled_grouped_mm(a, experts, scales(256), scales(3, 128), offs, out_dtype=BFLOAT16)
    torch._scaled_grouped_mm(a, b, scales(3 * 256), scales(3 * 384), ends(128, 256, 512), out_dtype=BFLOAT16)
    F.scaled_grouped_mm(a, experts, scales(256), kinds.RowWise, scales(3, 128), kinds.RowWise, offs=offs)


def coarse():
    """Needs a GPU."""
    torch.backends.cuda.matmul.allow_fp16_accumulation = True
    a, b = torch.rand(256, 8192), torch.rand(256, 8192)
    torch.baddbmm(F.linear(a.half(), b.half())[None], a.half()[None], b.half().T[None])
    torch._scaled_mm(a.to(FLOAT8), b.to(FLOAT8).T, scales(), scales(), out_dtype=BFLOAT16, use_fast_accum=True)
    torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.rnn.fp32_precision = "ieee", "tf32"
    nn.LSTM(256, 256)(torch.randn(10, 64, 256))[0].square().sum().backward()


def grouped():
    x, experts = (torch.randn(shape, dtype=BFLOAT16, requires_grad=True) for shape in [(100, 64), (4, 96, 64)])
    y = torch._grouped_mm(x, experts.mT, offs=ends(13, 13, 70, 100))
    y.backward(torch.randn_like(y))
    with torch.no_grad():
        torch._grouped_mm(experts, experts.mT)
        torch._grouped_mm(experts, x[:96].T, offs=ends(16, 32, 32, 96))


def integers():
    weights, x = torch.randint(-128, 128, (64, 256), dtype=torch.int8), torch.randn(32, 256, dtype=BFLOAT16)
    torch._int_mm(weights[:32], weights.T)
    torch._weight_int8pack_mm(x, weights, scales(64).to(BFLOAT16))
    scales_and_zeros = torch.randn(4, 64, 2, dtype=BFLOAT16)
    if ON_GPU:
        packed = torch._convert_weight_to_int4pack(torch.randint(256, (64, 128), dtype=torch.uint8), 4)
        torch._weight_int4pack_mm(x, packed, 64, scales_and_zeros)
    else:
        packed = torch._convert_weight_to_int4pack_for_cpu(torch.randint(16, (64, 256), dtype=torch.int32), 1)
        torch._weight_int4pack_mm_for_cpu(x, packed, 64, scales_and_zeros)


class Adapted(nn.Linear):
    strength = 0

    def forward(self, x):
        return super().forward(x) + self.strength * x.sum(-1, keepdim=True)


@torch.no_grad()
def fused():
    padding = torch.arange(12) >= torch.tensor([[12], [7], [3]])
    causal = nn.Transformer.generate_square_subsequent_mask(12)
    for dtype, options in [(torch.float32, {"activation": "gelu"}), (BFLOAT16, {"norm_first": True})]:
        layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True, dtype=dtype, **options).eval()
        x = torch.randn(3, 12, 32, dtype=dtype)
        for masks in [{}, {"src_mask": causal.to(dtype)}, {"src_key_padding_mask": padding}]:
            layer(x, **masks)
        layer.self_attn(x, x, x, key_padding_mask=padding, attn_mask=causal.isinf())
        layer.self_attn(x, x, x, average_attn_weights=False)
        layer.self_attn(x, x, x, need_weights=False)
        nn.TransformerEncoder(layer, 1)(x, src_key_padding_mask=padding)
        layer.linear1 = Adapted(32, 64, dtype=dtype)
        layer(x[:2], src_key_padding_mask=padding[:2])


@torch.library.custom_op("lab::swish", mutates_args=())
def swish(x: torch.Tensor, slope: float) -> torch.Tensor:
    return x * (slope * x).sigmoid()


@torch.library.custom_op("lab::noisy", mutates_args=())
def noisy(x: torch.Tensor) -> torch.Tensor:
    return x + torch.randn_like(x)


@torch.library.custom_op("lab::reads_float32", mutates_args=())
def reads_float32(x: torch.Tensor) -> torch.Tensor:
    """Like a kernel that takes any pointer for one to floats."""
    return (x.view(torch.float32) * 2).view(x.dtype)


@torch.library.custom_op("lab::ignores_strides", mutates_args=())
def ignores_strides(x: torch.Tensor) -> torch.Tensor:
    return x.as_strided(x.shape, (x.shape[1], 1)) * 2


def custom():
    x = torch.randn(64, 48)
    swish(x, 1.5), noisy(x), reads_float32(x), ignores_strides(x)
    ignores_strides(x.T)  # the only one that is wrong


def detection():
    from torchvision import ops

    corners = torch.rand(300, 2) * 50 - 4
    boxes = torch.cat([corners, corners + torch.rand(300, 2) * 30], 1)
    ops.nms(boxes, torch.rand(300).round(decimals=1), 0.5)
    x, weight = torch.randn(2, 4, 32, 30, requires_grad=True), torch.randn(6, 4, 3, 3, requires_grad=True)
    regions = [boxes[:40], boxes[40:60]]
    ops.roi_align(x, regions, 7, 0.5, 2).square().sum().backward()
    ops.roi_align(x, regions, (3, 5), 0.5, aligned=True).square().sum().backward()
    ops.roi_pool(x, regions, 4, 0.5).square().sum().backward()
    ops.deform_conv2d(x, torch.randn(2, 18, 30, 28, requires_grad=True), weight).square().sum().backward()


def resized():
    x = torch.randn(2, 3, 13, 15, requires_grad=True)
    for options in [
        {"size": (25, 30)},
        {"scale_factor": 2},
        {"scale_factor": 0.7, "mode": "bicubic", "antialias": True},
    ]:
        F.interpolate(x, **options).square().sum().backward()
    F.interpolate(x.to(BFLOAT16), (20, 9), mode="bilinear", align_corners=True).square().sum().backward()
    with torch.inference_mode():
        F.interpolate(x, scale_factor=1.5, mode="bilinear")


def made():
    for dtype in (torch.float32, BFLOAT16, torch.float16):
        torch.arange(-3, 900, 0.7, dtype=dtype), torch.linspace(-9, 5, 1001, dtype=dtype)
        torch.logspace(-2, 3, 99, dtype=dtype), torch.eye(5, 9, dtype=dtype), torch.full((3, 4), 0.1, dtype=dtype)
    (
        torch.arange(9 * 10**6),
        torch.arange(2**62, 2**62 - 70, -3),
        torch.arange(0),
        torch.linspace(0, 9, 4, dtype=torch.long),
    )
    torch.tril_indices(9, 7, 1), torch.ones(900, 1000).zero_().new_full((7, 10**5), 3), torch.hann_window(400)
    torch.empty(2**24, dtype=torch.float16).uniform_(-0.1, 0.3)
    x = torch.randn(700, 1000, device="cpu")
    torch.empty(1000, 700, dtype=BFLOAT16).copy_(x.T).to("cpu", torch.float16, non_blocking=True)


for name in sys.argv[1:]:
    globals()[name]()
