"""Every command leaves a script's files as they were, and each of its runs starts from the same ones."""

import http.server
import subprocess
import sys
import threading

import pytest
from support import NEWEST, ROOT, python_of, snapshot, wait_for

from layerlab.worker.uploads import without_uploads

OF_THE_LAB = ("build", "results", "layers.yaml")
PTRACE = "101"
# It resumes, keeps its two newest checkpoints, and makes an output folder that has the name of the lab's own.
TRAINING = """
import glob, os, subprocess, sys, torch
torch.manual_seed(0)
model = torch.nn.Linear(64, 32)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
start = torch.load(max(glob.glob("saved/*.pt")))["epoch"] + 1
os.mkdir("results")
document = torch.arange(640) // 64
loader = torch.utils.data.DataLoader(torch.randn(4, 2, 640, 64), num_workers=1)
for epoch, x in zip(range(start, 5), loader):
    x = model(x)
    torch.nn.functional.scaled_dot_product_attention(x, x, x, (document[:, None] == document).tril()).sum().backward()
    torch.save({"epoch": epoch}, f"saved/{epoch}.pt")
    torch.save(model.state_dict(), sys.argv[1])
    subprocess.run(["rm", *sorted(glob.glob("saved/*.pt"))[:-2]], check=True)
    optimizer.step()
"""


@pytest.fixture
def trained(lab, tmp_path_factory):
    """The script's argument, which is a file outside its folder. No file may have changed after the test."""
    lab.write("train.py", TRAINING)
    saving = "import os, torch; os.mkdir('saved'); [torch.save({'epoch': n}, f'saved/{n}.pt') for n in (0, 1)]"
    subprocess.run([python_of(NEWEST), "-c", saving], cwd=lab.root, check=True)
    (best := tmp_path_factory.mktemp("elsewhere") / "best.pt").write_text("trained for a month")
    before = snapshot(lab.root, OF_THE_LAB), snapshot(best.parent)
    yield best
    assert (snapshot(lab.root, OF_THE_LAB), snapshot(best.parent)) == before


def test_each_run_of_a_comparison_starts_from_the_same_files(lab, trained):
    stacks = "torch-cpu-2.1.2", "torch-cpu-2.3.1"
    (finding,) = lab.compare(*stacks, "train.py", "--values-only", "--", trained, code=1)["findings"]
    assert (finding["verdict"], finding["culprits"][0]["where"]) == ("broke", "train.py:12")
    assert {result.program.steps for result in lab.results() if result.program} == {3}


def test_a_run_that_is_cut_short_says_so_and_an_import_changes_nothing(lab, trained):
    assert "the rest of it did not run" in lab("run", "train.py", "--steps", 2, "-s", NEWEST, "--", trained).stdout
    lab("import", "script", "train.py", "-s", NEWEST, "-o", "layers.yaml", "--", trained)


def test_killing_layerlab_leaves_the_files(lab, trained):
    process = lab.start("run", "train.py", "-s", NEWEST, "--", trained)
    wait_for(lambda: lab.has_written("best.pt"))
    process.kill()
    process.communicate()
    wait_for(lambda: not lab.processes(), 20)


def test_where_files_cannot_be_protected_nothing_runs_unless_in_place(lab):
    lab.write("train.py", "import torch\nprint(torch.ones(3).exp(), file=open('runs', 'a'))")
    untraceable = {"behind": [sys.executable, ROOT / "tests/planted/forbidding.py", PTRACE]}
    first = lab("run", "train.py", "-s", NEWEST, code=3, **untraceable).stdout.splitlines()[0]
    assert "cannot be protected here (" in first and "--in-place" in first
    assert "--in-place" in lab("import", "script", "train.py", "-s", NEWEST, code=2, **untraceable).stderr
    assert not (lab.root / "runs").exists()
    lab("run", "train.py", "-s", NEWEST, "--in-place", **untraceable)
    assert len((lab.root / "runs").read_text().splitlines()) == 2


@pytest.mark.system
def test_it_holds_in_a_container_without_privileges(lab, trained):
    container = ["bwrap", "--dev-bind", "/", "/", "--proc", "/proc", "--unshare-user", "--unshare-pid"]
    container += ["--uid", "1000", "--gid", "1000", "--disable-userns", "--cap-drop", "ALL"]
    (result,) = lab.run("train.py", "-s", NEWEST, "--", trained, behind=container)
    assert result["program"]["steps"] == 3


LOGGING = """
import torch, wandb, mlflow
run = wandb.init(project="mine")
with mlflow.start_run():
    loss = torch.ones(3).exp().sum().item()
    run.log({"loss": loss}), mlflow.log_metric("loss", loss)
torch.save(loss, f"{run.dir}/{run.name}.pt")
"""


@pytest.mark.parametrize("store", ["https://example.com", "databricks", "sqlite:///runs.db", None])
def test_a_store_of_mlflow_that_is_named_is_replaced(store):
    used = without_uploads({"MLFLOW_TRACKING_URI": store, "MLFLOW_RUN_ID": "1"} if store else {})
    assert (used["MLFLOW_TRACKING_URI"], used["MLFLOW_RUN_ID"]) == ("/tmp/layerlab-mlruns" if store else "", "")


@pytest.mark.system
def test_the_real_loggers_upload_nothing(lab):
    asked = []

    class Server(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.path)
            self.send_error(400)

        do_GET = do_POST

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        env = {"WANDB_BASE_URL": url, "WANDB_API_KEY": "0" * 40, "MLFLOW_TRACKING_URI": url}
        env |= {"WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
        lab.write("train.py", LOGGING)
        (result,) = lab.run("train.py", "--with", "wandb==0.32.0,mlflow-skinny==3.19.0", "-s", NEWEST, env=env)
        server.shutdown()
    assert result["status"] == "pass" and asked == []
    assert {path.name for path in lab.root.iterdir()} == {"train.py", "build", "results"}
