"""Records that hold conversations, in the forms that data sets have."""

import csv
import json
from pathlib import Path

import pytest
from chat_model import TEMPLATE, user, write_chat_model
from support import Run, call, refused, write

TOOLS = [{"name": "f", "strict": False, "default": None, "note": "None is True"}]
CHAT = "<s>[user]a<end>[assistant]"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    template = "{% if tools %}{{ tools | tojson }}{% endif %}{{ mood }}" + TEMPLATE
    return write_chat_model(tmp_path_factory.mktemp("models") / "chatty", template)


def experiment_of(model, prompts, **keys):
    return write("e.yaml", {"model": str(model), "prompts": prompts, "max_new_tokens": 1} | keys)


def table_of(*rows):
    with Path("p.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return "p.csv"


def planned(file):
    """The first prompt's text, and the warnings."""
    done = call("plan", file, "--json")
    warnings = [line for line in done.err.splitlines() if line.startswith("warning")]
    return json.loads(done.out)["first_prompts"][0]["text"], warnings


@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_a_conversation_in_a_tables_prompt_stays_text_with_a_warning(model, spell):
    cell = spell([user("a")])
    text, [warning] = planned(
        experiment_of(model, table_of(["prompt"], [cell], [cell]), chat=False)
    )
    assert text == "<s>" + cell
    assert "p.csv:2: prompt looks like a conversation" in warning
    assert "call the column `messages`" in warning
    assert planned(experiment_of(model, table_of(["messages"], [cell]))) == (CHAT, [])


def test_other_json_in_a_tables_prompt_earns_no_warning(model):
    cell = '[{"a": "role"}]'
    file = experiment_of(model, table_of(["prompt"], [cell]), chat=False)
    assert planned(file) == ("<s>" + cell, [])


@pytest.mark.parametrize(("column", "spell"), [("tools", json.dumps), ("Tools", repr)])
def test_a_table_holds_tools(model, column, spell):
    rows = [[spell([user("a")]), tools] for tools in [spell(TOOLS), "", "[]"]]
    run = Run(experiment_of(model, table_of(["messages", column], *rows)))
    assert [prompt["prompt"] for prompt in run.prompts] == [json.dumps(TOOLS) + CHAT, CHAT, CHAT]
    assert "warning" not in run.done.err
    assert Run("out/experiment.yaml").rows == 0


@pytest.mark.parametrize("column", ["messages", "tools"])
def test_a_list_as_numpy_prints_it_is_refused_with_the_remedy(model, column):
    row = {"messages": [user("a")], "tools": ""} | {column: f"[{user('a')}\n {user('b')}]"}
    file = experiment_of(model, table_of(row.keys(), row.values()))
    refused("plan", file, saying=[f"p.csv:2: {column} is not a list", "lines=True"])


def test_the_only_column_may_be_a_conversation(model):
    write("p.jsonl", {"dialogue": [user("a")]})
    assert planned(experiment_of(model, "p.jsonl")) == (CHAT, [])


def test_sharegpt_is_refused_with_the_remedy(model):
    write("p.jsonl", {"conversations": [{"from": "human", "value": "a"}]})
    path = "conversations.0.value"
    refused("plan", experiment_of(model, "p.jsonl"), saying=["p.jsonl:1", '"role": "user"', path])
    assert planned(experiment_of(model, "p.jsonl", prompt_field=path, chat=True)) == (CHAT, [])


def test_a_conversation_has_no_prompt_for_a_template(model):
    file = experiment_of(model, [{"messages": [user("a")]}], template="Q: {prompt}")
    refused("plan", file, saying=["is a conversation", "remove `template`"])


@pytest.mark.parametrize(("name", "content"), [("p.jsonl", [user("a")]), ("p.json", [[user("a")]])])
def test_a_bare_list_of_messages_is_refused_with_the_remedy(model, name, content):
    write(name, content)
    refused("plan", experiment_of(model, name), saying=[f"{name}:1", '{"messages": [...]}'])


@pytest.mark.parametrize(
    ("record", "keys"),
    [
        ({"prompt": "a", "system": "s"}, {"chat": True}),
        ({"prompt": "a", "system": "s"}, {"chat": True, "system": "for the others"}),
        ({"q": "a", "system": "s"}, {"chat": True, "template": "{q}"}),
        ({"messages": [user("a")], "System_Prompt": "s"}, {}),
        ({"messages": [{"role": "system", "content": "s"}, user("a")], "system": "s"}, {}),
    ],
)
def test_a_records_system_is_sent(model, record, keys):
    run = Run(experiment_of(model, [record], **keys))
    assert [p["prompt"] for p in run.prompts] == ["<s>[system]s<end>[user]a<end>[assistant]"]
    again = Run("out/experiment.yaml")
    assert (again.rows, again.prompts) == (0, run.prompts)


def test_a_system_that_the_template_has_used_is_not_sent_again(model):
    file = experiment_of(model, [{"system": "a"}], chat=True, template="{system}")
    assert planned(file) == (CHAT, [])


def test_a_records_tools_and_variables_are_sent(model):
    header = ["prompt", "system", "tools", "chat_template_kwargs"]
    rows = [["a", "", TOOLS, ""], ["a", "", "", {"mood": True}], ["a", "", "[]", "{}"]]
    run = Run(experiment_of(model, table_of(header, *rows), chat=True))
    assert [p["prompt"] for p in run.prompts] == [json.dumps(TOOLS) + CHAT, "True" + CHAT, CHAT]
    assert "warning" not in run.done.err


@pytest.mark.parametrize(
    ("fields", "saying"),
    [
        ({"system": "s", "system_prompt": "t"}, "another one in its field `system_prompt`"),
        ({"chat_template_kwargs": {"mood": 2}}, "sets mood to 2, and chat_variables to 1"),
        ({"chat_template_kwargs": {"messages": []}}, "cannot set messages"),
        ({"chat_template_kwargs": 3}, "must be a mapping"),
    ],
)
def test_fields_that_cannot_be_sent_are_refused(model, fields, saying):
    file = experiment_of(model, [{"prompt": "a"} | fields], chat=True, chat_variables={"mood": 1})
    refused("plan", file, saying=["prompt '1'", saying])


@pytest.mark.parametrize(
    ("record", "field", "remedy"),
    [
        ({"prompt": "a", "messages": [user("b")]}, "messages", "remove the record's prompt"),
        ({"prompt": "a", "tools": ["hammer"]}, "tools", "a list of objects"),
        ({"messages": [user("a")], "tools": "f"}, "tools", "must be a list"),
    ],
)
def test_a_field_that_a_chat_leaves_out_earns_one_warning(model, record, field, remedy):
    text, [warning] = planned(experiment_of(model, [record, record], chat=True))
    assert text == CHAT
    assert f"prompt '1' has a field `{field}`, which does not reach the model" in warning
    assert remedy in warning


@pytest.mark.parametrize(
    ("record", "keys"),
    [
        ({"system": "s"}, {"chat": False}),
        ({"system": "", "tools": [], "messages": None}, {}),
        ({"system": "s"}, {"template": "{system} {prompt}"}),
        ({"system": "s"}, {"system": "s"}),
        ({"q": "b"}, {"system": 'Answer as {"q": 1} or {other}.'}),
    ],
)
def test_a_field_that_is_not_lost_earns_no_warning(model, record, keys):
    file = experiment_of(model, [{"prompt": "a"} | record], **{"chat": True} | keys)
    assert planned(file)[1] == []


def test_system_is_not_a_template(model):
    records = [{"prompt": "a", "q": "b"}] * 2
    text, [warning] = planned(experiment_of(model, records, chat=True, system="Know {q}"))
    assert "[system]Know {q}<end>" in text
    assert "`system` is not a template" in warning


def test_an_unusual_role_earns_one_warning(model):
    records = [{"messages": [{"role": "User", "content": "a"}]}] * 2
    text, [warning] = planned(experiment_of(model, records))
    assert text == "<s>[User]a<end>[assistant]"
    assert warning.startswith("warning: prompt '1': the role 'User' is kept")
