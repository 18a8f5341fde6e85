"""Packages that are added on top of a stack for a script. They lie in a folder of their own, and never hold torch."""

import logging
import re
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock
from packaging.requirements import Requirement
from packaging.version import Version

from layerlab.stacks import launch, pip
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Stack
from layerlab.util.digest import digest
from layerlab.util.errors import StackError
from layerlab.util.files import write_whole
from layerlab.util.folder import Folder
from layerlab.util.masking import masked

log = logging.getLogger(__name__)

_PART_OF_TORCH = re.compile(r"(pytorch-)?triton|nvidia-.*")
_PIN = re.compile(r"^([\w.-]+)==(\S+).*\n(?: .*\n)*", re.MULTILINE)


@dataclass(frozen=True)
class Added:
    folder: Path | None = None
    versions: dict[str, str] = field(default_factory=dict)


def add(requirements: Sequence[str], stack: Stack, probe: Probe, folder: Folder) -> Added:
    """Locks and installs what the stack lacks, once. Raises StackError if that cannot be done for this stack."""
    if all(_is_met(Requirement(text), probe) for text in requirements):
        return Added()
    python, torch = probe.versions["python"].rpartition(".")[0], _torch_version(probe)
    installed = {name: version for name, version in probe.packages.items() if ":" not in name and name != "torch"}
    shown = [masked(text) for text in requirements]
    lock = folder.results / "locks" / f"with-torch-{torch}-{digest([shown, python, installed])[:8]}.pip.txt"
    home = folder.environments / "with"
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / ".lock"):
        if not lock.exists():
            _refuse_offline(folder)
            header = f"# Locked by layerlab for torch {torch} and Python {python}, from {' '.join(shown)}\n"
            write_whole(lock, header + masked(_solved(requirements, torch, python, installed)))
        text = lock.read_text("utf-8-sig")
        target = home / digest([text, python])
        if not target.exists():
            _refuse_offline(folder)
            log.info("Adding %s on top of %s", ", ".join(shown), stack.name)
            with tempfile.TemporaryDirectory(dir=home) as scratch:
                Path(scratch, "packages").mkdir()
                (usable := Path(scratch, "lock.txt")).write_text(_with_passwords(text, requirements), "utf-8")
                pip.install_apart(usable, launch.interpreter(stack, folder), Path(scratch, "packages"))
                Path(scratch, "packages").rename(target)
    return Added(target.absolute(), dict(_PIN.findall(text)))


def _with_passwords(lock: str, requirements: Sequence[str]) -> str:
    """Puts the requirements' passwords back into a lock's URLs. Locks get committed, so they hold none."""
    for url in filter(None, (Requirement(text).url for text in requirements)):
        for part in (f"//{urlsplit(url).netloc}", f"?{urlsplit(url).query}"):
            lock = lock.replace(masked(f"https:{part}").removeprefix("https:"), part)
    return lock


def _is_met(requirement: Requirement, probe: Probe) -> bool:
    version = probe.packages.get(requirement.name)
    is_plain = not (requirement.extras or requirement.url)
    return is_plain and version is not None and requirement.specifier.contains(version, prereleases=True)


def _torch_version(probe: Probe) -> str:
    return Version(probe.versions["torch"].partition("+")[0]).base_version


def _solved(requirements: Sequence[str], torch: str, python: str, installed: dict[str, str]) -> str:
    """Resolves the packages against an empty wheel of the stack's torch version, so that torch is never replaced."""
    fixed = [f"{name}=={version}" for name, version in installed.items() if _PART_OF_TORCH.fullmatch(name)]
    fixed += ["numpy<2"] if Version(torch) < Version("2.3") else []
    with tempfile.TemporaryDirectory() as scratch:
        stand_in = Path(scratch, f"torch-{torch}-py3-none-any.whl")
        with zipfile.ZipFile(stand_in, "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: torch\nVersion: {torch}\n"
            for name, content in {"METADATA": metadata, "WHEEL": "Wheel-Version: 1.0\n", "RECORD": ""}.items():
                wheel.writestr(f"torch-{torch}.dist-info/{name}", content)
        text = pip.solve([*requirements, f"torch @ {stand_in.as_uri()}"], [], python, fixed, installed, ["torch"])
    return _PIN.sub(lambda pin: "" if installed.get(pin[1]) == pin[2] else pin[0], text)


def _refuse_offline(folder: Folder) -> None:
    if folder.is_offline:
        raise StackError("nothing is installed offline. Run the script once on a connected host")
