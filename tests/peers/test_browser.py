"""The report in a real headless Chromium."""

import json
import math
import re
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from support import (
    HOSTILE,
    ROOT,
    Run,
    call,
    json_lines,
    table,
    tiny_tensors,
    write,
    write_tiny_model,
)

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")

WIDE = {"width": 1366, "height": 768}
NARROW = {"width": 390, "height": 844}
TASK = [{"prompt": f"Example.\nAsk {i}", "reference": list("abcdefgh")} for i in range(30)]
SWEEP = """
answer: '[a-z]'
sweep:
  - {strategy: [ancestral, stochastic_beam], temperature: [0.3, 1, 2], samples: [2, 4]}
  - {strategy: greedy}
"""
# Prints the panels and lines that the Python figure of `decodelab plot` has, for each view.
CHARTS = """
import json, sys
import analysis
from analysis import figures
from analysis.chart import make_chart
from analysis.display import Display

display = Display(analysis.load(sys.argv[1]))
charts = []
for name, _, x, _, colour, _, panels in json.loads(sys.argv[2]):
    view = figures.find_view(display, name, x, colour, [] if panels == "none" else panels.split(","))
    charts.append([
        [list(title), line.colour, line.variant, line.is_level, [n for p in line.points for n in (p.x, p.y.mean)]]
        for title, lines in make_chart(display, view).panels.items() for line in lines
    ])
print(json.dumps(charts))
"""
CHART_OF_PAGE = """makeChart(view).panels.flatMap(({title, lines}) => lines.map((line) =>
    [title, line.colour, line.variant, line.isLevel, line.points.flatMap((p) => [p.x, p.y.mean])]))"""


def python(*arguments):
    """Runs the Python that draws reports, which is the first on the path."""
    return subprocess.check_output(["python", "-B", *map(str, arguments)], cwd=ROOT, text=True)


@pytest.fixture(scope="module")
def browser():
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


def check_first_screen(page):
    for part in ("h1", "#setting", "#answer", "#chart", "#results tbody tr"):
        box = page.locator(part).first.bounding_box()
        assert 0 < box["height"] <= page.viewport_size["height"] - box["y"], part
    assert re.search(r"gpt2.* \d+ prompts", page.inner_text("#setting"))
    assert "_" not in page.inner_text("#answer") + page.inner_text("#results")


@pytest.mark.parametrize(
    "name", ["quickstart", *(p.name for p in sorted(ROOT.glob("results/published/*")))]
)
def test_the_first_screen_has_the_setting_the_answer_a_figure_and_a_table(opened, name):
    if name == "quickstart":
        Run(ROOT / "experiments/quickstart.yaml", report=True)
    else:
        python(
            "-m",
            "analysis",
            Path(shutil.copytree(ROOT / "results/published" / name, "out")).resolve(),
            "--jobs=2",
        )
    for size in (WIDE, NARROW):
        with opened(size=size) as page:
            check_first_screen(page)
            assert clipped_tables(page) == 0


def check_charts(commands, charts):
    expected = json.loads(python("-c", CHARTS, Path("out").resolve(), json.dumps(commands)))
    for chart, lines in zip(charts, expected, strict=True):
        assert chart == [[*line[:4], pytest.approx(line[4], rel=1e-4)] for line in lines]


def test_a_transform_that_is_off_is_drawn_as_on_paper(opened, experiment):
    Run(
        experiment("sweep: [{top_k: [2, 5, 9]}, {top_p: [0.3, 0.9]}, {strategy: greedy}]"),
        report=True,
    )
    commands, charts = [], []
    with opened() as page:
        page.select_option("#choose-metric", "model_logprob")
        for x in ("top_k", "top_p", "length", "cell"):
            page.select_option("#choose-x", x)
            commands.append(shlex.split(page.inner_text("#command"))[3:])
            charts.append(page.evaluate(CHART_OF_PAGE))
    assert [line[4][::2] for line in charts[0] if not line[3]] == [[2, 5, 9]]
    check_charts(commands, charts)


def test_the_reader_picks_the_figure_and_gets_the_command_that_draws_it(opened, experiment):
    Run(experiment(f"prompts: {json.dumps(TASK)}{SWEEP}"), report=True)
    commands, charts = [], []
    with opened() as page:

        def note():
            commands.append(shlex.split(page.inner_text("#command"))[3:])
            charts.append(page.evaluate(CHART_OF_PAGE))
            assert page.locator("#chart .subplot").count() == len(
                {tuple(line[0]) for line in charts[-1]}
            )

        assert page.inner_text("#x-title") == "Cost in model rows"
        note()
        for metric in ("distinct_2", "length", "vote_at_K"):
            page.select_option("#choose-metric", metric)
            note()
        for x in ("tokens", "samples", "cell", "strategy", "self_bleu", "temperature"):
            page.select_option("#choose-x", x)
            note()
        page.select_option("#choose-colour", "samples")
        page.check("#choose-panels [value=strategy]")
        note()
        page.check("#choose-difference")
        assert page.inner_text("#y-title").endswith("change from baseline")
        note()
    assert len({json.dumps(chart) for chart in charts}) == len(charts)

    check_charts(commands, charts)
    call("plot", "out", *commands[-1])


def test_the_panels_reflow_and_the_table_sorts(opened, experiment):
    Run(experiment(f"prompts: {json.dumps(TASK)}{SWEEP}"), report=True)
    columns = "new Set([...document.querySelectorAll('#chart .nsewdrag')].map((p) => p.getAttribute('x'))).size"
    with opened() as page:
        assert page.evaluate(columns) == 3
        page.set_viewport_size(NARROW)
        page.wait_for_function(f"() => {columns} === 2")

        def accuracies():
            page.click("#results th:has-text('Accuracy')")
            entries = page.locator("#results td:nth-child(4)").all_inner_texts()
            return [float(re.match(r"[\d.e-]+", entry)[0]) for entry in entries]

        rising = accuracies()
        assert rising[0] < rising[-1]
        assert rising == sorted(rising)
        assert accuracies() == sorted(rising, reverse=True)


def test_prompts_can_be_searched_and_filtered_by_who_is_right(opened, experiment):
    run = Run(
        experiment(f"prompts: {json.dumps(TASK)}\nanswer: '[a-z]'\nseed: [1, 2]\nsamples: 1"),
        report=True,
    )
    right = {(sample["seed"], sample["prompt_id"]) for sample in run.samples if sample["correct"]}
    only_first = [str(i) for i in range(1, 31) if (1, str(i)) in right and (2, str(i)) not in right]
    with opened() as page:

        def listed():
            return [text.split(":")[0] for text in page.locator("#prompt option").all_inner_texts()]

        assert len(listed()) == 30
        page.select_option("#filter", "right in A and wrong in B")
        assert listed() == only_first != []
        assert (
            page.locator("#left-samples .right").count()
            == page.locator("#right-samples .wrong").count()
            == 1
        )
        assert "Reference: a | b" in page.inner_text("#prompt-text")
        page.select_option("#filter", "every prompt")
        page.fill("#search", "ASK 17")
        assert listed() == ["18"]
        page.fill("#search", "nothing has this")
        assert not page.is_visible("#chosen")


def test_the_tree_shows_what_is_seen_ruled_out_and_unexplored(opened, experiment):
    text = "constraint: '[a-z]*'\ntemperature: 3\nstrategy: stochastic_beam\nmax_new_tokens: 2\nlimit: 1\nsamples: 3"
    run = Run(experiment(text), report=True)
    with opened() as page:

        def shares():
            parts = re.findall(r"([\d.]+)% ([a-z]+(?: out)?)", page.inner_text("#left-mass"))
            return {name: float(number) / 100 for number, name in parts}

        seen = sum(math.exp(sample["log_target"]) for sample in run.samples)
        assert list(shares()) == ["seen", "ruled out", "unexplored"]
        assert shares()["seen"] == pytest.approx(seen, rel=0.05)
        assert sum(shares().values()) == pytest.approx(1, abs=0.005)
        page.uncheck("#hide-ruled-out")
        page.wait_for_selector("#left-tree .slice:has-text('ruled out')", state="attached")
        page.check("#hide-ruled-out")
        page.wait_for_selector("#left-tree .slice:has-text('ruled out')", state="detached")
        drawn = page.evaluate("byId('left-tree').data[0]")
        boxes = zip(drawn["labels"], drawn["values"], strict=True)
        unexplored = sum(value for label, value in boxes if label == "unexplored")
        masked = sum(math.exp(sample["sampler_logprob"]) for sample in run.samples)
        assert unexplored == pytest.approx(1 - masked, abs=0.005)
        assert page.locator("#right-cell, #estimators").count() == 0


def test_hostile_text_stays_text(opened, experiment):
    link = '<a href="x">y</a>%{x}'
    prompts = [
        {"prompt": "a", "reference": "b"},
        {"id": HOSTILE, "prompt": "<b>x</b>", "reference": HOSTILE},
    ]
    keys = {
        "question": HOSTILE,
        "prompts": prompts,
        "strategy": ["ancestral", "reference"],
        "max_new_tokens": 30,
        "repeats": 2,
        "events": {HOSTILE: "a"},
        "template": [link.replace("{x}", "") + "{prompt}", "{prompt}"],
    }
    Run(
        experiment("\n".join(f"{key}: {json.dumps(value)}" for key, value in keys.items())),
        report=True,
    )
    with opened() as page:
        assert page.text_content("h1") == HOSTILE
        page.select_option("#choose-metric", f"event_{HOSTILE}")
        assert "$(touch pwned)" in page.inner_text("#y-title")
        for x in ("template", "cell"):
            page.select_option("#choose-x", x)
            assert 'href="x">y</a>' in page.text_content("#chart")  # A label may wrap at a space.
        page.select_option("#left-cell", index=0)
        page.select_option("#right-cell", index=3)
        page.select_option("#prompt", index=1)
        assert page.inner_text("#left-prompt").startswith('<a href="x">y</a>%<b>x</b>')
        assert page.inner_text("#right-prompt").startswith("<b>x</b>")
        assert HOSTILE[:30] in page.inner_text("#right-samples")
        assert page.locator("#overview a, #samples a, #samples b, body img").count() == 0


def test_a_thousand_cells_can_be_read(opened, experiment):
    sweep = "{strategy: [ancestral, beam], temperature: {from: 0.1, to: 2.5, step: 0.1}, top_k: [2, 3, 5, 9, 20], samples: [2, 4, 8, 16]}"
    Run(experiment(f"sweep: {sweep}"), report=True)
    with opened() as page:
        assert page.locator("#results tbody tr").count() == 1000
        assert page.locator("#legend li").count() == 10
        assert page.locator("#chart .subplot").count() == 4
        page.select_option("#choose-x", "cell")
        page.check("#choose-difference")
        assert page.locator("#chart .trace").count() > 0


@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
def test_divergence_colours_the_tokens_and_the_farthest_positions_are_listed(
    experiment, sibling, opened, size
):
    others = json.dumps({"small": {"model": str(sibling)}})
    text = f"others: {others}\ncompare_with: small\nprompts: {json.dumps([HOSTILE[:50], 'two'])}"
    sample = Run(experiment(text), report=True).samples[0]
    positions = json_lines(Path("out/positions.jsonl").read_text())
    with opened(size=size) as page:
        rows = page.locator("#positions-rows tr")
        assert rows.count() == len(positions)
        assert float(rows.first.locator("td").nth(2).inner_text()) == pytest.approx(
            positions[0]["token_kl"], rel=0.06
        )
        assert HOSTILE[:30] in page.inner_text("#positions-rows")

        tokens = page.locator("#left-samples li").first.locator(".token")
        read_depths = "spans => spans.map((span) => Number(span.style.getPropertyValue('--depth')))"
        darkest = float(page.locator("#key-of-divergence .token").last.inner_text())
        expected = [min(1, 1 + math.log10(kl / darkest) / 3) for kl in sample["token_kl"]]
        assert tokens.evaluate_all(read_depths) == pytest.approx(expected, abs=0.01)

        tokens.nth(1).scroll_into_view_if_needed()
        page.wait_for_timeout(100)  # Scrolling closes the panel.
        tokens.nth(1).hover()
        for side, name in (("own", "token_sampler_top"), ("other", "token_other_top")):
            shown = page.locator(f"#likeliest-{side} li span:last-child").all_inner_texts()
            assert list(map(float, shown)) == pytest.approx(
                [math.exp(logprob) for _, logprob in sample[name][1]], abs=1e-3
            )
        assert page.is_visible("#likeliest")

        page.select_option("#colour-by", "logprob")
        expected = [min(1, -logprob / 12) for logprob in sample["token_model_logprobs"]]
        assert tokens.evaluate_all(read_depths) == pytest.approx(expected, abs=0.01)


def test_an_infinite_divergence_is_coloured_by_total_variation(experiment, opened):
    Run(experiment("others: {a: {template: 'A:'}}\ncompare_with: a\ntop_k: [0, 2]"), report=True)
    with opened() as page:
        assert page.input_value("#colour-by") == "tv"
        page.select_option("#positions-cell", "1")
        assert "∞" in page.inner_text("#positions-rows")


def clipped_tables(page):
    """Those that overflow the page, or any box around them."""
    return page.evaluate(
        """[...document.querySelectorAll("table")].filter((table) => {
            for (let box = table; box !== document.body; box = box.parentElement) {
                if (box.scrollWidth > box.clientWidth + 1 || box.scrollHeight > box.clientHeight + 1) return true;
            }
            return false;
        }).length"""
    )


@pytest.fixture(scope="module")
def long_replies(tmp_path_factory):
    """Replies of 2,000 tokens, whose thought a budget ends with hostile text."""
    folder = tmp_path_factory.mktemp("long")
    keys = {
        "model": str(write_tiny_model(folder / "model", tiny_tensors(context=2048))),
        "prompts": [
            {"prompt": f"Ask {i}", "reference": 7, "kind": [HOSTILE, "b"][i % 2]} for i in range(40)
        ],
        "stop_at_eos": False,
        "max_new_tokens": 2000,
        "thinking_budget": [500, 1500],
        "force": f"\n</think>\nFirst line\nThe answer is 7.\n{HOSTILE}",
        "by": "kind",
        "until_lead": 2,
        "vote_weight": "model_logprob",
    }
    return Run(write(folder / "e.yaml", keys), out=folder / "out", report=True)


@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
def test_a_long_reply_has_its_lines_its_thought_folded_and_its_mark_in_view(
    opened, long_replies, size
):
    assert (long_replies.folder / "report.html").stat().st_size < 10_000_000
    with opened(long_replies.folder, size) as page:
        assert clipped_tables(page) == 0
        assert "$(touch pwned)" in page.inner_text(".breakdown table")
        reply = page.locator("#left-samples > li").first
        heading = reply.locator(".long > summary")
        assert "2,000 tokens" in heading.inner_text()
        assert reply.locator(".thought .token").count() == 0
        text = reply.locator(".long > .reply").inner_text()
        assert text.startswith(f"\nFirst line\nThe answer is 7.\n{HOSTILE[:60]}")

        reply.locator(".thought > summary").click()
        reply.locator(".thought .token").first.wait_for(state="attached")
        assert reply.locator(".token").count() == 2000
        reply.locator(".token").nth(1900).scroll_into_view_if_needed()
        mark = heading.locator(".right, .wrong").bounding_box()
        assert 0 <= mark["y"] < size["height"]

        page.select_option("#prompt", index=39)
        assert "2,000 tokens" in page.inner_text("#right-samples")
        assert page.locator("#samples img, #samples script, .breakdown table img").count() == 0


@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
def test_a_trace_has_the_chance_of_each_answer_beside_it(opened, experiment, size):
    prompts = json.dumps([{"prompt": "Ask", "reference": list("abcdefgh")}] * 2)
    text = f"prompts: {prompts}\nanswer: '(?s)^.*([a-z<>])'\nstrategy: fork\nfork_at: 2\nsamples: 8\nstop_at_eos: false"
    run = Run(experiment(text), report=True)
    forks = [row for row in table("out/forks.csv") if row["prompt_id"] == "1"]
    with opened(size=size) as page:
        assert page.locator("#left-forks .token").count() == len(run.samples[0]["tokens"])
        chances = page.locator("#left-forks .chance")
        assert chances.count() == page.locator(".fork-figure .stack").count() == 3
        for i, position in enumerate("024"):
            rows = [row for row in forks if row["position"] == position]
            assert chances.nth(i).inner_text().endswith(f"{100 * float(rows[0]['estimate']):g}%")
            parts = chances.nth(i).locator(".stack span")
            shares = parts.evaluate_all("spans => spans.map((span) => Number(span.style.flexGrow))")
            assert sum(shares) == pytest.approx(1, abs=1e-3)
