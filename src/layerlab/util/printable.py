"""Text from a library or a file, made safe to show."""

import re

# Matches a whole terminal escape sequence, or any other control character except tab and newline.
_CONTROLS = re.compile(
    r"(\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]"
)


def printable(text: str) -> str:
    return _CONTROLS.sub("", text)
