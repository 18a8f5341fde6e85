"""The workflow through a real Slurm, from a host that sees no GPU, on a node with dummy ones and no network."""

import subprocess
import sys
import tomllib

import pytest
from support import NEWEST, ROOT, assert_sides_share_cards, linear
from uv import find_uv_bin

from layerlab.triage.outcome import stored

pytestmark = pytest.mark.system

APART = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
CONFIG = f"""
series:
  gpu: {{stacks: [old, new], suites: gpu, when: gpu, shard_size: 2, triage_budget: 5}}
  cpu: {{stacks: [{NEWEST}, unbuilt], suites: cpu, device: cpu}}
  laptop: {{stacks: [torch-cpu-2.0.0], suites: tour, when: no_gpu}}
"""


@pytest.fixture
def plugin(tmp_path):
    """In a folder of its own. What else it needs, the lab has."""
    (wanted,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["slurm"]
    install = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", tmp_path / "plugin"]
    subprocess.run([*install, "--no-deps", wanted, "snakemake-executor-plugin-slurm-jobstep<0.7"], check=True)
    return tmp_path / "plugin"


def test_the_shipped_profile_takes_a_lab_through_to_its_report(lab, plugin):
    lab("init")
    lab.write("lab.yaml", CONFIG)
    lab.planted("old")
    lab.planted("new", "wrong=11", "hungry=12")
    lab.write("envs/unbuilt.yaml", "pip: [six==1.16.0]")
    lab.write("benchmarks/gpu.yaml", str([linear(size) for size in range(10, 14)]))
    lab.write("benchmarks/cpu.yaml", f"[{linear(5)}]")
    profile = (lab.root / "profiles/slurm/config.yaml").read_text().replace("# slurm-status", "slurm-status")
    quick = "slurm-init-seconds-before-status-checks: 2\nseconds-between-status-checks: 1\n"
    lab.write("profiles/slurm/config.yaml", quick + profile)

    env = lab.dummy_gpus(2)
    env["PYTHONPATH"] += f":{plugin}"
    cluster = [*APART, ROOT / "tests/system/slurm.sh", lab.root]
    printed = lab("report", "--profile", "slurm", behind=cluster, env=env, code=3).stdout

    jobs = [line.split() for line in (lab.root / "jobs").read_text().splitlines()]
    assert {job[0] for job in jobs} == {"COMPLETED"}
    assert sorted((job[3].partition("_wildcards_")[2][:3], *job[1:3]) for job in jobs) == [
        *[("cpu", "1", "N/A")] * 3,
        *[("gpu", "2", "gres:gpu:1")] * 4,
    ]
    on_gpu = [result for result in lab.results() if result.card]
    assert_sides_share_cards(on_gpu)
    assert {result.card.uuid for result in on_gpu} == {"GPU-0", "GPU-1"}
    assert not any("job None" in result.log for result in on_gpu)
    assert [result.case for result in lab.results() if not result.card] == [linear(5)]

    assert "broke in new" in printed and "laptop" not in printed
    assert "unbuilt could not be used: it is not built" in printed and "layerlab stacks build unbuilt" in printed
    assert stored(lab.folder)[0].case == linear(11)
    (findings,) = lab.folder.build.glob("site/gpu-*/findings.md")
    assert f"| more memory | `{linear(12)}`" in findings.read_text()


def test_a_missing_executor_or_profile_is_named(lab):
    lab("init")
    assert "-m pip install snakemake-executor-plugin-slurm" in lab("report", "--profile", "slurm", code=2).stderr
    assert "Did you mean 'slurm'?" in lab("report", "--profile", "slurn", code=2).stderr
