"""A second model's scores of the texts."""

import shutil
from pathlib import Path

import pytest
from chat_model import END_OF_TURN, assistant, experiment_of, user, write_chat_model, write_script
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


def scores_of_pairs(model, pairs, *arguments):
    rows = [{"prompt": prompt, "continuation": text} for prompt, text in pairs]
    scored = json_lines(call("score", write("pairs.json", rows), f"model={model}", *arguments).out)
    return [line["model_logprob"] for line in scored]


def with_end(sample, end):
    return sample["text"] + end * (sample["finish"] == "eos")


def judged(run):
    return [sample["judge_logprob"] for sample in run.samples]


def stored_scores():
    return {path: path.read_bytes() for path in Path("out/store/judged").glob("*.sets")}


def test_it_scores_each_text_after_its_prompt_with_its_own_tokenizer(experiment):
    judge = write_chat_model("judge")  # It adds a start token, which the tiny model does not.
    run = Run(experiment(f"judge: {judge}\nselect: best\nselect_by: judge_logprob\nsamples: 4"))
    prompts = {p["prompt_id"]: p["prompt"] for p in run.prompts}
    pairs = [(prompts[s["prompt_id"]], with_end(s, "<end>")) for s in run.samples]
    expected = scores_of_pairs(judge, pairs)
    assert judged(run) == expected
    assert [cell["judge_logprob"] for cell in means().values()] == [
        pytest.approx(sum(expected) / 12)
    ]
    for chosen in json_lines(Path("out/selected.jsonl").read_text()):
        own = [s for s in run.samples if s["prompt_id"] == chosen["prompt_id"]]
        assert chosen["text"] == max(own, key=lambda s: s["judge_logprob"])["text"]


def test_an_empty_text_does_not_win():
    judge = write_script(write_chat_model("judge", None), 2, [*b"yes", END_OF_TURN])
    rows = [{"prompt_id": 1, "prompt": "?", "text": text} for text in ["", "ye", "yes", "yes!"]]
    options = f"judge={judge}", "select=best", "select_by=judge_logprob"
    call("analyze", write("t.json", rows), *options, "--out=out", "--no-report")
    assert [s["text"] for s in json_lines(Path("out/selected.jsonl").read_text())] == ["yes"]


@pytest.mark.parametrize("chat", [False, True])
def test_a_judge_with_the_models_tokenizer_scores_the_saved_tokens(chatty, chat):
    prompts = ["a", {"prompt_tokens": list(b"the")}, "x" * 200]
    keys = {"samples": 32, "temperature": 20, "truncate": "left", "max_new_tokens": [8, 9]}
    run = Run(experiment_of(chatty, prompts, chat=chat, judge=str(chatty), **keys))
    assert {sample["finish"] for sample in run.samples} == {"eos", "length"}
    assert judged(run) == pytest.approx([sample["model_logprob"] for sample in run.samples])
    shutil.rmtree("out/store")
    call("analyze", "out", "--no-report", f"judge={chatty}")
    assert json_lines(Path("out/samples.jsonl").read_text()) == run.samples


@pytest.fixture
def talker():
    """It answers "ok" to a chat of "a", and ends its turn."""
    model = write_chat_model("m")
    return write_script(model, 2 + len("[user]a[assistant]"), [*b"ok", END_OF_TURN])


OWN_TEMPLATE = "{{ mood }}{% for m in messages %}({{ m.content }})<|endoftext|>{% endfor %}"


@pytest.mark.parametrize("same_tokenizer", [False, True])
@pytest.mark.parametrize("record", ["a", {"messages": [user("a")]}])
def test_a_judge_with_a_chat_template_uses_it(talker, record, same_tokenizer):
    judge = write_chat_model("judge", OWN_TEMPLATE, add_bos_token=same_tokenizer)
    write(judge / "generation_config.json", {"eos_token_id": 259})
    keys = {"chat": record == "a", "chat_variables": {"mood": "calm"}, "strategy": "greedy"}
    run = Run(experiment_of(talker, [record], judge=str(judge), **keys))
    pairs = [("a", "ok<|endoftext|>")]
    assert judged(run) == scores_of_pairs(judge, pairs, "chat=true", "chat_variables.mood=calm")

    write(judge / "chat_template.jinja", "!" + OWN_TEMPLATE)
    assert judged(Run("e.yaml")) != judged(run)


def test_a_judge_that_knows_no_chats_reads_the_messages_as_lines(talker, judge):
    run = Run(experiment_of(talker, ["a"], chat=True, strategy="greedy", judge=str(judge)))
    assert judged(run) == scores_of_pairs(judge, [("a\n", "ok<|endoftext|>")])


def test_messages_beside_a_plain_prompt_do_not_reach_the_judge(chatty):
    record = {"prompt": "a", "messages": [user("a"), assistant("b")]}
    run = Run(experiment_of(chatty, [record], chat=False, judge=str(chatty)))
    assert judged(run) == pytest.approx([sample["model_logprob"] for sample in run.samples])


@pytest.mark.parametrize("prompt", ["a", "<s>[user]a<end>[assistant]"])
def test_another_engines_texts_are_replies_to_a_judge_with_a_template(chatty, prompt):
    write("t.json", [{"prompt_id": 1, "prompt": prompt, "text": "ok"}])
    call("analyze", "t.json", f"judge={chatty}", "--out=out", "--no-report")
    expected = scores_of_pairs(chatty, [("a", "ok<end>")], "chat=true")
    assert [cell["judge_logprob"] for cell in means().values()] == pytest.approx(expected)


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


def test_without_the_store_a_judge_still_knows_whose_tokens_it_reads(experiment):
    write_tiny_model("m")
    write_chat_model("other")
    first = Run(experiment("model: [m, other]\njudge: m\nsamples: 4\ntemperature: 20"))
    shutil.rmtree("out/store")
    call("analyze", "out", "--no-report", "judge=./m")
    assert outputs("out") == first.bytes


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
    both = scores_of_pairs(judge, [("Is it?", "yes<|endoftext|>"), ("Is it?", "<|endoftext|>")])
    assert [cell["judge_logprob"] for cell in means().values()] == [pytest.approx(sum(both) / 2)]


def test_a_long_prompt_loses_its_start(judge):
    write("t.json", [{"prompt_id": 1, "prompt": "a" * 50 + "b" * 60, "text": "cccc"}])
    done = call("analyze", "t.json", f"judge={judge}", "--out=out", "--no-report")
    assert "the start of the prompt is dropped" in done.err
    expected = scores_of_pairs(judge, [("b" * 59, "cccc<|endoftext|>")])
    assert [cell["judge_logprob"] for cell in means().values()] == pytest.approx(expected)
