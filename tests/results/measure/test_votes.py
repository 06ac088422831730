"""Votes that are weighted, or that stop early, on stored samples."""

import json
import math
from collections import defaultdict

import pytest
from support import Run, call, means, refused, table, write

PROMPTS = [{"prompt": f"ask {i}", "reference": list("abcdefghijklm")} for i in range(12)]
TASK = f"prompts: {json.dumps(PROMPTS)}\nanswer: '[a-z]'\ntemperature: 0.3\n"


def analyze(texts, *arguments):
    records = (
        {"prompt_id": 1, "text": text, "reference": "1", "score": score} for text, score in texts
    )
    write("t.jsonl", "\n".join(map(json.dumps, records)))
    call("analyze", "t.jsonl", *arguments, "--out", "out", "--no-report")
    [cell] = means().values()
    return cell


def test_the_heaviest_answer_wins_and_a_tie_is_shared():
    cell = analyze([("1", 0.3), ("2", 0.1), ("2", 0.2), ("none", 9)], "vote_weight=score")
    assert (cell["vote_at_4"], cell["weighted_vote_at_4"]) == (0, 0.5)
    assert cell["weighted_gain_at_4"] == 0.5
    assert cell["weighted_vote_at_2"] == 3 / 6
    assert cell["weighted_vote_at_1"] == cell["accuracy"]


def test_a_vote_stops_at_its_lead_or_at_the_end_of_its_set():
    unanimous = [("1", 0)] * 5
    assert analyze(unanimous, "until_lead=3")["adaptive_samples"] == 3
    assert analyze(unanimous, "until_lead=9")["adaptive_samples"] == 5
    cell = analyze([("1", 0), ("2", 0)], "until_lead=2")
    assert (cell["adaptive_samples"], cell["adaptive_accuracy"]) == (2, 0.5)


def test_the_gain_from_stopping_early_is_against_the_whole_sets_vote():
    texts = [("1", 0), ("1", 0), ("2", 0)]
    cell = analyze(texts, "until_lead=1", "at=1")
    assert cell["adaptive_accuracy"] < 1
    assert cell["adaptive_gain"] == pytest.approx(cell["adaptive_accuracy"] - 1)
    assert analyze(texts, "until_lead=2")["adaptive_gain"] == 0


def confidence(sample):
    tops = sample["token_top_logprobs"]
    return -sum(logprob for top in tops for _, logprob in top) / 5 / len(tops)


@pytest.mark.parametrize(
    ("name", "weight"),
    [
        ("confidence", confidence),
        ("model_logprob", lambda sample: math.exp(sample["model_logprob"])),
    ],
)
def test_changing_the_vote_decodes_nothing(experiment, name, weight):
    file = experiment(TASK + "record: top_logprobs")
    Run(file)
    run = Run(file, f"vote_weight={name}", "until_lead=9")
    assert run.rows == 0
    values = {
        (row["prompt_id"], row["metric"]): float(row["value"])
        for row in table("out/per_prompt.csv")
    }
    for number in range(12):
        samples = run.samples[4 * number : 4 * number + 4]
        totals = defaultdict(float)
        for sample in samples:
            totals[sample["answer"], sample["correct"]] += weight(sample) if sample["answer"] else 0
        assert values[str(number + 1), "weighted_vote_at_4"] == max(totals, key=totals.get)[1]
        assert values[str(number + 1), "adaptive_tokens"] == sum(len(s["tokens"]) for s in samples)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TASK + "vote_weight: confidence", "record: top_logprobs"),
        (TASK + "vote_weight: confidense", "did you mean"),
        (TASK + "until_lead: 2\nstrategy: beam", "independent draws"),
        (TASK + "until_lead: [2, 3]", "cannot be swept"),
        ("until_lead: 2", "needs references"),
    ],
)
def test_a_vote_that_cannot_be_taken_is_refused_before_any_decoding(experiment, text, message):
    refused("plan", experiment(text), saying=message)


def test_a_negative_weight_is_refused():
    analyze([("1", -1), ("2", 1)])
    refused("analyze", "t.jsonl", "vote_weight=score", "--out", "out", saying="less than 0")
