"""The three forum reports, and the rules of the backends that they need."""

import pytest
from support import NEWEST, linear

from layerlab.cases.text import parse_case

TRANSITION_UP = (
    "conv_transpose2d input=4x80x56x56 out_channels=80 kernel_size=3 stride=2 bias=false"
    " | center_crop size=112x112 | cat other=4x48x112x112"
)
WRONG_CHANNELS = TRANSITION_UP.replace("out_", "in_channels=48 out_")
LARGE_CROP = TRANSITION_UP.replace("size=112x112", "size=114x114")
UNEQUAL_CAT = TRANSITION_UP.replace("48x112x112", "48x111x111")
LSTM = "lstm input=6x3x16 hidden_size=32 num_layers=2 bidirectional=true"


def test_the_transition_up_block_passes_and_its_broken_variants_say_what_to_do(lab):
    results = lab.run(f"{TRANSITION_UP} pass=backward", WRONG_CHANNELS, LARGE_CROP, UNEQUAL_CAT, "-s", NEWEST, code=1)
    assert [result["status"] for result in results] == ["pass", "invalid", "invalid", "invalid"]
    assert "in_channels is 48, but the input has 80 channels. Set in_channels=80" in results[1]["message"]
    assert "Set size to 113x113 or less" in results[2]["message"]
    assert "center_crop size=111x111, or set other=4x48x112x112" in results[3]["message"]


def test_anyway_records_the_reaction_apart_from_the_plain_result(lab):
    let_through = "batch_norm input=4x3 num_features=5 affine=false track_running_stats=false"
    cases = (WRONG_CHANNELS, let_through, LARGE_CROP, linear(5), "-s", NEWEST)
    refused, accepted, no_call, valid = lab.run(*cases, "--anyway", code=1)
    assert refused["status"] == "error" and "to have 48 channels, but got 80" in refused["message"]
    assert "in_channels is 48" in refused["broken_rule"]
    assert (accepted["status"], accepted["checked"]) == ("invalid", "none") and "no error" in accepted["message"]
    assert no_call["status"] == "invalid" and "--anyway does not help" in no_call["message"]
    assert (valid["status"], valid["broken_rule"]) == ("pass", None)

    assert [result["status"] for result in lab.run(*cases, code=1)] == ["invalid"] * 3 + ["pass"]
    assert lab.run(*cases, "--anyway", code=1)[0] == refused | {"stored": True}


@pytest.mark.parametrize(
    ("layout", "padded_io", "lengths", "remedy"),
    [
        ("seq_major", False, "6,6,6", None),
        *(("seq_major", False, lengths, "Turn on padded I/O") for lengths in ("5,5,5", "6,4,2")),
        *(("seq_major", True, lengths, None) for lengths in ("6,6,6", "5,5,5", "3,6,2", "6,0,2")),
        ("seq_major", True, "7,6,2", "Shorten it, or pad the input"),
        ("batch_major", True, "5,5,5", None),
        ("batch_major", False, "6,6,6", "Turn on padded I/O"),
        ("packed", False, "6,4,2", None),
        ("packed", False, "3,6,2", "Sort them (6,3,2)"),
        ("packed", False, "5,5,5", "Make the input 5 steps long"),
        ("packed", False, "6,4,0", "cannot be empty"),
    ],
)
def test_validate_predicts_what_cudnn_was_seen_to_refuse(layout, padded_io, lengths, remedy):
    case = parse_case(f"{LSTM} backend=cudnn sequence_layout={layout} padded_io={padded_io} lengths={lengths}")
    assert remedy in case.problem.message if remedy else case.problem is None
    assert case.anyway().job["layers"][0]["args"]["padded_io"] == padded_io


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{LSTM} padded_io=true", "padded_io needs backend=cudnn"),
        (f"{LSTM} backend=cudnn training=false pass=backward", "Set training=true"),
        (f"{LSTM} backend=cudnn math_type=tensor_op tf32=false", "contradicts tf32=false"),
        (f"{LSTM} backend=cudnn input.offset=1", "only .mean, .std and .range"),
        (f"{LSTM} backend=tensorrt", "Export the layer to ONNX"),
        (linear(5, "backend=cudnn"), "takes a single rnn, lstm or gru"),
        (linear(5, "workspace=1GiB"), "Set backend=tensorrt"),
        (linear(5, "backend=tensorrt cudnn_benchmark=true"), "does not take cudnn_benchmark=true"),
        (linear(5, "backend=tensorrt dtype=double"), "no float64"),
        ("matmul input=4 other=4 | relu", "a single number"),
    ],
)
def test_a_key_that_the_backend_would_ignore_is_refused(text, message):
    assert message in parse_case(text).problem.message


@pytest.mark.parametrize(
    "spellings",
    [
        [linear(5, f"backend=TRT workspace={size}") for size in ("8GiB", "8 GB", "8g", "8192MiB", 2**33)],
        [linear(5, f"backend=tensorrt compute_capability={name}") for name in ("7.5", "75", "SM_75")],
        [linear(5, f"backend=tensorrt training={flag}") for flag in (True, False)],
        [
            f"{LSTM} backend=cudnn sequence_layout={name}"
            for name in ("packed", "CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED")
        ],
        [f"{LSTM} backend=cudnn math_type={name}" for name in ("tensor-op", "CUDNN_TENSOR_OP_MATH")],
    ],
)
def test_spellings_give_one_case(spellings):
    (case,) = set(map(parse_case, spellings))
    assert case.problem is None and parse_case(case.text) == case


def test_a_backend_that_the_stack_lacks_is_skipped_with_the_reason(lab):
    results = lab.run(f"{LSTM} backend=cudnn", linear(5, "backend=tensorrt"), "-s", NEWEST, code=3)
    assert [result["message"].partition(";")[0] for result in results] == [
        "this stack has no cuDNN",
        "this stack has no TensorRT",
    ]
