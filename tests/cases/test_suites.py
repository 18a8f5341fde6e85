import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import ROOT

from layerlab.cases.suite import load_cases, read_cases
from layerlab.util.errors import LabError

CLEAN = """\
cases:
  - sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16 key.mean=-4
  - name: resnet
    op: conv2d
    input: [32, 128, 28, 28]
    out_channels: 128
    kernel_size: 3
    matrix: {dtype: [float32, float16], layout: [contiguous, channels_last]}
"""


def texts(standin, content):
    return [case.text for case in load_cases([str(standin.write("suite.yaml", content))], standin.folder)]


def test_a_matrix_expands_in_order(standin):
    conv = "conv2d input=32x128x28x28 out_channels=128 kernel_size=3"
    assert texts(standin, CLEAN)[1:] == [
        conv,
        f"{conv} layout=channels_last",
        f"{conv} dtype=float16",
        f"{conv} dtype=float16 layout=channels_last",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.upper(),
        CLEAN.replace("[32, 128, 28, 28]", "(32,128,28,28)").replace("float16", "half"),
        CLEAN.replace("float16", "FP16").replace("channels_last", "NHWC").replace("out_channels", "out-channels"),
        CLEAN.replace("    input: [32, 128, 28, 28]\n", "").replace("matrix: {", "matrix: {input: (32, 128, 28, 28), "),
        CLEAN.replace("    input: [32, 128, 28, 28]\n", "").replace("matrix: {", "matrix: {input: [(32,128,28,28)], "),
        "---\n" + CLEAN.replace("\n", "  \n\n") + "  -\n",
        CLEAN.removeprefix("cases:\n"),
    ],
)
def test_a_suite_as_people_save_it_gives_the_same_cases(standin, saved):
    assert texts(standin, saved) == texts(standin, CLEAN)


def test_keys_lie_over_a_text_form_and_reach_the_layer_that_takes_them(standin):
    suite = """
    - &base
      case: linear input=2x3x4 out_features=5 | batch_norm
      weight: {std: 2}
      matrix: {out_features: [6], momentum: [0.5]}
    - {<<: *base, matrix: {input: [[2, 3], 2x4]}}
    """
    assert texts(standin, suite) == [
        "linear input=2x3x4 out_features=6 weight.std=2 | batch_norm momentum=0.5",
        "linear input=2x3 out_features=5 weight.std=2 | batch_norm",
        "linear input=2x4 out_features=5 weight.std=2 | batch_norm",
    ]


@given(st.lists(st.lists(st.integers(1, 99), min_size=1, max_size=4), min_size=1, max_size=4, unique_by=tuple))
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_shapes_in_parentheses_stay_whole_inside_brackets(standin, shapes):
    expected = [f"relu input={'x'.join(map(str, shape))}" for shape in shapes]
    tuples = [str(tuple(shape)) for shape in shapes]
    assert texts(standin, f"- {{op: relu, matrix: {{input: [{', '.join(tuples)}]}}}}") == expected
    assert texts(standin, "".join(f"- {{input: {one}, op: relu}}\n" for one in tuples)) == expected
    assert texts(standin, f"[{', '.join(f'relu input={one} seed=0' for one in tuples)}]") == expected


def test_name_and_uses_stand_outside_the_id(standin):
    suite = "- linear input=2x3 out_features=5\n- {case: linear input=2x3 out_features=5, name: A, uses: {Head.fc: 3}}"
    (case,) = load_cases([str(standin.write("suite.yaml", suite))], standin.folder)
    assert (case.name, case.uses) == ("A", {"Head.fc": 3})


def test_validate_names_file_line_and_key_of_every_mistake(standin):
    standin.write("suite.yaml", CLEAN.replace("kernel_size", "kernal_size").replace("window:16", "window"))
    standin.write("rule.yaml", CLEAN.replace("    kernel_size: 3", "    kernel_size: 3\n    groups: 5"))
    printed = standin("validate", "suite.yaml", "rule.yaml", code=1).stdout
    assert "suite.yaml:2: mask=window: expected full, causal, window:N, padding:N, or a .npy" in printed
    assert "suite.yaml:7: conv2d has no key 'kernal_size'. Did you mean 'kernel_size'?" in printed
    assert "rule.yaml:8: conv2d: groups=5 does not divide the 128 input channels" in printed


def test_exit_codes_of_validate(standin):
    assert "→ 2x5" in standin("validate", "linear input=2x3 out_features=5").stdout
    assert "missing.yaml: cannot be read" in standin("validate", "missing.yaml", code=2).stderr
    assert "Did you mean 'tour'?" in standin("validate", "tuor", code=2).stderr


BOMB = "cases:\n- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25))
WIDE = "- {case: linear input=2x3 out_features=5, matrix: {seed: &n [N], threads: *n, out_features: *n}}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "suite.yaml: the file is empty"),
        ("cases:\n", "suite.yaml:1: the suite has no cases"),
        ("case:\n- linear", "suite.yaml:1: unknown key 'case' in a suite. Did you mean 'cases'?"),
        ("cases:\n\t- linear", "suite.yaml:2: not valid YAML"),
        ("- op: linear\n  input:\xa04x8\n  out_features: 2", "There is a no-break space"),
        ("```yaml\n- linear\n```", "Remove the ``` lines"),
        ("- op: linear\n  OP: linear", "suite.yaml:2: the key 'OP' is given twice"),
        ("- op: linear\n  out_features: 2\n  out-features: 3", "suite.yaml:3: the key 'out-features' is given twice"),
        ("- name: nothing", "suite.yaml:1: a case needs either 'op', or 'case'"),
        ("- {op: linear, matrix: {dtype: []}}", "the matrix has no values for 'dtype'"),
        ("- name: caf\xe9".encode("latin-1"), "save it as UTF-8"),
        ("&a [*a]", "refer to themselves"),
        pytest.param("- " * 100_000, "nested more than 32 deep", id="deep"),
        pytest.param("- x\n" * 600_000, "suite.yaml:500000: over the limit of 500,000 values", id="values"),
        pytest.param(BOMB, "over the limit of 500,000 values", id="aliases"),
        pytest.param(WIDE.replace("N", ",".join(["1"] * 50)), "more than the limit of 100,000 cases", id="matrix"),
        pytest.param("#" * 5_000_000, "over the limit of 4 MiB", id="size"),
    ],
)
def test_a_bad_file_is_refused_with_place_and_cause(standin, content, message):
    with pytest.raises(LabError) as raised:
        texts(standin, content)
    assert message in str(raised.value)


def test_a_tensor_past_the_limit_is_refused_without_a_stack(standin):
    printed = standin("run", "linear input=2000000x2000000 out_features=2", "-s", "torch-cpu", "--offline", code=1)
    assert "input (2000000x2000000) is over the limit of 2^40 elements" in printed.stdout and not printed.stderr


@pytest.mark.parametrize("path", sorted((ROOT / "benchmarks").glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_suites_are_found_by_name_and_valid(standin, path):
    reading = read_cases([path.stem], standin.folder)
    assert reading.cases and not reading.mistakes
    invalid = [case.text for case in reading.cases.values() if case.problem]
    assert len(invalid) == (15 if path.stem == "reports" else 0)  # those are on purpose


def test_a_lab_folder_s_own_suite_wins(standin):
    standin.write("benchmarks/tour.yml", "- linear input=2x3 out_features=5")
    assert len(load_cases(["tour"], standin.folder)) == 1


@pytest.mark.parametrize(
    ("line", "died"),
    [
        ("program_died: true", True),
        ("left_out: whatever the program would have called after it died", True),
        ("program_died: false", False),
    ],
)
def test_a_suite_says_whether_its_program_died(lab, line, died):
    lab.write("model.yaml", f"{line}\ncases: relu input=4")
    (case,) = load_cases(["model.yaml"], lab.folder)
    assert case.program_died == died == ("after it died" in " ".join(case.left_out))
