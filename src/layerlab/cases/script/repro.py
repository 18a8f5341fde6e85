"""A program's own repro: a copy of the user's files that it runs, and a few lines that start it."""

import contextlib
import json
import os
import shlex

from layerlab.cases.repro.script import Repro, heading
from layerlab.cases.script import packages
from layerlab.cases.script.case import ScriptCase
from layerlab.cases.symptom import Symptom
from layerlab.cases.variants import ReproStyle
from layerlab.util.folder import SCRIPT_FOLDER
from layerlab.util.masking import masked_arguments
from layerlab.util.worker_source import worker_files

NOTEBOOK_RUNNER = f"{SCRIPT_FOLDER}/run_notebook.py"
_SETTINGS_OF_PYTEST = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
# These also work where the stack has the package, but not its command beside its Python.
_AS_MODULES = {
    "pytest": "pytest",
    "torchrun": "torch.distributed.run",
    "accelerate": "accelerate.commands.accelerate_cli",
}


def repro(case: ScriptCase, symptom: Symptom, style: ReproStyle) -> Repro | None:
    if style != "with_worker":
        return None
    suffix = case.path.suffix.lower() if case.path else ".sh"
    words = [*case.command, *case.args]
    has_secrets = (shown := masked_arguments(words)) != words
    rest = f"sys.argv[1:]  # give it {shown!r}" if has_secrets else repr(words)
    lines = [
        *([f"# It needs: {packages.shown(case.packages)}"] if case.packages else []),
        "import os\nimport " + ("subprocess" if suffix == ".sh" else "runpy") + "\nimport sys\n",
        "if os.path.isdir(os.path.join(sys.prefix, 'conda-meta')):  # Inductor looks for OpenMP there",
        "    os.environ.setdefault('CONDA_PREFIX', sys.prefix)",
        *(_command_lines(case, rest) if suffix == ".sh" else _script_lines(case, rest)),
    ]
    files = _copies(case, symptom)
    if suffix == ".ipynb":
        files[NOTEBOOK_RUNNER] = worker_files()["layerlab_worker/scripts/notebook.py"]
    return Repro(heading(case) + "\n".join(lines), files, tuple(words) if has_secrets else ())


def _script_lines(case: ScriptCase, arguments: str) -> list[str]:
    name = f"{SCRIPT_FOLDER}/{case.subject}"
    start = [NOTEBOOK_RUNNER, name] if name.lower().endswith(".ipynb") else [name]
    return [
        f"sys.argv = {start!r} + {arguments}",
        f"sys.path.insert(0, {SCRIPT_FOLDER!r})",
        "runpy.run_path(sys.argv[0], run_name='__main__')\n",
    ]


def _command_lines(case: ScriptCase, words: str) -> list[str]:
    deselecting = shlex.join(f"--deselect={test}" for test in case.deselected)
    first = case.subject if case.path else case.command[0]
    if first in _AS_MODULES:
        start = [f"command[:1] = [sys.executable, '-m', {_AS_MODULES[first]!r}]"]
    elif case.path:
        start = [f"command[:0] = ['bash', {first!r}]"]
    else:  # the copy of a script is not executable, and `env` takes any variables that the line starts with
        start = [f"os.chmod({f'{SCRIPT_FOLDER}/{first}'!r}, 0o755)"] if os.path.normpath(first) in case.sources else []
        start += ["command[:0] = ['env']"]
    return [
        "os.environ['PATH'] = os.path.dirname(sys.executable) + os.pathsep + os.environ['PATH']",
        *([f"os.environ['PYTEST_ADDOPTS'] = {deselecting!r}"] if deselecting else []),
        f"command = {words}",
        *start,
        f"status = subprocess.call(command, cwd={SCRIPT_FOLDER!r})",
        "sys.exit(status if status >= 0 else 128 - status)\n",
    ]


def _copies(case: ScriptCase, symptom: Symptom) -> dict[str, str]:
    names = {*case.sources, *(name for name in symptom.sources if name.endswith(".py"))}
    names |= set(_SETTINGS_OF_PYTEST) if "pytest" in case.command else set()
    files = {}
    for name in sorted(name for name in names if not name.startswith("..")):
        with contextlib.suppress(OSError):
            text = (case.folders[0] / name).read_text("utf-8-sig", errors="replace")
            files[f"{SCRIPT_FOLDER}/{name}"] = _without_outputs(text) if name.lower().endswith(".ipynb") else text
    return files


def _without_outputs(text: str) -> str:
    """A notebook's stored outputs hold the user's data."""
    notebook = json.loads(text)
    notebook["cells"] = [cell | {"outputs": []} if "outputs" in cell else cell for cell in notebook["cells"]]
    return json.dumps(notebook, indent=1)
