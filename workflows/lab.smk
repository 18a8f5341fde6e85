# Each rule is one call into the package. Results go to the store, which is no rule's output because
# Snakemake erases outputs; the outputs are markers.
import os
import subprocess
import sys

from layerlab.report import freshness
from layerlab.util.errors import LabError, from_os_error
from layerlab.util.files import require_space
from layerlab.util.folder import OFFLINE_VARIABLE, Folder
from layerlab.workflow.config import CLUSTER_VARIABLE, on_cluster
from layerlab.workflow.folder_lock import wait_for_turn
from layerlab.workflow.steps import CONFIRM_MARKER, HUNT_MARKER, SHARD_MARKER, STACK_MARKER, TRIAGE_MARKER, Steps

STEP = [sys.executable, "-m", "layerlab", "step", f"--workflow={os.getpid()}"]

if config.get("cluster"):
    os.environ[CLUSTER_VARIABLE] = "1"
    if not workflow.is_main_process:  # stacks are built where the workflow was started, never on a node
        os.environ[OFFLINE_VARIABLE] = "1"

try:
    steps = Steps(Folder())
    if workflow.is_main_process:
        require_space(steps.folder.root)  # on a full disk, Snakemake would print pages of tracebacks
        turn = wait_for_turn(steps.folder)
        freshness.remove_stale_markers(steps)
except LabError as error:
    sys.exit(f"error: {error}")
except OSError as error:
    sys.exit(f"error: {from_os_error(error)}")
except KeyboardInterrupt:
    sys.exit(130)

# This only limits how many GPU jobs run at once. Each job's lease decides which GPU and cores it gets.
if not on_cluster():
    workflow.global_resources.setdefault("gpu", max(1, steps.gpu_count))


wildcard_constraints:
    stack="[^/]+",
    series="[^/]+",
    shard=r"\d+",
    seed=r"\d+",


localrules:
    stack,
    site,
    asv,


# Build a stack from its locks, and find out what it loads.
rule stack:
    output:
        touch(STACK_MARKER),
    shell:
        "exec {STEP:q} stack {wildcards.stack:q}"


# Run some cases on all stacks of a series. It waits for every build, since a build disturbs timing.
rule shard:
    input:
        steps.stack_markers(),
    output:
        touch(SHARD_MARKER),
    threads: lambda wildcards: steps.threads_wanted(wildcards.series)
    resources:
        gpu=lambda wildcards: steps.gpus_wanted(wildcards.series),
    shell:
        "exec {STEP:q} shard {wildcards.series:q} {wildcards.shard}"


# Run random cases of one seed on a series, for the budget of its `hunt:`.
rule hunt:
    input:
        steps.stack_markers(),
    output:
        touch(HUNT_MARKER),
    threads: lambda wildcards: steps.threads_wanted(wildcards.series)
    resources:
        gpu=lambda wildcards: steps.gpus_wanted(wildcards.series),
    shell:
        "exec {STEP:q} hunt {wildcards.series:q} {wildcards.seed}"


# Run what the hunts found. Confirm the suspected changes that the shards have left.
rule confirm:
    input:
        lambda wildcards: steps.shard_markers(wildcards.series),
        lambda wildcards: steps.hunt_markers(wildcards.series),
    output:
        touch(CONFIRM_MARKER),
    threads: lambda wildcards: steps.threads_wanted(wildcards.series)
    resources:
        gpu=lambda wildcards: steps.gpus_wanted(wildcards.series),
    shell:
        "exec {STEP:q} confirm {wildcards.series:q}"


# Blame, shrink and work around the new findings, the most severe first, within the series' budget.
rule triage:
    input:
        CONFIRM_MARKER,
    output:
        touch(TRIAGE_MARKER),
    threads: lambda wildcards: steps.threads_wanted(wildcards.series)
    resources:
        gpu=lambda wildcards: steps.gpus_wanted(wildcards.series),
    shell:
        "exec {STEP:q} triage {wildcards.series:q}"


# Build the HTML report.
rule site:
    input:
        expand(TRIAGE_MARKER, series=steps.series),
    output:
        page="build/site/index.html",
        state=freshness.PAGES_MARKER,
    shell:
        "exec {STEP:q} site"


# Publish the history. asv's plugin exports the store first.
rule asv:
    input:
        rules.site.output.state,
    output:
        "build/asv/index.json",
    shell:
        "exec {STEP:q} asv"


onsuccess:
    if code := subprocess.call([*STEP, "summary"]):
        sys.exit(code)
