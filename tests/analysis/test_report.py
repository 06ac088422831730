"""The Python package, and the report on sweeps of every shape."""

import json
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from support import HOSTILE, ROOT, Run, call, write

import analysis
from analysis import paper
from analysis.display import Display
from analysis.table import make_table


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
    assert 0 < len(list(Path("out/figures").glob("*.pdf"))) <= 7
    for kind in ("svg", "pdf"):
        assert Path(f"out/figures/duplicate_rate.{kind}").stat().st_size > 1000


@pytest.mark.long
def test_all_figures_has_each_one_of_the_first_release(experiment):
    prompts = [{"prompt": text, "reference": "a"} for text in ("one", "two")]
    text = f"prompts: {prompts}\nstrategy: [ancestral, greedy]\nrepeats: 2\nevents: {{e: e}}"
    Run(experiment(text), "--all-figures", report=True)
    listed = [metric["name"] for metric in json.loads(call("list", "metrics", "--json").out)]
    released = listed[: listed.index("zipf") + 1]
    compared = "duplicate_rate distinct_2 mass_covered model_logprob_per_token loop_rate"
    names = [*released, "quality-diversity", *(f"difference-{name}" for name in compared.split())]
    names += ["spread-entropy", "spread-model_logprob"]
    for kind in ("svg", "pdf"):
        assert set(names) <= {path.stem for path in Path("out/figures").glob(f"*.{kind}")}


@pytest.mark.parametrize("folder", sorted(ROOT.glob("results/published/*")), ids=lambda p: p.name)
def test_a_published_study_loads_and_gives_its_table(folder):
    table = make_table(Display(analysis.load(folder)))
    assert paper.markdown(table) == (folder / "table.md").read_text()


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
    page = Path("results/t/report.html").read_text()
    assert "Another engine&#39;s texts in t.csv" in page
    assert 'id="samples"' not in page


def test_when_drawing_fails_the_tables_remain(experiment):
    run = Run(experiment(), report=True, env={"DECODELAB_PYTHON": "false"})
    assert "could not be drawn" in run.done.err
    assert run.manifest["complete"]
