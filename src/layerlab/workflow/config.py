"""Reads lab.yaml: which suites run on which series."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, field_validator

from layerlab.cases.interface import Case
from layerlab.cases.suite import load_cases
from layerlab.hunt import record
from layerlab.hunt.options import HuntOptions
from layerlab.hunt.record import Hunt
from layerlab.hunt.suite import distinct_bugs
from layerlab.lab.bench import Options
from layerlab.runner import gpus
from layerlab.stacks import hardware
from layerlab.stacks.catalog import Catalog
from layerlab.stacks.model import Stack, checked_name
from layerlab.triage.budget import HUNT_SECONDS
from layerlab.util import yamlfile
from layerlab.util.errors import LabError, suggest
from layerlab.util.folder import Folder
from layerlab.util.yamlnode import Node, names
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS, MAX_SECONDS, Device

TRIAGE_SECONDS = 300.0
CASES_PER_SHARD = 500  # a shard pays for importing torch once on each stack
MAX_SEEDS = 1000
CLUSTER_VARIABLE = "LAYERLAB_CLUSTER"  # set by the workflow when its jobs go to other hosts
SERIES_VARIABLE = "LAYERLAB_SERIES"  # names the series to run, whatever their `when` says

Names = Annotated[list[str], BeforeValidator(lambda value: names(value) if isinstance(value, str) else value)]


class _Hunt(BaseModel):
    budget: float = Field(HUNT_SECONDS, gt=0, le=MAX_SECONDS)
    seeds: int = Field(1, ge=1, le=MAX_SEEDS)
    ops: Names = []
    near: Names = []


class _Entry(BaseModel):
    suites: Names = []
    hunt: object = None  # read by _hunt, whose errors name the line
    stacks: Names = []
    when: Literal["always", "gpu", "older_gpu", "no_gpu", "asked"] = "always"
    device: Device | None = None
    timeout: float = Field(DEFAULT_TIMEOUT_SECONDS, gt=0, le=MAX_SECONDS)
    triage_budget: float = Field(TRIAGE_SECONDS, ge=0, le=MAX_SECONDS)
    shard_size: int = Field(CASES_PER_SHARD, ge=1)
    workers: int | None = Field(None, ge=1)
    in_place: bool = False

    @field_validator("when", "device", mode="before")
    @classmethod
    def _ignore_case(cls, value: object) -> object:
        return value.lower().replace("-", "_") if isinstance(value, str) else value

    @field_validator("device", mode="before")
    @classmethod
    def _take_gpu(cls, value: object) -> object:
        return "cuda" if str(value).lower() == "gpu" else value


@dataclass(frozen=True)
class Series:
    name: str
    stacks: list[Stack]
    cases: list[Case]
    options: Options
    when: str
    triage_budget: float = TRIAGE_SECONDS  # seconds in each run, shared by all new findings of the series
    shard_size: int = CASES_PER_SHARD
    beside: tuple["Series", ...] = field(default=(), compare=False, repr=False)  # every series in the same lab.yaml

    hunt: HuntOptions | None = None
    seeds: int = 0  # the hunt has a job for each seed below this
    hunts: tuple[Hunt, ...] = field(default=(), compare=False, repr=False)  # those that are stored
    hunted: tuple[Case, ...] = ()  # the cases that are here only because a hunt found them

    @property
    def runs_here(self) -> bool:
        if asked := _asked():
            return self.name.lower() in asked
        return self.when == "always" or self.when == choose(self.beside or [self])[0]


def choose(configured: Sequence[Series]) -> tuple[str, str | None]:
    """Returns the `when` value that applies to this machine, and a warning if its GPU cannot run the `gpu` series.

    If lab.yaml lists no usable fallback, the `gpu` series run anyway, so that they fail visibly.
    """
    if on_cluster() or _asked():
        return "gpu", None
    if not gpus.visible():
        return "no_gpu", None
    gpu, misfits = gpus.visible()[0], list[str]()
    for when in ("gpu", "older_gpu", "no_gpu"):
        listed = [series for series in configured if series.when == when]
        stacks = [stack for series in listed if series.options.device != "cpu" for stack in series.stacks]
        reason = next(filter(None, (hardware.misfit(stack, gpu.driver, gpu.capability) for stack in stacks)), None)
        if listed and not reason and (misfits or when != "no_gpu"):
            instead = f"Running {', '.join(series.name for series in listed)} instead"
            return when, ". ".join([*misfits, instead]) if misfits else None
        misfits += [reason] if reason else []
    return "gpu", None


def on_cluster() -> bool:
    """Whether jobs go to other hosts. A cluster is assumed to have GPUs, even if this host has none."""
    return CLUSTER_VARIABLE in os.environ


def read_config(folder: Folder) -> list[Series]:
    root = yamlfile.read(folder.config)
    if misplaced := root.keyed(folder.config.name).get("hunt"):
        raise LabError("'hunt:' goes under a series, beside its 'suites:'", misplaced.place)
    listed = root.fields(folder.config.name, {"series"}).get("series")
    if listed is None or not listed.value:
        raise LabError("nothing is listed under 'series:'", root.place)
    catalog, series, stored = Catalog(folder), [], record.stored(folder)
    for name, node in listed.mapping("series").items():
        entry = node.model(_Entry, f"the series '{name}'")
        hunt, seeds = _hunt(node.keyed(name).get("hunt"), name, folder)
        if not entry.suites and not hunt:
            raise LabError("suites: a series needs at least one, or else a hunt", node.place)
        try:
            stacks = catalog.resolve_all([_stack_name(word, name, catalog) for word in entry.stacks] or [name])
            cases = load_cases(entry.suites, folder)
        except LabError as error:
            raise LabError(str(error), node.place) from None
        hunts = tuple(hunt for hunt in stored if hunt.series == name)
        hunted = tuple(case for case in distinct_bugs(hunts) if case not in cases)
        series.append(
            Series(
                checked_name(name, node.place),
                stacks,
                [*cases, *hunted],
                Options(entry.device, entry.timeout, workers=entry.workers, in_place=entry.in_place),
                entry.when,
                entry.triage_budget,
                entry.shard_size,
                hunt=hunt,
                seeds=seeds,
                hunts=hunts,
                hunted=hunted,
            )
        )
    known = [configured.name.lower() for configured in series]
    for name in _asked():
        if name not in known:
            raise LabError(f"{folder.config.name} has no series '{name}'. {suggest(name, known)}", SERIES_VARIABLE)
    return [replace(configured, beside=tuple(series)) for configured in series]


def _hunt(node: Node | None, series: str, folder: Folder) -> tuple[HuntOptions | None, int]:
    """Reads `hunt:`, and returns it with its number of seeds. A single value is the budget, or true or false."""
    word = node.value.lower() if node and isinstance(node.value, str) else None
    if node is None or word in ("false", "no", "off"):
        return None, 0
    if word is not None:
        node = Node({} if word in ("", "true", "yes", "on") else {"budget": node}, node.place)
    entry = node.model(_Hunt, "hunt")
    try:
        near = load_cases(entry.near, folder)
    except LabError as error:
        raise LabError(str(error), node.place) from None
    return HuntOptions(entry.budget, ops=entry.ops, near=near, series=series), entry.seeds


def _stack_name(word: str, series: str, catalog: Catalog) -> str:
    """Expands a bare version to SERIES-VERSION, unless a stack or series already has that name."""
    if not re.fullmatch(r"\d[\d.]*", word):
        return word
    try:
        catalog.resolve(word)
    except LabError:
        return f"{series}-{word}"
    return word


def _asked() -> list[str]:
    return os.environ.get(SERIES_VARIABLE, "").lower().replace(",", " ").split()
