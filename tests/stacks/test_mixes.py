"""Environments of links, made from real virtual environments with tiny packages, and the index that they fetch from."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version
from support import snapshot
from tiny_packages import TinyIndex, site_of

from layerlab.stacks import build, installed, mixes, swaps
from layerlab.stacks.index import Index, Unavailable
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Recipe, Stack
from layerlab.util.folder import Folder

PYTHON = platform.python_version()
VERSIONS = "from importlib import metadata; print(sorted(f'{d.name} {d.version}' for d in metadata.distributions()))"


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("LAYERLAB_ENVS", str(tmp_path / "envs"))
    return TinyIndex(tmp_path / "index", monkeypatch)


def output(command, **variables):
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": ""} | variables
    done = subprocess.run(command, env=env, capture_output=True, text=True, cwd="/proc")
    return (done.stdout or done.stderr).strip().splitlines()[-1]


def read(python, **variables):
    return installed.read(
        json.loads(output([python, "-c", "import json, sys; print(json.dumps(sys.path[1:]))"], **variables))
    )


def mixed(root, python, changes, **variables):
    """Returns a function that runs Python code in the mix."""
    mix = mixes.Mix(root, python.parents[1], PYTHON, read(python, **variables))
    needed = mix.variables(changes)
    mix.lay_out(changes)
    return lambda code: output([root / "bin/python", "-c", code], **needed)


def test_a_mix_has_exactly_its_packages_and_commands_and_leaves_both_environments_alone(index, tmp_path):
    main = "import sys, lib\ndef main(): print(lib.__version__, sys.prefix)"
    index.publish("runner", "1", main, commands=["runner = runner:main"])
    index.publish("lib", "1", files={"lib/__init__.py": "__version__ = '1'"})
    index.publish("lib", "2", files={"lib/__init__.py": "__version__ = '2'", "lib/added.py": "", "lib_extra.py": ""})
    index.publish("gone", "1")
    index.publish("fresh", "1", "def main(): pass", commands=["fresh = fresh:main"])
    for name, version in [("a", "1"), ("a", "2"), ("b", "1"), ("b", "2")]:
        index.publish(f"space-{name}", version, files={"space/__init__.py": "", f"space/{name}/v.py": f"v = {version}"})
    old = index.environment(tmp_path / "old", "runner==1", "lib==1", "gone==1", "space-a==1", "space-b==1")
    new = index.environment(tmp_path / "new", "runner==1", "lib==2", "fresh==1", "space-a==2", "space-b==2")
    before, root = [snapshot(python.parents[1]) for python in (old, new)], tmp_path / "a mix"
    run = mixed(root, new, {name: read(old).packages.get(name) for name in ("lib", "gone", "fresh", "space-a")})

    assert run(VERSIONS) == str(["gone 1", "lib 1", "runner 1", "space-a 1", "space-b 2"])
    assert run("import gone, space.a.v, space.b.v; print(space.a.v.v, space.b.v.v)") == "1 2"
    assert all("ModuleNotFoundError" in run(f"import {name}") for name in ("fresh", "lib.added", "lib_extra"))
    assert output([root / "bin/runner"]) == f"1 {root}" and not (root / "bin/fresh").exists()
    assert [snapshot(python.parents[1]) for python in (old, new)] == before


def test_editable_installs_and_modules_on_pythonpath_are_packages(index, tmp_path):
    pythons = {}
    for name in ("old", "new"):
        index.publish("edited", "1", files={"edited.pth": f"{tmp_path}/{name}-source\n"})
        pythons[name] = index.environment(tmp_path / name, "edited==1")
        for path in (f"{name}-source/edited.py", f"{name}-path/loose/__init__.py", f"{name}-path/other.py"):
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(f"side = {name!r}")
    old = read(pythons["old"], PYTHONPATH=f"{tmp_path}/old-path").packages
    sides = "import edited, loose, other; print(edited.side, loose.side, other.side, 'site-packages' in loose.__file__)"
    for name, expected in [("edited", "old new new False"), ("loose", "new old new False")]:
        run = mixed(tmp_path / name, pythons["new"], {name: old[name]}, PYTHONPATH=f"{tmp_path}/new-path")
        assert run(sides) == expected


def test_a_removed_package_does_not_come_back_from_a_folder_underneath(index, tmp_path):
    for name, version in [("lib", "1"), ("lib", "2"), ("base", "1")]:
        index.publish(name, version)
    under, new = (
        index.environment(tmp_path / "under", "lib==1", "base==1"),
        index.environment(tmp_path / "new", "lib==2"),
    )
    (site_of(new) / "under.pth").write_text(f"{site_of(under)}\n")
    assert read(new).packages["lib"].version == "2"
    run = mixed(tmp_path / "mix", new, {"lib": None})
    assert run(VERSIONS) == "['base 1']" and "ModuleNotFoundError" in run("import base, lib")


def test_an_environment_whose_interpreter_is_a_copy_can_be_mixed(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--copies", "--without-pip", tmp_path / "new"], check=True)
    run = mixed(tmp_path / "mix", tmp_path / "new/bin/python", {})
    assert run("import sys; print(sys.prefix, sys.base_prefix)") == f"{tmp_path}/mix {sys.base_prefix}"


def test_a_wheel_finds_the_mixs_cuda_libraries_by_a_relative_path(index, tmp_path):
    loading = "print(open(__path__[0] + '/../nvidia/cudnn/lib/libcudnn.so.9').read())"
    index.publish("engine", "1", loading, requires=["nvidia-cudnn"])
    for version in ("1", "2"):
        index.publish("nvidia-cudnn", version, files={"nvidia/cudnn/lib/libcudnn.so.9": version})
    old, new = (index.environment(tmp_path / n, "engine==1", f"nvidia-cudnn=={n}") for n in ("1", "2"))
    assert mixed(tmp_path / "mix", new, {"nvidia-cudnn": read(old).packages["nvidia-cudnn"]})("import engine") == "1"


@pytest.mark.parametrize("library, wheel", [("cublas", "nvidia-cublas-cu12"), ("cudnn", "nvidia-cudnn-cu12")])
def test_a_stack_takes_one_library_of_another(index, tmp_path, library, wheel):
    path, folder, probes = f"nvidia/{library}/lib/version", Folder(tmp_path), {}
    for release in ("9.1.0", "9.5.1"):
        index.publish("torch", release, f"print(__version__, open(__path__[0] + '/../{path}').read())", [wheel])
        index.publish(wheel, f"{release}.7", files={path: release})
        python = index.environment(tmp_path / release, f"torch=={release}", f"{wheel}=={release}.7")
        places = {"prefix": str(python.parents[1]), "torch_folder": "", "import_path": [str(site_of(python))]}
        versions = {"python": PYTHON, "cuda": "12.6", library: release}
        probes[release] = Probe(versions=versions, libraries={}, packages={wheel: f"{release}.7"}, **places)
    (old, new), stack = probes.values(), Stack("new", Recipe(python=str(python)), tmp_path)

    swapped = swaps.with_library_of(old, library, stack, new, folder)
    assert swapped.name == f"new+{library}-9.1.0" and not build.is_built(swapped, folder)
    build.build(swapped, folder)
    assert output([swapped.recipe.python, "-c", "import torch"], **swapped.recipe.env) == "9.5.1 9.1.0"
    assert library == "cublas" or Path(swapped.recipe.cudnn, "version").read_text() == "9.1.0"
    for_cuda_13 = old.model_copy(update={"versions": old.versions | {"cuda": "13.0"}})
    assert swaps.with_library_of(for_cuda_13, library, stack, new, folder) is None


def test_code_that_was_compiled_for_numpy_1_requires_it_without_saying_so(index, tmp_path):
    loaded = "numpy.core._multiarray_umath"
    for name, code in {"early": loaded, "late": f"numpy._core._multiarray_umath {loaded}"}.items():
        index.publish(name, "1", requires=["numpy>=1.17"], files={f"{name}/fast.so": code})
    packages = read(index.environment(tmp_path / "env", "early==1", "late==1")).packages
    assert ["2.0" in packages[name].requires(PYTHON)["numpy"].specifier for name in ("early", "late")] == [False, True]


def test_releases_that_are_yanked_or_for_another_python_are_passed_over(index, tmp_path, monkeypatch):
    for version, link in {
        "1": "",
        "2": 'data-yanked=""',
        "3rc1": "",
        "4": "",
        "5": 'data-requires-python="&gt;=4"',
    }.items():
        index.publish("lib", version, link=link)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "nowhere").as_uri())
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.root.as_uri())
    users = Index(Folder(tmp_path), PYTHON, str(tmp_path))
    assert users.releases("lib") == [Version("1"), Version("4")]
    assert users.fetch("lib", Version("4")).modules >= {"lib"}

    monkeypatch.setenv("LAYERLAB_OFFLINE", "1")
    offline = Index(Folder(tmp_path), PYTHON, str(tmp_path))
    assert offline.fetch("lib", Version("4")).version == "4"
    with pytest.raises(Unavailable, match="nothing is fetched offline"):
        offline.fetch("lib", Version("1"))
