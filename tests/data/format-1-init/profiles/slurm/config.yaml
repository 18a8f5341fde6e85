# For `layerlab report --profile slurm`, or `snakemake --profile profiles/slurm`.
executor: slurm
config: [cluster=true] # tells the workflow that its jobs do not run on this host
jobs: 16
local-cores: 2
latency-wait: 60
# slurm-status-command: squeue # where the cluster keeps no accounts

default-resources:
  runtime: 120 # minutes; a job that is cut short keeps its results
  mem_mb: 32000
  # slurm_account: my-project
  # slurm_partition: gpu
  # constraint: h100 # results from different kinds of node are never compared
