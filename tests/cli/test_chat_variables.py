"""The ways in which people try to sweep a chat template's variable."""

import json

import pytest
from chat_model import write_chat_model
from support import call, refused, write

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
