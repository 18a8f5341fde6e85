"""The site and the asv export, from stores with invented numbers and from the shipped example."""

import json
import re

import pytest
from invented import GPU, Filler
from support import ROOT, broken_links, linear

from layerlab.results.records import Machine

CONV = "conv2d input=1x2x8x8 out_channels=2 kernel_size=3"


@pytest.fixture
def store(lab):
    return Filler(lab.with_workflow(""))


def built(lab):
    lab("report", "--stored")
    assert broken_links(lab.root / "build") == []
    site = lab.root / "build/site"
    return {str(path.relative_to(site)): path.read_text() for path in site.rglob("*.html")}


def text(html):
    return " ".join(re.sub(r"<[^>]*>", "", html).split())


def rows(pages):
    return [text(row) for row in re.findall(r"<article.*?</article>", pages[f"mine-{GPU.id[:6]}/index.html"], re.S)]


def test_one_bug_is_one_row_and_the_counts_add_up(lab, store):
    outcomes = {linear(n): ["pass", f"error: size {n} is bad", f"error: size {n} is bad", "pass"] for n in (5, 6, 7)}
    outcomes[linear(8)] = ["pass", "pass", "error: size 8 is bad", "pass"]
    outcomes[linear(9)] = ["pass", "error: something else", "error: something else", "pass"]
    outcomes |= {case: ["pass", "pass", "pass", "crash: Segmentation fault"] for case in (linear(10), CONV)}
    outcomes[linear(11)] = ["wrong: x", "wrong: x", "pass", "pass"]
    outcomes[linear(12)] = [1e-4, 1e-4, 2e-4, 2e-4]
    outcomes[linear(13)] = [1e-4] * 4
    store.series("abcd", outcomes)
    pages = built(lab)

    assert [re.sub(r" (linear|conv2d) input.*", "", row) for row in rows(pages)] == [
        "broke conv2d: crash in forward: Segmentation fault broke in d; no newer release was tried",
        "broke linear: crash in forward: Segmentation fault broke in d; no newer release was tried",
        "broke linear: error in forward: size 5 is bad broke in b, fixed in d · 3 cases",
        "broke linear: error in forward: size 8 is bad broke in c, fixed in d",
        "broke linear: error in forward: something else broke in b, fixed in d",
        "slower linear: longer device time b → c",
        "fixed linear: wrong in forward: x already failing in a, fixed in c",
    ]
    assert "device time 100 µs → 200 µs 2.00x (2.00 to 2.00; threshold 1.05x and 1.00 µs)" in rows(pages)[5]
    assert "7 broke 1 slower 1 fixed 1 same = 10 cases in the matrix" in text(pages["index.html"])
    assert "On d, the last stack, 2 cases failed" in text(pages["index.html"])
    matrix = next(page for name, page in pages.items() if name.endswith("matrix.html"))
    assert re.findall(r'data-verdict="(\w+)"', matrix) == ["broke"] * 7 + ["slower", "fixed", "same"]


def test_a_permanent_link_outlives_a_new_run_and_an_inserted_version(lab, store):
    store.series("ac", {linear(5): ["pass", "error: the first bug"], linear(6): [1e-4, 3e-4]})
    first = {name: page for name, page in built(lab).items() if "/findings/" in name or "/runs/" in name}
    assert len(first) == 4

    store.series("abc", {linear(5): ["pass"] * 3, linear(6): [1e-4] * 3})
    pages = built(lab)
    assert "Nothing changed." in pages["index.html"]
    assert {name: pages.get(name) for name in first} == first


def test_runs_and_machines_are_kept_apart_and_shown_over_time(lab, store):
    newer_driver = Machine(cpu=GPU.cpu, gpu=GPU.gpu, driver="2")
    store.series(["nightly"], {linear(5): [1e-4], linear(6): ["pass"]})
    store.series(["nightly"], {linear(5): [2e-4], linear(6): ["crash: it died"]}, torch="2.1")
    store.series(["nightly"], {linear(5): [3e-4], linear(6): ["pass"]}, torch="2.1", machine=newer_driver)
    pages = built(lab)

    assert rows(pages) == [] and pages["index.html"].count('class="verdict"') == 2
    assert "1 case began to fail; torch 2.0 → 2.1" in text(pages[f"mine-{GPU.id[:6]}/index.html"])
    stack = text(pages[f"mine-{GPU.id[:6]}/stacks/nightly.html"])
    assert re.findall(r"(\d) failing; (.*?)\. torch", stack) == [
        ("0", "another machine or driver"),
        ("1", "1 case began to fail; torch 2.0 → 2.1"),
        ("0", "the first run"),
    ]
    case = text(next(page for name, page in pages.items() if "/cases/" in name and linear(5) in page))
    assert re.findall(r"driver (\d), a CPU (\d+) µs", case) == [("1", "100"), ("1", "200"), ("2", "300")]

    lines = (lab.root / "build/asv/graphs/branch-over time").glob("*/linear.time_*.json")
    values = sorted([value for _, value in json.loads(path.read_text()) if value] for path in lines)
    assert values == [[1e-4], [1e-4], [1e-4, 2e-4], [3e-4]]


def test_shards_are_one_run(lab, store):
    store.series("a", {linear(5): ["pass"]})
    store.series("a", {linear(6): ["pass"]}, cases=[linear(5), linear(6)])
    (run,) = (page for name, page in built(lab).items() if "/runs/" in name and "refresh" not in page)
    assert "2 cases ran, 0 failing" in run


def test_a_stack_page_gives_the_difference_and_no_secret(lab, store):
    private = {"packages": {"torch": "2.0", "our-secret-model": "1"}, "variables": {"TOKEN": "hunter2"}}
    store.series("ab", {linear(5): ["pass", "pass"]}, **private)
    pages = built(lab)
    assert "Versions: 1 changed Nameab cuDNN9.09.1" in text(pages[f"mine-{GPU.id[:6]}/stacks/b.html"])
    assert not any("secret" in page or "hunter2" in page for page in pages.values())


def test_asv_takes_stack_names_and_an_inserted_version_loses_nothing(lab, store):
    def regressions():
        lab("publish", module="asv")
        index, found = (
            json.loads((lab.root / f"build/asv/{name}.json").read_text()) for name in ("index", "regressions")
        )
        names = {place: name for name, place in index["tags"].items()}
        return sorted((row[0].split("_")[0], names[row[6][0][0]], names[row[6][0][1]]) for row in found["regressions"])

    noisy = {linear(7): [1e-4, 1.03e-4]}
    store.series("ac", {linear(5): ["pass", "error: bad"], linear(6): [1e-4, 3e-4]} | noisy)
    assert regressions() == [("linear.time", "a", "c"), ("linear.track", "a", "c")]
    store.configure("abc", [linear(5), linear(6), linear(7)])
    assert regressions() == [("linear.time", "a", "c"), ("linear.track", "a", "c")]

    assert re.findall(r"^ +\w{8} (\w)$", lab("show", module="asv").stdout, re.M) == ["a", "c"]
    assert "300μs" in lab("show", "c", module="asv").stdout
    assert re.search(r"\| \+ +\| 100μs +\| 300μs +\| 3.00", lab("compare", "a", "C", module="asv").stdout)
    for name, words in (("b", "No machines have results of both a and b"), ("z", "no stack or run is called 'z'")):
        assert words in lab("compare", "a", name, module="asv", code=1).stdout


def test_the_example_is_labelled_whole_and_apart_from_the_users_results(lab):
    printed = lab("example").stdout
    assert "NVIDIA H100" in printed and "has not been run" not in printed and " lost" not in printed
    for part in (
        "slower +train-on-clips.*\n +cudnn-9.14 → cudnn-9.19",
        "broke +compiled-shifted-attention",
        "1 hunt ran",
        "changed +normalize-images",
        "slower +recommend-items.*\n.*\n.* of it is in aten._unique2, at recommend.py:14",
    ):
        assert re.search(part, printed)
    build = lab.root / "build/example/build"
    pages = list((build / "site").rglob("*.html"))
    assert len(pages) > 28 and all(
        re.search(r"H100.* on 20\d\d-\d\d-\d\d\. These are not", p.read_text()) for p in pages
    )
    assert broken_links(build) == []
    commands = r"layerlab (?:run|compare) [^<]*script path=([\w/.]+)"
    scripts = {found for page in pages for found in re.findall(commands, page.read_text())}
    assert len(scripts) == 3 and all((lab.root / script).is_file() for script in scripts)
    assert [path.name for path in lab.root.iterdir()] == ["build"]
    assert not re.search(r'<(script|link)[^>]*"https?:', (build / "asv/index.html").read_text())
    for library in (ROOT / "site/vendor").iterdir():
        assert any((build / "asv/vendor" / library.name).glob("LICENSE*"))


def test_a_report_written_by_several_processes_has_every_page_and_still_names_a_mistake(lab, store):
    store.series("a", {linear(n): ["pass"] for n in range(1, 251)})
    assert sum("/cases/" in name for name in built(lab)) == 250
    lab.write("site/case.html", "{{ nothing.here if page.line.case.text.endswith('=1') }}")
    assert "site/case.html: 'nothing' is undefined" in lab("report", "--stored", code=2).stderr


def test_markup_in_an_interpreters_path_stays_text(lab, store):
    python = "./<b>/python"
    lab.write(python, "").chmod(0o755)
    store.series([python], {linear(5): ["pass"]})
    lab.write("lab.yaml", json.dumps({"series": {"mine": {"stacks": [python], "suites": "suite.yaml"}}}))
    (lab.root / "envs/mine.yaml").unlink()
    assert "./&lt;b&gt;/python" in built(lab)["index.html"]
    assert "<b>" not in (lab.root / "build/asv/index.json").read_text()
    assert "100μs" in lab("show", python, module="asv").stdout


def test_a_run_keeps_its_address_when_a_case_that_was_run_by_hand_joins_the_suite(lab, store):
    store.series(["a"], {linear(1): [1e-3]})
    store.series(["a"], {linear(2): [1e-3]})
    (address,) = (name for name in built(lab) if "/runs/" in name)
    store.configure(["a"], [linear(1), linear(2)])
    assert address in built(lab)


def test_the_night_on_which_a_case_changed_is_named(lab, store):
    for night in range(8):
        store.series(["a"], {linear(1): ["crash: boom" if night > 4 else 1e-3], linear(2): [1e-3 * (1 + (night > 3))]})
    (page,) = (text(html) for name, html in built(lab).items() if name.endswith("over-time.html"))
    assert page.count("began to fail (crash)") == page.count("device time went from 1.00 ms to 2.00 ms") == 1


def test_an_upgraded_library_is_one_row(lab, store):
    store.series(["a"], {linear(1): [1e-3]}, libraries={"/lib/libmkl_core.so.2": 5})
    store.series(["b"], {linear(1): [1e-3]}, libraries={"/lib/libmkl_core.so.3": 6})
    store.configure(["a", "b"], [linear(1)])
    (page,) = (html for name, html in built(lab).items() if name.endswith("stacks/b.html"))
    (row,) = (text(row) for row in re.findall(r"<tr>.*?</tr>", page, re.S) if "libmkl_core.so.2" in row)
    assert "libmkl_core.so.2, 5 bytes" in row and "libmkl_core.so.3, 6 bytes" in row
