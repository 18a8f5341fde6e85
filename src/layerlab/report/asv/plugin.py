"""The asv plugin that adapts asv's commands to layerlab. asv.conf.json loads it.

asv gives a plugin no hook on a command or its configuration, so each command's entry point is wrapped.
"""

import json
from argparse import Namespace
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from asv.commands import preview
from asv.commands.asv_profiling import Profile
from asv.commands.check import Check
from asv.commands.compare import Compare
from asv.commands.continuous import Continuous
from asv.commands.find import Find
from asv.commands.publish import Publish
from asv.commands.run import Run
from asv.commands.show import Show
from asv.console import log
from asv.graph import Graph, GraphSet
from asv.machine import Machine, MachineCollection
from asv.plugins.regressions import Regressions
from asv.repo import NoSuchNameError
from asv.util import UserError
from asv_runner.console import color_print

from layerlab.report.asv import suite
from layerlab.report.asv.escaping import escape_index
from layerlab.report.asv.export import RUNS_BRANCH, Commit, commits, export, pages
from layerlab.report.asv.offline import REPORT, make_offline
from layerlab.report.asv.regressions import Changes, failing_at_end
from layerlab.report.asv.repo import SeriesRepo as SeriesRepo
from layerlab.report.model.views import View, views
from layerlab.report.staging import published_entries, staged
from layerlab.results.store import Store
from layerlab.util.errors import LabError, suggest
from layerlab.util.folder import Folder
from layerlab.util.garbage_collection import collect_seldom
from layerlab.workflow.config import read_config

Entry = Callable[..., Any]  # an asv command's entry point, which takes asv's configuration and the arguments

given_views: list[View] | None = None  # set if asv runs in a fork of a process that has made them


def setup() -> None:
    """asv calls this before each command."""
    collect_seldom()
    fitted = {Publish: _publish, preview.Preview: _preview, Show: _show, Compare: _compare, Run: _run, Check: _check}
    for command, replacement in (fitted | dict.fromkeys([Continuous, Find, Profile], _refuse)).items():
        command.run_from_conf_args = staticmethod(_wrapped(command.run_from_conf_args, replacement))


def _wrapped(entry: Entry, fitted: Callable[[Entry, Any, Namespace], Any]) -> Entry:
    def run(conf: Any, arguments: Namespace) -> Any:
        try:
            return fitted(entry, conf, arguments)
        except LabError as error:
            raise UserError(str(error)) from None
        except NoSuchNameError as error:
            raise _unknown(str(error)) from None

    return run


def _publish(entry: Entry, conf: Any, arguments: Namespace) -> None:
    found = _exported(conf)
    changes = Changes(found, list(SeriesRepo.commits.values()))
    published = Path(arguments.html_dir or conf.html_dir)
    if published.is_file() or (published_entries(published) and not (published / "asv.js").exists()):
        raise UserError(f"{published} is not a site that asv wrote, and publishing would erase it. Name another folder")
    if arguments.range and not SeriesRepo("", "").get_hashes_from_range(arguments.range):
        raise UserError(f"the range '{arguments.range}' holds no stack. Write it as OLD..NEW")

    def confirmed(conf: Any, repo: Any, benchmarks: Any, graphs: Any, revisions: dict[str, int]) -> None:
        asked = repo.get_hashes_from_range(arguments.range) if arguments.range else revisions
        places = {revisions[key] for key in asked}
        Regressions._save(conf, {"regressions": list(changes.regressions(places))})
        changes.write_feed(Path(conf.html_dir, "regressions.xml"), places, conf.project)
        labels = {key: commit.label for key, commit in SeriesRepo.commits.items()}
        told: dict[str, Any] = {"changes": changes.in_words(places), "pages": pages(found), "labels": labels}
        told["failing"] = failing_at_end(found)
        Path(conf.html_dir, "layerlab.json").write_text(json.dumps(told))

    Regressions.publish = staticmethod(confirmed)
    GraphSet.detect_steps = lambda *_, **__: None
    Graph.get_steps = lambda graph: changes.steps(graph)
    GraphSet.get_summary_graphs = lambda graphs, dots=None: map(_thumbnail, graphs._groups.values())
    _cache_graph_data()
    conf.show_commit_url = f"{REPORT}?commit="
    with staged(published) as site:
        entry(conf, Namespace(**vars(arguments) | {"html_dir": str(site)}))
        escape_index(site)
        make_offline(site, Folder())
    conf.html_dir = str(published)


def _cache_graph_data() -> None:
    """Adds caching, since asv recomputes a graph's path for every point and its data for every page."""
    get_graph = GraphSet.get_graph
    remembered = cache(lambda graphs, name, params: get_graph(graphs, name, dict(params)))
    GraphSet.get_graph = lambda graphs, name, params: remembered(graphs, name, tuple(params.items()))
    Graph.get_data = cache(Graph.get_data)


def _thumbnail(graphs: list[Graph]) -> Graph:
    """Picks the longest graph, preferring a series. asv itself would join all branches and machines in one line."""
    longest = max(graphs, key=lambda graph: (graph.params["branch"] != RUNS_BRANCH, len(graph.data_points)))
    summary = Graph(longest.benchmark_name, {"summary": ""})
    for place, value, _ in longest.get_data():
        summary.add_data_point(place, value)
    return summary


def _preview(entry: Entry, conf: Any, arguments: Namespace) -> None:
    """Also serves the layerlab report, at the address that asv's pages link to."""
    if not Path(arguments.html_dir or conf.html_dir, "index.json").exists():
        Publish.run_from_conf_args(conf, Namespace(html_dir=arguments.html_dir, range=None, no_pull=True))
    create, build = preview.create_httpd, Folder().build
    published = Path(arguments.html_dir or conf.html_dir).absolute()  # by name, since publishing replaces the folder

    def with_report(handler: Any, port: int) -> Any:
        class Both(handler):
            def __init__(self, *request: Any) -> None:
                super().__init__(*request, directory=published)

            def translate_path(self, path: str) -> str:
                _, first, rest = [*path.split("/", 2), "", ""][:3]
                self.directory = str(build / "site" if first == "site" else published)
                return super().translate_path(f"/{rest}" if first in ("site", "asv") else path)

        return create(Both, port=port)

    preview.create_httpd = with_report
    entry(conf, arguments)


def _show(entry: Entry, conf: Any, arguments: Namespace) -> None:
    _exported(conf)
    if arguments.commit or arguments.durations:
        arguments.commit = arguments.commit and _commit(arguments.commit).hash
        entry(conf, arguments)
        return
    # asv's own listing would show only hashes, without the stacks' names.
    listed: dict[str, list[Commit]] = {}
    for commit in SeriesRepo.commits.values():
        for machine in _machines(conf, commit):
            listed.setdefault(machine, []).append(commit)
    listed = {machine: commits for machine, commits in listed.items() if arguments.machine in (None, machine)}
    if not listed:
        raise UserError("No results found" + (f" for the machine {arguments.machine}" if arguments.machine else ""))
    color_print("Commits with results:")
    for machine, of_machine in listed.items():
        rows = (f"    {commit.hash[:8]} {commit.label}" for commit in of_machine)
        color_print("\n".join([f"\nMachine: {machine}", *rows]))


def _compare(entry: Entry, conf: Any, arguments: Namespace) -> None:
    _exported(conf)
    old, new = _commit(arguments.revision1), _commit(arguments.revision2)
    both = [machine for machine in _machines(conf, old) if machine in _machines(conf, new)]
    if not arguments.machine and len(both) != 1:
        choice = f"Choose one with --machine: {', '.join(both)}" if both else "`asv show` lists each machine's results"
        raise UserError(f"{len(both) or 'No'} machines have results of both {old.label} and {new.label}. {choice}")
    arguments.machine = arguments.machine or both[0]
    entry(conf, arguments)
    color_print("\nasv's marks use only the ratio, so they may be noise. The report has the confirmed findings.")


def _run(entry: Entry, conf: Any, arguments: Namespace) -> Any:
    scratch = _on_stack(conf, arguments)
    log.info("Only `layerlab run` and the workflow add to the history")
    if arguments.set_commit_hash:
        SeriesRepo.commits = {commit.hash: commit for commit in commits(_views(Folder()))}
        conf.branches = [_commit(arguments.set_commit_hash).label]
    described = Machine.get_defaults() | ({"machine": arguments.machine} if arguments.machine else {})
    MachineCollection.save(described["machine"], described, _path=str(scratch / "machine.json"))  # avoids a prompt
    arguments.machine = described["machine"]
    return entry(conf, arguments, _machine_file=str(scratch / "machine.json"))


def _check(entry: Entry, conf: Any, arguments: Namespace) -> Any:
    _on_stack(conf, arguments)
    return entry(conf, arguments)


def _refuse(entry: Entry, conf: Any, arguments: Namespace) -> None:
    raise UserError(
        "this asv command builds git commits, but layerlab compares stacks. Use `layerlab compare` or `layerlab triage`"
    )


def _on_stack(conf: Any, arguments: Namespace) -> Path:
    """Sets asv up to benchmark the stack that `-E` names, and returns the scratch folder.

    asv itself always runs in layerlab's environment, and each benchmark starts a worker in the stack.
    """
    folder = Folder()
    log.info(f"Using {suite.begin(folder, arguments.env_spec).name}")
    arguments.env_spec, scratch = ["existing:same"], suite.scratch(folder)
    conf.results_dir, conf.benchmark_dir = str(scratch / "results"), str(folder.find("benchmarks/__init__.py").parent)
    return scratch


def _views(folder: Folder) -> list[View]:
    return views(read_config(folder), Store(folder.results)) if given_views is None else given_views


def _exported(conf: Any) -> list[View]:
    found = _views(folder := Folder())
    SeriesRepo.commits = {commit.hash: commit for commit in export(found, folder.build / "asv-results")}
    conf.branches = list(dict.fromkeys(commit.series for commit in SeriesRepo.commits.values()))
    return found


def _commit(name: str) -> Commit:
    if commit := SeriesRepo.find(name):
        return commit
    raise _unknown(name)


def _unknown(name: str) -> Exception:
    return UserError(
        f"no stack or run is called '{name}'. {suggest(name, (c.label for c in SeriesRepo.commits.values()))}"
    )


def _machines(conf: Any, commit: Commit) -> list[str]:
    return sorted(path.parent.name for path in Path(conf.results_dir).glob(f"*/{commit.hash[:8]}-*.json"))
