"""Which texts get a start token, and that truncation and windows keep it."""

import json

import pytest
from chat_model import (
    NO_PYTHON,
    START,
    experiment_of,
    first_prompts,
    first_texts,
    ids,
    write_chat_model,
)
from support import Run, call, json_lines, write


def test_a_prompt_gets_the_start_token_once_and_nothing_else_gets_it(chatty):
    prompts = [{"prompt": text} for text in ["a", "<s>a", ""]] + [{"prompt_tokens": [97]}]
    prompts = [prompt | {"reference": "bc"} for prompt in prompts]
    run = Run(experiment_of(chatty, prompts, chat=False, strategy="reference"), env=NO_PYTHON)
    assert [p["tokens"] for p in run.prompts] == [[START, 97], [START, 97], [START], [97]]
    assert [sample["tokens"] for sample in run.samples] == [list(b"bc")] * 4
    assert "warning" not in run.done.err


def test_add_bos_token_is_followed_beside_a_tokenizer_json_that_adds_none():
    def run_with(add_bos_token):
        model = write_chat_model("m", add_bos_token=add_bos_token)
        bpe = {"vocab": json.loads((model / "vocab.json").read_text()), "merges": ["t h"]}
        level = {"type": "ByteLevel", "add_prefix_space": False}
        steps = dict.fromkeys(["pre_tokenizer", "post_processor", "decoder"], level)
        write(model / "tokenizer.json", {"model": bpe} | steps)
        return experiment_of(model, ["a", "<s>b"])

    plain = Run(run_with(False), "chat=false,true")
    assert [p["tokens"] for p in plain.prompts[:2]] == [[97], [START, 98]]
    # A chat has the same tokens either way, so its stored sets are kept.
    assert Run(run_with(True), "chat=true").rows == 0
    started = Run("e.yaml", "chat=false")
    assert [p["tokens"] for p in started.prompts] == [[START, 97], [START, 98]]
    assert started.rows > 0


def test_a_chat_has_only_the_start_token_that_its_template_writes():
    model = write_chat_model("m", "{{ messages[0].content }}")
    assert ids("a", f"model={model}", "chat=true") == [97]


def test_an_empty_prompt_is_the_start_token_even_if_text_gets_none():
    file = experiment_of(write_chat_model("m", add_bos_token=False), [""])
    assert first_prompts(file)[0]["tokens"] == [START]


@pytest.mark.parametrize(
    ("chat", "adds_start", "expected"),
    [
        (False, True, "<s>" + "x" * 10 + "y"),
        (False, False, "x" * 11 + "y"),
        (True, True, "<s>[assistant]"),
        (True, False, "<s>[assistant]"),
    ],
)
def test_truncation_keeps_the_start_token(chat, adds_start, expected):
    model = write_chat_model("m", context=16, add_bos_token=adds_start)
    file = experiment_of(model, ["x" * 20 + "y"], chat=chat, truncate="left")
    assert first_texts(file) == [expected]


def test_perplexity_scores_all_of_a_text_that_follows_a_start_token(chatty):
    found = json.loads(call("perplexity", write("t.txt", "abcd"), f"model={chatty}", "--json").out)
    pairs = write("p.json", [{"prompt": "", "continuation": "abcd"}])
    [score] = json_lines(call("score", pairs, f"model={chatty}").out)
    assert (found["tokens_scored"], found["logprob"]) == (4, score["model_logprob"])
    assert found["bits_per_byte"] == pytest.approx(-score["model_logprob"] / 0.69314718 / 4)


def test_each_window_of_perplexity_has_the_start_token():
    model = f"model={write_chat_model('m', context=8)}"
    found = json.loads(call("perplexity", write("t.txt", "abcdefghijk"), model, "--json").out)
    # The windows are <s>abcdefgh and <s>efghijk.
    first = json.loads(call("perplexity", write("u.txt", "abcdefgh"), model, "--json").out)
    pairs = write("p.json", [{"prompt": "efgh", "continuation": "ijk"}])
    [second] = json_lines(call("score", pairs, model).out)
    assert found["tokens_scored"] == 11
    assert found["logprob"] == pytest.approx(first["logprob"] + second["model_logprob"])
