"""The report in a real headless Chromium."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from support import HOSTILE, Run

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_page_works_offline_and_shows_hostile_text_as_text(experiment):
    prompts = [
        {"prompt": "a", "reference": "b"},
        {"id": HOSTILE, "prompt": "<b>x</b>", "reference": HOSTILE},
    ]
    text = f"strategy: [ancestral, stochastic_beam, reference]\nprompts: {json.dumps(prompts)}\nmax_new_tokens: 50"
    events = json.dumps({HOSTILE: "a"})
    Run(experiment(f"{text}\ntemperature: [0, 1]\nrepeats: 2\nevents: {events}"), report=True)
    url, problems = Path("out/report.html").resolve().as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request", lambda r: r.url == url or r.url.startswith("data:") or problems.append(r.url)
        )
        page.goto(url)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

        figure = page.locator("figure[data-name=vendi]")
        assert not figure.is_visible()
        page.select_option("#choose-metrics", label="vendi")
        assert figure.is_visible()

        page.select_option("#left-cell", index=0)
        page.select_option("#right-cell", index=4)
        page.select_option("#prompt", index=1)
        assert page.locator("#left-samples .badge").all_inner_texts() == ["same as 1"] * 3
        assert page.inner_text("#prompt-text") == "<b>x</b>"
        assert HOSTILE[:50] in page.inner_text("#right-samples")
        assert HOSTILE[:50] in page.inner_text("#tree")
        assert page.evaluate("window.hacked") is None

        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert not problems


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_cells_with_different_templates_show_their_own_prompts(experiment):
    Run(experiment("template: ['<{prompt}', '>{prompt}']"), report=True)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.goto(Path("out/report.html").resolve().as_uri())
        assert page.locator("blockquote:visible").all_inner_texts() == ["<one", ">one"]
        page.select_option("#left-cell", index=1)
        assert page.locator("blockquote:visible").all_inner_texts() == [">one"]
