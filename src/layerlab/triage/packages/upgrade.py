"""What differs between the packages of two stacks, and which versions fit together in a mix of the two."""

import contextlib
from collections.abc import Iterable, Iterator

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from layerlab.stacks.index import Index, Unavailable
from layerlab.stacks.installed import Installed, Package
from layerlab.stacks.mixes import Changes
from layerlab.triage.packages.search import Names


class Upgrade:
    def __init__(self, old: Installed | dict[str, str], new: Installed, index: Index, is_same_python: bool) -> None:
        """`old` is only a list of versions if that stack is gone. Its packages then come from the index."""
        self.new, self.index, self.python = new, index, index.python
        self.old_packages = old.packages if isinstance(old, Installed) else {}
        self.has_old_files = bool(self.old_packages) and is_same_python
        self.old_versions = (
            {name: p.version for name, p in self.old_packages.items()} if isinstance(old, Installed) else old
        )
        if not isinstance(old, Installed):  # such a list lacks the modules that no installer knows of
            bare = {name: package.version for name, package in new.packages.items() if not package.metadata}
            self.old_versions = bare | old
        self.changed = [name for name in sorted({*self.old_versions, *new.packages}) if self._differs(name)]
        self.stuck: dict[str, str] = {}  # why each of these packages cannot be put back
        self._put_back: dict[str, Package | None] = {}

    def versions(self, name: str) -> tuple[str | None, str | None]:
        new = self.new.packages.get(name)
        return self.old_versions.get(name), new.version if new else None

    def modules(self, name: str) -> set[str]:
        """The top-level modules that the package has on either stack."""
        packages = filter(None, (self.old_packages.get(name), self.new.packages.get(name)))
        return {module for package in packages for module in package.modules}

    def needs(self, name: str) -> Names:
        """The packages that must be put back with this one, and itself. Empty if one of them cannot be."""
        found, waiting = {name}, [name]
        try:
            while waiting:
                more = set(self._conflicts(waiting.pop())) - found
                found |= more
                waiting += sorted(more)
        except Unavailable as error:
            self.stuck[name] = str(error)
            return frozenset()
        return frozenset(found)

    def put_back(self, names: Iterable[str]) -> Changes:
        return {name: self._old_package(name) for name in sorted(names)}

    def releases(self, name: str) -> list[Version]:
        """Those of the same kind as the installed ones, such as torch's builds for a CPU. May raise Unavailable."""
        listed = self._listed(name)
        builds = {Version(version).local for version in self.versions(name) if version} or {None}
        if len(builds) > 1:
            raise Unavailable(f"the stacks have different kinds of build of {name}")
        return [release for release in listed if release.local in builds]

    def _listed(self, name: str) -> list[Version]:
        """Raises Unavailable unless the index has what is installed, since a stranger's package may share its name."""
        old, new = self.old_packages.get(name), self.new.packages.get(name)
        origins = {package.origin for package in (old, new) if package}
        if origins & {"editable", "path"}:
            raise Unavailable(f"{name} is not installed from an index")
        if name == "torch" and "conda" in origins:
            raise Unavailable("torch is installed by conda, and an index has other builds of it")
        listed = self.index.releases(name)
        if not listed:
            raise Unavailable(f"no index could be reached that has a wheel of {name} for Python {self.python}")
        installed = [_version(version) for version in self.versions(name) if version]
        is_listed = [version in listed for version in installed]
        if not all(installed) or (installed and not (all if "url" in origins else any)(is_listed)):
            raise Unavailable(f"the index does not have the builds of {name} that are installed")
        return listed

    def with_release(self, base: Changes, name: str, release: Version) -> Changes:
        """Adds a release to `base`, and moves as little else as its requirements and its dependents' allow.

        A release newer than both stacks' is tried whatever its dependents ask for, since it is never pinned.
        """
        is_newer = all(release > Version(version) for version in self.versions(name) if version)
        moved: dict[str, Package | None] = {name: self.index.fetch(name, release)}
        while broken := next(self._broken({**base, **moved}, moved, not is_newer), None):
            dependent, needed, requirement = broken
            if needed not in moved:
                moved[needed] = self._meeting(needed, requirement)
            elif dependent not in moved and dependent in self.changed:
                moved[dependent] = self._old_package(dependent)
            else:
                raise Unavailable(f"{dependent} needs {needed}{requirement.specifier}")
        return {
            other: package
            for other, package in {**base, **moved}.items()
            if package is not self.new.packages.get(other)
        }

    def _differs(self, name: str) -> bool:
        old, new = self.old_packages.get(name), self.new.packages.get(name)
        is_rebuilt = old and new and self.has_old_files and old.content != new.content
        return bool(is_rebuilt) or len(set(self.versions(name))) > 1

    def _old_package(self, name: str) -> Package | None:
        if name not in self._put_back:
            package, version = self.old_packages.get(name), self.old_versions.get(name)
            if version and not (package and (self.has_old_files or package.fits_any_python)):
                package = self._fetched(name, version)
            self._put_back[name] = package
        return self._put_back[name]

    def _fetched(self, name: str, version: str) -> Package:
        if not self.index.place(name, version).exists():
            self._listed(name)
        return self.index.fetch(name, Version(version))

    def _conflicts(self, name: str) -> Iterator[str]:
        """The packages that no longer fit if this one is put back. What the stacks themselves break does not count."""
        old = self._old_package(name)
        for needed, requirement in old.requires(self.python).items() if old else ():
            before, after = self.versions(needed)
            if _meets(before, requirement) and not _meets(after, requirement):
                yield needed
        before, after = self.versions(name)
        for dependent in filter(None, map(self.new.packages.get, self.changed)):
            of_dependent = dependent.requires(self.python).get(name)
            if of_dependent and _meets(after, of_dependent) and not _meets(before, of_dependent):
                yield dependent.name

    def _broken(self, changes: Changes, moved: Changes, of_dependents: bool) -> Iterator[tuple[str, str, Requirement]]:
        """Yields the unmet requirements of the moved packages, and perhaps on them, with who has them and on whom."""
        mix = {name: package for name, package in {**self.new.packages, **changes}.items() if package}
        for name, package in sorted(mix.items(), key=lambda item: item[0] not in moved):
            for needed, requirement in package.requires(self.python).items():
                is_met = _meets(mix[needed].version if needed in mix else None, requirement)
                stacks = zip(self.versions(name), self.versions(needed), strict=True)
                was_broken = any(own == package.version and not _meets(other, requirement) for own, other in stacks)
                if (name in moved or (of_dependents and needed in moved)) and not is_met and not was_broken:
                    yield name, needed, requirement

    def _meeting(self, name: str, requirement: Requirement) -> Package | None:
        """A version that is installed, if one will do, or else the newest."""
        old, new = self.versions(name)
        if _meets(new, requirement):
            return self.new.packages[name]
        if _meets(old, requirement):
            return self._old_package(name)
        if fitting := list(requirement.specifier.filter(self.releases(name))):
            return self.index.fetch(name, fitting[-1])
        raise Unavailable(f"the index has no {name}{requirement.specifier}")


def _meets(version: str | None, requirement: Requirement) -> bool:
    parsed = _version(version) if version else None
    return version is not None and (parsed is None or requirement.specifier.contains(parsed, prereleases=True))


def _version(text: str) -> Version | None:
    with contextlib.suppress(InvalidVersion):
        return Version(text)
    return None
