"""Packages that are added on top of a stack for a script. They lie in a folder of their own, and never hold torch."""

import logging
import re
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from filelock import FileLock
from packaging.utils import canonicalize_name
from packaging.version import Version

from layerlab.cases.script import packages
from layerlab.stacks import companions, launch, pip
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Stack
from layerlab.stacks.user_packages import UserPackages
from layerlab.util.digest import digest
from layerlab.util.errors import LabError, StackError
from layerlab.util.files import write_whole
from layerlab.util.folder import Folder
from layerlab.util.masking import masked
from layerlab.util.package_files import PackageFile

log = logging.getLogger(__name__)

# Never replaced. It is wider than `comes_with_torch`, since a later torch may load more of them.
_PART_OF_TORCH = re.compile(r"(pytorch-)?triton|nvidia-.*")
_UNUSABLE = ".unusable"  # a file in the folder, with the reason


@dataclass(frozen=True)
class Added:
    folder: Path | None = None  # its bin/ holds the packages' commands, which start the stack's interpreter
    versions: dict[str, str] = field(default_factory=dict)


def add(requirements: Sequence[str], stack: Stack, probe: Probe, folder: Folder) -> Added:
    """Locks and installs what the stack lacks, once. Raises StackError if that cannot be done for this stack."""
    wanted = [packages.file_of(text) or text for text in requirements]
    if stack.has_added_packages or all(isinstance(item, str) and _is_met(item, probe) for item in wanted):
        return Added()
    home = folder.environments.absolute() / "with"
    home.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(home / ".lock"), tempfile.TemporaryDirectory(dir=home) as scratch:
            target = _Adding(requirements, wanted, stack, probe, folder, Path(scratch)).installed_under(home)
    except LabError as error:  # also of a file that has gone since the case was read
        raise StackError(str(error)) from None
    if (target / _UNUSABLE).exists():
        raise StackError((target / _UNUSABLE).read_text("utf-8"))
    versions = _versions(target)
    for pinned in (packages.parse_requirement(item) for item in wanted if isinstance(item, str)):
        version = versions.get(pinned.name) if pinned.name in companions.NAMES else None
        if version and not pinned.specifier.contains(Version(version).base_version):
            raise StackError(f"the build that loads beside this torch is {pinned.name} {version}")
    return Added(target, versions)


class _Adding:
    def __init__(
        self,
        requirements: Sequence[str],
        wanted: Sequence[str | PackageFile],
        stack: Stack,
        probe: Probe,
        folder: Folder,
        scratch: Path,
    ) -> None:
        self.stack, self.probe, self.folder, self.scratch = stack, probe, folder, scratch
        self.shown, self.key = packages.shown(requirements), [masked(text) for text in requirements]
        self.python, self.interpreter = probe.versions["python"].rpartition(".")[0], launch.interpreter(stack, folder)
        self.torch = Version(probe.versions["torch"].partition("+")[0]).base_version
        self.needs_numpy_1 = Version(self.torch) < Version("2.3")
        self.present = {name: version for name, version in probe.packages.items() if ":" not in name}
        self.present.pop("torch", None)
        self.locks = [item for item in wanted if isinstance(item, PackageFile) and item.kind in ("uv.lock", "pylock")]
        self.unlocked = [item for item in wanted if item not in self.locks]

    def installed_under(self, home: Path) -> Path:
        name = f"with-torch-{self.torch}-{digest([self.key, self.python, self.present])[:8]}.pip.txt"
        if not (lock := self.folder.results / "locks" / name).exists():
            self._refuse_offline()
            header = f"# Locked by layerlab for torch {self.torch} and Python {self.python}, from {self.shown}\n"
            write_whole(lock, header + masked(self._solved()))
        text = lock.read_text("utf-8-sig")
        target = home / digest([text, self.key, self.interpreter, self.probe.versions["torch"]])
        if not target.exists():
            self._refuse_offline()
            log.info("Adding %s on top of %s", self.shown, self.stack.name)
            (unfinished := self.scratch / "packages").mkdir()
            self._install(text, unfinished)
            companions.take_from_conda(_versions(unfinished), self.probe, unfinished)
            if reason := companions.why_unusable(_versions(unfinished), self.stack, self.folder, unfinished):
                (unfinished / _UNUSABLE).write_text(reason, "utf-8")
            unfinished.rename(target)
        return target

    def _solved(self) -> str:
        """Solves the packages against an empty wheel of the stack's torch version, so that torch is never replaced."""
        if not self.unlocked:
            return ""
        present = self.present | self._of_locks()
        fixed = [f"{name}=={version}" for name, version in self.present.items() if _PART_OF_TORCH.fullmatch(name)]
        fixed += ["numpy<2"] if self.needs_numpy_1 else []
        major, minor = Version(self.torch).release[:2]
        fixed += [f"torchaudio<{major}.{minor + 1}"]  # its later releases do not say which torch they need
        stand_in = self.scratch / f"torch-{self.torch}-py3-none-any.whl"
        with zipfile.ZipFile(stand_in, "w") as wheel:
            described = f"Metadata-Version: 2.1\nName: torch\nVersion: {self.torch}\n"
            for name, content in {"METADATA": described, "WHEEL": "Wheel-Version: 1.0\n", "RECORD": ""}.items():
                wheel.writestr(f"torch-{self.torch}.dist-info/{name}", content)
        given = self._given(self.unlocked)
        more = [*given.files, *given.options]
        text = pip.solve([f"torch @ {stand_in.as_uri()}"], [], self.python, fixed, present, ["torch"], more, given.uv)
        return "".join(pin[0] for pin in pip.PIN.finditer(text) if present.get(pin[1]) != pin[2])

    def _install(self, lock: str, target: Path) -> None:
        """The lock decides the versions, and the requirements say where they come from: it holds no index or URL."""
        options = "--target", target, "--compile-bytecode"
        for file in self.locks:
            self._given([file]).install(self.interpreter, *options)
        if self.unlocked:
            pins, unwanted = self.scratch / "pins.txt", self.scratch / "unwanted.txt"
            pins.write_text("".join(pin[0] for pin in pip.PIN.finditer(lock)), "utf-8")
            unwanted.write_text("\n".join(self._not_needed(dict(pip.PIN.findall(lock)), _versions(target))))
            self._given(self.unlocked).install(self.interpreter, *options, "-r", pins, "--excludes", unwanted)

    def _not_needed(self, pins: dict[str, str], of_locks: dict[str, str]) -> set[str]:
        """What is there in the right version. A package from a path or a URL replaces the stack's, whatever its own."""
        (only_torch := self.scratch / "torch.txt").write_text("torch")
        elsewhere = "--target", self.scratch / "empty", "--excludes", only_torch
        planned = self._given(self.unlocked).plan(self.interpreter, *elsewhere)
        from_urls = {name for name, version in planned.items() if "://" in version}
        return {"torch", *self.present, *of_locks} - {*pins, *from_urls}

    def _of_locks(self) -> dict[str, str]:
        plans = (self._given([file]).plan(self.interpreter, "--target", self.scratch / "empty") for file in self.locks)
        return {name: version for plan in plans for name, version in plan.items() if "://" not in version}

    def _given(self, wanted: Sequence[str | PackageFile]) -> UserPackages:
        def is_left_out(name: str) -> bool:
            return packages.comes_with_torch(name) or (
                name == "numpy" and self.needs_numpy_1 and wanted[0] in self.locks
            )

        return UserPackages(wanted, self.folder.root, Path(tempfile.mkdtemp(dir=self.scratch)), is_left_out)

    def _refuse_offline(self) -> None:
        if self.folder.is_offline:
            raise StackError("nothing is installed offline. Run the script once on a connected host")


def _is_met(text: str, probe: Probe) -> bool:
    requirement = packages.parse_requirement(text)
    version = probe.packages.get(requirement.name)
    is_plain = not (requirement.extras or requirement.url)
    return is_plain and version is not None and requirement.specifier.contains(version, prereleases=True)


def _versions(target: Path) -> dict[str, str]:
    """Read afresh, since importlib caches a folder's listing."""
    found = map(metadata.Distribution.at, sorted(target.glob("*.*-info")))
    return {canonicalize_name(package.name): package.version for package in found}
