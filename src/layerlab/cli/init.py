"""`layerlab init`"""

import os
import shutil
from pathlib import Path
from typing import Annotated

import typer

from layerlab.cli.terminal import out
from layerlab.util.folder import shipped

FILES = ("lab.yaml", "Snakefile", "asv.conf.json", "profiles/default/config.yaml", "profiles/slurm/config.yaml")


def init(
    folder: Annotated[Path, typer.Argument(help="The folder to set up. It is created if it is missing.")] = Path(),
) -> None:
    """Make a lab folder, in which `layerlab report`, snakemake and asv work. No file is replaced."""
    for name in ("benchmarks", "envs", *map(os.path.dirname, FILES)):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name in (*FILES, ".gitignore"):
        if (folder / name).exists():
            out.print(f"Kept {folder / name}")
            continue
        if name in FILES:
            shutil.copyfile(shipped() / name, folder / name)
        else:
            (folder / name).write_text("/build/\n/.snakemake/\n")
        out.print(f"Wrote {folder / name}")
    out.print("Name your suites and stacks in lab.yaml, and run `layerlab report` beside it.")
