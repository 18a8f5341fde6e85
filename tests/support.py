"""A lab folder to run real commands in, and real stacks to run them on."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from layerlab.cases.suite import load_cases
from layerlab.results.store import Store
from layerlab.stacks import build
from layerlab.stacks.catalog import Catalog
from layerlab.util.folder import Folder

ROOT = Path(__file__).resolve().parents[1]
NEWEST = "torch-cpu-2.13.0"
ONNX_RUNTIME = "onnxruntime-1.32.0"
SEEDED = "import torch\ntorch.manual_seed(0)\n"  # a recorded case is named after the values that its call was given
TINY_RECIPE = "pip: [six==1.16.0]\npython_version: {}.{}".format(*sys.version_info)  # builds in a second
CUDA_PYTHON = os.environ.get("LAYERLAB_TEST_CUDA_PYTHON")

needs_gpu = pytest.mark.skipif(not CUDA_PYTHON, reason="LAYERLAB_TEST_CUDA_PYTHON is not set")


@cache
def python_of(name):
    folder = Folder(ROOT)
    (stack,) = Catalog(folder).resolve(name)
    build.build(stack, folder)
    return build.prefix(stack, folder) / "bin/python"


def in_stack(script, payload, stack=NEWEST, python=None):
    """Runs a script of tests/in_stack under real torch, with JSON in and out."""
    done = subprocess.run(
        [python or python_of(stack), ROOT / "tests/in_stack" / script],
        input=json.dumps(payload),
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT / "src")},
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def fresh_copy(place):
    """Of the tree as it is now, committed or not, without what was made in it."""
    made = [".git", ".venv", ".snakemake", "build", "results"]
    return shutil.copytree(ROOT, place, ignore=lambda folder, _: made * (folder == str(ROOT)))


def run_repro(outcome, stack):
    bundle = outcome["bundle"]
    return subprocess.run([python_of(stack), "repro.py"], cwd=bundle, capture_output=True, text=True)


def broken_links(folder):
    """Of the pages under site/ and asv/. A fragment of asv's page must be one of its benchmarks or pages."""
    pages = {path.resolve(): path.read_text() for name in ("site", "asv") for path in (folder / name).rglob("*.html")}
    anchors = {path: set(re.findall(r' id="([^"]*)"', text)) for path, text in pages.items()}
    benchmarks = json.loads((folder / "asv/index.json").read_text())["benchmarks"]
    anchors[folder.resolve() / "asv/index.html"] = {*benchmarks, "/", "/summarylist", "/regressions"}
    broken = []
    for path, text in pages.items():
        for link in map(urlsplit, re.findall(r' (?:href|src)="([^"]*)"', text)):
            target = (path.parent / unquote(link.path)).resolve() if link.path else path
            anchor = link.fragment.partition("?")[0]
            if not link.scheme and not (target.is_file() and (not anchor or anchor in anchors[target])):
                broken.append((path.name, link.geturl()))
    return broken


def snapshot(folder, leaving_out=()):
    """The mode, time and content of everything under a folder."""
    paths = (path for path in folder.rglob("*") if path.relative_to(folder).parts[0] not in leaving_out)
    return {
        path: (
            path.lstat().st_mode,
            path.lstat().st_mtime_ns,
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in paths
    }


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Lab:
    def __init__(self, root):
        self.root = root
        self.folder = Folder(root)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def start(self, *arguments, module="layerlab", env=None, behind=()):
        return subprocess.Popen(
            [*map(str, behind), sys.executable, "-m", module, *map(str, arguments)],
            cwd=self.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"LAYERLAB_TEST_LAB": str(self.root)} | (env or {}),
            start_new_session=True,
        )

    def __call__(self, *arguments, code=0, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate()
        assert "Traceback" not in err, err
        assert code is None or process.returncode == code, out + err
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def run(self, *arguments, **options):
        return [json.loads(line) for line in self("run", "--json", *arguments, **options).stdout.splitlines()]

    def compare(self, *arguments, **options):
        return json.loads(self("compare", "--format", "json", *arguments, **options).stdout)

    def triage(self, case, *stacks, more=(), code=1, **options):
        named = [word for stack in stacks for word in ("-s", stack)]
        return json.loads(self("triage", "--json", case, *named, *more, code=code, **options).stdout)

    def suite(self, name="suite.yaml"):
        return load_cases([name], self.folder)

    def results(self):
        return Store(self.folder.results).results()

    def planted(self, name, *faults, python=None, rules=(), variables=None, **more):
        """A real torch whose `linear` has these faults of tests/planted, each at one `out_features`."""
        env = {"PYTHONPATH": str(ROOT / "tests/planted"), "PLANTED": " ".join(faults)}
        env |= {"PLANTED_IF": "\n".join(rules)} if rules else {}
        env |= variables or {}
        stack = {"python": str(python or python_of(NEWEST)), "env": env, **more}
        self.write(f"envs/{name}.yaml", json.dumps(stack))
        return name

    def has_written(self, name):
        """Whether a running program has written a file of that name, which is then only in its private copy."""
        return any(name in names for _, _, names in os.walk(self.root / "build/scripts"))

    def processes(self):
        """Every process that a command of this lab has started."""
        mark, found = f"LAYERLAB_TEST_LAB={self.root}\0".encode(), []
        for path in Path("/proc").glob("[0-9]*/environ"):
            try:
                found += [int(path.parent.name)] if mark in path.read_bytes() else []
            except OSError:
                continue
        return found

    def dummy_gpus(self, count):
        """The variables under which planted stacks run on that many cards, with leases of this lab's own."""
        if (probes := self.root / "build/probes").is_symlink():  # to other tests, the same stack is a CPU build
            probes.unlink()
        nvml, locks = ROOT / "tests/planted/nvml", self.root / "locks"
        return {"PYTHONPATH": str(nvml), "DUMMY_GPUS": str(count), "LAYERLAB_LOCKS": str(locks)}

    def with_cores(self, count, gpus=0):
        """The options of a command on a machine with that many cores and dummy cards."""
        variables = self.dummy_gpus(gpus) if gpus else {"LAYERLAB_LOCKS": str(self.root / "locks")}
        paths = [str(ROOT / "tests/planted/cores"), variables.get("PYTHONPATH"), os.environ.get("PYTHONPATH")]
        own = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "CORES": str(count)}
        return {"module": "on_more_cores", "env": variables | own}

    def with_workflow(self, config):
        for name in ("Snakefile", "asv.conf.json", "profiles/default/config.yaml", "workflows/lab.smk"):
            self.write(name, (ROOT / name).read_bytes())
        self.write("lab.yaml", config)
        return self

    def snakemake(self, *arguments, **options):
        return self("--cores", "2", *arguments, module="snakemake", **options)


def assert_sides_share_cards(results):
    """Of the screenings of each case, and of each round. The worker was given the card that its result names."""
    cards = {}
    for result in results:
        assert not result.fresh or f"on {result.card.uuid} " in result.log
        if result.purpose != "repeat":
            cards.setdefault((result.case, result.round), {})[result.stack] = result.card.uuid
    assert all(len(sides) == 2 and len(set(sides.values())) == 1 for sides in cards.values())
    assert any(round for _, round in cards)


def linear(out_features, extra=""):
    return f"linear input=4x8 out_features={out_features} {extra}".strip()
