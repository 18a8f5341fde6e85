"""Removes private details from files that may be published."""

import getpass
import re
import socket
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any

from layerlab.stacks import launch
from layerlab.stacks.loaded import Probe
from layerlab.util.masking import map_strings, masked

_PUBLIC = re.compile(
    r"(conda:)?(python$|(py|lib)?torch(vision|audio)?$|nvidia-|(lib)?cu(da|dnn|blas)|tensorrt|onnx|numpy$|triton$"
    r"|mkl|onednn|lib(open)?blas)"
)
_WORDS = ("nvidia", "torch", "pytorch", "cuda", "cudnn", "conda", "python", "gpu", "cpu", "user", "test", "layerlab")


def public_packages(probe: Probe, named: Container[str] = ()) -> dict[str, str]:
    """A stack's well-known packages, and those that the report names. The others may be private, so are left out."""
    return {name: version for name, version in sorted(probe.packages.items()) if _PUBLIC.match(name) or name in named}


def public_variables(probe: Probe) -> dict[str, str]:
    """A stack's environment variables. Only those that configure a library keep their values: others may be secret."""
    return {
        name: value if launch.stored_value(name, value) == value else "(set)" for name, value in probe.variables.items()
    }


class Scrubber:
    """Replaces the user name, the host name and the user's folders with placeholders."""

    def __init__(self, folders: Iterable[tuple[str, str]]) -> None:
        """`folders` are pairs of a path and its placeholder."""
        named = [*folders, (str(Path.home()), "~"), (str(Path.home().resolve()), "~")]
        self._folders = sorted({pair for pair in named if len(pair[0]) > 1}, key=lambda pair: -len(pair[0]))
        self._names = {getpass.getuser(): "USER", socket.gethostname(): "HOST"}

    def __call__(self, value: Any, spare: Container[str] = ()) -> Any:
        """Scrubs a string, or all strings in nested lists and dicts. Values under the keys in `spare` are kept."""
        return map_strings(value, self._text, spare=spare)

    def _text(self, text: str) -> str:
        text = masked(text)
        for path, word in self._folders:
            text = re.sub(rf"(?<![\w./-]){re.escape(path)}(?![\w.-])", word, text)
        text = re.sub(r'(?<=File ")/[^"\n]*/', ".../", text)  # folders of any other files in a traceback
        for name, word in self._names.items():
            # A name that is also a word of the report, such as "a" or "nvidia", is replaced only as part of a path.
            is_word = len(name) < 3 or name.lower() in _WORDS
            around = (r"(?<=/)", r"(?=/|\s|$)") if is_word else (r"(?<![A-Za-z0-9])", r"(?![A-Za-z0-9])")
            text = re.sub(re.escape(name).join(around), word, text)
        return text
