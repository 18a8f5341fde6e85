import pytest

from layerlab.results.program import FailedTest, Program
from layerlab.results.records import Result, Timing
from layerlab.worker import outcome

READ_BY_THE_RUNNER = {"traceback", "output", "suspects", "profile", "memory_by_call", "points", "processes"}


@pytest.mark.parametrize(
    ("sent", "stored", "others"),
    [
        (outcome.Outcome, Result, READ_BY_THE_RUNNER),
        (outcome.TimingFields, Timing, set()),
        (outcome.ProgramFields, Program, set()),
        (outcome.FailedTestFields, FailedTest, set()),
    ],
)
def test_each_key_that_a_worker_sends_has_a_field_since_a_record_drops_any_other(sent, stored, others):
    assert sent.__annotations__.keys() - stored.model_fields.keys() == others
