"""Scripts that exit with 0 although something broke, or that the check could break."""

import json
import subprocess

import pytest
from support import NEWEST, SEEDED, python_of

MODEL = f"""{SEEDED}import ctypes, multiprocessing, os, subprocess, sys, threading, time
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.SiLU())
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def step():
    model(torch.randn(4, 8)).sum().backward()
    optimizer.step()
def in_child(kind, work):
    child = kind(target=work)
    child.start()
    child.join()
"""
SDPA = "torch.nn.functional.scaled_dot_product_attention"
FORK = "multiprocessing.get_context('fork').Process"


def run_all(lab, stack, scripts, *more, code=1):
    for name, text in scripts.items():
        lab.write(f"{name}.py", MODEL + text)
    return dict(zip(scripts, lab.run(*(f"{name}.py" for name in scripts), "-s", stack, *more, code=code), strict=True))


def test_a_failure_beside_the_main_thread_or_inside_a_try_counts(lab, planting):
    scripts = {
        "thread": "in_child(threading.Thread, step)",
        "process": f"in_child({FORK}, step)",
        "crash": "subprocess.run([sys.executable, '-c', 'import ctypes; ctypes.string_at(0)'])",
        "caught": "for _ in range(5):\n    try: step()\n    except RuntimeError: pass",
    }
    found = run_all(lab, planting("bad", "unary('silu', raises)"), scripts)
    assert {name: (one["status"], one["message"]) for name, one in found.items()} == {
        "thread": ("error", "a thread died of RuntimeError: planted"),
        "process": ("error", "a child process died of RuntimeError: planted"),
        "crash": ("crash", "a child process crashed: Segmentation fault (signal 11)"),
        "caught": ("error", "the script caught this 5 times: RuntimeError: planted"),
    }
    for name in ("thread", "caught"):
        assert [(one["op"], one["where"]) for one in found[name]["culprits"]] == [("aten.silu", f"1 at {name}.py:7")]


HEALTHY = {
    "asks": """
for _ in range(3):
    try: model.module
    except AttributeError: step()
    try: torch.linalg.cholesky(-torch.eye(2))
    except RuntimeError: pass
subprocess.run([sys.executable, "-c", "import not_there"])
""",
    "forks": f"in_child({FORK}, lambda: [step() for _ in range(3)])",
    "pools": "with multiprocessing.get_context('fork').Pool(1) as pool: pool.apply(step)",
    "prefetches": """
import queue
batches, flags = queue.Queue(), set()
def load():
    while True:
        flags.add((torch.get_default_dtype(), torch.backends.mkldnn.enabled, torch.backends.cuda.flash_sdp_enabled()))
        batches.put(torch.tensor([[0.5] * 8] * (1 + batches.qsize() % 3))), time.sleep(0.001)
threading.Thread(target=load, daemon=True).start()
for _ in range(9):
    model(batches.get() * (torch.arange(8) / torch.arange(1, 9))).pow(2).mean().backward()
    optimizer.step()
assert len(flags) == 1
""",
    "vectorizes": """
net = torch.nn.Sequential(torch.nn.Conv1d(2, 4, 3), torch.nn.MaxPool1d(2), torch.nn.LayerNorm(3))
torch.autograd.functional.jacobian(net, torch.randn(2, 2, 8), vectorize=True)
""",
    "branches": """
y = model(torch.randn(64, 8))
torch.cond(y.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (y,)).sum().backward()
""",
}


def test_healthy_scripts_pass_and_are_checked(lab):
    found = run_all(lab, "torch-cpu-2.14.1", HEALTHY, "--min-coverage", 0, code=0)
    for name, result in found.items():
        assert result["program"]["calls_checked"] and result["coverage"] > 0, (name, result["notes"])
    assert all(found[name]["coverage"] > 0.9 for name in ("forks", "pools", "prefetches"))
    assert found["forks"]["program"]["steps"] == 3


def test_threads_leave_the_kernels_as_the_script_chose_them(lab):
    script = """
def work():
    for width in range(8): torch.nn.functional.gelu(torch.ones(64, 64 + width)).tanh()
threads = [threading.Thread(target=work) for _ in range(2)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
x, index = torch.randn(1, 2, 640, 32), torch.arange(640)
torch.nn.functional.scaled_dot_product_attention(x, x, x, (index[:, None] >= index) & (index[:, None] - index < 16))
"""
    (result,) = run_all(lab, "torch-cpu-2.3.1", {"threads": script}).values()
    assert [one["op"] for one in result["culprits"]] == ["sdpa"]


def test_a_checked_run_that_departs_or_sees_little_shows_nothing(lab):
    is_checked = "torch._C._len_torch_dispatch_stack()"
    scripts = {
        "dies": f"step()\nassert not {is_checked}",
        "stops": f"for _ in range(2 if {is_checked} else 4): step()",
        "weak": "x = torch.randn(1, 1, 2048, 64)\n" + f"{SDPA}(x, x, x, torch.arange(2048)[:, None] < 9)",
    }
    found = run_all(lab, NEWEST, scripts, code=3)
    reasons = {"dies": "did not reach the end", "stops": "took 2 steps, and the plain run 4", "weak": "in part"}
    for name, reason in reasons.items():
        assert found[name]["coverage"] < 0.5 and reason in found[name]["program"]["why_unchecked"]


def test_collectives_count_as_checked(lab):
    script = """
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.distributed.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=0, world_size=1)
step(), [torch.distributed.all_reduce(torch.ones(2**20)) for _ in range(50)]
"""
    (result,) = run_all(lab, NEWEST, {"ranks": script}, code=0).values()
    assert (result["coverage"], result["notes"]) == (1, [])


@pytest.mark.slow
def test_steps_are_found_when_the_optimizer_is_compiled(lab):
    script = """
update = torch.compile(lambda: optimizer.step(), backend="aot_eager")
for number in range(40):
    print(number), model(torch.randn(4, 8)).sum().backward(), update()
"""
    (result,) = run_all(lab, NEWEST, {"compiled": script}, "--steps", 3, code=0).values()
    assert result["program"]["steps"] == 3 and result["log"].split()[-1] == "2"


def test_a_stall_counts_in_the_step_time_and_growing_memory_is_measured(lab):
    scripts = {
        "stalls": "for number in range(21): time.sleep(0.2 * (number % 10 == 9)), step()",
        "leaks": "held = [(step(), torch.ones(2**18)) for _ in range(99)]",
    }
    found = run_all(lab, NEWEST, scripts, code=0)
    assert found["stalls"]["device_time"] >= 0.02
    assert found["stalls"]["program"]["memory_growth"] < 2**15
    assert found["leaks"]["program"]["memory_growth"] == pytest.approx(2**20, rel=0.1)


@pytest.mark.slow
def test_growing_memory_is_a_finding_after_ten_steps(lab, planting):
    lab.write("train.py", MODEL + "while True: step()")
    leaking = planting("new", "held = []; unary('silu', lambda y, x: held.append(torch.ones(2**17)) or y)")
    arguments = "train.py", "--steps", 10, "--threshold", "device_time=off"
    (finding,) = lab.compare(planting("old", "takes(0)"), leaking, *arguments, code=1)["findings"]
    assert (finding["verdict"], finding["metric"]) == ("more_memory", "memory_growth")


@pytest.mark.slow
def test_a_loader_that_slows_every_other_step_is_named(lab, planting):
    script = """
class Slow(torch.utils.data.Dataset):
    def __len__(self): return 24
    def __getitem__(self, index): return time.sleep(float(os.environ["PLANT"])) or index
for _ in torch.utils.data.DataLoader(Slow(), num_workers=2): step()
"""
    lab.write("train.py", MODEL + script)
    finding = lab.compare(planting("old", "0.02"), planting("new", "0.06"), "train.py", code=1)["findings"][0]
    assert finding["verdict"] == "slower" and "in the data loader" in finding["evidence"]


def test_two_environments_that_differ_by_a_patch_are_each_run_and_one_is_not_compared(lab):
    for name, line in (("old", "pass"), ("new", "raise ValueError")):
        subprocess.run([python_of(NEWEST), "-m", "venv", "--system-site-packages", "--without-pip", lab.root / name])
        (next((lab.root / name).glob("lib/*/site-packages")) / "patched.py").write_text(line)
    lab.write("train.py", f"{SEEDED}import patched\ntorch.ones(3).exp()")
    assert lab.compare("./old", "./new", "train.py", code=1)["findings"][0]["verdict"] == "broke"
    assert len({result.fingerprint for result in lab.results()}) == 1
    lab.write("envs/same.yaml", json.dumps({"python": str(lab.root / "old/bin/python")}))
    assert "are the same environment" in lab("compare", "./old", "same", "train.py", code=3).stdout.splitlines()[0]


WITHOUT_A_HOOK = """
import importlib._bootstrap, sys
real = importlib._bootstrap._load_unlocked
def load(spec):
    module = real(spec)
    if spec.name == "torch":
        del sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook
    return module
importlib._bootstrap._load_unlocked = load
"""


@pytest.mark.parametrize(("order", "more"), [(("other", NEWEST), ""), ((NEWEST, "other"), "import torch")])
def test_a_release_that_layerlab_cannot_hook_into_neither_fixes_nor_breaks_a_program(lab, order, more):
    startup = lab.write("startup/sitecustomize.py", WITHOUT_A_HOOK + more)
    stack = {"python": str(python_of(NEWEST)), "env": {"PYTHONPATH": str(startup.parent)}}
    lab.write("envs/other.yaml", json.dumps(stack))
    lab.write("train.py", f"{MODEL}step()")
    answer = lab("compare", *order, "train.py", "--values-only", code=3).stdout
    assert "layerlab itself failed on this stack, with AttributeError" in answer
    assert {result.status for result in lab.results() if result.stack == "other"} == {"skipped"}
