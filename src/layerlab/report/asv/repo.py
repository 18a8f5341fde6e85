"""Lets asv read series as branches and stacks as commits."""

from collections.abc import Iterable
from typing import ClassVar

from asv.repo import NoSuchNameError, Repo

from layerlab.report.asv.export import Commit

SHORTEST_HASH = 8


class SeriesRepo(Repo):
    dvcs = "layerlab"
    commits: ClassVar[dict[str, Commit]] = {}

    def __init__(self, url: str, mirror_path: str) -> None:
        pass

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    @classmethod
    def find(cls, name: str) -> Commit | None:
        """Finds a commit by its label, ignoring case, or by a prefix of its hash."""
        for key, commit in cls.commits.items():
            if name.lower() == commit.label.lower() or (len(name) >= SHORTEST_HASH and key.startswith(name)):
                return commit
        return None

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
        commit = self.find(name)
        if commit is None:
            raise NoSuchNameError(name)
        return commit.hash

    def get_name_from_hash(self, commit: str) -> str | None:
        return self.commits[commit].label if commit in self.commits else None

    def get_date(self, hash: str) -> int:
        return self.commits[hash].date

    def get_date_from_name(self, name: str) -> int:
        return self.get_date(self.get_hash_from_name(name))

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{commit_a}..{commit_b}"

    def get_hashes_from_range(self, range: str) -> list[str]:
        """`A..B` means the stacks after A in its series, up to and including B, newest first."""
        *first, last = map(self.get_hash_from_name, range.removesuffix("^!").split(".."))
        branch = self.get_branch_commits(self.commits[last].series)
        start = branch.index(last)
        return branch[start : branch.index(first[0]) if first and first[0] in branch else None if first else start + 1]
