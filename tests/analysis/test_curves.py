"""The figures of gain against cost."""

import json

import pytest
from support import HOSTILE, Run, call, means, write

import analysis
from analysis import figures, style

PROMPTS = [{"prompt": f"prompt {i}", "reference": list("abcdefghijklm")} for i in range(6)]
TASK = f"prompts: {json.dumps(PROMPTS)}\nanswer: '[a-z]'\n"


def curves():
    style.apply()
    drawings = figures.drawings(analysis.load("out"))
    return {drawing.name: drawing.draw for drawing in drawings if drawing.section == "curves"}


def test_a_panel_is_a_temperature_and_a_line_is_the_largest_set_of_a_strategy(experiment):
    sampled = {"strategy": ["ancestral", "stochastic_beam"], "temperature": [0.5, 2]}
    sweep = [sampled | {"samples": [2, 4]}, {"strategy": "greedy"}]
    Run(experiment(f"{TASK}sweep: {sweep}"))
    panels = curves()["hit-against-rows"]().axes
    assert [axes.get_title() for axes in panels] == ["temperature = 0.5", "temperature = 2"]

    def points(*words):
        [cell] = [cell for label, cell in means().items() if set(words) <= set(label.split())]
        ks = [k for k in (1, 2, 4) if f"hit_at_{k}" in cell]
        return [pytest.approx([cell[f"rows_at_{k}"], cell[f"hit_at_{k}"]]) for k in ks]

    for axes, temperature in zip(panels, ["temperature=0.5", "temperature=2"], strict=True):
        drawn = [line.get_xydata().tolist() for line in axes.lines]
        assert points("ancestral", temperature, "samples=4") in drawn
        assert points("stochastic_beam", temperature, "beam_width=4") in drawn
        assert points("greedy") in drawn


def test_there_is_no_curve_without_references_or_with_one_k(experiment):
    Run(experiment("answer: '[a-z]'"))
    assert not curves()
    Run(experiment(f"{TASK}samples: 1"))
    assert not curves()


def test_another_engines_texts_have_curves_against_k_alone():
    cells = [HOSTILE, "$x^$"]
    rows = [{"prompt_id": 1, "cell": c, "text": t, "reference": "a"} for c in cells for t in "ab"]
    call("analyze", write("t.json", rows), "--out=out", "--no-report")
    assert list(curves()) == ["hit-against-k", "pass-against-k", "vote-against-k"]
    figure = curves()["pass-against-k"]()
    figure.savefig("figure.svg")
    assert len(figure.legends[0].texts) == 2


def test_beams_of_one_size_and_several_widths_are_all_drawn(experiment):
    Run(experiment(f"{TASK}strategy: [ancestral, beam]\nsamples: 2\nbeam_width: [2, 8]"))
    legend = curves()["hit-against-rows"]().legends[0]
    assert [text.get_text() for text in legend.texts] == ["ancestral", "beam", "beam beam_width=8"]
