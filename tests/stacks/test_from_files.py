"""Requirements files and locks as stacks and under --with, installed by real uv from tiny local wheels."""

import os
import shutil
import subprocess
import sys

import pytest
from support import NEWEST, TINY_RECIPE, snapshot
from wheels import PASSWORD, git, private_index, sha256, uv, wheel

from layerlab.cases.script import packages
from layerlab.stacks import added, build, locks
from layerlab.stacks.catalog import Catalog
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Recipe, Stack
from layerlab.util.errors import StackError
from layerlab.workflow.config import read_config

PYTHON = "{}.{}".format(*sys.version_info)
LOCAL = "--no-index\n--find-links wheels\n"
PROJECT = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = {}\n'
BUILT_BY_SETUPTOOLS = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
FROM_WHEELS = '[tool.uv]\nno-index = true\nfind-links = ["wheels"]\n'


@pytest.fixture
def repo(standin, monkeypatch):
    monkeypatch.setenv("LAYERLAB_ENVS", "build/envs")
    monkeypatch.delenv("LAYERLAB_OFFLINE", raising=False)
    monkeypatch.setenv(
        "PATH", f"{sys.base_prefix}/bin:{os.environ['PATH']}"
    )  # uv is slow to look through pyenv's shims
    standin.write(".python-version", PYTHON)
    for name, version in (("torch", "2.5.1"), ("torch", "2.6.0"), ("tiny", "1.0"), ("tiny", "2.0")):
        wheel(standin.root / "wheels", name, version)
    return standin


def built(lab, argument):
    build.build(stack := Catalog(lab.folder).resolve_one(argument), lab.folder)
    return build.prefix(stack, lab.folder)


def printed(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout.split()


def version_in(prefix, name="tiny"):
    """By the package's own command, which must start the stack's interpreter."""
    version, python = printed(prefix / "bin" / name)
    assert python.startswith(str(prefix / "bin/python"))
    return version


def users_files(lab):
    ours = (lab.folder.environments, lab.folder.results)
    return {path for path in lab.root.rglob("*") if not any(map(path.is_relative_to, ours))} - {lab.folder.build}


def assert_holds_no_password(lab):
    files = [path for name in ("build", "results") for path in (lab.root / name).rglob("*") if not path.is_symlink()]
    assert files and not [path for path in files if path.is_file() and PASSWORD.encode() in path.read_bytes()]


def add(lab, *texts, script=None, torch="2.5.1", installed=None):
    needed = packages.declared(script.read_text(), script) if script else packages.added(texts, lab.root)[1]
    versions = {"python": f"{PYTHON}.0", "torch": torch}
    probe = Probe(versions=versions, libraries={}, packages=installed or {}, prefix="", torch_folder="", import_path=[])
    return added.add(needed, Stack("mine", Recipe(python=sys.executable), lab.root), probe, lab.folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file_as_people_write_it(repo, encoding):
    hashed = sha256(repo.root / "wheels/torch-2.5.1-py3-none-any.whl")
    files = {
        "needs/dev.txt": "# café\n-r base.txt  # shared\n--constraint=limits.txt\n\nTiny\npkg_resources==0.0.0\n",
        "needs/base.txt": f"--no-index\n-f ../wheels\ntorch==2.5.1 \\\n    --hash=sha256:{hashed}\n",
        "needs/limits.txt": "tiny<2\n",
    }
    for name, text in files.items():
        repo.write(name, text.replace("\n", "\r\n").encode(encoding))
    assert version_in(built(repo, "needs/dev.txt")) == "1.0"


def test_a_path_may_start_from_a_folder_between_the_file_and_the_repository_s_root(repo):
    (repo.root / ".git").mkdir()
    wheel(repo.root / "service/vendor", "tiny", "3.0")
    repo.write(
        "service/needs/dev.txt", "../wheels/torch-2.5.1-py3-none-any.whl\nvendor/tiny-3.0-py3-none-any.whl  # ours"
    )
    assert version_in(built(repo, "service/needs/dev.txt")) == "3.0"


def test_an_edit_of_the_file_of_one_that_it_includes_or_of_a_wheel_is_another_build(repo):
    repo.write("requirements.txt", f"{LOCAL}torch\n-r more.txt")
    repo.write("more.txt", "tiny==1.0")
    first = built(repo, "requirements.txt")
    repo.write("more.txt", "tiny")
    second = built(repo, "requirements.txt")
    wheel(repo.root / "wheels", "tiny", "3.0")
    third = built(repo, "./requirements.txt")
    assert [version_in(prefix) for prefix in (first, second, third)] == ["1.0", "2.0", "3.0"]
    (third / "kept").touch()
    assert (built(repo, "requirements.txt") / "kept").exists()
    repo("stacks", "remove", "requirements.txt")
    assert not any(prefix.exists() for prefix in (first, second, third))


@pytest.mark.real
@pytest.mark.parametrize("line", ["-e .", "."])
def test_the_users_own_project_is_installed_without_a_trace_and_is_never_stale(repo, line):
    repo.write("pyproject.toml", PROJECT.format("[]") + BUILT_BY_SETUPTOOLS)
    repo.write("src/mine/__init__.py", "print('first')")
    repo.write("needs/dev.txt", f"-f wheels\n./wheels/torch-2.5.1-py3-none-any.whl\n{line}")
    before = users_files(repo)
    assert printed(built(repo, "needs/dev.txt") / "bin/python", "-Bc", "import mine") == ["first"]
    repo.write("src/mine/__init__.py", "print('second')")
    assert printed(built(repo, "needs/dev.txt") / "bin/python", "-Bc", "import mine") == ["second"]
    assert users_files(repo) == before


@pytest.mark.real
def test_pip_freeze_s_line_for_a_git_checkout(repo, tmp_path_factory):
    (other := tmp_path_factory.mktemp("other")).joinpath("mine.py").write_text("print('from git')")
    (other / "pyproject.toml").write_text(PROJECT.format("[]") + BUILT_BY_SETUPTOOLS)
    for command in ("init -q", "add .", "commit -qm first"):
        git(*command.split(), cwd=other)
    repo.write("frozen.txt", f"./wheels/torch-2.5.1-py3-none-any.whl\n-e git+{other.as_uri()}#egg=mine\n")
    assert printed(built(repo, "frozen.txt") / "bin/python", "-c", "import mine") == ["from", "git"]


def test_locks_of_one_name_in_two_folders_and_copies_under_other_names(repo):
    repo.write("pyproject.toml", PROJECT.format('["torch", "tiny==1.0"]') + FROM_WHEELS)
    uv("lock", cwd=repo.root)
    uv("export", "-o", "pylock.toml", cwd=repo.root)
    shutil.copytree(repo.root, repo.root / "base")
    repo.write("old.uv.lock", (repo.root / "uv.lock").read_text().replace("\n", "\r\n").encode("utf-16"))
    shutil.move(repo.root / "pylock.toml", repo.root / "old.pylock.toml")
    repo.write("pyproject.toml", PROJECT.format('["torch", "tiny==2.0"]') + FROM_WHEELS)
    uv("lock", cwd=repo.root)
    uv("export", "-o", "pylock.new.toml", cwd=repo.root)
    repo.write("pyproject.toml", PROJECT.format('["torch", "not-locked-yet"]') + FROM_WHEELS)
    before = snapshot(repo.root, leaving_out=("build", "results"))
    names = ["base/uv.lock", "old.uv.lock", "base/pylock.toml", "old.pylock.toml", "uv.lock", "pylock.new.toml"]
    assert [version_in(built(repo, name)) for name in names] == ["1.0"] * 4 + ["2.0"] * 2
    assert snapshot(repo.root, leaving_out=("build", "results")) == before
    repo.write("lab.yaml", "series:\n  mine: {suites: [tour], stacks: [base/uv.lock, uv.lock]}")
    assert [locks.pins(stack)["tiny"] for stack in read_config(repo.folder)[0].stacks] == ["1.0", "2.0"]


def test_a_copy_that_includes_today_s_file_is_not_taken_for_the_old_revision(repo, caplog):
    for name in ("old.txt", "requirements.txt"):
        repo.write(name, "-r more.txt")
    repo.write("more.txt", "torch")
    assert "git worktree add" in repo("compare", "old.txt", "requirements.txt", code=2).stderr
    repo.write("old.txt", "-r more.txt\ntiny<2")
    Catalog(repo.folder).resolve_all(["old.txt", "requirements.txt"])
    assert "more.txt, so a change to that file is not compared" in caplog.text


def test_a_lock_whose_torch_is_in_an_extra_says_how_to_name_it(repo):
    more = '[project.optional-dependencies]\ncpu = ["torch==2.5.1"]\n[dependency-groups]\ntest = ["tiny"]\n'
    repo.write("pyproject.toml", PROJECT.format("[]") + more + FROM_WHEELS)
    uv("lock", cwd=repo.root)
    assert "name it, as in 'uv.lock[cpu]'" in repo("stacks", "build", "uv.lock", code=2).stderr
    prefix = built(repo, "uv.lock[cpu,test]")
    assert (version_in(prefix, "torch"), version_in(prefix)) == ("2.5.1", "2.0")


@pytest.mark.parametrize(
    ("named", "required", "expected"),
    [
        ("3.12.4", ">=3.10", "3.12"),
        ("3.10", ">=3.12", ">=3.12,>=3.9"),
        ("my-pyenv-virtualenv", "==3.10.*", "==3.10.*,>=3.9"),
        ("# ours\r\ncpython@3.13\r\n", ">=3.13.1", "==3.13.*,>=3.13.1"),
    ],
)
def test_the_python_is_the_one_that_the_project_says(repo, named, required, expected):
    repo.write(".python-version", named)
    repo.write("pyproject.toml", f'[project]\nrequires-python = "{required}"')
    repo.write("needs/dev.txt", "torch")
    assert Catalog(repo.folder).resolve_one("needs/dev.txt").recipe.python_version == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "-r b.txt", "b.txt: cannot read it: No such file"),
        ("a.txt", "-r a.txt", "a.txt: it includes itself"),
        ("a.txt", "torch\n\ntiny=1", "a.txt` at"),
        ("a.txt", f"{LOCAL}tiny", "it does not install torch"),
        ("a.txt", f"{LOCAL}torch==2.5.1+cu121", "set UV_TORCH_BACKEND=cu121"),
        ("a.txt", f"{LOCAL}torch\ntiny @ file:///croot/tiny_1/work", "pip list --format=freeze"),
        ("a.txt", f"{LOCAL}torch==2.5.1 --hash=sha256:{'1' * 64}", "Hash mismatch"),
        ("a.txt", b"\0\1", "it is not text"),
        ("poetry.lock", '[[package]]\nname = "torch"', "poetry export"),
        ("pyproject.toml", PROJECT.format("[]"), "Run `uv lock`"),
        ("uv.lock", "version = 1\n<<<<<<< HEAD", "uv.lock: it is not valid TOML"),
        ("uv.lock", "", "it does not install torch"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(repo, name, text, cause):
    repo.write(name, text)
    assert cause in " ".join(repo("stacks", "build", name, code=2).stderr.split())


def test_the_password_of_an_index_is_used_and_never_kept(repo, tmp_path_factory, monkeypatch):
    wheel((served := tmp_path_factory.mktemp("index")) / "private", "private", "1.0")
    wheel(served / "torch", "torch", "2.5.1")
    with private_index(served) as url:
        repo.write("requirements.txt", f"--index-url {url}\nprivate\ntorch")
        assert version_in(built(repo, "requirements.txt"), "private") == "1.0"
        assert add(repo, "requirements.txt").versions == {"private": "1.0"}
        repo.write("missing.txt", f"--index-url {url}\nabsent @ {url}absent-1-py3-none-any.whl")
        assert PASSWORD not in repo("stacks", "build", "missing.txt", code=2).stderr

        index = f'[[tool.uv.index]]\nname = "ours"\nurl = "http://{url.partition("@")[2]}"\ndefault = true\n'
        repo.write("pyproject.toml", PROJECT.format('["torch", "private"]') + index)
        monkeypatch.setenv("UV_INDEX_OURS_USERNAME", "me")
        monkeypatch.setenv("UV_INDEX_OURS_PASSWORD", PASSWORD)
        uv("lock", "--no-cache", cwd=repo.root)
        monkeypatch.setenv("UV_NO_CACHE", "1")
        assert version_in(built(repo, "uv.lock"), "private") == "1.0"
    assert_holds_no_password(repo)


def test_a_version_that_the_extra_index_lacks_comes_from_the_main_one(repo):
    for index, version in (("extra", "1.0"), ("main", "2.0")):
        path = wheel(repo.root / index / "tiny", "tiny", version)
        repo.write(f"{index}/tiny/index.html", f'<a href="{path.name}">{path.name}</a>')
    indexes = f"-i {(repo.root / 'main').as_uri()}\n--extra-index-url {(repo.root / 'extra').as_uri()}\n"
    repo.write("requirements.txt", f"{indexes}./wheels/torch-2.5.1-py3-none-any.whl\ntiny==2.0")
    assert version_in(built(repo, "requirements.txt")) == "2.0"


@pytest.mark.parametrize("name", ["frozen.txt", "uv.lock", "pylock.toml"])
def test_with_takes_the_same_files_and_leaves_torch_to_the_stack(repo, name):
    wheel(repo.root / "wheels", "nvidia_cudnn_cu12", "9.1")
    wheel(repo.root / "wheels", "user", "1.0", needs=["torch", "tiny"])
    pins = ["torch==2.6.0", "nvidia-cudnn-cu12==9.1", "tiny==1.0", "user==1.0"]
    repo.write("frozen.txt", LOCAL + "\n".join(pins))
    repo.write("pyproject.toml", PROJECT.format(pins) + FROM_WHEELS)
    uv("export", "-o", "pylock.toml", cwd=repo.root)
    result = add(repo, f"{name},tiny", installed={"tiny": "2.0"})
    assert result.versions == {"tiny": "1.0", "user": "1.0"}
    env = os.environ | {"PYTHONPATH": str(result.folder)}
    assert printed(result.folder / "bin/tiny", env=env) == ["1.0", sys.executable]


def test_with_follows_an_edit_and_adds_only_what_the_stack_lacks(repo):
    wheel(repo.root / "wheels", "user", "1.0", needs=["torch>=2.5", "tiny"])
    repo.write("needs.txt", f"{LOCAL}-r more.txt")
    repo.write("more.txt", "user")
    assert add(repo, "needs.txt", installed={"tiny": "1.0"}).versions == {"user": "1.0"}
    with pytest.raises(StackError, match=r"torch>=2\.5"):
        add(repo, "needs.txt", torch="2.4.0")
    repo.write("more.txt", "user\n./wheels/tiny-2.0-py3-none-any.whl")
    assert add(repo, "needs.txt", installed={"tiny": "1.0"}).versions == {"user": "1.0", "tiny": "2.0"}


def test_a_script_s_own_sources_and_indexes_decide_where_its_packages_come_from(repo, tmp_path_factory):
    wheel((served := tmp_path_factory.mktemp("index")) / "six", "six", "0.0.1")  # the public index has a later one
    with private_index(served) as url:
        block = f"""/// script
            dependencies = ["torch", "six", "tiny"]
            [tool.uv.sources]
            six = {{ index = "ours" }}
            torch = {{ index = "ours" }}
            tiny = {{ path = "../wheels/tiny-1.0-py3-none-any.whl" }}
            [[tool.uv.index]]
            name = "ours"
            url = "{url}"
            explicit = true
            ///"""
        script = repo.write("jobs/train.py", "".join(f"# {line.strip()}\n" for line in block.splitlines()))
        assert add(repo, script=script).versions == {"six": "0.0.1", "tiny": "1.0"}
        folder = add(repo, script=script).folder
    script.write_text(script.read_text() + "print('edited')")
    assert add(repo, script=script).folder == folder
    assert_holds_no_password(repo)


def test_a_torchvision_that_does_not_load_is_not_added(repo):
    files = {"torchvision/__init__.py": "raise RuntimeError('operator torchvision::nms does not exist')"}
    wheel(repo.root / "wheels", "torchvision", "0.20.1", files=files)
    repo.write("needs.txt", f"{LOCAL}torchvision")
    for _ in range(2):
        with pytest.raises(StackError, match=r"torchvision 0\.20\.1 was built for another torch.*nms does not exist"):
            add(repo, "needs.txt")


def test_torchvision_works_on_a_cpu_stack(lab):
    boxes = "torchvision.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5)"
    image = "torchvision.io.decode_png(torchvision.io.encode_png(torch.ones(3, 2, 2, dtype=torch.uint8))).sum()"
    lab.write("train.py", f"import torch, torchvision\nprint({boxes}, {image})")
    (result,) = lab.run("train.py", "--with", "torchvision", "-s", NEWEST, "--min-coverage", 0, "--values-only")
    assert result["log"].strip() == "tensor([0]) tensor(12)"


@pytest.mark.real
@pytest.mark.parametrize("name", ["pyproject.toml", "uv.toml", "home/uv/uv.toml"])
def test_the_users_uv_settings_do_not_reach_our_own_locks(repo, monkeypatch, name):
    settings = 'exclude-newer = "2010-01-01"\noverride-dependencies = ["six==1.15.0"]\nrequired-version = "==0.1"\n'
    repo.write(name, "[tool.uv]\n" * (name == "pyproject.toml") + settings)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(repo.root / "home"))
    repo.write("envs/tiny.yaml", TINY_RECIPE)
    repo("stacks", "lock", "tiny")
    assert printed(built(repo, "tiny") / "bin/python", "-c", "import six; print(six.__version__)") == ["1.16.0"]


def test_the_mirror_in_the_users_uv_toml_is_still_used(repo, monkeypatch, tmp_path_factory):
    wheel((served := tmp_path_factory.mktemp("index")) / "tiny", "tiny", "7.0")
    repo.write("envs/tiny.yaml", f"pip: [tiny]\npython_version: {PYTHON}")
    for variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(repo.root / "home"))
    with private_index(served) as url:
        repo.write("home/uv/uv.toml", f'[[index]]\nname = "mirror"\nurl = "{url}"\ndefault = true')
        repo("stacks", "lock", "tiny")
        assert version_in(built(repo, "tiny")) == "7.0"
