"""Our calls into cuDNN against its real headers and libraries. ctypes would not notice a mistake."""

import re

import pytest
from support import in_stack, python_of

pytestmark = pytest.mark.system


def letter(parameter):
    kind = " ".join(word for word in parameter.split()[:-1] if word != "const")
    if re.search(r"[*\[]|Descriptor_t|Handle_t", parameter):
        return "p"
    return {"size_t": "z", "unsigned long long": "z", "float": "f"}.get(kind, "i")


def headers(stack):
    folder = next(python_of(stack).parents[1].glob("lib/python*/site-packages/nvidia/cudnn/include"))
    return re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in folder.glob("*.h")), flags=re.DOTALL)


@pytest.mark.parametrize("stack", ["cudnn-9.14.0", "cudnn-9.19.0"])
def test_functions_and_constants_are_as_the_headers_have_them(stack):
    ours, text = in_stack("cudnn_tables.py", None, stack), headers(stack)
    assert ours["missing"] == []
    declared = {name: re.search(rf"\b{name}\(([^)]*)\);", text)[1] for name in ours["signatures"]}
    assert ours["signatures"] == {name: "".join(map(letter, given.split(","))) for name, given in declared.items()}
    defined = {name: re.search(rf"\bCUDNN_{name}\s*=?\s*\(?(\d+)", text)[1] for name in ours["constants"]}
    assert ours["constants"] == {name: int(value) for name, value in defined.items()}
