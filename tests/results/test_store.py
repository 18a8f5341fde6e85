import gzip
import random
import subprocess
import sys
from itertools import product
from unittest import mock

import pytest
from invented import CASE, GPU, result

from layerlab.results import files, store
from layerlab.results.records import Machine
from layerlab.results.store import Store
from layerlab.util.errors import LabError


@pytest.fixture(autouse=True, params=["in memory", "on disk"])
def tmp_path(request, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "LEAST_INDEXED_BYTES", 0 if request.param == "on disk" else 2**40)
    (tmp_path / "results").mkdir()
    return tmp_path / "results"


def filled(folder, *results):
    made = Store(folder)
    for one in results:
        made.append(one)
    return made


def test_a_kill_at_any_byte_loses_only_the_line_in_hand(tmp_path):
    written = [result(message="é" * 5), result("crash")]
    (path,) = filled(tmp_path, *written).files()
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 97), *(whole.index(b"\n") + step for step in (-1, 0, 1)), len(whole)]:
        path.write_bytes(whole[:size])
        assert Store(tmp_path).results() == written[: whole[:size].count(b"\n")]


def test_writers_never_share_a_file_and_see_each_other(tmp_path):
    first, second = filled(tmp_path, result()), filled(tmp_path, result("crash"))
    second.append(result("wrong"))
    first.refresh()
    first.refresh()
    assert len(first.files()) == 2
    assert [r.status for r in first.results()] == ["pass", "crash", "wrong"]


def test_a_damaged_line_is_named_and_passed_over(tmp_path, caplog):
    (path,) = filled(tmp_path, result(), result("crash")).files()
    path.write_bytes(path.read_bytes().replace(b"\n", b"\n\xff{junk\n", 1))
    assert [r.status for r in Store(tmp_path).results()] == ["pass", "crash"]
    assert f"{path}:2: skipping 1 damaged line" in caplog.text


def test_a_newer_format_is_refused_rather_than_misread(tmp_path):
    (tmp_path / "future.jsonl").write_text('{"format": 2, "kind": "result"}\n')
    with pytest.raises(LabError, match=r"future.jsonl:1: this was written by a newer layerlab"):
        Store(tmp_path)


def test_only_results_of_this_stack_machine_and_method_are_current(tmp_path):
    other_machine = Machine(cpu="another")
    filled(tmp_path, result(fingerprint="g"), result(machine=other_machine), result(method=0))
    assert Store(tmp_path).history(CASE.id, "f", GPU) is None


def test_a_new_screening_supersedes_the_old_one_and_its_repeats(tmp_path):
    for reader in (filled(tmp_path, result("crash"), result("crash", purpose="repeat"), result()), Store(tmp_path)):
        assert reader.history(CASE.id, "f", GPU).word == "pass"
        assert len(reader.results()) == 3


def test_a_store_that_cannot_be_written_says_so(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LabError, match="cannot store a result"):
        Store(tmp_path / "file/results").append(result())


def test_the_index_follows_whatever_happens_to_the_files_or_to_itself(tmp_path):
    rng, expected, reader = random.Random(0), {}, Store(tmp_path)
    for step in range(150):
        name, new = f"{rng.randrange(4)}.jsonl", result(message=str(step) * rng.randint(1, 3))
        line, packed = new.model_dump_json() + "\n", tmp_path / f"{name}.gz"
        match rng.choice(["append", "append", "replace", "delete", "compress", "no index", "damaged index"]):
            case "append" if not packed.exists():
                with (tmp_path / name).open("a") as file:
                    file.write(line)
                expected.setdefault(name, []).append(new)
            case "replace" | "delete" as how:
                packed.unlink(missing_ok=True)
                (tmp_path / name).write_text(line * (how == "replace"))
                expected[name] = [new] * (how == "replace")
            case "compress":
                files.compress(tmp_path, 0)
            case how:
                for path in tmp_path.parent.glob("build/index/*.sqlite"):
                    path.unlink() if how == "no index" else path.write_bytes(b"junk" * 999)
        reader.refresh()
        right = sorted((one for own in expected.values() for one in own), key=lambda one: one.recorded)
        for one in (reader, Store(tmp_path)):
            history = one.history(CASE.id, "f", GPU)
            assert (one.results(), [history.screen] if history else []) == (right, right[-1:]), step


def test_results_are_read_where_no_index_can_be_written(tmp_path):
    (tmp_path.parent / "build").touch()
    assert len(filled(tmp_path, result()).files()) == len(Store(tmp_path).results()) == 1


def test_processes_index_at_once_and_one_that_is_killed_does_no_harm(tmp_path):
    for _ in range(8):
        filled(tmp_path, *(result() for _ in range(100)))
    code = "import pathlib, sys, layerlab.results.store as s; s.LEAST_INDEXED_BYTES = 0; {}"
    code += "print(len(s.Store(pathlib.Path(sys.argv[1])).results()))"
    dies = "import os, layerlab.results.index as i; i._tail = lambda *_: os._exit(9); "
    readers = [
        subprocess.Popen([sys.executable, "-c", code.format(first), tmp_path], stdout=subprocess.PIPE, text=True)
        for first in (dies, "", "")
    ]
    assert [reader.communicate()[0] for reader in readers][1:] == ["800\n"] * 2


def test_compressed_files_are_each_unpacked_once_in_whatever_order_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 8)
    contents = {tmp_path / f"{number}.jsonl.gz": random.Random(number).randbytes(20 + number) for number in range(9)}
    for path, content in contents.items():
        path.write_bytes(gzip.compress(content))
    with mock.patch("gzip.open", wraps=gzip.open) as opened:
        for start, length, (path, content) in product(range(30), range(-1, 20), contents.items()):
            assert files.read(path, start, length) == content[start:][: None if length < 0 else length]
    assert opened.call_count == len(contents)


def test_the_command_compresses_only_old_files_and_loses_nothing(standin):
    written = filled(standin.folder.results, result(), result("crash")).results()
    assert "0 files" in standin("compress").stdout and "1 file," in standin("compress", "--days", 0).stdout
    assert Store(standin.folder.results).results() == written


@pytest.mark.parametrize(
    ("older", "field", "value"),
    [
        ({"notes": ["rounding alone moves output so far that only gross errors would show"]}, "compared", "all"),
        ({"notes": ["the CPU gives other values"]}, "compared", "some"),
        ({"notes": ["it draws random numbers: no value is compared"]}, "compared", "none"),
        ({"notes": ["it draws random numbers: no value is compared"], "compared": "some"}, "compared", "some"),
        ({"message": "it ran, but its reference does not fit in memory: killed"}, "reference_too_large", True),
        ({"message": "it ran, but the reference could not be computed: no"}, "reference_too_large", False),
        ({"message": "relu's output is None, not a tensor of shape [4]"}, "returned_none", True),
    ],
)
def test_what_an_older_result_says_only_in_words_is_read_into_its_fields(older, field, value):
    read = result(**older)
    assert getattr(read, field) == getattr(type(read).model_validate_json(read.model_dump_json()), field) == value
