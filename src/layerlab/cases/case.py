"""A case, in the one form that gives it its text and its id."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from layerlab.cases.backends import all_settings
from layerlab.cases.job import InvalidCase, make_job
from layerlab.cases.known import KnownFailure
from layerlab.cases.layer import Layer, layer_keys, write
from layerlab.cases.settings import SETTINGS
from layerlab.digest import digest
from layerlab.worker.protocol import Job

AFTER_DEATH = "whatever the program would have called after it died"  # a line of a suite's `left_out`


@dataclass(frozen=True)
class Problem:
    """The rule that an invalid case breaks."""

    message: str
    key: str
    place: str | None


@dataclass(frozen=True, eq=False)
class Case:
    layers: tuple[Layer, ...]
    settings: dict[str, Any]  # those that differ from the defaults
    problem: Problem | None = None
    name: str | None = None
    uses: dict[str, int] = field(default_factory=dict)  # calls by module
    known: tuple[KnownFailure, ...] = ()
    ignored: Problem | None = None  # the rule that it breaks, if it is to be run anyway
    left_out: tuple[str, ...] = ()  # what its suite says that it lacks of its model
    suspect: str | None = None  # why it may be what a program died of

    @cached_property
    def text(self) -> str:
        """The text form, which parses back to this case."""
        *earlier, last = [layer.written() for layer in self.layers]
        attributes = {key: value for key, value in last.items() if "." in key}
        last = {key: value for key, value in last.items() if "." not in key}
        written = [*earlier, last | write(self.settings, SETTINGS) | attributes]
        return " | ".join(
            " ".join([layer.op.name, *(f"{key}={value}" for key, value in keys.items())])
            for layer, keys in zip(self.layers, written, strict=True)
        )

    @cached_property
    def id(self) -> str:
        parts = [[[layer.op.name, layer.identity()] for layer in self.layers], write(self.settings, SETTINGS)]
        return digest([*parts, "anyway"] if self.ignored else parts)

    @cached_property
    def job(self) -> Job:
        """Only a case without a problem has one."""
        return make_job(self.layers, self.settings, anyway=self.ignored is not None)

    @property
    def program_died(self) -> bool:
        """Whether its suite was recorded from a program that died."""
        return any(line.endswith(AFTER_DEATH) for line in self.left_out)

    def setting(self, name: str) -> Any:
        return self._settings[name]

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return all_settings(self.layers, self.settings)

    def problem_on(self, device: str) -> Problem | None:
        """The rule that a valid case breaks on one kind of device."""
        if device == "cuda" and self.setting("device") == "any" and not self.ignored:
            try:
                make_job(self.layers, self.settings | {"device": device})
            except InvalidCase as error:
                return Problem(str(error), error.key, None)
        return None

    def anyway(self) -> "Case":
        """The case that calls the library in spite of the problem. It has an id, and so results, of its own."""
        if not self.problem:
            return self
        try:
            make_job(self.layers, self.settings, anyway=True)
        except InvalidCase as error:
            message = f"{error}. No call can be made from this, even with --anyway"
            return replace(self, problem=replace(self.problem, message=message))
        return replace(self, problem=None, ignored=self.problem)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)


def telling_settings(layers: Sequence[Layer], given: dict[str, Any]) -> dict[str, Any]:
    """Those that differ from the defaults, and do not follow from the rest."""
    settings = {key: value for key, value in given.items() if value != SETTINGS[key].default}
    whole = all_settings(layers, settings)
    for key in list(settings):
        if all_settings(layers, rest := {k: v for k, v in settings.items() if k != key}) == whole:
            settings = rest
    return settings


def without_defaults(layer: Layer) -> Layer:
    keys = layer_keys(layer.op.name)
    return Layer(layer.op, {key: value for key, value in layer.given.items() if value != keys[key].default})


def shortest_form(layers: Sequence[Layer], settings: dict[str, Any]) -> tuple[Layer, ...]:
    """Drops whatever says nothing, so that one case has one id. Raises InvalidCase."""
    job = repr(make_job(layers, settings))  # compared as text, in which nan equals nan
    short = [without_defaults(_collapsed(layer)) for layer in layers]
    for index, layer in enumerate(short):
        keys = layer_keys(layer.op.name)
        for key in [key for key in keys if key in layer.given]:
            if keys[key].implied or (index > 0 and key == layer.op.input):
                trial = short.copy()
                trial[index] = Layer(layer.op, {k: v for k, v in short[index].given.items() if k != key})
                if _job_text(trial, settings) == job:
                    short = trial
    return tuple(short)


def _collapsed(layer: Layer) -> Layer:
    given = dict(layer.given)
    for key, param in layer.op.params.items():
        if param.per_dimension and isinstance(given.get(key), tuple) and len(set(given[key])) == 1:
            given[key] = given[key][:1]
    return Layer(layer.op, given)


def _job_text(layers: Sequence[Layer], settings: dict[str, Any]) -> str | None:
    try:
        return repr(make_job(layers, settings))
    except InvalidCase:
        return None
