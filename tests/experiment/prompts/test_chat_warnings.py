"""What a user is told of a chat that may not reach the model as it was meant."""

import pytest
from chat_model import (
    NO_PYTHON,
    TEMPLATE,
    assistant,
    experiment_of,
    first_prompts,
    first_texts,
    user,
    write_chat_model,
)
from support import call, refused, write


def only_warning(file, *arguments):
    err = call("plan", file, *arguments).err
    assert err.count("warning:") == 1
    return err


def test_a_chat_model_on_plain_text_is_warned_of_until_chat_is_set(chatty, tiny):
    assert "has a chat template" in call("plan", experiment_of(chatty), env=NO_PYTHON).err
    assert not call("plan", experiment_of(chatty, chat=False)).err
    assert not call("plan", experiment_of(tiny)).err


def each_message(expression, condition="true"):
    return f"{{% for m in messages if {condition} %}}{{{{ {expression} }}}}|{{% endfor %}}"


PARTS = [{"type": "text", "text": "a"}]


@pytest.mark.parametrize(
    ("template", "record", "saying"),
    [
        (each_message("m.content", "m.role != 'system'"), {"prompt": "s t"}, "the role 'system'"),
        (TEMPLATE, {"messages": [user("a")], "tools": ["f"]}, "never reads the record's `tools`"),
        (TEMPLATE, {"messages": [user([*PARTS, {"type": "image"}])]}, "one of them is not text"),
        (TEMPLATE, {"prompt": "<s>[user]a<end>[assistant]"}, "already a rendered chat"),
    ],
)
def test_a_chat_that_would_not_be_rendered_as_meant_is_refused(template, record, saying):
    file = experiment_of(write_chat_model("m", template), [record], chat=True, system="s")
    refused("plan", file, saying=["prompt '1': the chat template of", saying])


def test_a_template_that_reads_no_message_is_warned_of_once():
    file = experiment_of(write_chat_model("m", "fixed"), chat=True, sweep={"system": ["s", "t"]})
    assert "prompt '1' (and 1 more)" in only_warning(file)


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


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("m.content[1].text", "b|"),
        ("m.content", "a\nb|"),
        ("'' + m.content", "a\nb|"),
        ("m.content if m.content is string", "a\nb|"),
    ],
)
def test_parts_are_joined_for_a_template_that_does_not_read_them(expression, expected):
    messages = [user([*PARTS, {"type": "text", "text": "b"}])]
    file = experiment_of(write_chat_model("m", each_message(expression)), [{"messages": messages}])
    assert first_texts(file) == [expected]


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
