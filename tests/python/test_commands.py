"""run, plan, load and analyze, against the command line."""

import json
import re
import subprocess
import sys
import warnings
from decimal import Decimal
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from support import HOSTILE, ROOT, Run, call, outputs, write

import decodelab as dl


def test_a_file_a_mapping_and_keywords_give_the_bytes_of_the_command_line(tiny):
    sweep = {"strategy": ["ancestral", "stochastic_beam"], "temperature": [0.5, 1]}
    base = {"model": str(tiny), "prompts": ["007", "true", HOSTILE[:40]], "max_new_tokens": 5}
    file = write("e.yaml", base | {"sweep": sweep})
    expected = Run(file, "seed=3").bytes
    assert outputs(dl.run(file, seed=3, out="a", report=False)) == expected
    assert outputs(dl.run(base | {"sweep": sweep, "seed": 3}, out="b", report=False)) == expected
    with_numpy = sweep | {"temperature": np.array([0.5, 1], dtype="float32")}
    results = dl.run(**base, sweep=with_numpy, seed=np.int64(3), report=False, threads=1)
    assert results.folder == Path("results/experiment").absolute()
    assert outputs(results) == expected
    assert results.manifest["threads"] == 1
    assert Run(results.folder / "experiment.yaml", out="again").bytes == expected


def test_a_data_frame_is_read_as_its_file_is(tiny):
    frame = pd.DataFrame(
        {
            "id": ["a", "007"],
            "question": ["one", 'two, "2"\n'],
            "reference": [["1", "un"], ["2"]],
            "level": [0.1 + 0.2, np.nan],
            "count": pd.array([3, None], dtype="Int64"),
            "day": pd.to_datetime(["2020-01-02", None]),
        }
    )
    records = [
        {
            "id": "a",
            "question": "one",
            "reference": ["1", "un"],
            "level": 0.1 + 0.2,
            "count": 3,
            "day": "2020-01-02T00:00:00",
        },
        {
            "id": "007",
            "question": 'two, "2"\n',
            "reference": ["2"],
            "level": None,
            "count": None,
            "day": None,
        },
    ]
    write("p.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    base = {"model": str(tiny), "template": "Q: {question}", "max_new_tokens": 3}
    expected = Run(write("e.yaml", base | {"prompts": "p.jsonl"}))
    for prompts in (frame, frame.set_index("id")):
        results = dl.run(base, prompts=prompts, report=False)
        assert outputs(results) == expected.bytes
        assert [json.loads(line) for line in results.lines("prompts.jsonl")] == expected.prompts
    texts = dl.run(model=tiny, prompts=frame["question"], max_new_tokens=1, report=False)
    assert list(texts.prompts["prompt"]) == list(frame["question"])


def test_numbers_and_other_values_read_as_they_look(tiny):
    frame = pd.DataFrame(
        {
            "whole": [1, None],
            "single": np.array([0.1, 2], dtype="float32"),
            "large": [2**70, 1],
            "other": [Decimal("1.50"), pd.Interval(0, 1)],
            "unused": [-np.inf, 0.5],
        }
    )
    template = "{whole} {single} {large} {other}"
    plan = dl.plan(model=tiny, prompts=frame.head(1), template=template, max_new_tokens=1)
    assert plan.first_prompts["text"][0] == f"1 0.1 {2**70} 1.50"
    assert dl.plan(model=tiny, prompts=frame, template="{other}").prompts == 2
    assert dl.plan(model=tiny, prompts=pd.DataFrame(["a", "b"])).prompts == 2
    named = pd.Series(["a"], index=pd.Index(["x"], name="id"))
    assert dl.plan(model=tiny, prompts=named).first_prompts["prompt_id"][0] == "x"


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"temprature": 1}, "did you mean 'temperature'"),
        ({"sweep": {"top_p": [0.5, 7]}}, r"sweep.top_p\[1\]"),
        ({"temperature": float("nan")}, "temperature is nan"),
        ({"temperature": {0.5, 1}}, "has no order"),
        ({"prompts": ["a", b"b"]}, r"prompts\[1\]"),
        ({"prompts": ["\ud800"]}, "not valid Unicode"),
        ({"prompts": pd.DataFrame([[1, 2]], columns=["a", "a"])}, "two columns named 'a'"),
        ({"prompts": pd.DataFrame({"prompt": []})}, "there are no prompts"),
        ({"strategy": len}, "not a registered plug-in"),
        ({"threads": 0}, "threads must be a whole number"),
        ({"report": "no"}, "report must be True or False"),
        ({"memory": "lots"}, "memory"),
        ({"memory": 1000}, "raise --memory.*keyword memory="),
        ({"shard": "2/2"}, "I/N"),
        ({"out": 3}, "out must be a path"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(run, keywords, words):
    with pytest.raises(dl.UserError, match=words):
        run(**keywords)
    assert not Path("out").exists()


def test_a_warning_is_pythons_and_points_at_the_caller(tiny):
    with pytest.warns(dl.DecodelabWarning, match="no cell's strategy uses it") as caught:
        dl.plan(model=tiny, prompts=["a"], strategy="greedy", samples=3)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(), pytest.raises(dl.DecodelabWarning):
        warnings.simplefilter("error")
        dl.plan(model=tiny, prompts=["a"], strategy="greedy", samples=3)


def test_plan_and_shards(experiment):
    file = experiment("temperature: [0.5, 1]")
    plan = dl.plan(file, out="out")
    assert f"{plan}\n" == call("plan", file, "--out=out").out
    assert list(plan.cells["temperature"]) == [0.5, 1]
    assert (plan.prompts, plan.sets_done, plan.sets_left) == (3, 0, 6)
    assert dl.run(file, out="out", shard="0/2") is None
    assert dl.plan(file, out="out").sets_left == 2
    dl.run(file, out="out", shard="1/2")
    assert outputs(dl.analyze("out", report=False)) == Run(file, out="whole").bytes


def test_analyze_takes_results_and_texts(run):
    first = run()
    second = dl.analyze(first, events={"any": "."}, out="second", report=False)
    assert "any" in set(second.estimates["quantity"].str.removeprefix("event:"))
    assert "any" not in " ".join(dl.load("out").estimates["quantity"])
    texts = dl.analyze(write("t.csv", "prompt_id,text\n1,a\n1,a\n"), report=False)
    assert texts.summary.set_index("metric")["mean"]["duplicate_rate"] == 0.5
    with pytest.raises(dl.UserError, match="temperature has no effect"):
        dl.analyze(first, temperature=2)


def test_results_stay_those_of_their_own_run(run, monkeypatch):
    first, second = run(temperature=0.5), run(temperature=2)
    assert set(first.samples["temperature"]) == {0.5}
    assert set(second.summary["temperature"]) == {2}
    monkeypatch.setattr("decodelab._results._MOST_BYTES_READ_AT_ONCE", 0)
    large = dl.load("out")
    assert set(large.summary["temperature"]) == {2}
    run(temperature=0.5)
    with pytest.raises(dl.UserError, match="written again"):
        _ = large.samples


def test_results_show_and_plot_themselves(run):
    import matplotlib as mpl

    results = run(stop=HOSTILE, sweep={"template": [HOSTILE[:30] + "{prompt}", "{prompt}"]})
    assert results.findings in repr(results)
    assert "distinct_2" in results._repr_html_()
    assert "<script" not in results._repr_html_()
    style = dict(mpl.rcParams)
    figure = results.plot("distinct_2")
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert dict(mpl.rcParams) == style
    drawn = {y for axes in figure.axes for line in axes.lines for y in line.get_xydata().flat}
    assert set(results.summary.query("metric == 'distinct_2'")["mean"]) <= drawn
    with pytest.raises(dl.UserError, match=r"choose from .*distinct_2"):
        results.plot("distinct2")
    with pytest.raises(dl.UserError, match=r"no answers\.csv"):
        _ = results.answers


@pytest.mark.filterwarnings("error:::.*analysis")
def test_the_curves_of_a_task_are_drawn_with_nothing_deprecated(run):
    prompts = [{"prompt": text, "reference": "a"} for text in ("one", "two")]
    results = run(prompts=prompts, sweep={"strategy": ["ancestral", "stochastic_beam"]})
    [legend] = results.plot("hit-against-k").legends
    assert [text.get_text() for text in legend.texts] == [
        "ancestral sampling",
        "stochastic beam search",
    ]


def test_one_line_gives_a_table_or_a_figure_for_a_paper(run):
    results = run(sweep={"strategy": ["ancestral", "beam"], "temperature": [0.5, 1, 2]})
    assert results.latex() == call("table", results.folder).out
    cold = results.markdown("length", where={"temperature": 0.5})
    assert cold == call("table", results.folder, "length", "temperature=0.5", "--markdown").out
    figure = results.plot("length", x="temperature", colour="none", panels="strategy")
    assert figure.get_figwidth() == 3.3
    assert [axes.get_title() for axes in figure.axes] == ["ancestral sampling", "beam search"]
    figure.savefig("figure.pdf")
    assert b"/Type3" not in Path("figure.pdf").read_bytes()
    with pytest.raises(dl.UserError, match="no cell has temperature=3"):
        results.latex(where={"temperature": 3})


def test_a_users_setting_or_metric_may_have_the_name_of_a_cost(run):
    dl.transform(lambda logits, value, history: None, name="rows", default=0.0)
    dl.metric(lambda samples: len(samples[0].text), name="accuracy")
    results = run(sweep={"strategy": ["ancestral", "stochastic_beam"], "rows": [1, 2, 3]})
    assert results.plot("accuracy").get_supxlabel() == "Rows"
    assert "rows" not in results.plot("length", x="accuracy").get_supxlabel().split("(")[0]


def test_a_folder_whose_show_names_a_scorer_is_analysed_without_it(run):
    dl.scorer(lambda sample: len(sample.text), name="letters")
    results = run(show=["letters", "length"])
    done = call("analyze", results.folder, "--no-report")
    assert done.out.split()[:3] == ["cell", "letters", "length"]
    (results.folder / "samples.jsonl").unlink()
    done = call("analyze", results.folder, "--no-report")
    assert "no cell has a value of letters" in done.err
    assert done.out.split()[:2] == ["cell", "length"]


def test_a_metric_can_say_that_it_depends_on_the_size_of_a_set(run):
    dl.metric(lambda samples: len(samples), name="count", depends_on_size=True)
    dl.metric(lambda samples: len(samples), name="size")
    findings = run(sweep={"strategy": ["ancestral", "greedy"]}, show=["count", "size"]).findings
    assert "  size has too little data to tell" in findings
    assert "  count" not in findings


@pytest.mark.parametrize("name", ["format-1", "format-2"])
@pytest.mark.filterwarnings("ignore::decodelab.DecodelabWarning")
def test_stored_folders_open(name):
    [manifest] = (ROOT / "tests/data" / name).rglob("manifest.json")
    results = dl.load(manifest.parent)
    assert len(results.samples) > 0
    assert len(results.prompts) > 0
    assert results.cells["cell"][0] in repr(dl.analyze(results, out="copy", report=False))


def test_a_folder_that_is_not_results_is_refused():
    with pytest.raises(dl.UserError, match=r"no manifest\.json"):
        dl.load(".")


def test_the_package_leaves_signals_alone_and_the_command_starts_without_pandas(experiment):
    script = f"""
import signal, sys
import decodelab as dl
assert not {{"pandas", "numpy"}} & set(sys.modules)

def dispositions():
    status = dict(line.split(":", 1) for line in open("/proc/self/status"))
    # Not glibc's own two signals, which it sets up with the first thread.
    usable = sum(1 << (number - 1) for number in signal.valid_signals())
    return [int(status[kind], 16) & usable for kind in ("SigIgn", "SigCgt")]

before = dispositions(), signal.getsignal(signal.SIGINT)
dl.run({str(experiment())!r}, report=False)
assert (dispositions(), signal.getsignal(signal.SIGINT)) == before
signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -15


@pytest.mark.parametrize("page", ["python.md", "plugins.md"])
def test_the_code_in_the_manual_runs(page, tiny):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    code = "".join(blocks).replace("openai-community/gpt2", str(tiny))
    namespace = {"__name__": "__main__"}
    with mock.patch.object(dl, "run", partial(dl.run, model=tiny, report=False)):
        exec(code, namespace)
    assert len(namespace["results"].cells) == 4
