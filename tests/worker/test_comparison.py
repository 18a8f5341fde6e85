"""The comparison on invented values: how many of 128 elements it calls wrong and undecided."""

import pytest
from support import in_stack

pytestmark = pytest.mark.real

# float32's tolerance is 2^-13 of the largest value, which is 2. `at(place, size)` is zero but for one element.
TRIALS = {
    "just within the tolerance": ({"seen": "x + 0.9 * 2**-12"}, 0, 0),
    "just over it": ({"seen": "x + at(5, 1.1 * 2**-12)"}, 1, 0),
    "an allowance hides an error": ({"seen": "x + at(5, 1)", "left_out": "at(5, 1)"}, 0, 1),
    "an allowance counts though nothing differs": ({"seen": "x", "left_out": "at(5, 1)"}, 0, 1),
    "an allowance covers only its elements": ({"seen": "x + at(6, 1)", "left_out": "at(5, 1)"}, 1, 1),
    "within 8 times a witness's error": ({"seen": "x + at(5, 0.0079)", "witness": "x + at(5, 0.001)"}, 0, 0),
    "over that": ({"seen": "x + at(5, 0.0081)", "witness": "x + at(5, 0.001)"}, 1, 0),
    "a witness that jumps decides nothing": ({"seen": "x + at(5, 0.01)", "witness": "x + at(5, 1)"}, 0, 1),
    "nor does one at a pole": ({"seen": "x + at(5, 0.01)", "witness": "x + at(5, 1e12)"}, 0, 1),
    "its jump is its element's alone": ({"seen": "x + at(6, 0.01)", "witness": "x + at(5, 1)"}, 1, 0),
    "in a layer, a row shares it": ({"seen": "x + at(6, 0.01)", "witness": "x + at(5, 0.01)", "scope": "row"}, 0, 0),
    "but no other row": ({"seen": "x + at(40, 0.01)", "witness": "x + at(5, 0.01)", "scope": "row"}, 1, 0),
    "in a graph, all share it": ({"seen": "x + at(40, 0.01)", "witness": "x + at(5, 0.01)", "scope": "tensor"}, 0, 0),
    "unless the norm is too large": ({"seen": "x + 0.01", "witness": "x + at(5, 0.01)", "scope": "tensor"}, 128, 0),
    "an overflow that a witness has too": ({"seen": "x + at(5, 'inf')", "witness": "x + at(5, 'inf')"}, 0, 1),
    "a whole number that a witness moves": (
        {"seen": "x + at(5, 1)", "witness": "x + at(5, 1)", "dtype": "int64"},
        0,
        1,
    ),
}
for scope in ("element", "row", "tensor"):
    for size in ("'nan'", "'inf'"):
        odd = f"x + at(5, {size})"
        TRIALS[f"{size} is lost, by {scope}"] = {"seen": "x", "exact": odd, "witness": odd, "scope": scope}, 1, 0
        TRIALS[f"{size} is new, by {scope}"] = {"seen": odd, "witness": "x + 0.01", "scope": scope}, 1, 0
        TRIALS[f"{size} is kept, by {scope}"] = {"seen": odd, "exact": odd, "scope": scope}, 0, 0


def test_each_element_is_wrong_right_or_undecided():
    found = in_stack("comparisons.py", [request for request, _, _ in TRIALS.values()])
    assert dict(zip(TRIALS, found, strict=True)) == {
        name: [[wrong, 128 - wrong - undecided, undecided], "partial" if undecided else "full"]
        for name, (_, wrong, undecided) in TRIALS.items()
    }
