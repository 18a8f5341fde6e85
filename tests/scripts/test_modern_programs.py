"""Dropout, higher-order operators, CUDA graphs, shards, collectives and later calls, right and wrong."""

import pytest
from support import CUDA_PYTHON, NEWEST, ROOT, in_stack, needs_gpu

PROGRAM = ROOT / "tests/programs/modern.py"
HEAD = """import torch, torch.nn.functional as F
torch.manual_seed(0)
DEVICE = 'cuda' if torch.version.cuda else 'cpu'
"""
TORCHRUN = "-- torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node"


def lines_of_culprits(result):
    return [int(one["where"].rpartition(":")[2]) for one in result["culprits"]]


def assert_healthy(result):
    assert (result["status"], result["culprits"]) == ("pass", []), result["log"]
    assert result["coverage"] >= 0.97, result["notes"]


def test_graphs_with_dropout_or_higher_order_operators_are_checked(lab, python):
    assert_healthy(
        *lab.run(PROGRAM, "-s", python, "--", "compiled_dropout", "other_backends", "higher_order", "compiled_experts")
    )


@needs_gpu
@pytest.mark.parametrize("name", ["fused_dropout", "checkpointed_dropout", "cuda_graphs", "compiled_cuda_graphs"])
def test_fused_dropout_and_cuda_graphs_are_checked(lab, name):
    assert_healthy(*lab.run(PROGRAM, "-s", CUDA_PYTHON, "--", name))


@needs_gpu
def test_a_compiled_graph_with_dropout_that_is_wrong_only_as_a_cuda_graph_is_found(lab, planting):
    plant = 'result("aten::mm.out", lambda y, *_: y.mul_(1.01) if torch.cuda.is_current_stream_capturing() else y)'
    lab.write(
        "train.py",
        f"""{HEAD}drop = torch.compile(lambda x: F.dropout(x @ x, 0.1), mode="reduce-overhead")
for _ in range(4):
    drop(torch.randn(64, 64, device=DEVICE))
""",
    )
    (result,) = lab.run("train.py", "-s", planting("bad", plant, CUDA_PYTHON), code=1)
    assert [one["op"] for one in result["culprits"]] == ["graph"] and "by up to 0.01" in result["message"]


@needs_gpu
def test_what_a_cuda_graph_hides_is_told_and_raises_no_alarm(lab):
    (result,) = lab.run(PROGRAM, "-s", CUDA_PYTHON, "--min-coverage", 0, "--", "hidden_in_cuda_graphs")
    assert result["status"] == "pass" and "kernels other than torch's" in " ".join(result["notes"])


def test_wrong_graphs_are_found_in_spite_of_dropout_and_higher_order_operators(lab, python, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    lab.write(
        "train.py",
        f"""{HEAD}from torch._dynamo.backends.common import aot_autograd
from torch.nn.attention.flex_attention import flex_attention
def as_it_is(module, _): return module.forward
def off(module, _): return lambda *args: [y if y is None else y * 1.01 for y in module(*args)]
def other_mask(module, _): return lambda *args: module(*(x.roll(1) if x.dtype == torch.bool else x for x in args))
def forward(x): return F.dropout(x.sin(), 0.3)
def backward(x): return F.dropout(x.cos(), 0.3)
def branch(x): return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
def attend(x): return flex_attention(x, x, x, lambda score, b, h, q, k: score + (q - k) / 8)
x = torch.randn(1, 2, 16, 16, device=DEVICE, requires_grad=True)
redrawing = aot_autograd(fw_compiler=as_it_is, bw_compiler=other_mask)
torch.compile(backward, backend=redrawing)(x).sum().backward()
for function in (forward, branch, attend):
    torch.compile(function, backend=off)(x.detach())
parts = []
def first_is_off(module, _):
    parts.append(module)
    return aot_autograd(fw_compiler=as_it_is, bw_compiler=off if len(parts) == 1 else as_it_is)(module, _)
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
class Deep(torch.nn.Sequential):
    def forward(self, x): return super().forward(x)
net = torch.nn.parallel.DistributedDataParallel(Deep(*(torch.nn.Linear(512, 512) for _ in range(3))), bucket_cap_mb=1)
torch.compile(net, backend=first_is_off)(torch.randn(4, 512)).sum().backward()
assert len(parts) > 1
""",
    )
    (result,) = lab.run("train.py", "-s", python, code=1)
    names = ["backward", "forward", "branch", "attend"]
    assert [one["where"].split()[4] for one in result["culprits"]] == [*names, "forward"]
    # The last is in the first of the parts that DDP has compiled.
    assert ["the gradient of" in one["message"] for one in result["culprits"]] == [True, False, False, False, True]


@needs_gpu
def test_faults_in_fused_dropout_and_in_a_replay_are_found(lab, planting):
    plant = """
def other_seed(real, *args, **kwargs): return real(*args[:7], args[7] + 1, *args[8:], **kwargs)
def more_dropout(real, q, k, v, p, *args, **kwargs):
    y, *rest = real(q, k, v, 2 * p, *args, **kwargs)
    return y * (1 - 2 * p) / (1 - p), *rest
def less_gradient(real, *args):
    x, *rest = real(*args)
    return x * 0.9, *rest
around("aten::_scaled_dot_product_efficient_attention_backward", other_seed)
around("aten::_scaled_dot_product_flash_attention", more_dropout)
around("aten::_cudnn_rnn_backward", less_gradient)
unary("silu", lambda y, x: y * 1.01 if torch.cuda.is_current_stream_capturing() else y)
"""
    lab.write(
        "train.py",
        f"""{HEAD}x = torch.randn(2, 2, 64, 32, device=DEVICE, requires_grad=True)
F.scaled_dot_product_attention(x, x, x, dropout_p=0.1).sum().backward()
torch.ops.aten._scaled_dot_product_flash_attention(*[x.half()] * 3, 0.1)
torch.nn.LSTM(32, 32, 3, dropout=0.2).cuda()(x[0])[0].sum().backward()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    y = F.silu(x.detach() + 1)
graph.replay()
""",
    )
    (result,) = lab.run("train.py", "-s", planting("bad", plant, CUDA_PYTHON), code=1)
    assert lines_of_culprits(result) == [5, 6, 7, 8], result["culprits"]
    assert "dropout keeps" in result["culprits"][1]["message"]


@pytest.mark.real
def test_recorded_calls_give_the_same_results_on_copies_and_leave_the_program_s_memory_alone():
    assert in_stack("tape.py", {"seeds": 10}) == {"compared": 10, "differing": []}


def test_shards_and_collectives_are_checked(lab, planting, python, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = 1 if python == CUDA_PYTHON else 2
    assert_healthy(*lab.run("-s", python, *TORCHRUN.split(), ranks, PROGRAM, "ranks"))


REDUCES = f"""{HEAD}import torch.distributed as dist
dist.init_process_group("gloo")
x = torch.randn(8, 8) + dist.get_rank()
(net := torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8)))(x).square().sum().backward()
for op in dist.ReduceOp.SUM, dist.ReduceOp.PRODUCT, dist.ReduceOp.MIN, dist.ReduceOp.MAX:
    dist.all_reduce(x.clone(), op)
dist.reduce(x.clone(), 1, dist.ReduceOp.MAX)
dist.destroy_process_group()
"""


@pytest.mark.parametrize("release", ["2.3.1", "2.9.1"])
def test_reductions_are_checked_on_releases_that_do_not_show_which_one_it_is(lab, monkeypatch, release):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    lab.write("train.py", REDUCES)
    (result,) = lab.run("-s", f"torch-cpu-{release}", *TORCHRUN.split(), 2, "train.py")
    assert (result["status"], result["coverage"], result["notes"]) == ("pass", 1, [])


def test_a_wrong_collective_and_a_wrong_call_on_a_shard_are_found_with_their_rank(lab, planting, monkeypatch):
    plant = """
def loses_a_value(real, tensors, *rest, **options):
    result = real(tensors, *rest, **options)
    result[1].wait()
    tensors[0][-1] -= int(os.environ["RANK"])
    return result
around("c10d::allreduce_", loses_a_value)
unary("silu", lambda y, x: y * 1.01)
"""
    lab.write(
        "train.py",
        f"""{HEAD}from torch.distributed import tensor
mesh = tensor.init_device_mesh("cpu", (2,))
F.silu(tensor.distribute_tensor(torch.randn(8, 8), mesh, [tensor.Shard(0)]))
torch.distributed.all_reduce(torch.randn(100_000))
torch.distributed.destroy_process_group()
""",
    )
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    (result,) = lab.run("-s", planting("bad", plant), *TORCHRUN.split(), 2, "train.py", code=1)
    found = [(one["op"], one["ranks"]) for one in result["culprits"]]
    assert (found, lines_of_culprits(result)) == ([("aten.silu", [0, 1]), ("c10d.allreduce_", [1])], [6, 7])


def test_a_fault_that_starts_late_or_needs_larger_values_is_found(lab, planting):
    plant = """
import sys
unary("silu", lambda y, x: y * (1.01 if getattr(sys.modules["__main__"], "step", 0) >= 290 else 1))
unary("tanh", lambda y, x: y.masked_fill(x.abs() > 40, 0.5))
"""
    lab.write(
        "train.py",
        f"""{HEAD}layer = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(layer.parameters(), 0.01)
for step in range(300):
    x = torch.randn(4, 8).mul(100 if step == 171 else 1).tanh()
    F.silu(layer(x)).mean().backward()
    optimizer.step()
""",
    )
    (result,) = lab.run("train.py", "-s", planting("bad", plant), code=1)
    assert (
        lines_of_culprits(result) == [7, 8]
        and result["program"]["calls_checked"] < result["program"]["calls_made"] / 10
    )


def test_rows_of_attention_that_the_lowest_value_hides_wholly_are_not_called_checked(lab):
    lab.write(
        "train.py",
        f"""{HEAD}x, mask = torch.randn(2, 4, 256, 32), torch.zeros(256, 256)
mask[:128] = torch.finfo(mask.dtype).min
F.scaled_dot_product_attention(x, x, x, mask)
""",
    )
    (result,) = lab.run("train.py", "-s", NEWEST, "--min-coverage", 0)
    assert result["checked"] == "partial" and "fully masked rows" in " ".join(result["notes"])
