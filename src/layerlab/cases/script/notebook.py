"""Reads a Jupyter notebook as a program."""

import json
from typing import Any

PACKAGES = ("ipython",)  # runs the cells, with their magics


def code_of(content: bytes) -> str:
    """Returns the code of all cells. Outputs and prose change without changing the program. Raises ValueError."""
    try:
        notebook: Any = json.loads(content)
        metadata = notebook.get("metadata", {})
        language = metadata.get("kernelspec", {}).get("language") or metadata.get("language_info", {}).get("name")
        if notebook.get("nbformat", 4) < 4:
            raise ValueError("its notebook format is older than 4. Open it in Jupyter, and save it")
        cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"it is not a notebook, since it is not valid JSON: {error}") from None
    except (AttributeError, KeyError, TypeError):
        raise ValueError("it is not a notebook: it has no list of cells") from None
    if not str(language or "python").lower().startswith("python"):
        raise ValueError(f"it is a notebook in {language}, and only Python can be run")
    return "\n".join(cells)
