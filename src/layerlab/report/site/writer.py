"""Renders templates into the site's folder."""

import re
import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateError

from layerlab.report.model import summary
from layerlab.report.site import cells, evidence, overview, stack_page
from layerlab.report.site.curves import curves
from layerlab.triage import wording
from layerlab.triage.matching import outcome_of
from layerlab.triage.outcome import Outcome, stored
from layerlab.util import units
from layerlab.util.errors import LabError
from layerlab.util.folder import PRIVATE_FOLDERS, PUBLIC_OF_SCRIPTS, Folder
from layerlab.util.masking import masked
from layerlab.verdicts.model import Finding

ASSETS = ("style.css", "site.js")
_OLD_OUTPUT = re.compile(r"(?m)^(\*\*Seen\*\* .*\n\n(`{3,})\n.*)\n\n(?:.*\n)*?\2\n")
_OLD_PROOF = re.compile(
    r"(?m)^(Run `python repro.py` in this folder\. .*? fails on \S+) \((?![\w.]+\)|exit status \d+\)).*"
)


class _Templates(Environment):
    """Makes `a.b` in a template a plain getattr, which is much faster. Templates must use `a[b]` for mappings."""

    getattr = staticmethod(getattr)  # type: ignore[assignment]


class Writer:
    def __init__(self, folder: Folder, root: Path, **variables: object) -> None:
        """Every template can read `variables`."""
        self.root = root
        self._outcomes: dict[str, list[Outcome]] = {}
        for outcome in stored(folder):
            self._outcomes.setdefault(outcome.case_id, []).append(outcome)
        self._templates = _Templates(
            loader=FileSystemLoader(folder.search_path("site")),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters.update(
            words=summary.words,
            detail=summary.detail,
            left_out=summary.left_out,
            left_out_of_suites=summary.left_out_of_suites,
            count=units.count,
            moment=units.moment,
            number="{:,}".format,
            files=_files,
            triage=self._triage,
            triaged_first=lambda events: sorted(events, key=lambda event: not self._triage([event.finding])),
            published=cache(self._published),
        )
        modules = {"cells": cells, "evidence": evidence, "stacks": stack_page, "wording": wording}
        self._templates.globals.update(modules, curves=curves, MAX_LISTED=overview.MAX_LISTED, **variables)

        for name in ASSETS:
            self.text(name, folder.find(f"site/{name}").read_text("utf-8"))

    def page(self, address: str, template: str, **context: object) -> Path:
        try:
            html = self._templates.get_template(template).render(root="../" * address.count("/"), **context)
        except (TemplateError, AttributeError) as error:
            remedy = "If this lab folder has its own site/, update its templates to match those that ship with layerlab"
            raise LabError(f"{error}. {remedy}", getattr(error, "filename", None) or f"site/{template}") from None
        return self.text(address, html)

    def text(self, address: str, text: str) -> Path:
        path = self.root / address
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, _encoding(address))
        return path

    def _triage(self, findings: Iterable[Finding]) -> Outcome | None:
        """The triage outcome of the first finding that has one."""
        found = (outcome_of(finding, self._outcomes.get(finding.case.id, ())) for finding in findings)
        return next(filter(None, found), None)

    def _published(self, bundle: str) -> str:
        """Copies a bundle into the site, without the user's own tensors and code, and returns its address there."""
        source, target = Path(bundle), self.root / "triage" / Path(bundle).name
        names = _public(source)
        shutil.copytree(
            source,
            target,
            ignore=lambda place, listed: set(listed) - set(names) if Path(place) == source else (),
            copy_function=_copy,
            dirs_exist_ok=True,
            ignore_dangling_symlinks=True,
        )
        return f"triage/{quote(source.name)}"


def _is_of_a_script(bundle: Path) -> bool:
    return "-script-" in bundle.name


def _runs_the_script(bundle: Path) -> bool:
    texts = (script.read_text("utf-8") for script in bundle.glob("repro.py"))
    return _is_of_a_script(bundle) and any(re.search(r"runpy|import subprocess", text) for text in texts)


def _public(bundle: Path) -> list[str]:
    """Lists what may be published. A repro.py that runs the user's script may have left private files."""
    names = [path.name for path in bundle.iterdir() if path.name not in (*PRIVATE_FOLDERS, ".gitignore")]
    return [name for name in names if name in PUBLIC_OF_SCRIPTS] if _runs_the_script(bundle) else names


def _encoding(name: str) -> str:
    """A static host names no charset for Markdown, so browsers take it for Latin-1 unless it has a byte order mark."""
    return "utf-8-sig" if name.endswith(".md") else "utf-8"


def _copy(source: str, target: str) -> None:
    """Copies a bundle's file. A script's loses its secrets and output, since earlier releases stored both."""
    if Path(source).name not in ("issue.md", "repro.py"):
        shutil.copy2(source, target)
        return
    text = Path(source).read_text("utf-8")
    if _runs_the_script(Path(source).parent):
        text = _OLD_PROOF.sub(r"\1.", _OLD_OUTPUT.sub(r"\1\n\2\n", text))
    Path(target).write_text(masked(text) if _is_of_a_script(Path(source).parent) else text, _encoding(target))


def _files(bundle: str) -> list[str]:
    """The names of a bundle's public top-level files, with issue.md and repro.py first."""
    names = [name for name in _public(Path(bundle)) if Path(bundle, name).is_file()]
    return sorted(names, key=lambda name: name not in ("issue.md", "repro.py"))
