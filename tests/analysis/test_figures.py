"""Which figure a sweep gets, what it shows, and `decodelab plot`."""

import json
import re
from pathlib import Path

import pytest
from support import HOSTILE, Run, call, means, refused, table, write

import analysis
from analysis import figures, style
from analysis.chart import make_chart
from analysis.display import Display

PROMPTS = [{"prompt": f"prompt {i}", "reference": list("abcdefghijklm")} for i in range(6)]
TASK = f"prompts: {json.dumps(PROMPTS)}\nanswer: '[a-z]'\n"
SAMPLERS = {"strategy": ["ancestral", "stochastic_beam"], "temperature": [0.5, 1, 2]}


def display():
    return Display(analysis.load("out"))


def chart(name=None, **choices):
    return make_chart(display(), figures.find_view(display(), name, **choices))


def drawn(name=None, **choices):
    style.apply()
    return figures.figure(display(), name, **choices)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def test_a_task_opens_on_gain_against_cost_with_a_panel_for_each_temperature(experiment):
    Run(experiment(f"{TASK}sweep: {[SAMPLERS | {'samples': [2, 4]}, {'strategy': 'greedy'}]}"))
    figure = drawn(width="page")
    assert [axes.get_title() for axes in figure.axes] == [f"temperature {t}" for t in (0.5, 1, 2)]
    assert legend(figure) == ["ancestral sampling", "stochastic beam search", "greedy decoding"]
    assert figure.get_supxlabel() == "Cost in model rows"

    def points(*words):
        [cell] = [cell for label, cell in means().items() if set(words) <= set(label.split())]
        ks = [k for k in (1, 2, 4) if f"hit_at_{k}" in cell]
        return [pytest.approx([cell[f"rows_at_{k}"], cell[f"hit_at_{k}"]]) for k in ks]

    for axes, temperature in zip(figure.axes, ["0.5", "1", "2"], strict=True):
        assert axes.get_xscale() == "log"
        lines = [line.get_xydata().tolist() for line in axes.lines]
        assert points("ancestral", f"temperature={temperature}", "samples=4") in lines
        assert points("stochastic_beam", f"temperature={temperature}", "beam_width=4") in lines
        assert points("greedy") in lines


def test_another_engines_texts_have_curves_against_k_alone():
    cells = [HOSTILE, "$x^$"]
    rows = [{"prompt_id": 1, "cell": c, "text": t, "reference": "a"} for c in cells for t in "ab"]
    call("analyze", write("t.json", rows), "--out=out", "--no-report")
    figure = drawn("pass_at_K")
    figure.savefig("figure.svg")
    assert (figure.get_supxlabel(), len(legend(figure))) == ("Samples, K", 2)
    refused("plot", "out", "hit-against-rows", saying="x cannot be 'rows'")


def test_beams_of_one_size_and_several_widths_are_all_drawn(experiment):
    Run(experiment(f"{TASK}strategy: [ancestral, beam]\nsamples: 2\nbeam_width: [2, 8]"))
    widths = [f"beam search, beam width {width}" for width in (2, 8)]
    assert legend(drawn("hit-against-rows")) == ["ancestral sampling", *widths]


def test_diversity_is_shown_only_beside_sets_of_its_size(experiment):
    Run(experiment(f"{TASK}sweep: {[SAMPLERS | {'samples': [2, 4]}, {'strategy': 'greedy'}]}"))
    diversity = chart("distinct_2").panels
    assert list(diversity) == [("2 samples",), ("4 samples",)]
    for panels in (diversity, chart("difference-distinct_2").panels):
        assert not any("greedy" in line.colour for lines in panels.values() for line in lines)
    levels = [
        line.colour for lines in chart("length").panels.values() for line in lines if line.is_level
    ]
    assert levels == ["greedy decoding"] * 2


def test_differences_are_those_of_the_table(experiment):
    Run(experiment(f"{TASK}sweep: {SAMPLERS}"))
    [[line]] = chart("difference-model_logprob").panels.values()
    rows = [row for row in table("out/comparisons.csv") if row["metric"] == "model_logprob"]
    columns = ["temperature", "difference", "ci_low", "ci_high"]
    assert [[p.x, *p.y[:3]] for p in line.points] == [[float(r[c]) for c in columns] for r in rows]


def test_unlike_grids_get_a_labelled_row_for_each_cell(experiment):
    sweep = [{"strategy": "mirostat", "mirostat_tau": [2, 4]}, {"strategy": ["beam", "ancestral"]}]
    Run(experiment(f"sweep: {sweep}"))
    mirostat = [f"Mirostat, target surprise {tau}" for tau in (2, 4)]
    assert chart("length").rows == [*mirostat, "beam search", "ancestral sampling"]


def test_the_points_of_quality_against_diversity_are_labelled(experiment):
    Run(experiment(f"sweep: {SAMPLERS}\nshow: [distinct_2, model_logprob_per_token]"))
    figure = drawn()
    assert "labelled by temperature" in figure.get_supxlabel().replace("\n", " ")
    assert {text.get_text() for text in figure.axes[0].texts} == {"0.5", "1", "2"}


def test_a_line_of_budgets_ends_at_the_reply_that_has_none(experiment):
    """Replies often end early, so their mean length is below the largest budget."""
    budgets = {"thinking_budget": [-1, 1, 34], "force": "z", "answer_budget": 1}
    sweep = [budgets, {"strategy": "fork", "fork_at": 20, "samples": 2}]
    Run(experiment(f"{TASK}max_new_tokens: 40\nstop: [a, b, c, d, e]\nsweep: {sweep}"))
    [[line, _]] = chart("accuracy-against-tokens").panels.values()
    assert line.points[-1].x < 34
    assert [point.label for point in line.points] == ["1", "34", ""]


def test_drawings_still_gives_every_figure_by_name(experiment):
    Run(experiment(f"sweep: {SAMPLERS}"))
    drawings = {
        drawing.name: drawing
        for drawing in figures.main_drawings(Display(analysis.load("out")), all_figures=True)
    }
    assert {"zipf", "quality-diversity", "difference-self_bleu"} < set(drawings)
    assert drawings["zipf"].draw().get_supylabel() == "Zipf coefficient"


def test_bleu_is_not_offered_for_short_answers(experiment):
    def offers_bleu(reference):
        Run(experiment(f"prompts: [{{prompt: a, reference: {reference}}}]"))
        return "bleu_mean" in [metric.name for metric in display().main_metrics]

    assert offers_bleu("one two three four")
    assert not offers_bleu("Paris")
    assert "shorter than BLEU" in call("analyze", "out", "show=bleu_mean", "--no-report").err


def test_plot_writes_one_figure_at_a_columns_width_with_labels_in_words(experiment):
    Run(experiment(f"sweep: {SAMPLERS}\nsamples: [2, 4]"))
    assert call("plot", "out").out == "Figure: distinct_2.pdf\n"
    assert re.search(rb"/MediaBox \[ 0 0 237.6 ", Path("distinct_2.pdf").read_bytes())
    call(
        "plot",
        "out",
        "eos_rate",
        "samples=4",
        "--colour=none",
        "--panels=strategy",
        "--out=a/b.svg",
    )
    texts = " ".join(re.findall(r">([^<>]+)</text>", Path("a/b.svg").read_text()))
    assert "stochastic beam search" in texts
    assert "_" not in texts
    assert "samples" not in texts


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["distinct2"], "there is no metric 'distinct2'; choose from"),
        (["--x=top_p"], "x cannot be 'top_p'"),
        (["--colour=seed"], "the cells do not differ in 'seed'"),
        (["temperature=7"], "no cell has temperature=7; choose from 0.5, 1, 2"),
        (["--width=0"], "width must be"),
        (["--out=figure.doc"], "ends in .pdf or .svg or .png"),
        (["spread-entropy"], "repeats above 1"),
        (["difference-length", "strategy=ancestral"], "nothing to draw"),
    ],
)
def test_plot_refuses_what_it_cannot_draw(experiment, arguments, saying):
    Run(experiment(f"sweep: {SAMPLERS}"))
    refused("plot", "out", *arguments, saying=saying)
    assert not list(Path().glob("*.pdf"))


@pytest.mark.parametrize("order", [1, -1], ids=["greedy last", "greedy first"])
def test_greedy_beside_a_sweep_is_a_level_and_takes_no_comparison_away(experiment, order):
    sweep = [
        {"strategy": "ancestral", "temperature": [0.5, 2], "samples": 4},
        {"strategy": "greedy"},
    ]
    run = Run(experiment(f"{TASK}sweep: {sweep[::order]}"))
    assert "no baseline" not in run.done.err
    cold, hot = (label for label in means() if label.startswith("ancestral"))
    [greedy] = means().keys() - {cold, hot}
    pairs = {frozenset([row["cell"], row["baseline"]]) for row in table("out/comparisons.csv")}
    assert pairs == {frozenset(pair) for pair in [(cold, hot), (cold, greedy), (hot, greedy)]}

    for name in ("pass_at_K", "vote_at_K", "pass-against-rows"):
        for lines in chart(name).panels.values():
            [level] = [line for line in lines if line.is_level]
            assert level.colour == "greedy decoding"
            assert [point.y.mean for point in level.points] == [means()[greedy]["accuracy"]]
    assert "greedy decoding" in legend(drawn("pass_at_K"))


def test_a_curve_ends_at_the_last_k_that_every_prompt_has():
    sizes = {"a": 8, "b": 8, "c": 7}
    rows = [{"prompt_id": p, "text": p, "reference": "a"} for p in sizes for _ in range(sizes[p])]
    call("analyze", write("t.json", rows), "--out=out", "--no-report")
    [[line]] = chart("pass_at_K").panels.values()
    assert [point.x for point in line.points] == [1, 2, 4]
