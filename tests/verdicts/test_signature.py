import pytest
from invented import CASE, result

from layerlab.results.history import History
from layerlab.triage.matching import outcome_of
from layerlab.triage.outcome import Outcome, Version
from layerlab.verdicts.findings import compare, failure_text
from layerlab.verdicts.model import Side
from layerlab.verdicts.signature import Signature, shows, signatures

ASSERTION = 'RuntimeError: false INTERNAL ASSERT FAILED at "{}":76, please report a bug to PyTorch.'


def error(message):
    return result("error", phase="forward", message=message)


@pytest.mark.parametrize(
    ("text", "one", "other", "is_same"),
    [
        (ASSERTION, "/build/recipe_169/work/aten/Sorting.cpp", "../aten/src/ATen/Sorting.cpp", True),
        (ASSERTION, "/pytorch/aten/Sorting.cpp", "aten/src/Sorting.cpp", True),
        (ASSERTION, "/pytorch/aten/Sorting.cpp", "/pytorch/aten/Pool.cpp", False),
        (
            "ImportError: {}.so: undefined symbol",
            "/tmp/a/cx/cxq4zj2wmb7kd3pl5vtn6rh",
            "/tmp/b/cy/cyw7kk2dd5mmq3zzr6aab4f",
            True,
        ),
        ("OSError: cannot open {}", "/tmp/tmpab_cd3ef", "/tmp/tmpzz91xqwe", True),
        ("RuntimeError: [{} [2, 1]] has been modified", "torch.FloatTensor", "torch.cuda.DoubleTensor", True),
        ("RuntimeError: [{} [2, 1]] has been modified", "CPUBFloat16Type", "torch.HalfTensor", True),
        ("RuntimeError: bad {} size", "input/output", "weight/output", False),
    ],
)
def test_folders_hashes_and_tensor_classes_do_not_tell_errors_apart(text, one, other, is_same):
    assert shows(CASE, error(text.format(one)), signatures(CASE, error(text.format(other)))) == is_same


def test_a_stored_triage_whose_signature_has_folders_still_belongs_to_its_finding():
    failure = error("RuntimeError: failed at /pytorch/aten/Sorting.cpp")
    (finding,) = compare(CASE, Side("old", History(result())), Side("new", History(failure)))
    stored = Outcome(
        case=CASE.text,
        case_id=CASE.id,
        bad="new",
        symptom=failure_text(failure),
        signatures=[Signature("error", "forward", ("failed at pytorch aten Sorting cpp",))],
        versions=[Version(stack="new", state="bad", fingerprint=failure.fingerprint)],
    )
    assert outcome_of(finding, [stored]) is stored
    assert outcome_of(finding, [stored.model_copy(update={"symptom": "error in forward: no kernel"})]) is None
