"""The table of results, in the terminal and for a paper."""

import json
import re
from pathlib import Path

import pytest
from support import HOSTILE, Run, call, refused, table, write

import analysis
from analysis import paper
from analysis.display import Display
from analysis.table import make_table

PROMPTS = [{"prompt": f"prompt {i}", "reference": list("abcdefghijklm")} for i in range(14)]
SWEEP = "strategy: [ancestral, stochastic_beam, greedy]\ntemperature: [0.1, 1]\nsamples: 8"


@pytest.mark.parametrize("show", ["", "show: [mass_covered, perplexity, duplicate_rate, eos_rate]"])
def test_the_terminal_and_the_table_have_the_same_entries(experiment, show):
    run = Run(experiment(f"prompts: {json.dumps(PROMPTS)}\nanswer: '[a-z]'\n{SWEEP}\n{show}"))
    made = make_table(Display(analysis.load("out")))
    printed = [re.split("  +", line)[made.keys :] for line in run.done.out.split("\n")[1:7]]
    entries = [
        [f"{e.text} {e.ends}".strip().replace("–", "-") + e.mark for e in row[made.keys :]]
        for row in made.rows
    ]
    assert printed == entries
    assert any(entry.endswith("]*") for row in entries for entry in row)


def test_a_mark_is_a_clear_difference_between_sets_of_one_size(experiment):
    Run(experiment(f"prompts: {json.dumps(PROMPTS)}\n{SWEEP}"))
    display = Display(analysis.load("out"))
    for metric, marks_greedy in [("model_logprob", True), ("unique_texts", False)]:
        rows = [row for row in table("out/comparisons.csv") if row["metric"] == metric]
        clear = {row["cell"] for row in rows if float(row["p_adjusted"]) < 0.05}
        assert any("greedy" in cell for cell in clear)
        made = zip(display.cells, make_table(display, [metric]).rows, strict=True)
        marked = {cell.label for cell, row in made if row[-1].mark}
        assert marked == {cell for cell in clear if marks_greedy or "greedy" not in cell}


def test_the_report_writes_the_tables_that_the_command_prints(experiment):
    Run(experiment(SWEEP), report=True)
    assert Path("out/table.tex").read_text() == call("table", "out").out
    assert Path("out/table.md").read_text() == call("table", "out", "--markdown").out
    lines = call("table", "out", "length,vendi", "temperature=1", "--markdown").out.split("\n")
    assert lines[2] == "| Strategy | Samples | Length in tokens | Vendi score |"
    assert [line.split(" | ")[0] for line in lines[4:7]] == [
        "| ancestral sampling†",
        "| stochastic beam search",
        "| greedy decoding",
    ]
    refused("table", "out", "accuracy", saying="there is no metric 'accuracy'")
    refused("table", "nowhere", saying="no manifest.json")


def test_labels_stay_text_in_markdown():
    labels = ["a|b", "<b>x</b>", "[x](y) `z` *w*", "$1$\n# x", HOSTILE]
    rows = [{"prompt_id": 1, "cell": label, "text": "x"} for label in labels]
    call("analyze", write("t.json", rows), "--out=out", "--no-report")
    text = paper.markdown(make_table(Display(analysis.load("out")), ["length"]))
    bare_rows = [re.sub(r"\\.", "", line) for line in text.split("\n")[4:9]]
    assert all(re.fullmatch(r"\| [^|<>\[\]`*$]+ \| 1.00 \|", row) for row in bare_rows)
