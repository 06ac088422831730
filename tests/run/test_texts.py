"""A file of texts gives the right values, or is refused."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, Run, call, means, refused, write

DATA = ROOT / "tests/data/files"


def analyze(*arguments):
    return call("analyze", *arguments, "--no-report")


def records(*rows):
    return write("t.jsonl", "".join(json.dumps({"prompt_id": 1} | row) + "\n" for row in rows))


@pytest.fixture
def task(experiment):
    prompts = [{"prompt": text, "reference": "a"} for text in ("one", "two")]
    keys = "constraint: '[ab]{1,2}'\nanswer: '^(.)'\nanswer_type: text\nsamples: 3"
    return experiment(f"prompts: {json.dumps(prompts)}\n{keys}")


def test_a_folders_samples_give_the_folders_values(task):
    Run(task, "strategy=stochastic_beam")
    analyze("out/samples.jsonl")
    assert "accuracy" in means()["stochastic_beam"]
    assert means("results/samples") == means()
    analyze("out/samples.jsonl", "show=length")
    Run(task, out="other")
    refused("analyze", "other/samples.jsonl", saying=["out/experiment.yaml", "--out"])


@pytest.mark.parametrize("strategy", ["stochastic_beam", "smc", "beam", "astar"])
def test_samples_that_are_no_plain_draws_are_refused_away_from_their_folder(task, strategy):
    Run(task, f"strategy={strategy}")
    copy = shutil.copy("out/samples.jsonl", ".")
    refused("analyze", copy, "--no-report", saying=[strategy, "biased", "folder"])
    refused("analyze", "out/samples.jsonl", "cell_field=strategy", "--no-report", saying="biased")


def test_so_are_those_of_a_plugin_and_those_that_lost_their_strategy(task):
    samples = Run(task, "strategy=stochastic_beam").samples
    renamed = records(*(sample | {"strategy": "mine"} for sample in samples))
    refused("analyze", renamed, "--no-report", saying=["mine", "biased"])
    unnamed = records(*(sample | {"strategy": None} for sample in samples))
    refused("analyze", unnamed, "--no-report", saying=["the column", "biased"])


def test_independent_samples_are_analysed_anywhere(experiment):
    Run(experiment("strategy: [ancestral, greedy]"))
    analyze(shutil.copy("out/samples.jsonl", "."), "--out=texts")
    for cell, values in means().items():
        assert means("texts")[cell]["model_logprob"] == pytest.approx(values["model_logprob"])


def test_nothing_is_estimated_from_another_engines_search():
    analyze(records({"text": "a", "strategy": "beam"}))
    with_answer = records({"text": "a", "strategy": "beam", "reference": "a"})
    refused("analyze", with_answer, "--no-report", saying=["beam", "biased", "rename"])


@pytest.mark.parametrize(("name", "ours"), [("accuracy", 0.5), ("pass_at_2", 1), ("length", 1)])
def test_a_column_with_the_name_of_a_metric_is_kept_beside_it(name, ours):
    file = records(
        {"text": "Oslo", "reference": "Oslo", name: 6},
        {"text": "Rome", "reference": "Oslo", name: 8},
    )
    for select_by in (name, f"file_{name}"):
        analyze(file, "select=best", f"select_by={select_by}", f"show={name},file_{name}")
        values = means("results/t")["texts"]
        assert (values[name], values[f"file_{name}"]) == (ours, 7)
        assert json.loads(Path("results/t/selected.jsonl").read_text())["text"] == "Rome"


def test_a_column_keeps_its_name_where_that_is_free():
    analyze(records({"text": "a", "accuracy": 0.25}), "show=accuracy")
    assert means("results/t")["texts"]["accuracy"] == 0.25


def test_texts_for_different_prompts_are_not_pooled():
    file = records({"prompt": "Q", "text": "a"}, {"prompt": "R", "text": "b"})
    refused("analyze", file, "--no-report", saying=["t.jsonl:2", "id_field=prompt"])


def test_the_column_of_texts_is_not_guessed():
    file = records({"text": "The question", "completion": "a"})
    refused("analyze", file, "--no-report", saying=["completion", "text_field"])
    analyze(file, "text_field=completion")


def metrics(*arguments):
    analyze(*arguments, "--out=out")
    return means()["texts"]


def test_a_list_holds_the_samples_of_its_record():
    fields = "id_field=idx", "text_field=replies", "reference_field=gold"
    assert metrics(DATA / "list-of-replies.jsonl", *fields)["accuracy"] == 0.625


def test_a_list_as_long_as_the_texts_has_a_value_for_each():
    lists = {"ok": [True, False], "reward": [1, 4], "finish_reason": ["stop", "length"]}
    file = records({"text": ["a", "b"], "size": 3} | lists)
    got = metrics(file, "correct_by=ok", "select=best", "select_by=reward")
    assert (got["accuracy"], got["best_accuracy"]) == (0.5, 0)
    assert (got["reward"], got["size"], got["cut_rate"]) == (2.5, 3, 0.5)
    refused("analyze", records({"text": [{"a": "b"}]}), saying="a path such as text.0")


def test_a_failed_request_is_a_wrong_draw():
    file, path = DATA / "null-reply.jsonl", "text_field=response.body.choices.0.message.content"
    warning = analyze(file, "id_field=custom_id", path, "--out=out").err
    assert "null-reply.jsonl:2" in warning
    assert "2 of 4" in warning
    assert means()["texts"]["accuracy"] == 0.5
    refused("analyze", file, "id_field=custom_id", path + "s", saying="text_field")
    failures = {"text": [None, "a"]}, {"text": []}, {"error": "timeout"}
    assert metrics(records(*(row | {"reference": "a"} for row in failures)))["accuracy"] == 0.25
    refused("analyze", records({"text": "a"}, {"output": "b"}), saying="t.jsonl:2")


def test_two_filters_are_not_pooled():
    fields = "id_field=doc_id", "text_field=resps", "reference_field=target"
    refused("analyze", DATA / "two-filters.jsonl", *fields, saying="cell_field=filter")
    analyze(DATA / "two-filters.jsonl", *fields, "cell_field=filter", "--out=out")
    assert [cell["accuracy"] for cell in means().values()] == [0.5, 0.5]


def with_column(name, *values_by_prompt):
    rows = [
        {"prompt_id": prompt, "text": "a", name: value}
        for prompt, values in enumerate(values_by_prompt)
        for value in values
    ]
    return records(*rows)


@pytest.mark.parametrize(
    ("name", "values"),
    [("model_id", "xy"), ("temp", [0, 1]), ("variant", "xyxy"), ("T", [0.2, 0.8])],
)
def test_a_column_that_splits_every_prompt_is_not_pooled(name, values):
    file = with_column(name, values, values[::-1], values)
    refused("analyze", file, saying=f"cell_field={name}")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("k", [1, 2, 3]),
        ("seed", [7, 42]),
        ("run", "xy"),
        ("passed", [True, False]),
        ("score", [1, -1]),
    ],
)
def test_a_column_that_counts_or_marks_the_draws_splits_nothing(name, values):
    assert "cell_field" not in analyze(with_column(name, values, values, values)).err


def test_a_column_that_differs_between_prompts_is_no_setting():
    assert "cell_field" not in analyze(with_column("grade", "CI", "CC", "IC")).err
    assert "cell_field=model" in analyze(with_column("model", "xy", "xx", "xx")).err


@pytest.mark.parametrize(
    ("cells", "mean"),
    [
        (["0,5", "1,250"], 0.875),
        (["1.000,5", "−0,5"], 500),
        (["1,000.5", "1,000"], 1000.25),
        (["TRUE", "False"], 0.5),
        (["", "NA", "#DIV/0!", "3", "4"], 3.5),
    ],
)
def test_a_score_is_a_metric_however_it_is_written(cells, mean):
    file = write("t.csv", "prompt_id;text;score\n" + "".join(f"1;a;{cell}\n" for cell in cells))
    assert metrics(file)["score"] == mean


def test_a_score_may_be_missing_from_the_first_record():
    rows = {"text": "a"}, {"text": "b", "score": -2, "ok": True}, {"text": "c", "score": "-1.5"}
    got = metrics(records(*rows), "select=best", "select_by=score")
    assert (got["score"], got["ok"]) == (-1.75, 1)
    assert json.loads(Path("out/selected.jsonl").read_text())["text"] == "c"


def test_a_comma_that_could_be_either_mark_is_not_guessed():
    done = analyze(write("t.csv", "prompt_id;text;score\n1;a;7\n1;b;1,250\n"), "--out=out")
    assert "t.csv:3: 1,250 may have a decimal comma" in done.err
    assert "score" not in means()["texts"]


def test_a_spreadsheet_may_have_capitals_but_no_totals():
    rows = "Prompt_ID,Text,Finish_Reason,Score\n1,a,length,1\n1,b,stop,2\n"
    assert metrics(write("t.csv", rows))["cut_rate"] == 0.5
    refused("analyze", write("t.csv", rows + "Total,,,3\n"), saying=["t.csv:4", "totals"])


def test_a_text_with_no_log_probability_is_not_the_likeliest():
    rows = {"text": "a", "model_logprob": None}, {"text": "b", "model_logprob": -3}
    assert metrics(records(*rows), "select=likeliest")["model_logprob"] == -3
    assert json.loads(Path("out/selected.jsonl").read_text())["text"] == "b"


def test_texts_take_the_keys_of_a_file():
    table = write("t.csv", "1;Zürich;Zürich\n1;Bern;Zürich\n".encode("cp1252"))
    keys = "encoding=cp1252", "columns=prompt_id,text,reference"
    assert metrics(table, *keys)["accuracy"] == 0.5
    samples = [
        {"id": i, "epoch": epoch, "target": "a", "output": {"completion": text}}
        for i in range(3)
        for epoch, text in enumerate("abbb", 1)
    ]
    log = write("t.json", {"eval": {"model": "m"}, "samples": samples})
    fields = "id_field=id", "text_field=output.completion", "reference_field=target"
    refused("analyze", log, *fields, saying="records_field=samples")
    assert metrics(log, "records_field=samples", *fields)["accuracy"] == 0.25
    refused("analyze", log, "columns=text", saying="columns has no effect")


def test_a_setting_in_a_list_or_inside_a_field_is_not_pooled():
    refused(
        "analyze", records({"text": ["a", "b"], "model": ["x", "y"]}), saying="cell_field=model"
    )
    file = with_column("params", [{"temperature": 0.2}, {"temperature": 1.5}])
    refused("analyze", file, saying="cell_field=params.temperature")
    analyze(file, "cell_field=params.temperature", "--out=out")
    assert sorted(means()) == ["0.2", "1.5"]


def test_a_reply_is_cut_by_the_reason_beside_it():
    def reply(epoch, reason):
        choice = {"message": {"content": "2 and 2 is 4"}, "stop_reason": reason}
        return {"epoch": epoch, "reference": "4", "output": {"choices": [choice]}}

    file = records(reply(1, "stop"), reply(2, "max_tokens"))
    found = metrics(file, "text_field=output.choices.0.message.content")
    assert (found["accuracy"], found["cut_rate"]) == (0.5, 0.5)
    assert "epoch" not in found


def test_an_error_that_is_null_is_no_failed_request():
    file = records({"text": "a"}, {"output": "a", "error": None})
    refused("analyze", file, saying="t.jsonl:2: no text")
