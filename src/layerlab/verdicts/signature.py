"""When two failures are the same bug, and when one is worse than another."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from layerlab.cases.interface import Case, PlannedCase
from layerlab.cases.symptom import WrongValues
from layerlab.results.program import Program
from layerlab.results.records import Result
from layerlab.verdicts import tests
from layerlab.worker.protocol import FAILING

LATE_PHASES = ("check", "timing")
REWORDED_SHARE = 0.85  # of the words of each sentence stay when an error is only reworded
_CODE = re.compile(r"\b[A-Z]+_[A-Z_]+\b")
# What TensorRT's errors say of one particular network: its names, dumps of its layers, and the errors that followed.
_TENSORRT_DETAIL = re.compile(
    r"with name: \S*|'[^']*'|\{ForeignNode\[.*?\]\}|\(Unnamed Layer\* \d+\) \[.*?\]"
    r"|(?<!model:) In node \d+ with name.*"  # the parser lists every node that it refuses; the first tells the bug
    r"|(for operation:|shape inference of|ModelImporter\.cpp|\[checkMacros\.cpp| In \w+ at /).*"
)
_INCIDENTAL = re.compile(
    r"0x[0-9a-fA-F]+"  # an address
    r"|(?<![\w/])[\w.+@-]*/(?:[\w.+@-]+/)+"  # the folders of a source file, a library or a cache
    r"|\b(?=[a-z]*\d)[a-z\d]{20,}\b|\btmp\w{8}\b"  # a hash, or a temporary file's name
    r"|\btorch\.(?:cuda\.)?[A-Z]\w+Tensor\b|\b(?:CPU|CUDA)[A-Z]\w+Type\b"  # a tensor's class, which names its dtype
)


@dataclass(frozen=True)
class Signature:
    """The parts of a failure that stay the same across runs, across releases, and as its case shrinks."""

    status: str
    phase: str | None = None  # None: any
    words: tuple[str, ...] = ()  # the op and the tensor that is wrong, or the sentences of an error
    is_imprecise: bool = False  # NaN and gross errors count as one bug, since a bad read can give either

    def matches(self, other: "Signature") -> bool:
        """Whether both are the same bug. A later release may add a sentence to an error, and an op may be unknown."""
        same_phase = None in (self.phase, other.phase) or self.phase == other.phase
        same_words = all(a == b or not (a and b) for a, b in zip(self.words, other.words, strict=False))
        return (self.status, self.is_imprecise) == (other.status, other.is_imprecise) and same_phase and same_words

    def is_rewording_of(self, other: "Signature") -> bool:
        """Whether one case's errors on two releases differ by only a few words. Too loose for different cases."""
        is_error = self.status == other.status and self.status in ("error", "unsupported") and self.phase == other.phase
        return is_error and all(map(_is_reworded, self.words, other.words))


def _is_reworded(old: str, new: str) -> bool:
    """An error code must stay the same. So must a failed assertion, most of whose words are the same for every bug."""
    if old == new or "ASSERT" in old or _CODE.findall(old) != _CODE.findall(new):
        return old == new
    return SequenceMatcher(None, old.split(), new.split(), autojunk=False).ratio() >= REWORDED_SHARE


def signatures(case: Case, result: Result) -> list[Signature]:
    """A result's signatures: none for a pass, one per wrong tensor with the main one first, or else exactly one."""
    if not result.failed:
        return []
    if result.program:
        return [*_of_ending(result, result.program), *of_culprits(result)] or [Signature("wrong", "check")]
    if result.wrong:
        return [of_wrong_values(case, wrong) for wrong in result.wrong]
    if result.status == "crash":  # corrupt memory crashes wherever it is next used, and the signal varies
        return [Signature("crash", None if result.phase in LATE_PHASES else result.phase)]
    if result.status in ("timeout", "out_of_memory"):
        return [Signature(result.status, result.phase)]
    first_line = re.sub(r"^\w*(Error|Exception): (?=.*[A-Za-z]{2})", "", result.message.partition("\n")[0])
    first_line = _TENSORRT_DETAIL.sub("", first_line) if first_line.startswith("TensorRT") else first_line
    return [Signature(result.status, result.phase, tuple(map(gist, first_line.split(". "))))]


def _of_ending(result: Result, program: Program) -> list[Signature]:
    """The signature of how a script ended. An exception is identified by its line, type and first sentence."""
    if result.status in ("crash", "timeout", "out_of_memory"):
        return [Signature(result.status)]
    if program.only_tests_failed:
        return [Signature("error", None, (failed.test, failed.exception or "")) for failed in program.failed_tests]
    words = program.failed_at or "exit", program.exception or str(program.exit_status)
    first_sentence = gist(result.message.split(". ")[0])
    return [] if result.status == "wrong" else [Signature(result.status, None, (*words, first_sentence))]


def of_culprits(result: Result) -> list[Signature]:
    wrong = (culprit for culprit in result.culprits if culprit.status == "wrong")
    return [Signature("wrong", "check", (culprit.op,), culprit.severity == "imprecise") for culprit in wrong]


def of_wrong_values(case: Case, wrong: WrongValues) -> Signature:
    return Signature("wrong", "check", case.origin_of(wrong.layer, wrong.name), wrong.severity == "imprecise")


def of_runs(case: Case, runs: Iterable[Result]) -> list[Signature]:
    """The signatures of one bug, from its runs on one stack. It may crash in one and give wrong values in the next."""
    return list(dict.fromkeys(signatures(case, run)[0] for run in runs if run.failed))


def shows(case: Case, result: Result, wanted: Sequence[Signature]) -> bool:
    return any(seen.matches(expected) for seen in signatures(case, result) for expected in wanted)


def shows_on_another_release(case: Case, result: Result, wanted: Sequence[Signature]) -> bool:
    pairs = [(seen, expected) for seen in signatures(case, result) for expected in wanted]
    return any(seen.matches(expected) or seen.is_rewording_of(expected) for seen, expected in pairs)


def may_be_the_rerun(case: Case, result: Result) -> bool:
    """Whether a crash may have come from the check's float64 rerun of an operator, rather than from the case."""
    is_in_check = (result.status, result.phase) == ("crash", "check")
    has_all_rules = isinstance(case, PlannedCase) and case.has_all_rules
    return is_in_check and not has_all_rules and case.setting("dtype") != "float64"


def is_worse(case: Case, old: Sequence[Result], new: Sequence[Result]) -> bool:
    """Whether the new runs fail in a harmful way in which none of the old runs did."""
    old_reached_its_end = all(run.reached_its_end for run in old)
    if old_reached_its_end and not any(run.reached_its_end for run in new):
        return True
    if any(run.only_tests_failed for run in new):
        return bool(tests.changes(old, new).broke) or _has_new_culprit(old, new)
    if old_reached_its_end and any(run.status != "wrong" for run in new):  # as when another thread dies now
        return not all(shows(case, run, of_runs(case, old)) for run in new)
    before = [signature for run in old for signature in signatures(case, run)]
    for now in (signature for run in new for signature in signatures(case, run)):
        if now.is_imprecise:
            is_new = not any(earlier.status in ("wrong", "crash") for earlier in before)
        elif now.status == "wrong":
            is_new = not any(map(now.matches, before))
        else:  # an imprecise case at least ran, so any failure to run is worse
            is_new = all(earlier.is_imprecise for earlier in before) or (
                now.status == "crash" and all(earlier.status != "crash" for earlier in before)
            )
        if is_new:
            return True
    return False


def _has_new_culprit(old: Sequence[Result], new: Sequence[Result]) -> bool:
    before = [signature for run in old for signature in of_culprits(run)]
    now = (signature for run in new for signature in of_culprits(run))
    return all(run.reached_its_end for run in old) and any(not any(map(signature.matches, before)) for signature in now)


def rank(result: Result) -> float:
    """A sort key that puts the most harmful failure first. A script's own failure comes before a culprit alone."""
    if result.reached_its_end and result.severity in ("gross", "not_finite"):
        return FAILING.index("timeout") + 0.5
    return FAILING.index("unsupported") - 0.5 if result.severity == "imprecise" else FAILING.index(result.status)


def status_text(result: Result) -> str:
    """The status, with the severity of wrong values, as in "wrong (not finite)"."""
    return f"{result.status} ({result.severity})".replace("_", " ") if result.severity else result.status


def gist(message: str) -> str:
    """The words of an error, without its sizes and whatever else differs between builds and runs."""
    first_line = message.partition("\n")[0]
    return " ".join(re.findall(r"[A-Za-z_]{2,}", _INCIDENTAL.sub(" ", first_line)))
