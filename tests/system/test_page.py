"""The report in real Chromium, from file://."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import linear

pytestmark = pytest.mark.system

NAME = "<img src=x onerror=alert(1)>"


def test_the_first_screen_says_what_broke_and_users_text_stays_text(lab):
    stacks = [lab.planted("old"), lab.planted("new", "error=6")]
    lab.with_workflow(f"series:\n  mine:\n    stacks: {stacks}\n    suites: suite.yaml\n")
    lab.write("suite.yaml", f"- {{name: '{NAME}', case: {linear(6)}}}\n")
    lab.snakemake()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 400, "height": 700})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((lab.root / "build/site/index.html").as_uri())

        assert page.locator(".verdict").inner_text() == "1 case compared: 1 regressed."
        finding = page.locator("article").inner_text()
        assert NAME in finding and "planted <b>error</b>" in finding and "broke in new, not fixed" in finding
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert requests == [page.url]
        page.get_by_text("Run it again").click()
        assert page.locator("pre:visible").inner_text() == f"layerlab run '{linear(6)}' -s old -s new --again"
