"""ONNX files as cases, as far as the lab takes them without a stack."""

import onnx
import pytest
from onnx_models import model
from support import ROOT

from layerlab.cases.suite import load_cases
from layerlab.cases.text import parse_case
from layerlab.cases.typed import Mistake

SHAPES = "shapes=image:2x3x16x16,shift:2x8x1x1"
ONE_DYNAMIC = "one (int64[n] ids, float[1] x) => (float[1] y) { y = Relu (x) }"


@pytest.fixture(autouse=True)
def in_the_lab(standin, monkeypatch):
    monkeypatch.chdir(standin.root)
    onnx.save(model(), "small.onnx")


def test_the_shipped_model_is_the_one_that_its_source_makes():
    assert onnx.load(ROOT / "benchmarks/small.onnx").graph == model().graph


def test_a_model_is_known_by_its_content_and_its_weight_files(standin):
    def saved(name, seed):
        (standin.root / "weights.bin").unlink(missing_ok=True)
        onnx.save(model(seed=seed), name, save_as_external_data=True, location="weights.bin", size_threshold=0)
        return parse_case(f"onnx path={name} {SHAPES}").id

    assert saved("a.onnx", 0) == saved("b.onnx", 0) != saved("c.onnx", 1)
    (standin.root / "weights.bin").unlink()
    with pytest.raises(Mistake, match=r"cannot read .*weights\.bin"):
        parse_case(f"onnx path=a.onnx {SHAPES}")


@pytest.mark.parametrize("name", ["my model.onnx", "<b>a|b c=d`'\"%41.onnx", "modèle.onnx"])
def test_any_file_name_has_a_text_form_without_markup(standin, name):
    onnx.save(model(), standin.write(f"my suites/{name}", b""))
    typed = name.replace("%", "%25").replace("'", "''")
    shapes = "{shift: [2, 8, 1, 1], image: 2x3x16x16}"
    suite = standin.write(
        "my suites/suite.yaml", f"- {{op: ONNX, path: '{typed}', shapes: {shapes}, backend: TensorRT}}"
    )
    (case,) = load_cases([str(suite)], standin.folder)
    assert case.text.startswith("onnx path=my%20suites/") and not set(case.text) & set("<|`'\"")
    assert parse_case(case.text) == case == parse_case(f"onnx path=small.onnx {SHAPES}")


def test_the_only_dynamic_input_needs_no_name():
    onnx.save(model(ONE_DYNAMIC), "one.onnx")
    ids = parse_case("onnx path=one.onnx shapes=[7] input.mean=5").job["layers"][0]["tensors"]["ids"]
    assert (ids["shape"], ids["dtype"], ids["mean"], ids["std"]) == ((7,), "int64", 1, 0)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "as in shapes=image:1x3x16x16. The model takes image [batch, 3, 16, 16], shift [batch, 8, 1, 1]"),
        ("shapes=2x3x16x16", "name the input"),
        ("shapes=imgae:2x3x16x16", "Did you mean 'image'?"),
        ("shapes=image:2x4x16x16,shift:2x8x1x1", "which 2x4x16x16 does not fit"),
        ("shapes=image:2x3x16x16,shift:3x8x1x1", "'batch' is given both as 2 and as 3"),
        (f"{SHAPES} dtype=half", "keeps its own dtypes"),
        (f"{SHAPES} pass=backward", "does not take pass=backward"),
        (f"{SHAPES} | relu", "runs alone"),
    ],
)
def test_a_model_s_rules_name_the_remedy(keys, message):
    assert message in parse_case(f"onnx path=small.onnx {keys}").problem.message


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"", "has no outputs"), (model().SerializeToString()[:900], "it was cut off")],
    ids=["missing", "empty", "cut off"],
)
def test_a_file_that_is_no_model_is_named(standin, content, message):
    if content is not None:
        standin.write("bad.onnx", content)
    error = standin("run", "onnx path=bad.onnx", "-s", "tensorrt-rtx", code=2).stderr
    assert "path=bad.onnx" in error and message in error
