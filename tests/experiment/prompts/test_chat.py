"""Chats in every command, on a tiny model with a template of our own."""

import json
import sys
from pathlib import Path

import pytest
from chat_model import (
    END_OF_TURN,
    NO_PYTHON,
    START,
    assistant,
    experiment_of,
    first_texts,
    ids,
    user,
    write_chat_model,
)
from support import Run, call, generate, json_lines, refused, table, write


def drawn(samples):
    return [(sample["tokens"], sample["model_logprob"]) for sample in samples]


def test_a_chat_is_saved_as_the_model_saw_it_and_resumes(chatty):
    run = Run(experiment_of(chatty, chat=True, system="s", template="{prompt}?"))
    first = run.prompts[0]
    assert first["prompt"] == "<s>[system]s<end>[user]a?<end>[assistant]"
    assert first["tokens"] == [
        *[START, *b"[system]s", END_OF_TURN],
        *[*b"[user]a?", END_OF_TURN, *b"[assistant]"],
    ]
    assert first["messages"] == [{"role": "system", "content": "s"}, user("a?")]
    assert "warning" not in run.done.err
    again = Run("out/experiment.yaml")
    assert (again.rows, again.bytes) == (0, run.bytes)
    call("analyze", "out", "--no-report", env=NO_PYTHON)

    as_tokens = Run(experiment_of(chatty, [{"prompt_tokens": p["tokens"]} for p in run.prompts]))
    assert (as_tokens.rows, drawn(as_tokens.samples)) == (0, drawn(run.samples))


def test_a_reply_ends_with_its_turn(chatty):
    replies = generate("a", f"model={chatty}", "chat=true", "samples=64", "temperature=20")
    ended = [reply for reply in replies if END_OF_TURN in reply["tokens"]]
    assert ended
    assert all(r["finish"] == "eos" and END_OF_TURN not in r["tokens"][:-1] for r in ended)


def test_records_may_be_conversations(chatty):
    conversations = [
        [user("a"), assistant("b"), user(7)],
        [{"role": "system", "content": "own"}, user("a")],
        [user("a"), assistant("It is")],
    ]
    records = [{"messages": messages} for messages in conversations]
    records += [{"prompt": [user("c")]}, {"prompt": "plain", "messages": [user("unused")]}]
    file = experiment_of(chatty, str(write("p.json", records)), system="s")
    for run in [Run(file), Run("out/experiment.yaml", out="again")]:
        assert [prompt["prompt"] for prompt in run.prompts] == [
            "<s>[system]s<end>[user]a<end>[assistant]b<end>[user]7<end>[assistant]",
            "<s>[system]own<end>[user]a<end>[assistant]",
            "<s>[system]s<end>[user]a<end>[assistant]It is",
            "<s>[system]s<end>[user]c<end>[assistant]",
            "plain",
        ]
        assert "prompt '2' has a system message of its own" in run.done.err
        assert "prompt '5' is not a conversation" in run.done.err


def test_a_table_holds_a_conversation_as_pandas_writes_it(chatty):
    prompts = write("p.csv", f'id,messages\nx,"{[user("a")]}"\n')
    assert first_texts(experiment_of(chatty, str(prompts))) == ["<s>[user]a<end>[assistant]"]


def test_chat_and_system_are_swept_and_paired_in_one_child(chatty):
    python = write("python", f'#!/bin/sh\necho >>{Path.cwd()}/calls\nexec {sys.executable} "$@"')
    python.chmod(0o755)
    file = experiment_of(chatty, sweep={"chat": [False, True], "system": ["x", "y, z"]})
    run = Run(file, env={"DECODELAB_PYTHON": str(python.resolve())})
    assert Path("calls").read_text() == "\n"
    assert [(p["chat"], p.get("system"), p["prompt"]) for p in run.prompts[::2]] == [
        (False, None, "a"),
        (True, "x", "<s>[system]x<end>[user]a<end>[assistant]"),
        (True, "y, z", "<s>[system]y, z<end>[user]a<end>[assistant]"),
    ]
    paired = [row for row in table("out/comparisons.csv") if row["metric"] == "model_logprob"]
    assert [(row["system"], row["n"]) for row in paired] == [("x", "2"), ("y, z", "2")]
    assert paired[1]["cell"] == "ancestral chat=true system='y, z'"

    call("analyze", "out", "--no-report", "baseline.system=y, z")
    assert {row["baseline"] for row in table("out/comparisons.csv")} == {paired[1]["cell"]}
    alone = Run(experiment_of(chatty, chat=True, system="x"))
    assert alone.rows == 0


def test_each_model_has_its_own_template(chatty):
    other = write_chat_model("other", "{{ messages[0].content }}!")
    file = experiment_of(chatty, chat=True)
    assert first_texts(file, f"model={chatty},{other}") == ["<s>[user]a<end>[assistant]", "a!"]
    assert first_texts(file, f"tokenizer={other}") == ["a!"]


def test_every_command_takes_a_chat(chatty):
    plain = [f"model={chatty}", "chat=false"]
    chat = [f"model={chatty}", "chat=true", "system=s, t"]
    written_out = "[system]s, t<end>[user]a<end>[assistant]"
    assert ids("a", *chat) == ids(written_out, *plain)
    assert drawn(generate("a", *chat, "max_new_tokens=32")) == drawn(generate(written_out, *plain))
    assert "[user]" not in call("generate", "a", *chat).out

    records = [{"prompt": "a"}, {"messages": [user("a")]}]
    pairs = write("p.json", [record | {"continuation": "b"} for record in records])
    expected = write("q.json", [{"prompt": written_out, "continuation": "b"}] * 2)
    scores = json_lines(call("score", pairs, *chat).out)
    assert scores == json_lines(call("score", expected, *plain).out)
    assert [score["tokens"] for score in scores] == [[ord("b")]] * 2


def test_a_chat_may_use_what_the_context_leaves_of_a_generous_limit(chatty):
    context = json.loads((chatty / "config.json").read_text())["n_positions"]
    keys = {"model": str(chatty), "prompts": ["a", "b" * 20], "chat": True, "stop_at_eos": False}
    file = write("e.yaml", keys | {"strategy": "greedy", "stop": []})
    run = Run(file)
    assert run.manifest["cells"][0]["settings"]["max_new_tokens"] == 2048
    for prompt, sample in zip(run.prompts, run.samples, strict=True):
        assert len(prompt["tokens"]) + len(sample["tokens"]) == context
    assert Run("out/experiment.yaml").rows == 0
    assert {len(s["tokens"]) for s in Run(file, "chat=false", out="plain").samples} == {32}
    refused("plan", file, "max_new_tokens=2048", saying="context")


def test_chats_are_compared_with_plain_prompts_under_their_own_default_limits(chatty):
    keys = {"prompts": ["a", "b"], "sweep": {"chat": [False, True]}, "baseline": {"chat": False}}
    file = write("e.yaml", {"model": str(chatty)} | keys)
    done = call("plan", file)
    assert "1 comparison" in done.out
    assert "max_new_tokens is 2048 in the chats and 32" in done.err
    assert "max_new_tokens" not in call("plan", file, "max_new_tokens=8").err


def test_a_pattern_must_fit_what_the_context_leaves_of_a_chat(chatty):
    keys = f"model={chatty}", "chat=true", "constraint=[a-d]{1000}"
    refused("generate", "a", *keys, saying="max_new_tokens")


def test_score_keeps_the_order_of_many_chats(chatty):
    padding = "x" * 900_000  # So that they are rendered in two batches.
    records = [
        {"id": i, "messages": [user(i % 2)], "continuation": "b", "padding": padding}
        for i in range(6)
    ]
    pairs = write("p.jsonl", "\n".join(map(json.dumps, records)))
    scores = json_lines(call("score", pairs, f"model={chatty}").out)
    assert [score["prompt_id"] for score in scores] == list("012345")
    logprobs = [score["model_logprob"] for score in scores]
    assert logprobs == logprobs[:2] * 3
    assert logprobs[0] != logprobs[1]


def test_a_model_without_a_template_is_refused_before_anything_is_written(tiny):
    saying = ["tiny has no chat template", "`template`"]
    refused("run", experiment_of(tiny, chat=True), "--out=out", saying=saying)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["system=s"], "system is set, but no prompt is a chat"),
        (["chat_variables.a=1"], "chat_variables is set, but no prompt is a chat"),
        (["chat=true", "chat_date=2025-02-30"], "such as 2025-01-31"),
        (["chat=true", "chat_variables=think"], "mapping"),
        (["chat=true", "chat_variables.messages=1"], "cannot set messages"),
        (["enable_thinking=false"], "goes in chat_variables"),
    ],
)
def test_bad_settings_are_refused_by_every_command(chatty, arguments, saying):
    pairs = write("p.csv", "prompt,continuation\na,b")
    for command in [("plan", experiment_of(chatty)), ("tokenize", "a"), ("score", pairs)]:
        refused(*command, f"model={chatty}", *arguments, saying=saying)


@pytest.mark.parametrize(
    ("messages", "saying"),
    [
        ([], "messages is empty"),
        (["hello"], "message 1 is"),
        ([user("a"), {"from": "gpt", "value": "b"}], "message 2 is"),
        ([{"role": "user"}], '"content"'),
        ("[{'role': ", "not a list"),
    ],
)
def test_bad_conversations_are_refused_with_their_line(chatty, messages, saying):
    prompts = write("p.jsonl", f'"fine"\n{json.dumps({"messages": messages})}\n')
    refused("plan", experiment_of(chatty, str(prompts)), saying=["p.jsonl:2", saying])
