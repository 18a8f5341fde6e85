"""The paths in a lab folder, and the shipped files that are used when the folder has none of its own."""

import os
from dataclasses import dataclass, field
from pathlib import Path

YAML_SUFFIXES = (".yaml", ".yml")
OFFLINE_VARIABLE = "LAYERLAB_OFFLINE"
# The folders of a bundle that hold the user's own tensors and code. They stay out of git and of the site.
PRIVATE_FOLDERS = INPUTS_FOLDER, SCRIPT_FOLDER = "inputs", "script"
# All that is committed and published of a bundle whose repro.py runs the user's script.
PUBLIC_OF_SCRIPTS = (".gitignore", "issue.md", "repro.py", "pins", "cudnn-errata.json")


def shipped() -> Path:
    """Returns the folder that holds the shipped benchmarks/, envs/, workflows/ and site/."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "_shipped"
    return in_wheel if in_wheel.is_dir() else package.parents[1]


EXAMPLE_FOLDER = "build/example"  # where `layerlab example` puts its copy


@dataclass(frozen=True)
class Folder:
    root: Path = field(default_factory=Path.cwd)

    @property
    def config(self) -> Path:
        return self.root / os.environ.get("LAYERLAB_CONFIG", "lab.yaml")

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def build(self) -> Path:
        return self.root / "build"

    @property
    def environments(self) -> Path:
        return self.root / os.environ.get("LAYERLAB_ENVS", "build/envs")

    @property
    def is_offline(self) -> bool:
        """Whether stacks must be used as they are, and never built."""
        return os.environ.get(OFFLINE_VARIABLE, "").lower() not in ("", "0", "false", "no", "off")

    def path(self, given: str | os.PathLike[str]) -> Path:
        """Resolves a path against this folder. If that is the working directory, the path stays as it was typed."""
        return Path(given) if self.root == Path.cwd() else self.root / given

    def search_path(self, name: str) -> list[Path]:
        """Returns the lab folder's own copy of a shipped folder, then the shipped folder."""
        return [self.root / name, shipped() / name]

    def find(self, name: str) -> Path:
        return next(path for path in self.search_path(name) if path.exists())

    def yaml_files(self, name: str) -> dict[str, Path]:
        """Returns the YAML files of a shipped folder by their stems. The lab folder's own copies take precedence."""
        return {
            path.stem: path
            for directory in reversed(self.search_path(name))
            for path in sorted(directory.glob("*"))
            if path.suffix.lower() in YAML_SUFFIXES
        }
