"""The Python package, and the report on sweeps of every shape."""

import json
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from support import HOSTILE, Run, call, write

import analysis


def test_ids_stay_text_in_data_frames(experiment):
    ids = ["007", "NA", "=1+1", "'=x", "-5", "'-5", "1e3", "a\u2028b"]
    Run(experiment(f"prompts: {json.dumps([{'id': i, 'prompt': 'a'} for i in ids])}"))
    results = analysis.load("out")
    for frame in (results.samples, results.prompts, results.per_prompt, results.estimates):
        assert list(frame["prompt_id"].unique()) == ids
    assert results.summary["mean"].dtype == float
    assert results.comparisons.empty


@pytest.mark.parametrize(
    "text",
    [
        "max_new_tokens: 0\nlimit: 1",
        f"strategy: [greedy, incremental]\nuntil: ['$x^$', a]\nrepeats: 2\nevents: {{{json.dumps(HOSTILE)}: .}}",
        pytest.param(
            "sweep: {strategy: [ancestral, beam], temperature: {from: 0.1, to: 2.5, step: 0.1},"
            " top_k: [2, 3, 5, 9, 20], samples: [2, 4, 8, 16]}",
            marks=pytest.mark.long,
        ),
    ],
    ids=["one empty cell", "hostile labels", "a thousand cells"],
)
def test_any_sweep_gets_a_small_report_with_figures(experiment, text):
    run = Run(experiment(text), report=True)
    assert run.done.out.endswith("Report: out/report.html\n"), run.done.err
    page = Path("out/report.html").read_text()
    assert len(page.encode()) < 10_000_000
    assert "<script>window.hacked" not in page
    for path in Path("out/figures").glob("*.svg"):
        assert ET.parse(path).getroot().tag.endswith("svg")
    for kind in ("svg", "pdf"):
        assert Path(f"out/figures/duplicate_rate.{kind}").stat().st_size > 1000


def test_answers_stay_text_in_data_frames():
    texts = ["007", "NA", "=1+1", "1e3"]
    rows = [{"prompt_id": 1, "text": text, "reference": "007"} for text in texts]
    call("analyze", write("t.json", rows), "answer_type=exact", "select=vote", "--no-report")
    results = analysis.load("results/t")
    assert list(results.answers["answer"]) == texts
    assert list(results.answers["correct"]) == [True, False, False, False]
    assert list(results.selected["answer"]) == ["007"]


def test_texts_from_another_engine_get_a_report():
    call("analyze", write("t.csv", "prompt_id,cell,text\n1,a,x y\n1,a,x\n1,b,z\n"))
    assert "another engine" in Path("results/t/report.html").read_text()


def test_when_drawing_fails_the_tables_remain(experiment):
    run = Run(experiment(), report=True, env={"DECODELAB_PYTHON": "false"})
    assert "could not be drawn" in run.done.err
    assert run.manifest["complete"]
