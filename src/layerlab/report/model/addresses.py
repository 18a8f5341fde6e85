"""Where each page is, from the root of the site. People paste these into bug reports, so they must not change."""

from dataclasses import dataclass
from urllib.parse import urlencode

from layerlab.cases.interface import Case
from layerlab.report.model.runs import Run
from layerlab.report.model.views import View
from layerlab.util.digest import digest
from layerlab.verdicts.model import Finding

KNOWN_BUGS = "known-bugs.html"


@dataclass(frozen=True)
class Addresses:
    home: str
    slugs: dict[str, str]  # by stack

    @classmethod
    def of(cls, view: View) -> "Addresses":
        home = f"{view.series.name}-{view.machine.id[:6] if view.machine else 'none'}"
        return cls(home, {stack.name: stack.slug for stack in view.series.stacks})

    @property
    def series(self) -> str:
        return f"{self.home}/index.html"

    @property
    def markdown(self) -> str:
        return f"{self.home}/findings.md"

    def matrix(self, **filters: str) -> str:
        return f"{self.home}/matrix.html" + (f"?{urlencode(filters)}" if filters else "")

    def case(self, case: Case) -> str:
        """The page of the case's latest results."""
        return f"{self.home}/cases/{case.id}.html"

    def stack(self, name: str) -> str:
        return f"{self.home}/stacks/{self.slugs[name]}.html"

    @property
    def over_time(self) -> str:
        return f"{self.home}/over-time.html"

    def run(self, run: Run, name: str | None = None) -> str:
        """`name` is one of the run's other names."""
        return f"{self.home}/runs/{self.slugs[run.stack]}-{digest([name or run.name, run.probe.fingerprint])[:10]}.html"

    def finding(self, finding: Finding, suffix: str = "html") -> str:
        """A permanent address: it is a digest of the two screenings, so later runs and new versions keep it valid."""
        screens = [side.history.screen for side in (finding.old, finding.new) if side.history]
        name = digest([finding.case.id, [(screen.fingerprint, screen.run) for screen in screens]])
        return f"{self.home}/findings/{name}.{suffix}"
