"""Each entry of the suite `known-bugs` is a test of the checker, on the newest release here that has its bug."""

import functools
import json

import pytest
from support import CUDA_PYTHON, NEWEST, ROOT, needs_gpu

from layerlab.cases.suite import load_cases
from layerlab.util.folder import Folder

RELEASES = ("2.13.0", "2.6.0", "2.5.1", "2.3.1", "2.1.2", "2.0.0")  # those that other tests build too
CASES = [case for case in load_cases(["known-bugs"], Folder(ROOT)) if case.known]
ON_GPU = [case for case in CASES if case.setting("device") != "cpu" and case.setting("backend") == "torch"]


def failing_stack(case):
    bugs = [known for known in case.known if known.statuses != ("unsupported",)]
    return next(f"torch-cpu-{v}" for v in RELEASES if any(known.covers({"torch": v}) for known in bugs))


ON_CPU = {case: failing_stack(case) for case in CASES if case.setting("device") == "cpu"}


@pytest.fixture(scope="module")
def results_on(shared_lab):
    @functools.cache
    def run(stack):
        cases = ON_GPU if stack == CUDA_PYTHON else [case for case in ON_CPU if stack in (ON_CPU[case], NEWEST)]
        shared_lab.write("suite.yaml", json.dumps([case.text for case in cases]))
        return dict(zip(cases, shared_lab.run("suite.yaml", "-s", stack, "--values-only", code=None), strict=True))

    return run


def assert_fails_as_declared(case, result):
    declared = [known for known in case.known if known.covers(result["versions"])]
    if result["status"] == "pass" and not any(known.always for known in declared):
        assert result["compared"] != "none"
        pytest.skip("the bug does not show with this hardware and these versions")
    assert any(
        result["status"] in known.statuses
        and known.phase in (None, result["phase"])
        and (not known.severities or result["severity"] in known.severities)
        for known in declared
    ), (result["status"], result["message"], result["notes"])


@pytest.mark.parametrize("case", ON_CPU, ids=lambda case: case.name)
def test_a_bug_on_a_cpu_is_found(results_on, case):
    if not any(known.covers({"torch": RELEASES[0]}) for known in case.known):
        fixed = results_on(NEWEST)[case]
        assert (fixed["status"], fixed["compared"]) == ("pass", "all"), fixed["message"]
    assert_fails_as_declared(case, results_on(ON_CPU[case])[case])


def test_the_suite_exits_with_0_on_the_newest_release_since_each_failure_is_declared(results_on, shared_lab):
    results_on(NEWEST)  # these are stored, and are not run again
    results = {result["name"]: result for result in shared_lab.run("known-bugs", "-s", NEWEST, "--values-only")}
    declared = {
        case.name for case in ON_CPU if any(one.always and one.covers({"torch": RELEASES[0]}) for one in case.known)
    }
    assert len(declared) >= 6 and all(results[name]["known"] for name in declared)
    assert {"complex-sigmoid-overflows", "median-of-an-expanded-tensor"} <= declared
    assert results["batch-norm-in-channels-last"]["severity"] == "imprecise"
    assert [wrong["tensor"] for wrong in results["nearest-gradient-goes-elsewhere"]["wrong"]] == ["grad_input"]


@needs_gpu
@pytest.mark.parametrize("case", ON_GPU, ids=lambda case: case.name)
def test_a_bug_on_a_gpu_is_found(results_on, case):
    assert_fails_as_declared(case, results_on(CUDA_PYTHON)[case])
