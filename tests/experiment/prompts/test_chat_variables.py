"""A chat template's own variables, the ways to sweep them, and its date."""

import json

import pytest
from chat_model import (
    experiment_of,
    first_texts,
    write_chat_model,
)
from support import Run, call, refused, write

REMEDY = "chat_variables: [{think: false}, {think: true}]"


@pytest.fixture
def model():
    return write_chat_model("m", "{{ think }} {{ messages[0].content }}")


def plan(model, line):
    return call(
        "plan", write("e.yaml", f"model: {model}\nprompts: [a]\nchat: true\n{line}"), "--json"
    )


def texts(result):
    return [prompt["text"] for prompt in json.loads(result.out)["first_prompts"]]


def test_a_list_inside_the_mapping_is_one_value_and_the_warning_shows_a_sweep(model):
    whole = plan(model, "chat_variables: {think: [false, true]}")
    assert texts(whole) == ["[False, True] a"]
    assert whole.err.count(REMEDY) == 1
    swept = plan(model, REMEDY)
    assert texts(swept) == ["False a", "True a"]
    assert "warning" not in swept.err


def test_the_command_lines_spelling_in_a_file_is_refused_with_the_remedy(model):
    file = write("e.yaml", "prompts: [a]\nsweep: {chat_variables.think: [false, true]}")
    refused("plan", file, f"model={model}", saying=["chat_variables: [{think: a}, {think: b}]"])


def test_tokenize_says_that_it_cannot_sweep(model):
    arguments = f"model={model}", "chat=true", "chat_variables.think=false,true"
    refused("tokenize", "a", *arguments, saying=["cannot sweep chat_variables"])


def test_a_templates_own_variables_are_set_and_swept():
    model = write_chat_model("m", "{{ think | default('unset') | tojson }} {{ level }}")
    file = experiment_of(model, chat=True, chat_variables={"level": 2})
    assert first_texts(file) == ['"unset" 2']
    assert first_texts(file, "chat_variables.think=False,true") == ["false 2", "true 2"]
    assert first_texts(file, "chat_variables={think: 'no'}") == ['"no" ']
    assert "other, which" in call("plan", file, "chat_variables.other=1").err
    refused("plan", file, "chat_variables.thnk=1", saying="did you mean think?")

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
