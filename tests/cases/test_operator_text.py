"""Operators, tensor files and the compile settings, as the lab reads them without torch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from layerlab.cases.tensor_file import FILE
from layerlab.cases.text import parse_case
from layerlab.cases.typed import Mistake


def complaint(text):
    try:
        return parse_case(text).problem.message
    except Mistake as mistake:
        return str(mistake)


@pytest.mark.parametrize(
    "text",
    [
        "ATEN.Log_Softmax SELF=8X64 Dim=0 dtype=BF16",
        "torch.ops.aten.log_softmax.default self=(8, 64) dim=0 dtype=torch.bfloat16",
        "aten::log_softmax dim=0 self=8x64 dtype=bfloat16 compile=off",
    ],
)
def test_every_spelling_of_an_operator_is_one_case(text):
    assert parse_case(text).id == parse_case("aten.log_softmax self=8x64 dim=0 dtype=bfloat16").id


SHAPES = st.lists(st.integers(0, 99), min_size=2, max_size=4).map(lambda sizes: "x".join(map(str, sizes)))


@given(st.lists(SHAPES, min_size=1, max_size=3), st.floats(allow_nan=False), st.integers(-9, 9), st.booleans())
def test_an_operator_s_text_reads_back_as_the_same_case(shapes, alpha, low, compiled):
    case = parse_case(
        f"aten._foreach_add self={','.join(shapes)} scalar={alpha} self.range={low}:{low + 3} compile={compiled}"
    )
    assert not case.problem and parse_case(case.text).job == case.job and parse_case(case.text).id == case.id


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("aten.abs self=4 self.range=3:1", "HIGH is left out, so it must be above LOW"),
        ("aten.abs self=4 self.range=5", "expected LOW:HIGH"),
        ("aten.abs self=4 self.range=0:2 self.std=3", "self.range and self.std each set the tensor's values"),
        ("aten.abs self=__import__('os')", "expected a shape such as 8x64, a number, a word"),
        ("aten.abs self=8x1,024", "write 1024 or 1_024"),
        ("aten.abs self=4 self.file=weights.pt", "Pickles, such as .pt files, are never opened"),
        ("aten.abs self=4 self.file=gone.npy", "cannot read it"),
        ("aten.abs self=4 backend=tensorrt", "an operator runs only with backend=torch"),
        ("aten.abs self=9999999x9999999", "over the limit"),
        ("relu input=4 dynamic=true", "dynamic needs compile=true"),
        ("relu input=4 compile=max-autotune compile_backend=eager", "needs compile_backend=inductor"),
        ("relu input=4 compile=true cuda_graph=true", "use compile=reduce-overhead"),
        ("linear input=4x0 out_features=2", "Only a layer's batch may be 0"),
    ],
)
def test_a_bad_case_names_its_cause(text, cause):
    assert cause in complaint(text)


def test_a_file_gives_the_shape_and_the_id_follows_its_values_not_its_name(tmp_path):
    for name, last in (("a b", 1), ("same", 1), ("other", 2)):
        np.save(tmp_path / f"{name}.npy", np.array([[0, 1, last]], "float32"))
    first, same, other = (parse_case(f"relu input.file='{tmp_path}/{name}.npy'") for name in ("a b", "same", "other"))
    assert first.output_shape == (1, 3) and parse_case(first.text).id == first.id == same.id != other.id
    assert "holds 1x3, but input is 3x1" in complaint(f"relu input=3x1 input.file={tmp_path}/same.npy")


def test_a_damaged_or_pickled_file_is_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.save(tmp_path / "short.npy", np.zeros(9))
    (tmp_path / "short.npy").write_bytes((tmp_path / "short.npy").read_bytes()[:-1])
    (tmp_path / "text.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    causes = {"objects.npy": "pickled objects", "short.npy": "cut short", "text.safetensors": "not a safetensors file"}
    for name, cause in causes.items():
        assert cause in complaint(f"relu input.file={tmp_path}/{name}")


def test_each_tensor_of_a_file_with_several_is_found_at_its_own_offset(tmp_path):
    tensors = {"a": np.arange(3, dtype="int8"), "b": np.array([True, False]), "c": np.arange(6.0).reshape(2, 3)}
    np.savez(tmp_path / "all.npz", **tensors)
    save_file(tensors | {"unreadable": np.arange(5, dtype="uint16")}, tmp_path / "all.safetensors", {"by": "a test"})
    for name, values in tensors.items():
        for suffix in ("npz", "safetensors"):
            assert FILE.parse(f"{tmp_path}/all.{suffix}:{name}").array().tolist() == values.tolist()
    assert "its dtype is U16" in complaint(f"relu input.file={tmp_path}/all.safetensors:unreadable")
