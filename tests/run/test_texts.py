"""A file of texts gives the right values, or is refused."""

import json
import shutil
from pathlib import Path

import pytest
from support import Run, call, means, refused, write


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
