"""A reply stops at what the chat template writes after it."""

import pytest
from chat_model import END_OF_TURN, TURNS, experiment_of, user, write_talking_model
from support import Run, generate

GREEDY = "strategy=greedy", "max_new_tokens=16"


def reply(model, *arguments):
    [sample] = generate("a", f"model={model}", "chat=true", *GREEDY, *arguments)
    return sample["text"], sample["finish"]


def test_a_reply_stops_at_the_token_that_the_template_writes_after_it():
    model = write_talking_model("m")
    assert reply(model) == ("ok", "eos")
    for record, keys in [("a", {"chat": True}), ({"messages": [user("a")]}, {})]:
        run = Run(experiment_of(model, [record], **keys), *GREEDY)
        assert [sample["tokens"] for sample in run.samples] == [[*b"ok", END_OF_TURN]]
        assert "warning" not in run.done.err


@pytest.mark.parametrize(
    ("turn", "prompt_tokens"),
    [
        ("{{ m.content }} <end> ", 4),
        ("{{ m.content }}<end>{{ '<|endoftext|>' if loop.last and m.role == 'assistant' }}", 2),
        ("{{ '<end>' if not loop.first }}{{ m.content }}", 1),
    ],
    ids=["after a space", "before the end of the text", "opening the next turn"],
)
def test_templates_end_a_turn_in_several_ways(turn, prompt_tokens):
    template = f"{{% for m in messages %}}{turn}{{% endfor %}}"
    assert reply(write_talking_model("m", template, prompt_tokens)) == ("ok", "eos")


def test_a_template_that_shows_no_reply_leaves_it_to_the_tokenizers_end_token():
    model = write_talking_model("m", "{{ messages[0].content }}", 1, eos_token="<end>")
    assert reply(model) == ("ok", "eos")


def test_a_turn_that_ends_in_plain_text_stops_there():
    template = "{% for m in messages %}\n{{ m.role }}: {{ m.content }}\n{% endfor %}"
    model = write_talking_model("m", template, len("user: a\n"), says=b"ok\nuser: more")
    assert reply(model) == ("ok\nuser:", "stop")


def test_the_end_of_a_turn_is_an_end_token_like_any_other():
    model = write_talking_model("m")
    assert reply(model, "stop_at_eos=false")[0].startswith("ok<end>more")
    assert reply(model, "constraint=ok(<end>more)?") == ("ok", "eos")


def test_only_cells_that_gain_an_end_token_get_other_keys():
    def fingerprints(model, **keys):
        run = Run(experiment_of(model, chat=[False, True], **keys))
        return [cell["fingerprint"] for cell in run.manifest["cells"]]

    model = write_talking_model("m")
    plain, chat = fingerprints(model)
    assert plain != chat
    assert len(set(fingerprints(model, stop=["<end>"]))) == 1
    assert len(set(fingerprints(model, stop_at_eos=False))) == 1
    other = write_talking_model("other", TURNS.replace("<end>", "<|endoftext|>"))
    assert len(set(fingerprints(other))) == 1
