"""Opens reports in a real headless Chromium."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from peers.browser.pages import WIDE
from playwright.sync_api import sync_playwright

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser):
    """Opens a report, and fails if it makes a request, logs anything or throws."""

    @contextmanager
    def open_report(folder="out", size=WIDE):
        url, problems = Path(folder, "report.html").resolve().as_uri(), []
        page = browser.new_page(viewport=size)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request", lambda r: r.url == url or r.url.startswith("data:") or problems.append(r.url)
        )
        page.goto(url)
        page.wait_for_selector("#chart .trace", state="attached")
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        assert page.evaluate("window.hacked") is None
        assert not problems
        page.close()

    return open_report
