"""The lab's code runs in the stack's own Python. The shipped stacks have neither the oldest nor the newest."""

import subprocess

import pytest
from support import ROOT

COMPILE_ALL = "import sys; [compile(open(path).read(), path, 'exec') for path in sys.argv[1:]]"


@pytest.mark.system
def test_a_program_is_compared_from_the_oldest_python_to_the_newest(lab):
    own_envs = {"LAYERLAB_ENVS": "build/envs"}
    for name, python, torch in ("old", "3.9", "2.3.1"), ("new", "3.14", "2.10.0"):
        lab.write(f"envs/{name}.yaml", f'conda: [python {python}.*, "pytorch =={torch} cpu_mkl*", numpy]')
        lab("stacks", "lock", name)
    lab.write("train.py", (ROOT / "example/benchmarks/normalize.py").read_text())
    answer = lab.compare("old", "new", "train.py", "--values-only", env=own_envs)
    assert {(result.stack, result.status) for result in lab.results()} == {("old", "pass"), ("new", "pass")}
    assert answer["summary"]["values"] in ("identical", "rounding")

    sources = (ROOT / "src/layerlab/worker").rglob("*.py")
    subprocess.run([lab.root / "build/envs/old/bin/python", "-c", COMPILE_ALL, *sources], check=True)
