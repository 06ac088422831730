"""Where a chat template is found, and what happens when it cannot be rendered."""

import sys

import pytest
from chat_model import (
    NO_PYTHON,
    experiment_of,
    first_texts,
    ids,
    user,
    write_chat_model,
)
from support import Run, call, refused, write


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


def test_an_exported_model_keeps_its_template(chatty):
    call("export", "m.pt", f"model={chatty}")
    assert ids("a", "model=m.pt", "chat=true") == ids("a", f"model={chatty}", "chat=true")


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


def test_a_python_that_cannot_render_is_named(chatty):
    file = experiment_of(chatty, chat=True)
    refused("plan", file, env=NO_PYTHON, saying=["/no/such/python", "DECODELAB_PYTHON"])
    bare = write("python", f'#!/bin/sh\nexec {sys.executable} -S "$@"')  # No site-packages.
    bare.chmod(0o755)
    refused("plan", file, env={"DECODELAB_PYTHON": str(bare.resolve())}, saying="package jinja2")
