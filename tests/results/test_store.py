import pytest
from invented import CASE, GPU, result

from layerlab.results.records import Machine
from layerlab.results.store import Store
from layerlab.util.errors import LabError


def filled(folder, *results):
    store = Store(folder)
    for one in results:
        store.append(one)
    return store


def test_a_kill_at_any_byte_loses_only_the_line_in_hand(tmp_path):
    written = [result(message="é" * 5), result("crash")]
    (path,) = filled(tmp_path, *written).files()
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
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
    assert f"{path}:2: passing over 1 damaged line" in caplog.text


def test_a_newer_format_is_refused_rather_than_misread(tmp_path):
    (tmp_path / "future.jsonl").write_text('{"format": 2, "kind": "result"}\n')
    with pytest.raises(LabError, match=r"future.jsonl:1: this was written by a newer layerlab"):
        Store(tmp_path)


def test_only_results_of_this_stack_machine_and_method_are_current(tmp_path):
    other_machine = Machine(cpu="another")
    store = filled(tmp_path, result(fingerprint="g"), result(machine=other_machine), result(method=0))
    assert store.history(CASE.id, "f", GPU) is None


def test_a_new_screening_supersedes_the_old_one_and_its_repeats(tmp_path):
    store = filled(tmp_path, result("crash"), result("crash", purpose="repeat"), result())
    assert store.history(CASE.id, "f", GPU).word == "pass"
    assert len(store.results()) == 3


def test_a_store_that_cannot_be_written_says_so(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LabError, match="cannot store a result"):
        Store(tmp_path / "file/results").append(result())
