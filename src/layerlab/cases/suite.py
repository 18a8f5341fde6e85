"""Reads suites: YAML files of cases, with matrices to expand."""

import contextlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from layerlab.cases.interface import Case, ProgramCase
from layerlab.cases.kinds import KINDS
from layerlab.cases.known import parsed_as, read_known
from layerlab.cases.layers.layer import layer_keys
from layerlab.cases.layers.operator import operator_name
from layerlab.cases.ops import OPS
from layerlab.cases.pasted.syntax import is_pasted
from layerlab.cases.text import build_case, find_op, is_script, refuse_command, split
from layerlab.cases.typed import Draft, Mistake, Typed, normal_key
from layerlab.cases.values import BOOLEAN, NUMBER
from layerlab.util import yamlfile
from layerlab.util.errors import LabError, suggest
from layerlab.util.folder import YAML_SUFFIXES, Folder
from layerlab.util.yamlnode import Node

DEFAULT_SUITE = "tour"  # used by a comparison that names no cases
MAX_CASES = 100_000
AFTER_DEATH = "whatever the program would have called after it died"
KNOWN_KEYS = ("known_failure", "known_failures", "known")
_TEXT_KEYS = ("case", "shapes", "path", "command", "args", "with", "measure", "deselect")


@dataclass
class Reading:
    """The distinct cases that were read, and every mistake that was found."""

    cases: dict[str, Case] = field(default_factory=dict)
    mistakes: list[str] = field(default_factory=list)
    suites: dict[str, list[Case]] = field(default_factory=dict)  # by argument, with each suite's own names and uses
    arguments: int = 0  # the number of distinct arguments read

    def checked(self) -> list[Case]:
        """Returns the cases. Raises LabError if there was any mistake."""
        if self.mistakes:
            raise LabError("\n".join(self.mistakes))
        return list(self.cases.values())

    def set_script_keys(self, pairs: Sequence[Typed], home: Path) -> None:
        """Sets keys on every script that was read."""
        if not self.mistakes and not any(isinstance(case, ProgramCase) for case in self.cases.values()):
            raise LabError(f"{pairs[0].place} is only for a script or a command, and none was named")

        def with_keys(case: Case) -> Case:
            return case.with_keys(pairs, home) if isinstance(case, ProgramCase) else case

        cases, self.cases = self.cases.values(), {}
        for case in cases:
            self.add(with_keys(case))
        self.suites = {name: list(map(with_keys, listed)) for name, listed in self.suites.items()}

    def add(self, case: Case) -> None:
        first = self.cases.setdefault(case.id, case)
        if first is not case:
            self.cases[case.id] = replace(
                first,
                name=first.name or case.name,
                uses=dict(Counter(first.uses) + Counter(case.uses)),
                left_out=tuple(dict.fromkeys(first.left_out + case.left_out)),
                suites=tuple(dict.fromkeys(first.suites + case.suites)),
                shares={
                    name: first.shares.get(name, 0) + case.shares.get(name, 0) for name in first.shares | case.shares
                },
                program_died=first.program_died or case.program_died,
                suspect=first.suspect or case.suspect,
                known=tuple(dict.fromkeys(first.known + case.known)),
            )


def read_cases(arguments: Iterable[str | Case], folder: Folder) -> Reading:
    """Reads each argument: a case, its text form, a suite file, or the name of a suite under benchmarks/."""
    reading, read = Reading(), set[Path]()
    for argument in dict.fromkeys(arguments):
        reading.arguments += 1
        if isinstance(argument, Case):
            reading.add(argument)
        elif path := _suite_path(argument, folder):
            _read_suite(path, of_suite := Reading())
            if path.resolve() in read:  # the same suite by another name: its shares must not count twice
                of_suite.cases = {key: replace(case, shares={}) for key, case in of_suite.cases.items()}
            read.add(path.resolve())
            reading.suites[argument] = list(of_suite.cases.values())
            reading.mistakes += of_suite.mistakes
            for case in of_suite.cases.values():
                reading.add(case)
        else:
            try:
                reading.add(build_case(split(argument, None), folder.path("")))
            except Mistake as mistake:
                reading.mistakes.append(str(mistake))
    return reading


def load_cases(arguments: Iterable[str], folder: Folder) -> list[Case]:
    """Like `read_cases`, but returns only the cases, and raises LabError if there was any mistake."""
    return read_cases(arguments, folder).checked()


def _suite_path(argument: str, folder: Folder) -> Path | None:
    is_yaml = argument.lower().endswith(YAML_SUFFIXES)
    if not is_yaml and " " in argument:
        refuse_command(argument, None)
    if is_script(argument) or (is_pasted(argument) and not is_yaml):
        return None
    if not is_yaml and ("=" in argument or argument.lower() in KINDS or argument.lower().startswith("aten.")):
        return None
    path = folder.path(argument)
    if not is_yaml and _is_executable(path):
        raise LabError(f"this is a program, not a suite. To run it, put it after --, as in `-- {argument}`", argument)
    if is_yaml or "/" in argument:
        return path
    suites = {name.lower(): file for name, file in folder.yaml_files("benchmarks").items()}
    if argument.lower() in suites:
        return suites[argument.lower()]
    if " " in argument:
        return None
    if path.is_file():
        return path
    refuse_command(argument, None)
    raise LabError(f"'{argument}' is neither a case, a file nor a suite's name. {suggest(argument, suites)}")


def _is_executable(path: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4).startswith((b"#!", b"\x7fELF"))
    return False


def _read_suite(path: Path, reading: Reading) -> None:
    root = yamlfile.read(path)
    keys = {"description", "left_out", "program_died", "cases"}
    top = {"cases": root} if isinstance(root.value, list) else root.fields("a suite", keys)
    lacks = top["left_out"].items("left_out") if "left_out" in top else []
    left_out = tuple(f"{path.stem}: {line.text('each line of left_out')}" for line in lacks)
    if "program_died" in top and parsed_as(BOOLEAN, "program_died", top["program_died"]):
        died, left_out = True, (*left_out, f"{path.stem}: {AFTER_DEATH}")
    else:  # a suite from an earlier release has only that line
        died = any(line.endswith(AFTER_DEATH) for line in left_out)
    entries = top["cases"].items("cases") if "cases" in top else []
    if not entries:
        raise LabError("the suite has no cases; list them under 'cases:'", root.place)
    total = 0
    for entry in entries:
        total += math.prod(len(values) for values in _matrix(entry).values())
        if total > MAX_CASES:
            raise LabError(f"the suite expands to more than the limit of {MAX_CASES:,} cases", entry.place)
    for entry in entries:
        try:
            for case in _expand(entry, path.parent):
                shares = {str(path): share for share in case.shares.values()}
                reading.add(replace(case, left_out=left_out, program_died=died, suites=(path.stem,), shares=shares))
        except LabError as mistake:
            reading.mistakes.append(str(mistake))


def _matrix(entry: Node) -> dict[str, list[Node]]:
    node = entry.mapping("a case").get("matrix") if isinstance(entry.value, dict) else None
    matrix = node.keyed("matrix") if node else {}
    for key, values in matrix.items():
        if isinstance(values.value, str) and _is_ambiguous_list(key, values.value):
            remedy = f"For one case per value, write [{values.value}]; for one value, put it in ( )"
            raise Mistake(f"'{key}: {values.value}' may be one value or several. {remedy}", values.place)
    return {key: values.items(key) for key, values in matrix.items()}


def _is_ambiguous_list(key: str, text: str) -> bool:
    """Whether unbracketed text under `matrix` could be one value or a list. Some keys' values always have commas."""
    is_written_so = key.endswith(("lengths", "strides")) or key in _TEXT_KEYS
    return not is_written_so and "(" not in text and bool(re.search(r"\w\s*[,;]\s*[\w-]|\d\s+\d", text))


def _expand(entry: Node, home: Path) -> Iterator[Case]:
    keys = {"case": entry} if isinstance(entry.value, str) else entry.keyed("a case")
    name = keys.pop("name").text("name") if "name" in keys else None
    suspect = keys.pop("suspect").text("suspect") if "suspect" in keys else None
    uses = _uses(keys.pop("uses")) if "uses" in keys else {}
    share = _share(keys.pop("time_share")) if "time_share" in keys else None
    known = tuple(failure for key in list(keys) if key in KNOWN_KEYS for failure in read_known(keys.pop(key)))
    matrix = _matrix(entry)
    for key, values in matrix.items():
        if not values:
            raise Mistake(f"the matrix has no values for '{key}'", keys["matrix"].place)
    keys.pop("matrix", None)
    for chosen in itertools.product(*matrix.values()):
        case = build_case(_drafts(keys | dict(zip(matrix, chosen, strict=True)), entry.place), home)
        shares = {} if share is None else {"": share / math.prod(map(len, matrix.values()))}
        yield replace(case, name=name, uses=uses, known=known, suspect=suspect, shares=shares)


def _drafts(keys: dict[str, Node], place: str) -> list[Draft]:
    """Returns the layers that `case` or `op` names. The entry's other keys add to or override theirs."""
    if "command" in keys and "case" not in keys:
        keys = {"op": Node("script", place)} | keys
    if ("case" in keys) == ("op" in keys):
        raise Mistake("a case needs either 'op', or 'case' with its text form, or 'command'", place)
    if "case" in keys:
        drafts = split(keys["case"].text("case"), keys["case"].place)
    else:
        drafts = [Draft(find_op(keys["op"].text("op"), keys["op"].place), (), place)]
    for key, node in keys.items():
        if key in ("case", "op"):
            continue
        for pair in _pairs(key, node):
            index = _owner(drafts, pair.key)
            kept = [other for other in drafts[index].pairs if normal_key(other.key) != pair.key]
            drafts[index] = replace(drafts[index], pairs=(*kept, pair))
    return drafts


def _pairs(key: str, node: Node) -> list[Typed]:
    """Turns a YAML value into keys. A list is a shape; a mapping holds tensor attributes, or a model's input shapes."""
    if isinstance(node.value, dict) and key == "shapes":
        named = (f"{quote(name)}:{pair.value}" for name, shape in node.value.items() for pair in _pairs(name, shape))
        return [Typed(key, ",".join(named), node.place)]
    if isinstance(node.value, dict):
        return [pair for name, value in node.mapping(key).items() for pair in _pairs(f"{key}.{name}", value)]
    items = [_nested(key, item) for item in node.items(key)]
    listed = tuple(items) if isinstance(node.value, list) else None
    return [Typed(key, "[]" if node.value == [] else ",".join(items), node.place, listed)]


def _nested(key: str, item: Node) -> str:
    """An item of a list. A list in a list is the shape of one of an operator's tensors."""
    sizes = item.value if isinstance(item.value, list) else [item]
    return "x".join(size.text(f"each value of {key}") for size in sizes) if sizes else "()"


def _owner(drafts: list[Draft], key: str) -> int:
    """Returns the index of the first layer that sets the key, or else of the first that accepts it."""
    given = [i for i, draft in enumerate(drafts) if any(normal_key(p.key) == key for p in draft.pairs)]
    taking = [i for i, draft in enumerate(drafts) if draft.op.name in OPS and key in layer_keys(draft.op.name)]
    taking += [i for i, draft in enumerate(drafts) if operator_name(draft.op.name)]
    return (given or taking or [0])[0]


def _share(node: Node) -> float:
    share: float = parsed_as(NUMBER, "time_share", node)
    if not 0 <= share <= 1:
        raise Mistake("time_share must be from 0 to 1", node.place)
    return share


def _uses(node: Node) -> dict[str, int]:
    if not isinstance(node.value, dict) or not all(n.text("uses").isdecimal() for n in node.value.values()):
        raise Mistake("uses must map each module's name to its number of calls", node.place)
    return {module: int(calls.text("uses")) for module, calls in node.value.items()}
