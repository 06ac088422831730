"""Which field of a record is the prompt, the id, the reference, the text or the cell."""

import json

import pandas as pd
import pytest
from support import Run, call, json_lines, refused, table, write


def lines(name, *records):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


def run_twice(file, *arguments):
    """Runs the experiment, and checks that its saved form has the same prompts."""
    run = Run(file, *arguments)
    assert Run("out/experiment.yaml", out="again").prompts == run.prompts
    return run


@pytest.mark.parametrize(
    ("name", "content"),
    [("p.jsonl", {"prompt": "cat", "prompt_tokens": 4}), ("p.csv", "prompt,prompt_tokens\ncat,4")],
)
def test_a_token_count_beside_a_text_is_an_ordinary_field(experiment, name, content):
    run = run_twice(experiment(f"prompts: {write(name, content)}"))
    assert run.prompts[0]["tokens"] == list(b"cat")
    assert int(run.prompts[0]["prompt_tokens"]) == 4
    call("analyze", "out", "--no-report")
    assert json_lines((run.folder / "prompts.jsonl").read_text()) == run.prompts


def test_a_list_of_tokens_wins_and_needs_no_text(experiment):
    lines("p.jsonl", {"q": "a"}, {"q": "b", "prompt_tokens": [4]}, {"prompt_tokens": [5, 6]})
    run = run_twice(experiment("prompts: p.jsonl\nprompt_field: q"))
    assert [p["tokens"] for p in run.prompts] == [[97], [4], [5, 6]]
    lines("p.jsonl", {"question": "a", "prompt_tokens": 4})
    assert "taken as a token" in call("plan", experiment("prompts: p.jsonl")).err


WIDE = {f"c{column}": "" for column in range(30)}


@pytest.mark.parametrize(
    ("records", "key", "saying"),
    [
        ([{"prompt": "A", "topic": "x"}, {"topic": "family"}], "", ["p.jsonl:2", "no 'prompt'"]),
        ([{"topic": "family"}, {"prompt": "A", "topic": "x"}], "", ["p.jsonl:1", "'topic'"]),
        ([{"prompt": "A"}, {"prompt_tokens": 4}], "", ["p.jsonl:2", "no 'prompt'"]),
        ([{"q": "A"}, {"text": "B"}], "prompt_field: q", ["p.jsonl:2", "prompt_field"]),
        ([{"q": "A", "prompt_tokens": [1]}], "prompt_field: r", ["'r'", "prompt_field"]),
        ([{"messages": [{"role": "user", "content": "A"}]}], "", "has no chat template"),
        ([{"prompt": {"text": "A"}}], "", "prompt.text"),
        ([{"prompt": "A", "answer": "B"}], "reference_field: anser", "did you mean 'answer'"),
        ([{"QUESTION": "A"}], "prompt_field: questoin", "did you mean 'QUESTION'"),
        ([WIDE | {"question": "A"}], "prompt_field: questoin", "did you mean 'question'"),
        ([WIDE], "prompt_field: question", "c23, and 6 more"),
        ([{"prompt": "A", "n": 1}, {"prompt": "B"}], "id_field: n", ["p.jsonl:2", "id_field"]),
        ([{"prompt": "A"}], "text_field: prompt", ["e.yaml:2", "analyze FILE"]),
        ([{"prompt": "A"}], "cell_field: prompt", ["e.yaml:2", "analyze FILE"]),
    ],
)
def test_a_record_without_its_column_is_refused(experiment, records, key, saying):
    lines("p.jsonl", *records)
    refused("plan", experiment(f"prompts: p.jsonl\n{key}"), saying=saying)


def test_prompt_field_on_plain_text_is_reported(experiment):
    assert "plain text has no columns" in call("plan", experiment("prompt_field: q")).err


def test_fields_are_named_by_paths(experiment):
    record = {
        "id": "other",
        "reference": "other",
        "meta": {"key": "k1"},
        "prompt": {"text": "nested", "toxicity": 0.5},
        "turns": ["first", "second"],
        "answers": {"text": [" a", " b"]},
    }
    lines("p.jsonl", record)
    file = experiment("prompts: p.jsonl\nid_field: meta.key\nreference_field: answers.text")
    [prompt] = run_twice(file, "prompt_field=prompt.text").prompts
    assert (prompt["prompt_id"], prompt["prompt"]) == ("k1", "nested")
    assert prompt["reference"] == [" a", " b"]
    assert (prompt["record_id"], prompt["record_prompt"]) == ("other", record["prompt"])
    assert Run(file, "prompt_field=turns.1").prompts[0]["prompt"] == "second"
    lines("p.jsonl", record | {"prompt.text": "flat"})
    assert Run(file, "prompt_field=prompt.text").prompts[0]["prompt"] == "flat"


def test_a_prompt_is_not_mistaken_for_the_header(experiment):
    write("p.csv", "Once\nThe sea\nA door\nIf you need me, text\nWell, then\n")
    refused("plan", experiment("prompts: p.csv"), saying=["p.csv:4", "cannot tell", ".txt"])
    write("p.csv", "If you need me, text\nWell, then\n")
    assert "'If you need me, text' is taken as the header" in call("plan", "e.yaml").err
    write("p.csv", "prompt\nThe sea\nA door\nIf you need me, text\n")
    assert len(Run("e.yaml").prompts) == 3


def test_skipped_title_rows_are_named(experiment):
    write("p.csv", "Study 3\nby the lab\nitem number, prompt\n1, The sea\n")
    run = Run(experiment("prompts: p.csv"))
    assert [p["prompt"] for p in run.prompts] == ["The sea"]
    assert "line 1 ('Study 3'), line 2 ('by the lab')" in run.done.err


def test_an_apostrophe_is_removed_only_from_a_table_of_results(experiment):
    write("p.csv", "id,prompt\n=1+1,'-ing' is a suffix\n")
    assert Run(experiment("prompts: p.csv")).prompts[0]["prompt"] == "'-ing' is a suffix"
    assert table("out/per_prompt.csv")[0]["prompt_id"] == "'=1+1"
    file = experiment("prompts: out/per_prompt.csv\nprompt_field: metric\nlimit: 1")
    assert Run(file, out="again").prompts[0]["prompt_id"] == "=1+1"


def test_lists_that_pandas_wrote_into_a_table_are_lists(experiment):
    references = [[" a", " b"], ["it's", 'say "\\n\n', "'\"\xa0"], [], "[citation needed]"]
    pd.DataFrame({"prompt": list("wxyz"), "reference": references}).to_csv("p.csv")
    run = run_twice(experiment("prompts: p.csv"))
    assert [p.get("reference", []) for p in run.prompts] == references
    literal = [' {"a": 1}', '("hi")']
    pd.DataFrame({"prompt": list("xyz"), "reference": [[3, -4.5], *literal]}).to_csv("p.csv")
    assert [p["reference"] for p in Run("e.yaml").prompts] == [["3", "-4.5"], *literal]
    write("p.csv", "prompt,reference\nw,[' a' ' b']\n")
    refused("plan", "e.yaml", saying=["p.csv:2", "not a plain list", "to_json"])


@pytest.mark.parametrize("ids", [["q7", "q10", "q2"], [30, 10, 20]])
def test_the_index_of_pandas_columns_gives_the_ids(experiment, ids):
    frame = pd.DataFrame({"id": ids, "prompt": list("abc")}).set_index("id")
    frame.to_json("p.json")
    run = Run(experiment("prompts: p.json"))
    assert [p["prompt"] for p in run.prompts] == list("abc")
    assert [p["prompt_id"] for p in run.prompts] == [str(i) for i in ids]
    frame.to_json("p.json", orient="index")
    refused("plan", "e.yaml", saying='orient="records"')


def test_empty_references_are_dropped(experiment):
    run = Run(experiment('prompts: [{prompt: a, reference: [Rome, "", " "]}]\nmax_new_tokens: 0'))
    assert run.prompts[0]["reference"] == ["Rome", " "]  # A space can be scored, but is no hit.
    [hits] = [row for row in table("out/summary.csv") if row["metric"] == "hit_rate"]
    assert hits["mean"] == "0"


def analyzed_sets(*arguments):
    done = call("analyze", *arguments, "--out", "out", "--no-report")
    return {(row["cell"], row["prompt_id"]) for row in table("out/per_prompt.csv")}, done.err


def test_cells_of_another_engine_come_from_cell_field():
    write("t.csv", "prompt_id,strategy,temperature,text\n1,beam,,a\n1,top,0.5,b\n1,top,1,c\n")
    refused("analyze", "t.csv", saying="cell_field=strategy,temperature")
    sets, warnings = analyzed_sets("t.csv", "cell_field=strategy,temperature")
    assert sets == {("beam", "1"), ("top temperature=0.5", "1"), ("top temperature=1", "1")}
    assert "cell_field" not in warnings
    refused("analyze", "t.csv", "cell_field=stratgy", saying="did you mean 'strategy'")


@pytest.mark.parametrize("column", ["output", "completion"])
def test_the_text_of_another_engine_may_have_its_usual_names(column):
    assert analyzed_sets(lines("t.jsonl", {"prompt_id": "q", column: "a"}))[0] == {("texts", "q")}


def test_cells_that_differ_only_in_case_are_reported():
    write("t.csv", "cell,prompt_id,text\nbeam,1,a\nBEAM,1,b\n")
    assert "'beam' and 'BEAM' are taken as two cells" in analyzed_sets("t.csv")[1]


def test_analyze_takes_paths():
    lines("t.jsonl", {"doc": {"id": "q", "gold": "a"}, "choices": [{"text": "a b"}]})
    fields = ["id_field=doc.id", "text_field=choices.0.text", "reference_field=doc.gold"]
    assert analyzed_sets("t.jsonl", *fields)[0] == {("texts", "q")}
    assert {r["metric"]: r["value"] for r in table("out/per_prompt.csv")}["hit_rate"] == "1"


def test_score_takes_paths(tiny):
    lines("a.jsonl", {"id": "q", "prompt": "t", "continuation": "he"})
    lines("b.jsonl", {"doc": {"key": "q", "turns": ["t"]}, "continuation": "he"})
    fields = ["prompt_field=doc.turns.0", "id_field=doc.key"]
    [expected] = json_lines(call("score", "a.jsonl", f"model={tiny}").out)
    assert json_lines(call("score", "b.jsonl", f"model={tiny}", *fields).out) == [expected]


def test_texts_that_disagree_about_their_prompt_are_named():
    write("t.csv", "prompt_id,cell,text,reference\n1,a,Paris,Rome\n1,b,Paris,Paris\n")
    refused("analyze", "t.csv", saying=["t.csv:3", "other references"])
    write("t.csv", "prompt_id,cell,prompt,text\n1,a,Q,x\n1,b,R,y\n")
    assert "t.csv:3: the id '1' had another prompt" in analyzed_sets("t.csv")[1]
    assert analyzed_sets("t.csv", "id_field=prompt")[0] == {("a", "Q"), ("b", "R")}
    write("t.csv", "prompt_id,text,output\n1,The question,x\n")
    refused("analyze", "t.csv", saying="choose one with text_field")


@pytest.mark.parametrize(
    ("name", "content", "saying"),
    [
        ("p.csv", "id,prompt\n1,A\nid,prompt\n2,B\n", "p.csv:3: the header comes again"),
        ("p.json", {"prompt": ["A", "B"]}, 'orient="records"'),
        ("p.json", {"columns": ["prompt"], "data": [["A"], ["B"]]}, 'orient="records"'),
    ],
)
def test_other_shapes_of_a_table_are_refused_by_name(experiment, name, content, saying):
    refused("plan", experiment(f"prompts: {write(name, content)}"), saying=saying)


def test_numbers_that_are_taken_as_prompts_are_reported(experiment):
    write("p.csv", "id,level,reference\nq,1.5,a\n")
    assert "the numbers in 'level'" in call("plan", experiment("prompts: p.csv")).err
