"""Writes the folder that goes with a bug report."""

import gzip
import shutil
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from layerlab.cases.interface import Case
from layerlab.cases.repro.script import Repro
from layerlab.results.program import Culprit
from layerlab.runner.target import Target
from layerlab.stacks import locks
from layerlab.triage import wording
from layerlab.triage.bundle.privacy import Scrubber, public_packages, public_variables
from layerlab.triage.bundle.repro import Subject
from layerlab.triage.outcome import Outcome
from layerlab.util.files import keep_out_of_git, write_whole
from layerlab.util.folder import INPUTS_FOLDER, PRIVATE_FOLDERS, PUBLIC_OF_SCRIPTS, SCRIPT_FOLDER, Folder
from layerlab.util.markdown import as_block, as_code, as_text

LOG_NAME = "cudnn-api.log.gz"
LOG_TAIL = 1500  # characters of what the failing process printed

_ENUM_FIELDS = (
    "kind",
    "state",
    "blame",
    "metric",
    "suspects",
    "status",
    "severity",
)  # their values are fixed, so never scrubbed
_PRIVATE = {INPUTS_FOLDER: "real tensors", SCRIPT_FOLDER: "a copy of the script and its own modules"}


class Bundle:
    def __init__(
        self, path: Path, folder: Folder, targets: dict[str, Target], case: Case, original: Case | None = None
    ) -> None:
        """`targets` holds the stacks under the keys "bad" and, if there is one, "good".

        `original` is the case before shrinking. The report names it, so its paths are hidden too.
        """
        self.path, self.folder, self.targets = path, folder, targets
        stacks = [(target.probe.prefix, f"${role.upper()}") for role, target in targets.items()]
        placeholders = [(prefix, word) for prefix, word in stacks if prefix not in ("/usr", "/usr/local")]
        self._copy(case.bundled.files)
        left_behind = {path: Path(name).name for path, name in (original or case).bundled.paths.items()}
        placeholders += (left_behind | case.bundled.paths).items()
        self.scrub = Scrubber([*placeholders, (str(folder.root), "$LAB"), (str(folder.root.resolve()), "$LAB")])
        self._beside_script: list[str] = []
        if case.bundled.runs_user_code:
            self._write(
                ".gitignore", "".join(f"{line}\n" for line in ("/*", *(f"!/{name}" for name in PUBLIC_OF_SCRIPTS)))
            )

    def write_script(self, script: Repro) -> None:
        for name in {Path(name).parts[0] for name in self._beside_script}:
            shutil.rmtree(self.path / name)
        self._beside_script = list(script.files)
        for name, text in {"repro.py": script.text, **script.files}.items():
            self._write(name, text)

    def add_graphs(self, culprits: Sequence[Culprit]) -> None:
        graphs = [self.folder.root / culprit.graph for culprit in culprits if culprit.graph]
        self._copy({f"{SCRIPT_FOLDER}/{path.name}": path for path in graphs if path.exists()})

    def private_notes(self) -> list[str]:
        """Keeps the user's own tensors and code out of git, and returns a sentence on each that the bundle holds."""
        held = [name for name in PRIVATE_FOLDERS if (self.path / name).is_dir()]
        for name in held:
            keep_out_of_git(self.path / name)
        return [f"The bundle holds {_PRIVATE[name]} in {name}/. Look at that before you share it." for name in held]

    def write_log(self, log: str) -> None:
        (self.path / LOG_NAME).write_bytes(gzip.compress(self.scrub(log).encode()))

    def write_report(self, outcome: Outcome, subject: Subject) -> None:
        for role, target in self.targets.items():
            self._write_pins(role, target, outcome)
        for workaround in outcome.workarounds:
            for name, text in workaround.files.items():
                self._write(name, text)
        templates = Environment(
            loader=FileSystemLoader(self.folder.search_path("site")),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters.update(text=as_text, code=as_code, block=as_block, capitalized=wording.capitalized)
        public = Outcome.model_validate(self.scrub(outcome.model_dump(), spare=_ENUM_FIELDS))
        files = sorted(
            path.name + ("/" if path.is_dir() else "")
            for path in self.path.iterdir()
            if path.name not in ("issue.md", ".gitignore")
        )
        stacks = {role: self._environment(target) for role, target in self.targets.items()}
        seen = subject.seen
        texts = {
            "title": wording.title(outcome, subject),
            "expected": wording.expected(outcome, subject),
            "seen": "\n\n".join(
                filter(None, [subject.symptom, "" if seen.wrong else seen.public_log[-LOG_TAIL:].strip()])
            ),
            "kernels": seen.kernels if seen.machine.gpu else [],
        }
        page = templates.get_template("issue.md").render(
            outcome=public, wording=wording, stacks=stacks, files=files, **self.scrub(texts)
        )
        self._write("issue.md", page)

    def _copy(self, files: dict[str, Path]) -> None:
        """Copies files into the bundle, skipping any whose name would escape its top folder there."""
        for name, source in files.items():
            target = self.path / name
            is_inside = target.resolve().is_relative_to((self.path / Path(name).parts[0]).resolve())
            if is_inside and target.resolve() != source.resolve():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)

    def _environment(self, target: Target) -> dict[str, str]:
        probe = target.probe
        preloaded = {"cuDNN's libraries": "preloaded ahead of torch's own"} if target.stack.recipe.cudnn else {}
        return self.scrub({"stack": target.stack.name, **probe.versions, **preloaded, **public_variables(probe)})

    def _write_pins(self, role: str, target: Target, outcome: Outcome) -> None:
        if target.stack.pinned and not target.stack.source:
            for installer, text in locks.read_locks(target.stack).items():
                self._write(f"pins/{role}.{installer}.txt", self.scrub(text))
            return
        packages = public_packages(target.probe, [*(package.name for package in outcome.packages), *outcome.held_back])
        loaded = ", ".join(f"{name} {version}" for name, version in target.probe.versions.items())
        lines = [f"# {name} {version}" if ":" in name else f"{name}=={version}" for name, version in packages.items()]
        self._write(f"pins/{role}.txt", "\n".join([f"# As loaded: {loaded}", *lines, ""]))

    def _write(self, name: str, text: str) -> None:
        write_whole(self.path / name, text)
