"""The report's first screen in a browser: its answer, its figure and its table."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from peers.browser.pages import NARROW, TASK, WIDE, clipped_tables
from support import (
    ROOT,
    Run,
    call,
)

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


def model_of(study):
    if not study.startswith("reasoning"):
        return "gpt2"
    return r"SmolLM2-1\.7B" if study.endswith("-large") else "SmolLM2-360M"


def check_first_screen(page, model):
    for part in ("h1", "#setting", "#answer", "#chart", "#results tbody tr"):
        box = page.locator(part).first.bounding_box()
        assert 0 < box["height"] <= page.viewport_size["height"] - box["y"], part
    assert re.search(rf"{model}.* \d+ prompts", page.inner_text("#setting"))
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
            check_first_screen(page, model_of(name))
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
