"""lab.yaml, and the steps that Snakemake calls."""
