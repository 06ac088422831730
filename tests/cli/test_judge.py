"""A second model's scores of the texts."""

import shutil
from pathlib import Path

import pytest
from chat_model import write_chat_model
from support import (
    Run,
    call,
    json_lines,
    means,
    outputs,
    refused,
    tiny_tensors,
    write,
    write_tiny_model,
)


@pytest.fixture
def judge():
    return write_tiny_model("judge", tiny_tensors(seed=1))


def scores_of_pairs(model, pairs):
    rows = [{"prompt": prompt, "continuation": text} for prompt, text in pairs]
    scored = json_lines(call("score", write("pairs.json", rows), f"model={model}").out)
    return [line["model_logprob"] for line in scored]


def stored_scores():
    return {path: path.read_bytes() for path in Path("out/store/judged").glob("*.sets")}


def test_it_scores_each_text_after_its_prompt_with_its_own_tokenizer(experiment):
    judge = write_chat_model("judge")  # It adds a start token, which the tiny model does not.
    run = Run(experiment(f"judge: {judge}\nselect: best\nselect_by: judge_logprob\nsamples: 4"))
    prompts = {p["prompt_id"]: p["prompt"] for p in run.prompts}
    expected = scores_of_pairs(judge, [(prompts[s["prompt_id"]], s["text"]) for s in run.samples])
    assert [s["judge_logprob"] for s in run.samples] == expected
    assert [cell["judge_logprob"] for cell in means().values()] == [
        pytest.approx(sum(expected) / 12)
    ]
    for chosen in json_lines(Path("out/selected.jsonl").read_text()):
        own = [s for s in run.samples if s["prompt_id"] == chosen["prompt_id"]]
        assert chosen["text"] == max(own, key=lambda s: s["judge_logprob"])["text"]


def test_scores_are_computed_once_and_then_need_no_judge(experiment, judge):
    first = Run(experiment(f"judge: {judge}"))
    stored = stored_scores()
    assert stored
    assert Run("e.yaml").bytes == first.bytes
    shutil.rmtree(judge)
    call("analyze", "out", "--no-report", "answer_type=number")
    call("analyze", "out", "--no-report")
    assert json_lines(Path("out/samples.jsonl").read_text()) == first.samples
    assert stored_scores() == stored


def test_without_the_store_the_scores_in_the_samples_are_used_and_kept(experiment, judge):
    first = Run(experiment(f"judge: {judge}"))
    assert "judge_logprob" in first.done.out
    other = Run("e.yaml", f"judge={write_tiny_model('other', tiny_tensors(seed=2))}", out="b")
    shutil.rmtree("out/store")
    shutil.rmtree(judge)
    for options in [[], ["judge="], []]:
        call("analyze", "out", "--no-report", *options)
        assert json_lines(Path("out/samples.jsonl").read_text()) == first.samples
    assert outputs("out") == first.bytes
    call("analyze", "out", "--no-report", "judge=./other")
    assert outputs("out") == other.bytes
    refused("analyze", "out", saying="judge")


def test_a_judge_whose_weights_changed_scores_again(experiment, judge):
    first = Run(experiment(f"judge: {judge}"))
    write_tiny_model(judge, tiny_tensors(seed=2))
    second = Run("e.yaml")
    assert second.rows == 0
    assert second.samples == Run("e.yaml", out="fresh").samples != first.samples


def test_damaged_scores_are_computed_again(experiment, judge):
    first = Run(experiment(f"judge: {judge}"))
    [(path, content)] = stored_scores().items()
    path.write_bytes(content[:-40] + bytes(20) + content[-20:])
    call("analyze", "out", "--no-report")
    assert json_lines(Path("out/samples.jsonl").read_text()) == first.samples


def test_another_engines_texts_need_their_prompts(judge):
    arguments = "analyze", "t.json", f"judge={judge}", "--out=out", "--no-report"
    rows = [{"prompt_id": 1, "text": text} for text in ["yes", "", "x" * 64]]
    write("t.json", rows)
    refused(*arguments, saying="prompt")
    write("t.json", [row | {"prompt": "Is it?"} for row in rows])
    assert "null for 1 text too long" in call(*arguments).err
    [yes] = scores_of_pairs(judge, [("Is it?", "yes")])
    assert [cell["judge_logprob"] for cell in means().values()] == [pytest.approx(yes / 2)]


def test_a_long_prompt_loses_its_start(judge):
    write("t.json", [{"prompt_id": 1, "prompt": "a" * 50 + "b" * 60, "text": "cccc"}])
    done = call("analyze", "t.json", f"judge={judge}", "--out=out", "--no-report")
    assert "the start of the prompt is dropped" in done.err
    expected = scores_of_pairs(judge, [("b" * 60, "cccc")])
    assert [cell["judge_logprob"] for cell in means().values()] == pytest.approx(expected)
