"""Healthy uses of dropout, higher-order operators, CUDA graphs and several ranks. Its arguments name those to run."""

import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

DEVICE = "cuda" if torch.version.cuda else "cpu"
BACKEND = "inductor" if DEVICE == "cuda" else "aot_eager"  # the CPU's compiler is slow
torch.manual_seed(0)


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE, dtype=dtype, requires_grad=True)


def train(model, *inputs, steps=2):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        model(*inputs).square().mean().backward()
        optimizer.step()


class Block(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.mix, self.out, self.norm = nn.Linear(width, 3 * width), nn.Linear(width, width), nn.LayerNorm(width)

    def forward(self, x):
        given = self.mix(x).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(*given, dropout_p=0.1, is_causal=True).transpose(1, 2)
        return self.norm(x + F.dropout(self.out(F.dropout(y, 0.2).flatten(2)), 0.1))


def fused_dropout():
    kernels = nn.attention.SDPBackend
    mask = torch.rand(2, 1, 40, 72, device=DEVICE) < 0.8
    for kernel, dtype, options in [
        (kernels.FLASH_ATTENTION, torch.bfloat16, {"is_causal": True}),
        (kernels.FLASH_ATTENTION, torch.float16, {}),
        (kernels.EFFICIENT_ATTENTION, torch.float32, {"attn_mask": mask}),
        (kernels.EFFICIENT_ATTENTION, torch.bfloat16, {"is_causal": True}),
        (kernels.CUDNN_ATTENTION, torch.bfloat16, {"attn_mask": mask}),
    ]:
        rows = 72 if options.get("is_causal") else 40
        given = [random(2, size, 4, 32, dtype=dtype).transpose(1, 2) for size in (rows, 72, 72)]
        with nn.attention.sdpa_kernel(kernel):
            F.scaled_dot_product_attention(*given, dropout_p=0.25, **options).square().sum().backward()
    for rnn in (
        nn.LSTM(8, 32, 2, dropout=0.3, batch_first=True),
        nn.LSTM(8, 32, 3, dropout=0.3, bidirectional=True, proj_size=16),
        nn.GRU(8, 32, 4, dropout=0.5, bias=False),
    ):
        for _ in range(2):
            rnn.to(DEVICE)(random(12, 6, 8))[0].square().sum().backward()


def compiled_dropout():
    first, second = Block().to(DEVICE), Block().to(DEVICE)
    if DEVICE == "cpu":  # whose compiler is slow
        train(torch.compile(first), random(2, 16, 64))
        return

    class Towers(nn.ModuleList):
        def forward(self, a, b):
            return self[1](self[0](a)) * self[0](b)

    with torch.autocast(DEVICE, torch.bfloat16, cache_enabled=False):
        train(torch.compile(Towers([first, second])), random(2, 128, 64), random(2, 128, 64))


def checkpointed_dropout():
    class Checkpointed(Block):
        def forward(self, x):
            return torch.utils.checkpoint.checkpoint(super().forward, x, use_reentrant=False)

    train(torch.compile(Checkpointed().to(DEVICE)), random(2, 128, 64))


def other_backends():
    for backend in ("eager", "aot_eager"):
        torch._dynamo.reset()
        train(torch.compile(Block().to(DEVICE), backend=backend), random(2, 16, 64))
    model, x = torch.compile(Block().to(DEVICE), backend="eager"), random(2, 16, 64)
    with torch.inference_mode():
        for _ in range(20):
            model(x)
        F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)


def higher_order():
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    x = random(4, 16)
    torch.cond(x.sum() > 0, lambda y: y.half().float().sin(), torch.cos, (x,)).sum().backward()
    documents, bias = torch.arange(200, device=DEVICE) // 70, random(2).detach()
    mask = create_block_mask(lambda b, h, q, k: documents[q] == documents[k], None, None, 200, 200, DEVICE)
    given = [
        random(1, 2, 200, 16).requires_grad_(DEVICE == "cuda") if DEVICE == "cuda" else torch.randn(1, 2, 200, 16)
        for _ in range(3)
    ]
    attend = torch.compile(flex_attention) if DEVICE == "cuda" else flex_attention
    y = attend(*given, lambda score, b, h, q, k: score.tanh() + bias[h] * (q - k) / 100, mask)
    if y.requires_grad:
        y.square().sum().backward()


def compiled_experts():
    def mix(x, weights, ends):
        return torch._grouped_mm(x.sin(), weights.transpose(1, 2), ends).tanh()

    def in_float8(x, weight):
        scale = x.abs().amax().float() / 448
        narrow = (x / scale).to(torch.float8_e4m3fn), weight.to(torch.float8_e4m3fn).t()
        return torch._scaled_mm(*narrow, scale, torch.ones_like(scale), out_dtype=torch.bfloat16)

    x, weights = random(64, 32, dtype=torch.bfloat16), random(3, 48, 32, dtype=torch.bfloat16)
    ends = torch.tensor([16, 48, 64], dtype=torch.int32, device=DEVICE)
    torch.compile(mix, backend=BACKEND)(x, weights, ends).square().sum().backward()
    torch.compile(in_float8, backend=BACKEND)(x.detach(), weights[0].detach())


def replay(step, x, before_capture=lambda: None, times=5):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    before_capture()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = step()
    for _ in range(times):
        x.copy_(torch.randn_like(x))
        graph.replay()
    print(result.sum())


def train_in_cuda_graph(model, x):
    optimizer = torch.optim.AdamW(model.to(DEVICE).parameters(), capturable=True)

    def step():
        with torch.autocast(DEVICE, torch.bfloat16, cache_enabled=False):
            loss = (model(x) - x).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    replay(step, x, optimizer.zero_grad)


def cuda_graphs():
    model = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(True), nn.Dropout())
    train_in_cuda_graph(model, random(4, 8, 16, 16).detach())
    cache, x = torch.zeros(2, 4, 16, 32, device=DEVICE), random(2, 4, 1, 32).detach()
    place, on_host, side = (
        torch.zeros(1, dtype=torch.long, device=DEVICE),
        torch.ones(32).pin_memory(),
        torch.cuda.Stream(),
    )

    def decode():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            cache.index_copy_(2, place.add_(1), x)
        query = x * on_host.to(DEVICE, non_blocking=True)
        torch.cuda.current_stream().wait_stream(side)
        return F.scaled_dot_product_attention(query, cache, cache).argmax(-1)

    replay(decode, x)


def hidden_in_cuda_graphs():
    x, compiled = random(2, 32, 64).detach(), torch.compile(lambda x: x.sin() * 2)
    replay(lambda: compiled(x) + 1, x, times=2000)
    train_in_cuda_graph(Block(), x)
    train(torch.cuda.make_graphed_callables(Block().to(DEVICE), (x,)), x, steps=3)


def compiled_cuda_graphs():
    model = nn.Sequential(Block(), Block()).to(DEVICE)
    train(torch.compile(model, mode="reduce-overhead"), random(2, 32, 64).detach(), steps=5)


def graph_in_parts():
    """DDP splits a compiled graph where its buckets end. A weight and an output are used on both sides here."""

    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.third = (nn.Linear(512, 512) for _ in range(3))

        def forward(self, x):
            hidden = F.dropout(self.second(self.first(x).tanh()), 0.1)
            return hidden, self.first(F.dropout(self.third(hidden) + x, 0.2))

    model = nn.parallel.DistributedDataParallel(Tied().to(DEVICE), bucket_cap_mb=1)
    compiled = torch.compile(model, backend=BACKEND)
    for used in (slice(1, 2), slice(0, 2)):
        sum(y.square().mean() for y in compiled(random(256, 512))[used]).backward()


def ranks():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    dist.init_process_group("nccl" if DEVICE == "cuda" else "gloo")
    me, size = dist.get_rank(), dist.get_world_size()
    mesh = init_device_mesh(DEVICE, (size,))
    net = lambda: nn.Sequential(nn.Linear(32, 128), nn.SiLU(), nn.Linear(128, 32)).to(DEVICE)  # noqa: E731
    same = random(64, 32).detach()
    train(parallelize_module(net(), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()}), same)
    train(fully_shard(net(), mesh=mesh), same + me)
    train(nn.parallel.DistributedDataParallel(net()), same + me)
    graph_in_parts()

    x = (same[: 2 * size] * (me + 1)).bfloat16()
    each = lambda: [torch.empty_like(x) for _ in range(size)]  # noqa: E731
    for op in (dist.ReduceOp.SUM, dist.ReduceOp.MAX, dist.ReduceOp.PRODUCT):
        dist.all_reduce(x.clone(), op, async_op=True).wait()
    dist.all_reduce((x * 100).long())
    dist.reduce(x.clone(), size - 1)
    dist.broadcast(x.clone(), size - 1)
    dist.all_gather(each(), x)
    dist.gather(x, each() if me == 0 else None)
    dist.scatter(x.clone(), [x * n for n in range(size)] if me == 0 else None)
    sent = [rank + me for rank in range(size)]
    dist.all_to_all_single(x.new_empty(sum(sent), 32), same[: sum(sent)].bfloat16() + me, sent, sent)
    dist.all_gather_object([None] * size, "rank" * (me + 1))
    dist.barrier()
    dist.destroy_process_group()


for name in sys.argv[1:]:
    globals()[name]()
