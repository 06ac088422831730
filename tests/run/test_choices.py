"""Multiple choice by log-probability."""

import json
import shutil

import pytest
from support import Run, call, json_lines, means, outputs, refused, write

CHOICES = ["the cat", "a", "that is a choice of more than thirty-two tokens"]


def run_choices(experiment, records, *arguments, **options):
    write("q.jsonl", "\n".join(map(json.dumps, records)))
    file = experiment("prompts: q.jsonl\nstrategy: choices\nmax_new_tokens: null")
    return Run(file, *arguments, **options)


def scores(tiny, prompt, continuations):
    pairs = (json.dumps({"prompt": prompt, "continuation": each}) for each in continuations)
    done = call("score", write("pairs.jsonl", "\n".join(pairs)), f"model={tiny}")
    return [line["model_logprob"] for line in json_lines(done.out)]


@pytest.mark.parametrize(
    ("prompt", "start", "arguments", "joint"),
    [
        ("So:", "", [], " "),
        ("So:", " ", [], " "),
        ("So: ", "", [], " "),
        ("So:\n", "", [], "\n"),
        ("So:", "", ["choices_delimiter="], ""),
    ],
)
def test_each_choice_is_scored_whole_after_one_space(
    experiment, tiny, prompt, start, arguments, joint
):
    record = {"prompt": prompt, "choices": [start + choice for choice in CHOICES]}
    run = run_choices(experiment, [record], *arguments)
    texts = [joint + choice for choice in CHOICES]
    expected = sorted(zip(scores(tiny, "So:", texts), texts, range(3), strict=True), reverse=True)
    assert [(s["model_logprob"], s["text"], s["choice_index"]) for s in run.samples] == expected
    assert "ends in a space" not in run.done.err


def test_the_length_penalty_ranks_by_the_mean(experiment):
    run = run_choices(experiment, [{"prompt": "So:", "choices": CHOICES}], "length_penalty=0,1")
    totals = [s["model_logprob"] for s in run.samples[:3]]
    rates = [s["model_logprob"] / len(s["tokens"]) for s in run.samples[3:]]
    assert (totals, rates) == (sorted(totals, reverse=True), sorted(rates, reverse=True))
    assert [s["text"] for s in run.samples[:3]] != [s["text"] for s in run.samples[3:]]


@pytest.mark.parametrize("references", [CHOICES, list("ABC"), ["(a)", "b", "C."], [0, 1, 2]])
def test_a_reference_is_a_text_a_letter_or_an_index(experiment, references):
    records = [
        {"prompt": f"Ask {i}:", "choices": CHOICES, "reference": r}
        for i, r in enumerate(references)
    ]
    run = run_choices(experiment, records)
    assert [s["correct"] for s in run.samples] == [
        s["choice_index"] == int(s["prompt_id"]) - 1 for s in run.samples
    ]
    assert means()["choices"]["accuracy"] == pytest.approx(
        sum(s["correct"] for s in run.samples[::3]) / 3
    )


def test_the_other_records_say_whether_a_number_is_a_text_or_an_index(experiment):
    def right(second_reference, *arguments):
        records = [
            {"prompt": "a", "choices": [1, 2, 3], "reference": 1},
            {"prompt": "b", "choices": [7, 8, 9], "reference": second_reference},
        ]
        run = run_choices(experiment, records, *arguments)
        return [s["answer"] for s in run.samples if s["correct"]]

    assert right(8) == ["1", "8"]
    assert right(2) == ["2", "9"]
    refused("plan", "e.yaml", "limit=1", saying="the text of one choice, and the index of another")
    assert right(8, "limit=1", "answer_type=choice") == ["2"]


def test_letters_among_numbers_are_refused_since_those_may_count_from_one(experiment):
    records = [{"prompt": "a", "choices": list("xyz"), "reference": r} for r in ("A", "1", "C")]
    write("q.jsonl", "\n".join(map(json.dumps, records)))
    file = experiment("prompts: q.jsonl\nstrategy: choices")
    for limit in (2, 3):
        refused("plan", file, f"limit={limit}", saying="the reference '1' names none")


def test_other_wordings_of_a_right_choice_need_not_be_choices(experiment):
    record = {"prompt": "a", "choices": ["euro", "yen"], "reference": ["Japanese yen", "yen"]}
    assert [s["answer"] for s in run_choices(experiment, [record]).samples if s["correct"]] == [
        "yen"
    ]
    for references in (["Japanese yen", "JPY"], ["A", "F"], ["yen", "A"]):
        write("q.jsonl", record | {"reference": references})
        refused("plan", "e.yaml", saying="names none of its 2 choices")


def test_a_record_with_fewer_than_k_choices_is_a_hit(experiment):
    records = [{"prompt": "a", "choices": list(c), "reference": 0} for c in ("xy", "wxyz")]
    ranked = [s["choice_index"] for s in run_choices(experiment, records).samples]
    records[1]["reference"] = ranked[-1]
    run = run_choices(experiment, records, "at=3,4")
    assert (means()["choices"]["hit_at_3"], means()["choices"]["hit_at_4"]) == (0.5, 1)
    assert "left out" not in run.done.err


def test_a_table_or_a_path_may_hold_the_list(experiment):
    plain = run_choices(experiment, [{"prompt": "a", "choices": ["it's", "b"], "reference": 1}])
    write("q.csv", 'prompt,choices,reference\na,"[""it\'s"", \'b\']",1\n')
    assert Run("e.yaml", "prompts=q.csv", out="csv").samples == plain.samples
    nested = {"prompt": "a", "choices": {"text": ["it's", "b"]}, "reference": 1}
    write("q.jsonl", nested)
    assert Run("e.yaml", "choices_field=choices.text", out="path").bytes[1].count(b"accuracy") == 1


@pytest.mark.parametrize(
    ("record", "arguments"),
    [
        ({"choices": {"text": ["x", "y", "z"], "label": ["1", "2", "3"]}, "reference": "2"}, []),
        (
            {"choices": [{"label": i, "text": t} for i, t in enumerate("xyz", 1)], "reference": 2},
            [],
        ),
        (
            {"q": {"text": list("xyz"), "label": [1, 2, 3]}, "reference": 2},
            ["choices_field=q.text"],
        ),
        ({"choices": {"A": "x", "B": "y", "C": "z"}, "reference": "B"}, []),
        ({"A": "x", "B": "y", "C": "z", "D": "", "reference": "B"}, ["choices_field=A, B,C,D"]),
    ],
)
def test_choices_may_have_labels_or_columns_of_their_own(experiment, record, arguments):
    run = run_choices(experiment, [{"prompt": "a"} | record], *arguments)
    assert {s["answer"]: s["correct"] for s in run.samples} == {"x": False, "y": True, "z": False}
    assert "hit_rate" not in means()["choices"]


def test_indexes_that_are_never_zero_are_warned_of(experiment):
    record = {"prompt": "a", "choices": list("xyz")}
    assert "none is 0" in run_choices(experiment, [record | {"reference": 1}]).done.err
    assert "none is 0" not in run_choices(experiment, [record | {"reference": 0}]).done.err


def test_new_choices_are_scored_again_and_a_new_reference_is_not(experiment):
    record = {"prompt": "a", "choices": ["x", "y"], "reference": 0}
    run_choices(experiment, [record])
    assert run_choices(experiment, [record | {"reference": 1}]).rows == 0
    changed = run_choices(experiment, [record | {"choices": ["x", "z"]}])
    assert {s["text"] for s in changed.samples} == {" x", " z"}


def test_choices_stand_beside_generation_and_outlast_the_store(experiment):
    records = [
        {"prompt": f"Ask {i}:\n", "choices": list("abc"), "reference": "b"} for i in range(4)
    ]
    run = run_choices(
        experiment, records, "strategy=choices,greedy", "max_new_tokens=2", report=True
    )
    assert {p["prompt"] for p in run.prompts if p["prompt_id"] == "1"} == {"Ask 0:", "Ask 0:\n"}
    assert all("accuracy" in cell for cell in means().values())
    shutil.rmtree("out/store")
    call("analyze", "out", "--no-report")
    assert outputs("out") == run.bytes


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"options": ["a"]}, "no column 'choices'"),
        ({"choices": "a or b"}, "must be a list"),
        ({"choices": "[" * 100_000 + "]" * 100_000}, "nested"),
        ({"choices": []}, "from 1 to 1000"),
        ({"choices": ["a", ""]}, "is empty"),
        ({"choices": ["a", ["b"]]}, "must hold text"),
        ({"choices": ["x", "y"], "reference": 2}, "an index from 0"),
        ({"choices": {"text": ["x", "y"], "label": ["A"]}}, "one label for each"),
        ({"choices": ["x" * 80]}, "context"),
    ],
)
def test_bad_choices_are_refused_before_any_decoding(experiment, record, message):
    write("q.jsonl", {"prompt": "a"} | record)
    refused("plan", experiment("prompts: q.jsonl\nstrategy: choices"), saying=message)
