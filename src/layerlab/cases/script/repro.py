"""A script's own repro: a copy of it and of the user's modules that it imports, and a few lines that run it."""

import contextlib

from layerlab.cases.repro.script import Repro, heading
from layerlab.cases.script.case import ScriptCase
from layerlab.cases.symptom import Symptom
from layerlab.cases.variants import ReproStyle
from layerlab.util.folder import SCRIPT_FOLDER
from layerlab.util.masking import masked, masked_arguments


def repro(case: ScriptCase, symptom: Symptom, style: ReproStyle) -> Repro | None:
    if style != "with_worker":
        return None
    path, args, files = case.path, case.args, {}
    for name in {path.name, *(name for name in symptom.sources if name.endswith(".py") and not name.startswith(".."))}:
        with contextlib.suppress(OSError):
            files[f"{SCRIPT_FOLDER}/{name}"] = (path.parent / name).read_text("utf-8-sig", errors="replace")
    name, shown = f"{SCRIPT_FOLDER}/{path.name}", masked_arguments(args)
    has_secrets = shown != list(args)
    argv = f"[{name!r}, *sys.argv[1:]]  # give it {shown!r}" if has_secrets else repr([name, *args])
    lines = [
        *([f"# It needs: {masked(' '.join(case.packages))}"] if case.packages else []),
        "import os\nimport runpy\nimport sys\n",
        "if os.path.isdir(os.path.join(sys.prefix, 'conda-meta')):  # Inductor looks for OpenMP there",
        "    os.environ.setdefault('CONDA_PREFIX', sys.prefix)",
        f"sys.argv = {argv}",
        f"sys.path.insert(0, {SCRIPT_FOLDER!r})",
        "runpy.run_path(sys.argv[0], run_name='__main__')\n",
    ]
    return Repro(heading(case) + "\n".join(lines), files, tuple(args) if has_secrets else ())
