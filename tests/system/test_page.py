"""The report and asv's site in real Chromium, with the network blocked."""

import functools
import http.server
import json
import re
import shlex
import shutil
import threading
import urllib.request
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
from invented import GPU, Filler
from playwright.sync_api import expect, sync_playwright
from standin import failing, on
from support import ROOT, Lab, broken_links, linear

from layerlab.results.records import Machine

pytestmark = pytest.mark.system

NAME = "<img src=x onerror=alert(1)>"
AXE = ROOT / "build/axe/node_modules/axe-core/axe.min.js"
PHONE, DESK = {"width": 390, "height": 700}, {"width": 1280, "height": 800}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def new_page(browser):
    """Pages that fail the test on any console error, dialog or request to another host."""
    problems, contexts = [], []

    def route(route):
        if urlsplit(route.request.url).hostname in (None, "127.0.0.1"):
            return route.continue_()
        problems.append(route.request.url)
        return route.abort()

    def make(viewport=DESK, **options):
        contexts.append(browser.new_context(viewport=viewport, **options))
        contexts[-1].route("**/*", route)
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        return page

    yield make
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture(scope="module")
def example(shared_lab):
    shared_lab("example")
    return shared_lab.root / "build/example/build"


@pytest.fixture(params=["file", "under a prefix", "asv preview"])
def overview(request, example, shared_lab):
    if request.param == "file":
        yield (example / "site/index.html").as_uri()
    elif request.param == "under a prefix":
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=shared_lab.root)
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever).start()
            yield f"http://127.0.0.1:{server.server_port}/build/example/build/site/index.html"
            server.shutdown()
    else:
        config = example.parent / "asv.conf.json"
        process = shared_lab.start("preview", "--config", config, module="asv", env={"PYTHONUNBUFFERED": "1"})
        yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line))) + "site/index.html"
        process.kill()
        process.communicate()


def serious_findings(page):
    page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({preload: false})")["violations"]
    return [(page.url, one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] in ("serious", "critical")]


def test_from_the_overview_to_a_finding_to_asv_and_back(new_page, overview):
    page = new_page(permissions=["clipboard-read", "clipboard-write"])
    page.goto(overview)
    expect(page.locator(".verdict").first).to_have_text("28 cases compared: 4 regressed; 1 still failing.")
    expect(page.get_by_role("link", name="NaN or infinity in grad_query").first).to_be_in_viewport()
    page.get_by_role("link", name="NaN or infinity in grad_query").first.click()
    expect(page.locator(".finding")).to_contain_text("sdpa query=1x1x1x40 key=1x1x64x40")
    page.get_by_role("button", name="Copy").first.click()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert re.fullmatch(r"layerlab run 'sdpa query=1x1x704x64 .*' -s cudnn-9.14.0 -s cudnn-9.19.0 --again", copied)

    page.get_by_role("link", name="This case in asv").click()
    expect(page.locator("#main-graph")).to_contain_text("cudnn-9.19")
    page.get_by_role("link", name="Regressions").click()
    rows = page.locator("#regression-div-0 tbody tr")
    expect(rows).to_have_count(2)
    expect(rows.first).to_contain_text("works on cudnn-9.14, fails on cudnn-9.19")
    rows.get_by_role("link").first.click()
    expect(page.locator("#main-graph")).to_contain_text("cudnn-9.14")
    page.get_by_role("button", name="over time").click()
    page.get_by_role("button", name="cudnn-upgrade").click()
    page.get_by_role("link", name="Benchmark grid").click()
    page.get_by_role("link", name="Benchmark list").click()
    page.locator("#summarylist-navigation").get_by_text("H100").first.click()
    expect(page.locator("#summarylist-body tbody tr:visible")).to_have_count(3 * 28)
    page.get_by_role("link", name="layerlab report").click()
    expect(page.locator(".verdict").first).to_contain_text("28 cases compared")


def test_the_matrix_keeps_its_filters_in_the_address(new_page, example):
    page = new_page()
    page.goto((example / "site/index.html").as_uri())
    page.get_by_role("link", name="2 fixed").first.click()
    names = page.locator("tbody tr:visible th b")
    expect(names).to_have_text(["video-decoder", "cross-attention-in-a-graph"])

    page.get_by_label("Verdict", exact=True).select_option("")
    page.get_by_label("Most severe verdict only").uncheck()
    page.get_by_label("Differences only").check()
    expect(names).to_have_count(8)
    page.get_by_label("Search").fill("BACKWARD vit")
    page.reload()
    assert urlsplit(page.url).query == "q=BACKWARD+vit&differences=only"
    expect(names).to_have_text(["vit-attention"])
    page.get_by_label("Status").select_option("wrong")
    expect(page.get_by_role("status")).to_have_text("None of the 28 cases matches these filters.")

    page.get_by_label("Search").fill("conv3d")
    page.get_by_label("Differences only").focus()
    for _ in range(7):  # past the last filter, the table, its two heads and the case
        page.keyboard.press("Tab")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".stop:target")).to_contain_text("97,596,275 of 1,179,648,000 values are wrong")
    expect(page.locator(".finding")).to_contain_text("72 to 79 of 80")


@pytest.mark.parametrize(("viewport", "scheme"), [(PHONE, "dark"), (DESK, "light")])
def test_every_kind_of_page_fits_and_has_no_serious_axe_finding(new_page, example, viewport, scheme):
    page, site, found = new_page(viewport, color_scheme=scheme), example / "site", []
    with_findings = [path for path in site.glob("*/cases/*") if 'class="finding"' in path.read_text()]
    with_findings = sorted(with_findings)[:9]  # the programs', and those of the H200
    matrices = site.glob("*/matrix.html" if viewport is PHONE else "cudnn*/matrix.html")  # a wide one scrolls the page
    others = [min(site.glob(f"*/{kind}/*.html")) for kind in ("cases", "findings", "stacks", "runs")]
    for path in [
        site / "index.html",
        site / "known-bugs.html",
        *site.glob("c*/index.html"),
        *matrices,
        min(site.glob("*/over-time.html")),
        *with_findings,
        *others,
    ]:
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], path
        found += serious_findings(page)
    assert found == []


@pytest.mark.parametrize("viewport", [PHONE, DESK])
def test_asvs_pages_fit_under_their_bar_and_have_no_serious_axe_finding(new_page, example, viewport):
    page, found = new_page(viewport), []
    graph = "#sdpa.track_failing_shifted_attention_9d9790fca03ca1f4"
    for place, ready in [
        ("", "#summarygrid-display canvas"),
        ("#/regressions", "tbody tr"),
        (graph, "#main-graph canvas"),
    ]:
        page.goto((example / "asv/index.html").as_uri() + place)
        box, bar = page.locator(f"{ready}:visible").first.bounding_box(), page.locator("#nav").bounding_box()
        assert box["y"] >= bar["y"] + bar["height"] and box["width"] > 250, place
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], place
        found += serious_findings(page)
    assert found == []


def test_users_text_stays_text_and_pages_are_whole_without_javascript(new_page, lab):
    stacks = [lab.planted("old"), lab.planted("new", "error=6")]
    lab.with_workflow(f"series:\n  mine:\n    stacks: {stacks}\n    suites: suite.yaml\n    triage_budget: 0\n")
    invalid = f"{{case: {linear(5, 'in_features=1')}, matrix: {{seed: {list(range(60))}}}}}"
    lab.write("suite.yaml", f"- {{name: '{NAME}', case: {linear(6)}}}\n- {invalid}")
    lab.snakemake()
    assert broken_links(lab.root / "build") == []

    for has_script, rows in ((False, 61), (True, 25)):
        page = new_page(PHONE, java_script_enabled=has_script)
        page.goto((lab.root / "build/site/index.html").as_uri())
        for words in (NAME, "planted <b>error</b>", "broke in new; no newer release was tried"):
            expect(page.locator("article")).to_contain_text(words)
        page.get_by_role("link", name="61 cases in the matrix").click()
        expect(page.locator("tbody tr:visible")).to_have_count(rows)
        expect(page.get_by_label("Search")).to_be_visible(visible=has_script)
    page.get_by_role("button", name="Next").click()
    page.reload()
    expect(page.get_by_role("status")).to_have_text("61 of 61 cases; showing 26 to 50.")
    page.get_by_label("Search").fill("<img")
    page.locator("tbody th a:visible").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(NAME)
    page.get_by_role("link", name="This case in asv").click()
    expect(page.locator("#main-graph")).to_contain_text("new")


def markup(place):
    """Text that opens a dialog if it is taken for HTML, and looks different if it is escaped twice."""
    return f"<img src=x onerror=alert`{place}`>&amp;"


def test_users_text_stays_text_on_every_page_of_asv(new_page, lab, monkeypatch):
    monkeypatch.chdir(lab.with_workflow("").root)
    script = lab.write(f"{markup('script')}.py", "").name
    case = f"script path={shlex.quote(script)} args={shlex.quote(shlex.quote(markup('argument') + chr(27)))}"
    stacks = [f"../{lab.root.name}/old/python", f"{markup('stack')}/python"]
    for python in stacks:
        lab.write(python, "").chmod(0o755)
    Filler(lab).series(stacks, {case: ["pass", f"error: {markup('message')}"]}, machine=Machine(cpu=markup("cpu")))
    lab.write(f"{markup('suite')}.yaml", json.dumps([{"case": case, "name": NAME, "uses": {markup("module"): 1}}]))
    lab.write("lab.yaml", json.dumps({"series": {"mine": {"stacks": stacks, "suites": [f"{markup('suite')}.yaml"]}}}))
    lab("publish", module="asv")
    page = new_page()

    def shows(selector, *places):
        for place in places:
            expect(page.locator(f"{selector}:visible").first).to_contain_text(markup(place), timeout=2000)
        assert page.locator("img[src=x]").count() == 0

    def tooltip_shows(selector, *places):
        page.locator(f"{selector}:visible").first.hover()
        shows(".tooltip", *places)
        page.mouse.move(0, 0)
        expect(page.locator(".tooltip")).to_have_count(0)

    page.goto((lab.root / "build/asv/index.html").as_uri())
    shows(".benchmark-text", "script", "argument")
    tooltip_shows(".benchmark-plot", "script", "argument")

    page.get_by_role("link", name="Benchmark list").click()
    page.get_by_role("button", name="mine").click()
    shows("#summarylist-body tr:has(.change a)", "script", "argument", "stack")
    tooltip_shows("#summarylist-navigation .btn", "cpu")

    page.get_by_role("link", name="Regressions").click()
    shows("#regressions-body tbody tr", "script", "argument", "stack")

    page.locator("#regressions-body tbody a").first.click()
    shows("#main-graph", "stack")
    expect(page.locator("#range")).to_have_text(" to ".join(stacks))
    page.mouse.move(*place_of_point(page, 1))
    shows(".tooltip", "stack")
    tooltip_shows("#graphdisplay-state-params .btn", "cpu")
    page.locator("label.nav-header").click()
    shows(".tree li", "script", "argument")
    tooltip_shows(".tree li", "script", "argument")

    entry = ElementTree.parse(lab.root / "build/asv/regressions.xml").find("{*}entry")
    title, content = entry.find("{*}title"), entry.find("{*}content")
    assert title.get("type", "text") == "text" and markup("script") in title.text
    page.set_content(content.text)  # as a feed reader shows it
    shows("body", "stack")


def place_of_point(page, number, line=0):
    """Where a point of asv's main graph is in the window."""
    return page.evaluate(
        """([number, line]) => {
            const plot = $("#main-graph").data("plot");
            const [x, y] = plot.getData().filter((one) => one.data.length)[line].data[number];
            const point = plot.pointOffset({x, y}), corner = $("#main-graph").offset();
            return [corner.left + point.left, corner.top + point.top];
        }""",
        [number, line],
    )


STACKS = ["a", "b", "c", "d", "e"]
RELAPSE, SLOWER, WORSE, ALWAYS, DIES = map(linear, range(1, 6))
OTHER_GPU = Machine(cpu="a CPU", gpu="another GPU", driver="1")


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A case that breaks, is fixed and breaks again, and one that gets slower and later faster."""
    lab = Lab(tmp_path_factory.mktemp("story")).with_workflow("")
    outcomes = {
        RELAPSE: ["pass", "crash: boom", "pass", "crash: boom", "crash: boom"],
        SLOWER: [1e-3, 159e-5, 159e-5, 1e-3, 1e-3],
        WORSE: ["unsupported: no", "unsupported: no", "wrong: x", "wrong: x", "wrong: x"],
        ALWAYS: ["error: no"] * 5,
        DIES: [1e-3, 3e-3, 3e-3, 3e-3, "crash: boom"],
    }
    Filler(lab).series(STACKS, outcomes | {linear(width): [1e-3] * 5 for width in range(6, 40)})
    lab.printed = lab("report", "--stored").stdout
    return lab


def test_every_view_gives_the_same_ranges_and_ratios(new_page, story):
    page, build, texts = new_page(), story.root / "build", {"terminal": story.printed}
    for name, address in {"site": "site/index.html", "asv": "asv/index.html"}.items():
        page.goto((build / address).as_uri() + "#/regressions" * (name == "asv"))
        page.get_by_text("1.59x").first.wait_for()
        texts[name] = page.locator("body").inner_text()
    texts["Markdown"] = next(build.glob("site/*/findings.md")).read_text()
    texts["feed"] = (build / "asv/regressions.xml").read_text()
    for name, text in texts.items():
        for words in ("broke in b, fixed in c", "broke in d; still failing in e; no newer release was tried", "1.59x"):
            assert words in text, name
    expect(page.locator("#regression-div-0 tr", has_text="1.59x")).to_contain_text(
        "faster again in d1.59x1.00 ms1.59 ms1.00 ms"
    )
    page.get_by_role("link", name="Benchmark list").click()
    expect(page.locator("#summarylist-body tr", has_text=f"device time: {SLOWER}").first).to_contain_text("0.63x")


def test_a_point_in_asv_opens_its_case_on_its_stack(new_page, story):
    page = new_page()
    page.goto((story.root / "build/asv/index.html").as_uri() + "#/regressions")
    page.get_by_role("link", name=f"device time: {SLOWER}").click()
    page.locator("#main-graph canvas").first.wait_for()
    expect(page.locator("#range")).to_have_text("a to e")
    with page.expect_popup() as popup:
        page.mouse.click(*place_of_point(page, 2))
    expect(popup.value.locator(".stop:target h3")).to_contain_text("c pass 1.59 ms")


def test_the_matrix_finds_defaults_and_every_verdict_and_works_by_keyboard(new_page, story):
    page, matrix = new_page(), next(story.root.glob("build/site/*/matrix.html")).as_uri()
    page.goto((story.root / "build/site/index.html").as_uri())
    page.goto(matrix)
    page.get_by_label("Search").fill("float32")
    expect(page.get_by_role("status")).to_contain_text("39 of 39")
    page.locator("tbody tr:visible a").last.focus()
    for _ in range(120):
        page.keyboard.press("Shift+Tab")
    assert page.locator(":focus").bounding_box()["y"] >= page.locator("thead th").first.bounding_box()["height"]
    page.get_by_label("Verdict", exact=True).select_option("fixed")
    expect(page.locator("tbody tr:visible th")).to_have_text([RELAPSE])
    page.get_by_role("link", name="Skip to the content").press("Enter")
    page.go_back()
    assert page.url.endswith("index.html")
    plain = new_page(java_script_enabled=False)
    plain.goto(f"{matrix}?verdict=fixed")
    expect(plain.locator("noscript p")).to_be_visible()


def test_asv_preview_outlives_a_new_publishing(story):
    process = story.start("preview", module="asv", env={"PYTHONUNBUFFERED": "1"})
    address = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
    story("report", "--stored")
    with urllib.request.urlopen(f"{address}index.json") as answer:
        assert answer.status == 200
    process.kill()
    process.communicate()


def graph_of(page, lab, title):
    index = json.loads((lab.root / "build/asv/index.json").read_text())
    (name,) = (name for name, benchmark in index["benchmarks"].items() if benchmark["pretty_name"] == title)
    page.goto("about:blank")
    page.goto(f"{(lab.root / 'build/asv/index.html').as_uri()}#{name}")
    expect(page.locator("#title")).to_have_text(title)


def test_each_point_has_a_tooltip_and_opens_its_own_machine_s_page_at_every_click(new_page, lab):
    store, page = Filler(lab.with_workflow("")), new_page()
    store.series("ab", {SLOWER: [1e-3, 1e-3]})
    store.series("ab", {SLOWER: [5e-3, 5e-3]}, machine=OTHER_GPU)
    lab("report", "--stored")
    graph_of(page, lab, f"device time: {SLOWER}")
    for line, number in ((0, 1), (1, 1), (1, 1), (0, 0)):
        x, y = place_of_point(page, number, line)
        page.mouse.move(x, y + 80)
        page.mouse.move(x + (2 if number else -2), y)
        expect(page.locator(".tooltip")).to_contain_text(f"ms @ {'ab'[number]}")
        time = page.locator(".tooltip").inner_text()[:4]
        with page.expect_popup() as popup:
            page.mouse.click(x, y)
        expect(popup.value.locator(".stop:target h3")).to_contain_text(f"{'ab'[number]} pass {time} ms")
        popup.value.close()

    page.goto(f"{page.url}&machine=a-GPU-{GPU.id[:6]}")
    page.get_by_role("button", name="over time").click()
    page.get_by_role("button", name="mine").click()
    expect(page.locator("#range")).to_contain_text("b@")
    expect(page.locator("#main-graph")).not_to_contain_text("No graphs to load")


def test_asv_draws_a_failure_above_a_pass_and_gives_no_outdated_value(new_page, story):
    page, heights = new_page(), {}
    for case in (ALWAYS, SLOWER, WORSE):
        graph_of(page, story, f"pass/fail: {case}")
        heights[case] = [-place_of_point(page, number)[1] for number in (1, 2)]
    assert heights[SLOWER][0] < heights[WORSE][0] < heights[WORSE][1] == heights[ALWAYS][0]

    page.get_by_role("link", name="Regressions").click()
    expect(page.locator("#regressions-body tr", has_text=f"device time: {DIES}")).to_contain_text(
        "3.00 msfails (crash)"
    )
    page.get_by_role("link", name="Benchmark list").click()
    rows = page.locator("#summarylist-body tr")
    expect(rows.filter(has_text=f"device time: {DIES}").first).to_contain_text("fails (crash) on e")
    expect(rows.filter(has_text=f"pass/fail: {WORSE}").first).to_contain_text("broke in c (unsupported before)")


def test_a_case_that_is_run_again_keeps_its_verdict_its_link_and_its_place_in_asv(new_page, standin):
    stacks, page, links = standin.series(None, failing("error"), failing("error")), new_page(), []
    standin.write("suite.yaml", f"- {linear(1)}")
    standin.write("lab.yaml", json.dumps({"series": {"mine": {"stacks": stacks, "suites": "suite.yaml"}}}))
    for named in (stacks, stacks[1:2], stacks[:1]):
        standin("run", linear(1), *on(named), "--again", code=None)
        standin("report", "--stored")
        page.goto((standin.root / "build/site/index.html").as_uri())
        page.get_by_role("link", name="planted").click()
        links.append(page.get_by_role("link", name="Permanent link").evaluate("link => link.href"))
        for link in links:
            page.goto(link)
            expect(page.locator(".finding h2")).to_have_text("broke v0 → v1")
        page.goto((standin.root / "build/asv/index.html").as_uri() + "#/regressions")
        expect(page.locator("#regressions-body tbody tr")).to_contain_text("broke in v1")


def case_page(page, example, name):
    (path,) = (path for path in example.glob("site/*/cases/*") if f"<h1>{name}<" in path.read_text())
    page.goto(path.as_uri())
    return page.locator("main").inner_text()


def test_a_page_gives_one_figure_for_one_thing_and_one_row_for_one_bug(new_page, example):
    page = new_page()
    text = case_page(page, example, "train-on-clips")
    (new,) = re.findall(r"step time [\d.]+ ms → (\d+ ms)", text)
    assert f"{new} an optimizer step" in text and text.count("Culprit") == 1
    assert "geometric mean of 4 of 6 rounds" in case_page(page, example, "conv-gradient-with-a-long-stride")
    for name, rows in (("vander-has-no-gradient", 1), ("transposed-conv-with-a-long-stride", 2)):
        case_page(page, example, name)
        expect(page.locator(".verdicts li")).to_have_count(rows)
    assert "numpy: last good 1.26.4, first bad 2.0.0" in case_page(page, example, "normalize-images")

    page.goto((example / "site/index.html").as_uri())
    expect(page.locator("main")).to_contain_text(
        "9.01 ms → 1.26 s about 140x (at least 49x; threshold 2.00x and 200 ms)"
    )
    assert page.evaluate("document.documentElement.scrollHeight") < 5000
    series = page.locator(".series").last
    expect(series).to_contain_text("3 regressed; 20 broke as known; 27 still failing")
    expect(series.locator(".counts")).to_contain_text(re.compile(r"20 broke\s+3 slower\s+27 still failing"))
    series.get_by_role("link", name="27 still failing").click()
    page.get_by_label("Most severe verdict only").uncheck()
    expect(page.get_by_role("status")).to_contain_text(re.compile(r"^27 of \d+ cases"))


def test_which_bugs_a_release_has(new_page, example):
    page = new_page(PHONE)
    page.goto((example / "site/index.html").as_uri())
    page.get_by_role("link", name="Known bugs", exact=True).click()
    names = page.locator("tbody tr:visible th a:first-child")
    for release, has, lacks in (
        ("torch 2.3.1", "sliding-window-attention", "conv-gradient-with-a-long-stride"),
        ("torch 2.13.0", "conv-gradient-with-a-long-stride", "sliding-window-attention"),
        ("cudnn 9.19.0", "attention-nan-gradient", "large-conv3d-wrong-frames"),
    ):
        page.get_by_label("Which bugs").select_option(release)
        page.reload()
        found = names.all_inner_texts()
        assert has in found and lacks not in found
        expect(page.get_by_role("status")).to_contain_text(f"{release} has {len(found)} of")
    page.get_by_label("Which bugs").select_option("torch 2.3.1")
    fixed = page.locator("tr", has_text="instance-norm-past-65504-values")
    expect(fixed.get_by_role("link", name="upstream issue")).to_have_attribute("href", re.compile("github.com/pytorch"))


@pytest.mark.parametrize("viewport", [PHONE, {"width": 800, "height": 600}, DESK])
def test_wide_tables_keep_their_heads_and_names_in_view(new_page, example, viewport):
    page = new_page(viewport)
    for path in (example / "site/known-bugs.html", next(example.glob("site/torch-cpu*/matrix.html"))):
        page.goto(path.as_uri())
        table = page.locator("table").first
        table.locator("tbody tr").nth(20).locator("td").nth(15).scroll_into_view_if_needed()
        for kept in (table.locator("thead th").nth(16), table.locator("tbody tr").nth(20).locator("th a").first):
            expect(kept).to_be_in_viewport()


def test_search_finds_whole_words_and_culprits(new_page, example):
    page = new_page()
    page.goto(next(example.glob("site/cudnn-training*/matrix.html")).as_uri())
    for words, count in (("float16", 1), ("bfloat16", 3), ("avg_pool2d", 1), ("(", 0)):
        page.get_by_label("Search").fill(words)
        expect(page.locator("tbody tr:visible")).to_have_count(count)


@pytest.mark.parametrize("overview", ["under a prefix"], indirect=True)
def test_markdown_keeps_its_letters_over_http(new_page, overview, example):
    page = new_page()
    page.route("**/favicon.ico", lambda route: route.fulfill())
    for pattern in ("cudnn-upgrade*/findings.md", "triage/*/issue.md"):
        path = min(example.glob(f"site/{pattern}")).relative_to(example / "site")
        page.goto(overview.replace("index.html", str(path)))
        assert " µs" in page.locator("body").inner_text()
