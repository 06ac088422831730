"""`score` on a results folder uses the model, tokenizer and prompts that made its samples."""

import shutil

import pytest
from support import Run, call, generate, json_lines, refused, tiny_tensors, write, write_tiny_model


def assert_scores_agree(run):
    scored = json_lines(call("score", run.folder).out)
    assert [s["token_model_logprobs"] for s in scored] == [
        s["token_model_logprobs"] for s in run.samples
    ]


def test_overwritten_weights_are_refused(experiment):
    Run(experiment(f"model: {write_tiny_model('m')}"))
    write_tiny_model("m", tiny_tensors(seed=1))
    refused("score", "out", saying=["weights", "changed", "model="])
    assert len(json_lines(call("score", "out", "model=m").out)) == 12


def test_a_field_that_a_folder_cannot_use_is_warned_of(experiment):
    Run(experiment())
    assert "prompt_field has no effect" in call("score", "out", "prompt_field=q").err


def test_a_folder_of_another_engines_texts_is_refused():
    call("analyze", write("t.json", [{"prompt_id": 1, "text": "b"}]), "--out=out", "--no-report")
    refused("score", "out", saying="no tokens")


def test_the_tokenizer_is_kept(experiment, tiny):
    shutil.copytree(tiny, "other")
    write("other/merges.txt", "#version: 0.2\nt h\n")
    assert_scores_agree(Run(experiment("tokenizer: other")))


def test_the_revision_is_kept(experiment, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    def move_main(commit, seed):
        write_tiny_model(f"hub/models--lab--m/snapshots/{commit}", tiny_tensors(seed))
        write("hub/models--lab--m/refs/main", commit)

    move_main("a" * 40, seed=0)
    run = Run(experiment("model: lab/m"))
    move_main("b" * 40, seed=1)
    assert_scores_agree(run)


@pytest.mark.parametrize("lengths", [[20, 6], [6, 20], [30, 6, 20], [20, 30]])
def test_each_cell_finds_its_own_truncated_prompt(experiment, lengths):
    prompts = ["short", "ab" * 20, "abcde" * 10]
    run = Run(experiment(f"truncate: left\nmax_new_tokens: {lengths}\nprompts: {prompts}"))
    assert_scores_agree(run)
    names = [(p["prompt_id"], p.get("max_new_tokens")) for p in run.prompts]
    assert len(set(names)) == len(names)


def test_odd_prompts_get_the_same_warnings_as_in_a_run(experiment, tiny):
    records = [
        {"prompt": "the ", "continuation": "x"},
        {"prompt": "a", "prompt_tokens": [97], "continuation": "x"},
        {"prompt": "a", "prompt_tokens": [98], "continuation": "x"},
    ]
    scored = call("score", write("pairs.json", records), f"model={tiny}").err
    assert "prompt '1' ends in a space" in scored
    assert "prompt '3' has prompt_tokens that do not decode" in scored
    assert Run(experiment("prompts: pairs.json"), "--quiet").done.err == scored


def test_generate_records_the_prompts_logprobs(experiment, tiny):
    expected = Run(experiment("record: prompt_logprobs")).prompts[0]["token_model_logprobs"]
    arguments = ["one", f"model={tiny}", "record=prompt_logprobs"]
    assert [s["prompt_logprobs"] for s in generate(*arguments)] == [expected] * 4
    assert f"{sum(expected):.2f}  one [the prompt" in call("generate", *arguments).out


def test_a_judge_with_added_tokens_is_told_to_name_the_tokenizer(experiment, tiny):
    Run(experiment())
    judge = write_tiny_model("m", tiny_tensors(vocabulary=261))
    write(judge / "added_tokens.json", {"<tool>": 260})
    refused("score", "out", "model=m", saying="tokenizer=")
    assert len(json_lines(call("score", "out", "model=m", f"tokenizer={tiny}").out)) == 12
