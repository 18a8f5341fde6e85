"""Lets asv read series as branches and stacks as commits. asv.conf.json loads it."""

from collections.abc import Iterable
from typing import Any, ClassVar

from asv.commands.publish import Publish
from asv.repo import NoSuchNameError, Repo
from asv.util import UserError

from layerlab.errors import LabError
from layerlab.folder import Folder
from layerlab.lab.config import read_config
from layerlab.report.asv_export import Commit, export
from layerlab.report.views import views
from layerlab.results.store import Store


def setup() -> None:
    """asv calls this before each command."""
    folder = Folder()
    try:
        found = views(read_config(folder), Store(folder.results))
    except LabError as error:
        raise UserError(str(error)) from None
    SeriesRepo.commits = {commit.hash: commit for commit in export(found, folder.build / "asv-results")}

    # asv gives a plugin no hook on its configuration, and the branches are in lab.yaml.
    publish = Publish.run

    def publish_every_series(conf: Any, *arguments: Any, **options: Any) -> Any:
        conf.branches = list(dict.fromkeys(commit.series for commit in SeriesRepo.commits.values()))
        return publish(conf, *arguments, **options)

    Publish.run = staticmethod(publish_every_series)


class SeriesRepo(Repo):
    dvcs = "layerlab"
    commits: ClassVar[dict[str, Commit]] = {}

    def __init__(self, url: str, mirror_path: str) -> None:
        pass

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    def pull(self) -> None:
        pass

    def get_tags(self) -> dict[str, str]:
        return {commit.label: key for key, commit in self.commits.items()}

    def get_revisions(self, hashes: Iterable[str]) -> dict[str, int]:
        wanted = set(hashes)
        return {key: revision for revision, key in enumerate(self.commits) if key in wanted}

    def get_branch_commits(self, branch: str | None) -> list[str]:
        return [key for key, commit in reversed(self.commits.items()) if branch in (None, commit.series)]

    def get_hash_from_name(self, name: str) -> str:
        key = self.get_tags().get(name, name)
        if key not in self.commits:
            raise NoSuchNameError(name)
        return key

    def get_name_from_hash(self, commit: str) -> str | None:
        return self.commits[commit].label if commit in self.commits else None

    def get_date(self, hash: str) -> int:
        return self.commits[hash].date

    def get_date_from_name(self, name: str) -> int:
        return self.get_date(self.get_hash_from_name(name))

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{commit_a}..{commit_b}"

    def get_hashes_from_range(self, range: str) -> list[str]:
        """`A..B` is what follows A in its series, up to B, newest first."""
        *first, last = (self.commits[self.get_hash_from_name(name)] for name in range.removesuffix("^!").split(".."))
        start = first[0].date if first else last.date - 1
        return [key for key in self.get_branch_commits(last.series) if start < self.commits[key].date <= last.date]
