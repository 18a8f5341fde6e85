"""Triage of faults that are planted in real torch."""

import getpass
import json
import signal
from pathlib import Path

import pytest
from support import NEWEST, linear, wait_for

from layerlab.cases.text import parse_case
from layerlab.lab.bench import Bench, Options
from layerlab.stacks.catalog import Catalog
from layerlab.triage.outcome import stored
from layerlab.triage.programs import triage
from layerlab.triage.stages import TriageOptions

CONV = "conv2d input=4x6x20x20 out_channels=8 kernel_size=3 padding=1"
# One pair of stacks serves most tests, since importing torch takes longer than a triage. Each fault has its own op.
RULES = [
    "conv2d off_by_one x.shape[2] >= 13 and x.shape[0] >= 3 and x.is_contiguous()",
    "conv1d segfault x.shape[1] % 2 == 1 and x.shape[1] > 1 and x.dtype == torch.float64",
    "layer_norm wrong_gradient x.shape[-1] >= 7",
    "conv_transpose1d error x.shape[0] >= 5 and torch.backends.mkldnn.enabled",
    "conv_transpose2d error True",
    "max_pool1d error x.shape[-1] > 65535",
    "avg_pool1d unsupported x.shape[0] > 10",
    "avg_pool2d out_of_memory x.shape[0] > 10",
    "max_pool2d ecc True",
    "max_pool3d error x.shape[0] >= 4 and call == 0 and every_other_time()",
    "avg_pool3d error x.shape[0] >= 4 and call == 0",
    "conv3d slow x.shape[0] >= 6",
    "group_norm hungry x.shape[0] >= 3",
    "rms_norm segfault len(x) >= 3 and call == 0 and every_other_time()",
    "rms_norm off_by_one len(x) >= 3",
    "interpolate hang x.shape[0] >= 2",
    "grid_sample tells_paths True",
]


@pytest.fixture(scope="module")
def triaged(shared_lab):
    shared_lab.planted("old", rules=["conv_transpose2d error not torch.backends.mkldnn.enabled"])
    shared_lab.planted("new", rules=RULES)
    with pytest.MonkeyPatch.context() as patch, Bench(shared_lab.folder) as bench:
        patch.chdir(shared_lab.root)
        patch.setenv("LAYERLAB_TEST_LAB", str(shared_lab.root))

        def run(text, *names, timeout=120, **wishes):
            bench.options = Options(timeout=timeout)
            stacks = Catalog(shared_lab.folder).resolve_all(names or ["old", "new"])
            outcome = triage(bench, parse_case(text), stacks, TriageOptions(**wishes))
            assert not outcome.left and all(proof.as_expected for proof in outcome.proofs), outcome
            return outcome

        yield run


def changes(outcome):
    return [workaround.change for workaround in outcome.workarounds]


def test_wrong_values_shrink_to_their_minimum_and_only_real_cures_are_listed(triaged):
    outcome = triaged(f"{CONV} pass=backward | relu | batch_norm")
    assert outcome.minimal == "conv2d input=3x1x13x1 out_channels=1 kernel_size=1"
    assert outcome.not_needed == ["relu", "batch_norm", "padding=1", "pass=backward"]
    assert changes(outcome)[:3] == ["old", "layout=channels_last", "split dimension 0 of layer 1 into parts of 2"]
    assert {"dtype=float64", "onednn=false"} <= set(outcome.did_not_help)
    assert [proof.exit_status for proof in outcome.proofs] == [1, 0]


def test_a_crash_on_odd_channels_is_cast_away(triaged):
    outcome = triaged("conv1d input=4x27x30 out_channels=8 kernel_size=3 dtype=float64", "new")
    assert outcome.minimal == "conv1d input=1x3x1 out_channels=1 kernel_size=1 dtype=float64"
    assert "dtype=float16" in changes(outcome) and outcome.good is None
    assert [proof.exit_status for proof in outcome.proofs] == [-signal.SIGSEGV]


def test_a_wrong_gradient_is_traced_to_its_layer(triaged):
    outcome = triaged("linear input=4x8 out_features=40 | layer_norm | relu pass=backward")
    assert outcome.minimal == "layer_norm input=1x7 pass=backward"
    assert "grad_input" in outcome.proofs[0].output


def test_working_without_a_library_does_not_convict_it(triaged):
    outcome = triaged("conv_transpose1d input=8x4x10 out_channels=4 kernel_size=3", "new")
    assert "onednn=false" in changes(outcome)
    assert (outcome.blame, outcome.library, outcome.suspects) == ("library", None, ["torch", "onednn"])


def test_a_backend_that_fails_on_both_stacks_blames_the_dispatch(triaged):
    outcome = triaged("conv_transpose2d input=1x2x3x3 out_channels=2 kernel_size=1")
    assert outcome.blame == "dispatch" and "onednn=false" in outcome.evidence


@pytest.mark.parametrize(
    ("text", "blame", "neighbour"),
    [
        ("max_pool1d input=2x2x70000 kernel_size=2", "limit", "max_pool1d input=1x1x65535 kernel_size=1"),
        ("avg_pool1d input=16x2x4 kernel_size=2", "limit", "avg_pool1d input=10x1x1 kernel_size=1"),
        ("avg_pool2d input=16x2x4x4 kernel_size=2", "memory", "avg_pool2d input=10x1x1x1 kernel_size=1"),
        ("max_pool2d input=1x2x4x4 kernel_size=2", "hardware", None),
        ("relu input=1000000x1000000", "memory", None),
        (linear(5), "not_reproduced", None),
    ],
)
def test_blame_on_one_stack(triaged, text, blame, neighbour):
    outcome = triaged(text, "new")
    assert (outcome.blame, outcome.neighbour) == (blame, neighbour)


def test_a_flaky_failure_gets_a_rate(triaged):
    outcome = triaged("max_pool3d input=6x1x2x2x2 kernel_size=2")
    assert 0 < outcome.failure_rate.failures < outcome.failure_rate.runs >= 20
    assert outcome.good == "old" and 0 < outcome.minimal_rate.failures < outcome.minimal_rate.runs


def test_a_bug_that_now_crashes_and_now_gives_garbage_is_one_bug(triaged):
    outcome = triaged("rms_norm input=16x8")
    assert (outcome.minimal, outcome.failure_rate) == ("rms_norm input=3x1", None)
    assert "wrong" in outcome.versions[1].detail and "crash" in outcome.versions[1].detail


def test_a_failure_of_the_first_call_alone_still_shrinks_to_its_minimum(triaged):
    assert triaged("avg_pool3d input=9x2x2x2x2 kernel_size=2").minimal == "avg_pool3d input=4x1x1x1x1 kernel_size=1"


def test_a_slowdown_is_shrunk_and_split_away(triaged):
    outcome = triaged("conv3d input=8x1x1x1x2 out_channels=1 kernel_size=1")
    assert (outcome.metric, outcome.bad) == ("device_time", "new")
    assert outcome.minimal == "conv3d input=6x1x1x1x1 out_channels=1 kernel_size=1"
    assert changes(outcome) == ["old", "split dimension 0 into parts of 4"]


def test_memory_growth_that_a_later_stack_mended(triaged):
    outcome = triaged("group_norm input=4x2x2 num_groups=1", "new", "old", metric="memory")
    assert [(one.first_bad, one.fixed_in) for one in outcome.ranges] == [("new", "old")]
    assert outcome.minimal == "group_norm input=3x1x1 num_groups=1"


def test_a_hang(triaged):
    outcome = triaged("interpolate input=2x1x1 size=1", "new", timeout=1)
    assert outcome.symptom.startswith("timeout in forward") and "split dimension 0 into parts of 1" in changes(outcome)


def test_the_bundle_names_no_user_or_path(triaged, shared_lab):
    outcome = triaged("grid_sample input=1x1x2x2 grid=1x1x1x2")
    private = (getpass.getuser(), str(Path.home()), str(shared_lab.root), str(Path(__file__).parents[2]))
    assert all(word in outcome.symptom for word in private[:3])
    texts = {path.name: path.read_text() for path in Path(outcome.bundle).rglob("*") if path.is_file()}
    assert "USER cannot read ~/data or $LAB/x" in texts["issue.md"] and "tells_paths True" not in texts["issue.md"]
    assert [(name, word) for name, text in texts.items() for word in private if word in text] == []


def test_a_stack_that_fails_a_trivial_case_or_cannot_start_is_a_bad_install(lab):
    outcome = lab.triage(CONV, lab.planted("broken", rules=["conv2d error True"]))
    assert outcome["blame"] == "install" and outcome["minimal"] is None
    assert "<b>" not in (Path(outcome["bundle"]) / "issue.md").read_text().partition("**Blame:**")[2]
    outcome = lab.triage(CONV, "python3")
    assert outcome["blame"] == "install" and "No module named 'torch'" in outcome["evidence"]


def test_stacks_that_cannot_be_used_are_passed_over_and_every_version_finds_a_second_range(lab):
    lab.write("envs/unlocked.yaml", "pip: [torch]")
    lab.write("envs/gone.yaml", "python: /nowhere/python")
    first, second = lab.planted("a", "error=5"), lab.planted("b", "error=5", "error=99")
    stacks = [first, "unlocked", NEWEST, "gone", second]
    outcome = lab.triage(linear(5), *stacks, more=["--every-version"])
    assert [one["state"] for one in outcome["versions"]] == ["bad", "passed_over", "good", "passed_over", "bad"]
    assert "has no lock" in outcome["versions"][1]["detail"]
    assert [(one["first_bad"], one["fixed_in"]) for one in outcome["ranges"]] == [("a", NEWEST), ("b", None)]


def test_interrupted_it_gives_what_it_has_and_the_next_goes_on_from_there(lab):
    rules = ["linear error len(x) == 9", "linear hang len(x) < 9 and x.shape[1] == 1 and not Path('go').exists()"]
    stack = lab.planted("faulty", rules=rules)
    case = "linear input=9x8 out_features=5 dtype=float64"
    process = lab.start("triage", "--json", case, "-s", stack)
    wait_for((lab.root / "hanging").exists)
    process.send_signal(signal.SIGINT)
    outcome = json.loads(process.communicate()[0])
    assert process.returncode == 130 and outcome["blame"] == "library" and outcome["proofs"] == []
    assert outcome["minimal"] != case and outcome["left"][0] == "shrinking: interrupted"
    assert "repro.py has not been run" in (Path(outcome["bundle"]) / "issue.md").read_text()
    wait_for(lambda: not lab.processes())

    lab.write("go", "")
    done = lab("triage", case, "-s", stack, code=1)
    assert done.stderr.partition("Smaller: ")[2].startswith(outcome["minimal"] + "\n")
    assert "Minimal      linear input=9x1 out_features=1\n" in done.stdout and len(stored(lab.folder)) == 2


def test_out_of_budget_it_says_what_is_left_and_claims_nothing(lab):
    outcome = lab.triage(linear(5), NEWEST, more=["--budget", "0.000001"], code=3)
    assert (outcome["blame"], outcome["left"]) == ("unknown", ["looking for the bug: out of time"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tour", "-s", NEWEST], "tour: the suite holds 21 cases"),
        ([linear(5)], "Name a stack"),
        ([linear(5), "-s", "torch-cpu", "--try-cudnn"], "takes one stack, not 17"),
        ([linear(5), "-s", NEWEST, "--try-cudnn"], "this one has no cuDNN"),
        ([linear(5), "-s", NEWEST, "--budget", "nan"], "must be above 0"),
    ],
)
def test_bad_usage_names_its_cause(lab, arguments, cause):
    assert cause in lab("triage", *arguments, code=2).stderr
