"""Chats and start tokens, on a tiny model with a template of our own."""

import json
import sys
from pathlib import Path

import pytest
from chat_model import END_OF_TURN, START, TEMPLATE, assistant, user, write_chat_model
from support import Run, call, generate, json_lines, refused, table, write

NO_PYTHON = {"DECODELAB_PYTHON": "/no/such/python"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_chat_model(tmp_path_factory.mktemp("models") / "chatty")


def experiment_of(model, prompts=("a", "b"), **keys):
    return write("e.yaml", {"model": str(model), "prompts": prompts, "max_new_tokens": 4} | keys)


def first_prompts(file, *arguments):
    return json.loads(call("plan", file, *arguments, "--json").out)["first_prompts"]


def first_texts(file, *arguments):
    return [prompt["text"] for prompt in first_prompts(file, *arguments)]


def only_warning(file, *arguments):
    err = call("plan", file, *arguments).err
    assert err.count("warning:") == 1
    return err


def ids(*arguments):
    return [int(word) for word in call("tokenize", *arguments).out.split()]


def drawn(samples):
    return [(sample["tokens"], sample["model_logprob"]) for sample in samples]


def test_a_chat_is_saved_as_the_model_saw_it_and_resumes(model):
    run = Run(experiment_of(model, chat=True, system="s", template="{prompt}?"))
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

    as_tokens = Run(experiment_of(model, [{"prompt_tokens": p["tokens"]} for p in run.prompts]))
    assert (as_tokens.rows, drawn(as_tokens.samples)) == (0, drawn(run.samples))


def test_a_reply_ends_with_its_turn(model):
    replies = generate("a", f"model={model}", "chat=true", "samples=64", "temperature=20")
    ended = [reply for reply in replies if END_OF_TURN in reply["tokens"]]
    assert ended
    assert all(r["finish"] == "eos" and END_OF_TURN not in r["tokens"][:-1] for r in ended)


def test_records_may_be_conversations(model):
    conversations = [
        [user("a"), assistant("b"), user(7)],
        [{"role": "system", "content": "own"}, user("a")],
        [user("a"), assistant("It is")],
    ]
    records = [{"messages": messages} for messages in conversations]
    records += [{"prompt": [user("c")]}, {"prompt": "plain", "messages": [user("unused")]}]
    file = experiment_of(model, str(write("p.json", records)), system="s")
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


def test_a_table_holds_a_conversation_as_pandas_writes_it(model):
    prompts = write("p.csv", f'id,messages\nx,"{[user("a")]}"\n')
    assert first_texts(experiment_of(model, str(prompts))) == ["<s>[user]a<end>[assistant]"]


def test_chat_and_system_are_swept_and_paired_in_one_child(model):
    python = write("python", f'#!/bin/sh\necho >>{Path.cwd()}/calls\nexec {sys.executable} "$@"')
    python.chmod(0o755)
    file = experiment_of(model, sweep={"chat": [False, True], "system": ["x", "y, z"]})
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
    alone = Run(experiment_of(model, chat=True, system="x"))
    assert alone.rows == 0


def test_each_model_has_its_own_template(model):
    other = write_chat_model("other", "{{ messages[0].content }}!")
    file = experiment_of(model, chat=True)
    assert first_texts(file, f"model={model},{other}") == ["<s>[user]a<end>[assistant]", "a!"]
    assert first_texts(file, f"tokenizer={other}") == ["a!"]


def test_every_command_takes_a_chat(model):
    plain = [f"model={model}", "chat=false"]
    chat = [f"model={model}", "chat=true", "system=s, t"]
    written_out = "[system]s, t<end>[user]a<end>[assistant]"
    assert ids("a", *chat) == ids(written_out, *plain)
    assert drawn(generate("a", *chat)) == drawn(generate(written_out, *plain))
    assert "[user]" not in call("generate", "a", *chat).out

    records = [{"prompt": "a"}, {"messages": [user("a")]}]
    pairs = write("p.json", [record | {"continuation": "b"} for record in records])
    expected = write("q.json", [{"prompt": written_out, "continuation": "b"}] * 2)
    scores = json_lines(call("score", pairs, *chat).out)
    assert scores == json_lines(call("score", expected, *plain).out)
    assert [score["tokens"] for score in scores] == [[ord("b")]] * 2


def test_score_keeps_the_order_of_many_chats(model):
    padding = "x" * 900_000  # So that they are rendered in two batches.
    records = [
        {"id": i, "messages": [user(i % 2)], "continuation": "b", "padding": padding}
        for i in range(6)
    ]
    pairs = write("p.jsonl", "\n".join(map(json.dumps, records)))
    scores = json_lines(call("score", pairs, f"model={model}").out)
    assert [score["prompt_id"] for score in scores] == list("012345")
    logprobs = [score["model_logprob"] for score in scores]
    assert logprobs == logprobs[:2] * 3
    assert logprobs[0] != logprobs[1]


# Start tokens.


def test_a_prompt_gets_the_start_token_once_and_nothing_else_gets_it(model):
    prompts = [{"prompt": text} for text in ["a", "<s>a", ""]] + [{"prompt_tokens": [97]}]
    prompts = [prompt | {"reference": "bc"} for prompt in prompts]
    run = Run(experiment_of(model, prompts, chat=False, strategy="reference"), env=NO_PYTHON)
    assert [p["tokens"] for p in run.prompts] == [[START, 97], [START, 97], [START], [97]]
    assert [sample["tokens"] for sample in run.samples] == [list(b"bc")] * 4
    assert "warning" not in run.done.err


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


def test_perplexity_scores_all_of_a_text_that_follows_a_start_token(model):
    found = json.loads(call("perplexity", write("t.txt", "abcd"), f"model={model}", "--json").out)
    pairs = write("p.json", [{"prompt": "", "continuation": "abcd"}])
    [score] = json_lines(call("score", pairs, f"model={model}").out)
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


# Variables and the date.


def test_a_templates_own_variables_are_set_and_swept():
    model = write_chat_model("m", "{{ think | default('unset') | tojson }} {{ level }}")
    file = experiment_of(model, chat=True, chat_variables={"level": 2})
    assert first_texts(file) == ['"unset" 2']
    assert first_texts(file, "chat_variables.think=False,true") == ["false 2", "true 2"]
    assert first_texts(file, "chat_variables={think: 'no'}") == ['"no" ']
    assert "thnk, which" in call("plan", file, "chat_variables.thnk=1").err

    swept = Run(experiment_of(model, chat=True, chat_variables=[{"think": False}, {}]))
    assert [p["prompt"] for p in swept.prompts[::2]] == ["false ", '"unset" ']
    assert Run("out/experiment.yaml", out="again").bytes == swept.bytes


@pytest.mark.parametrize("in_sweep", [False, True])
def test_one_variable_does_not_silently_replace_a_sweep_of_others(in_sweep):
    model = write_chat_model("m", "{{ think }} {{ level }}")
    keys = {"chat_variables": [{"think": False}, {"think": True}]}
    file = experiment_of(model, chat=True, **({"sweep": keys} if in_sweep else keys))
    refused("plan", file, "chat_variables.level=1", saying="would lose think")
    both = ["chat_variables.level=1,2", "chat_variables.think=true"]
    assert first_texts(file, *both) == ["True 1", "True 2"]


def test_a_template_that_prints_the_date_prints_a_fixed_one():
    file = experiment_of(write_chat_model("m", "{{ strftime_now('%d %b %Y %H') }}"), chat=True)
    assert first_texts(file) == ["01 Jan 2025 00"]
    assert first_texts(file, "chat_date=2024-02-29") == ["29 Feb 2024 00"]


def test_the_template_file_wins_and_named_templates_are_chosen_by_tools():
    named = [{"name": name, "template": name} for name in ("tool_use", "default")]
    model = write_chat_model("m", named)
    records = [{"messages": [user("a")]}, {"messages": [user("a")], "tools": [{"name": "f"}]}]
    assert [p["prompt"] for p in Run(experiment_of(model, records)).prompts] == [
        "default",
        "tool_use",
    ]
    write(model / "chat_template.jinja", "file")
    assert first_texts("e.yaml") == ["file"]


@pytest.mark.parametrize("origin", ["folder", "hub", "export"])
def test_a_template_for_tools_may_have_a_file_of_its_own(origin, serve):
    model, env = write_chat_model("m"), {}
    write(model / "chat_template.jinja", "{{ messages[0].content }}")
    write(
        model / "additional_chat_templates/tool_use.jinja", "{{ tools }}{{ messages[0].content }}"
    )
    if origin == "hub":
        model, env = "lab/tiny", serve(model).env
    elif origin == "export":
        call("export", "m.pt", f"model={model}")
        model = "m.pt"
    records = [{"messages": [user("a")]}, {"messages": [user("a")], "tools": ["f"]}]
    run = Run(experiment_of(model, records), env=env)
    assert [prompt["prompt"] for prompt in run.prompts] == ["a", "['f']a"]
    assert "warning" not in run.done.err


def test_a_processors_template_is_read_if_the_tokenizer_has_none():
    for own, expected in [(None, "processor"), ("own", "own")]:
        model = write_chat_model(expected, own)
        write(model / "chat_template.json", {"chat_template": "processor"})
        assert first_texts(experiment_of(model, chat=True)) == [expected]


def test_an_exported_model_keeps_its_template(model):
    call("export", "m.pt", f"model={model}")
    assert ids("a", "model=m.pt", "chat=true") == ids("a", f"model={model}", "chat=true")


# Warnings and refusals.


def test_a_chat_model_on_plain_text_is_warned_of_until_chat_is_set(model, tiny):
    assert "has a chat template" in call("plan", experiment_of(model), env=NO_PYTHON).err
    assert not call("plan", experiment_of(model, chat=False)).err
    assert not call("plan", experiment_of(tiny)).err


def test_a_model_that_would_run_past_its_turn_is_warned_of():
    file = experiment_of(write_chat_model("m", eos_token="<|endoftext|>"), chat=True)
    assert "does not stop at <|endoftext|>" in call("plan", file).err
    assert not call("plan", file, "stop=<|endoftext|>").err


def test_a_model_that_would_run_past_the_end_of_a_chatml_turn_is_warned_of():
    added = {259: "<|endoftext|>", START: "<|im_end|>", END_OF_TURN: "<end>"}
    config = {
        "added_tokens_decoder": {i: {"content": text} for i, text in added.items()},
        "add_bos_token": False,
        "bos_token": None,
    }
    model = write_chat_model("m", "{{ messages[0].content }}<|im_end|>", **config)
    file = experiment_of(model, chat=True)
    assert "does not stop at <|im_end|>" in only_warning(file)
    assert not call("plan", file, "stop=<|im_end|>").err
    assert not call("plan", file, f"model={write_chat_model('other', **config)}").err
    write(model / "generation_config.json", {"eos_token_id": [START, END_OF_TURN]})
    assert not call("plan", file).err


def each_message(expression, condition="true"):
    return f"{{% for m in messages if {condition} %}}{{{{ {expression} }}}}|{{% endfor %}}"


PARTS = [{"type": "text", "text": "a"}]


@pytest.mark.parametrize(
    ("template", "record", "saying"),
    [
        (each_message("m.content", "m.role != 'system'"), {"prompt": "s t"}, "the role 'system'"),
        (TEMPLATE, {"messages": [user("a")], "tools": ["f"]}, "never reads the record's `tools`"),
        (TEMPLATE, {"messages": [user(PARTS)]}, "list of parts"),
        (each_message("m.content if m.content is string"), {"messages": [user(PARTS)]}, "parts"),
        (TEMPLATE, {"prompt": "<s>[user]a<end>[assistant]"}, "already a rendered chat"),
    ],
)
def test_a_chat_that_is_not_rendered_as_meant_is_warned_of_once(template, record, saying):
    model = write_chat_model("m", template)
    warning = only_warning(
        experiment_of(model, [record] * 3, chat=True, sweep={"system": ["s", "t"]})
    )
    assert "prompt '1' (and 2 more): the chat template of" in warning
    assert saying in warning


@pytest.mark.parametrize(
    "expression",
    [
        "m.content | trim",
        "m.content | tojson",
        "m.content.split('</think>')[-1]",
        "m.content.replace('/no_think', '')",
        "m.content if not m.tool_calls",
    ],
)
def test_a_template_may_edit_a_message(expression):
    calls = assistant("Let me see.") | {"tool_calls": [{"name": "f"}]}
    messages = [user(' "a" <end>\n'), calls, assistant("<think>b</think>c"), user("/no_think")]
    model = write_chat_model("m", each_message(expression))
    assert not call("plan", experiment_of(model, [{"messages": messages}])).err


def test_content_in_parts_is_for_a_template_that_reads_them():
    model = write_chat_model("m", each_message("m.content[0].text"))
    file = experiment_of(model, [{"messages": [user(PARTS)]}])
    assert not call("plan", file).err
    write(model / "chat_template.jinja", each_message("'>' + m.content"))
    refused("plan", file, saying=["TypeError", "content as one string"])


def test_chats_that_truncation_cuts_are_counted():
    model = write_chat_model("m", context=32)
    fits_exactly = "x" * 9
    file = experiment_of(model, [fits_exactly, "x" * 10, "x" * 40], chat=True, truncate="left")
    assert len(first_prompts(file)[0]["tokens"]) == 32 - 4
    assert "prompt '2' (and 1 more) is a chat that `truncate: left` cuts" in only_warning(file)
    assert "(and 2 more)" in only_warning(file, "max_new_tokens=4,5")
    pairs = write("p.json", [{"prompt": "x" * 40, "continuation": "b"}])
    assert (
        "is a chat that" in call("score", pairs, f"model={model}", "chat=true", "truncate=left").err
    )
    assert not call("plan", file, "chat=false").err


def test_plan_leaves_out_the_middle_of_a_long_prompt():
    file = experiment_of(write_chat_model("m", context=2048), ["é" * 900], chat=True)
    gap = "[... 826 more bytes, which --json shows ...]"
    assert f"| <s>[user]{'é' * 245} {gap} {'é' * 242}<end>[assistant]\n" in call("plan", file).out
    assert "é" * 900 in first_texts(file)[0]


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
def test_bad_settings_are_refused_by_every_command(model, arguments, saying):
    pairs = write("p.csv", "prompt,continuation\na,b")
    for command in [("plan", experiment_of(model)), ("tokenize", "a"), ("score", pairs)]:
        refused(*command, f"model={model}", *arguments, saying=saying)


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
def test_bad_conversations_are_refused_with_their_line(model, messages, saying):
    prompts = write("p.jsonl", f'"fine"\n{json.dumps({"messages": messages})}\n')
    refused("plan", experiment_of(model, str(prompts)), saying=["p.jsonl:2", saying])


@pytest.mark.parametrize(
    ("template", "saying"),
    [
        ("{{ raise_exception('no system role') }}", ["prompt '1'", "no system role"]),
        ("", "writes nothing"),
        ("\n{% if %}", "not valid Jinja, at its line 2"),
        ("{{ 1 / 0 }}", "ZeroDivisionError"),
        ("{{ messages.append(1) }}", "sandbox forbids"),
        ("{{ messages.__class__.__name__ }}", "sandbox forbids"),
        ("{% set n = namespace(_a=1) %}", "sandbox forbids"),
        ("{% for i in range(99999) %}{{ 'x' * 9999 }}{% endfor %}", "limit of 8 MiB"),
        ("{{ (messages[0].content * 2**31) | length }}", "limit of 1 GiB"),
        ("{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}", "time"),
        ([{"name": "rag", "template": ""}], "none called default"),
        (7, "chat_template"),
    ],
)
def test_a_faulty_template_is_refused_only_for_a_chat(template, saying):
    model = write_chat_model("m", template)
    refused("plan", experiment_of(model, chat=True), saying=saying)
    call("plan", experiment_of(model))


def test_a_python_that_cannot_render_is_named(model):
    file = experiment_of(model, chat=True)
    refused("plan", file, env=NO_PYTHON, saying=["/no/such/python", "DECODELAB_PYTHON"])
    bare = write("python", f'#!/bin/sh\nexec {sys.executable} -S "$@"')  # No site-packages.
    bare.chmod(0o755)
    refused("plan", file, env={"DECODELAB_PYTHON": str(bare.resolve())}, saying="'jinja2'")
