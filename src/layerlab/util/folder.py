"""Where things are in a lab folder, and the shipped files that stand in for those it lacks."""

import os
from dataclasses import dataclass, field
from pathlib import Path

YAML_SUFFIXES = (".yaml", ".yml")
OFFLINE_VARIABLE = "LAYERLAB_OFFLINE"


def shipped() -> Path:
    """The folder that holds the shipped benchmarks/, envs/, workflows/ and site/."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "_shipped"
    return in_wheel if in_wheel.is_dir() else package.parents[1]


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
        """Whether its stacks are to be used as they are, and never built."""
        return os.environ.get(OFFLINE_VARIABLE, "").lower() not in ("", "0", "false", "no", "off")

    def path(self, given: str | os.PathLike[str]) -> Path:
        """A file that was named from this folder. It stays as short as it was typed, where it can."""
        return Path(given) if self.root == Path.cwd() else self.root / given

    def search_path(self, name: str) -> list[Path]:
        """The lab folder's own copy of a shipped folder, then the shipped one."""
        return [self.root / name, shipped() / name]

    def find(self, name: str) -> Path:
        return next(path for path in self.search_path(name) if path.exists())

    def yaml_files(self, name: str) -> dict[str, Path]:
        """The YAML files of a shipped folder by their stems. The lab folder's own copy wins."""
        return {
            path.stem: path
            for directory in reversed(self.search_path(name))
            for path in sorted(directory.glob("*"))
            if path.suffix.lower() in YAML_SUFFIXES
        }
