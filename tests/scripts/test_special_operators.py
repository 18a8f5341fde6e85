"""Operators that need a reference of their own, and memory that was never written: healthy, and with faults."""

from support import CUDA_PYTHON, ROOT

PROGRAM = ROOT / "tests/programs/special_operators.py"
UNWRITTEN = ROOT / "tests/programs/unwritten.py"


def ops_of(result):
    return {culprit["op"].rpartition(".")[2] for culprit in result["culprits"]}


def faults(**spoils):
    return "; ".join(f"result('aten::{name}', {spoil})" for name, spoil in spoils.items())


def test_healthy_calls_are_checked_and_pass(lab, python):
    (result,) = lab.run(PROGRAM, "-s", python, "--", "scaled", "grouped", "integers", "fused", "made")
    assert result["culprits"] == [] and result["coverage"] > 0.97, result["notes"]


def test_a_fault_in_each_kind_of_call_is_found_and_becomes_a_case(lab, planting, python):
    int4 = "_weight_int4pack_mm" if python == CUDA_PYTHON else "_weight_int4pack_mm_for_cpu"
    spoils = {
        "_scaled_mm": "lambda y, *_: (y.float() * 1.25).to(y.dtype) if y.element_size() == 1 else y",
        "_grouped_mm": "lambda y, a, b, *_: y.roll(1, 0) if a.dim() == b.dim() == 2 else y",  # only in a gradient
        "_int_mm": "lambda y, *_: y | 1",
        "_weight_int8pack_mm": "lambda y, *_: y * 1.1",
        int4: "lambda y, x, weights, group, *_: y * 1.1 if group == 64 else y",
        "arange.start_out": "lambda y, *_: y.add_(y > 900_000) if len(y) == 10**6 else y",
    }
    stack = planting("bad", faults(**spoils), python)
    (result,) = lab.run(PROGRAM, "-s", stack, "--", "scaled", "grouped", "integers", "made", code=1)
    assert ops_of(result) == {name.partition(".")[0] for name in spoils}
    assert all(culprit["reproduces"] for culprit in result["culprits"]), result["culprits"]


def test_memory_that_was_never_written_is_named_where_it_was_allocated_only_if_it_reaches_a_result(lab, python):
    (result,) = lab.run(UNWRITTEN, "-s", python, "--", "faults", code=1)
    lines = [number for number, line in enumerate(UNWRITTEN.read_text().splitlines(), 1) if "# fault" in line]
    assert [int(culprit["where"].rpartition(":")[2]) for culprit in result["culprits"]] == lines
    assert all("is never written" in culprit["message"] for culprit in result["culprits"])
