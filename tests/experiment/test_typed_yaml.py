"""Slips in YAML as people type it."""

import json

import pytest
from support import Run, call, refused, write


@pytest.mark.parametrize(
    "text",
    [
        'stop: "END\nseed: 3\n',
        "stop: 'END\nseed: 3\n",
        'stop: "END\nseed: 3',
        "stop: 'it''s\n",
        'stop: "END\\"\nseed: 3\n',
        'stop: &end "END\nseed: 3\n',
        'stop: ["a", "END]\nseed: 3\n',
        "stop: 'END\nseed: 3  # as in the authors'\n",
        'stop: "END\nname: "x"\n',
    ],
)
def test_an_unclosed_quote_is_refused_with_its_line(experiment, text):
    experiment()
    write("e.yaml", f"include: base.yaml\n{text}")
    refused("plan", "e.yaml", saying=["e.yaml:2:", "quote"])


def test_an_unclosed_quote_does_not_swallow_the_next_prompts(experiment):
    file = experiment('prompts:\n  - "The cat\n  - A dog\n  - He is 6 feet 2"')
    refused("plan", file, saying=["e.yaml:2:", "- A dog"])


def test_quoted_text_may_span_lines(experiment):
    run = Run(experiment('prompts:\n- \'a\n  key: b\'\n- prompt: "c\n    key: d"\n- |\n  "e'))
    assert [p["prompt"] for p in run.prompts] == ["a key: b", "c key: d", '"e\n']


def test_the_hint_names_a_question_mark(experiment):
    refused("plan", experiment("prompts: [Who are you?]"), saying=["e.yaml:1", "holds ?"])


def test_a_backslash_in_a_stop_string_gets_the_right_spelling(experiment):
    for arguments in ([experiment(r"stop: '\n'")], ["base.yaml", r"stop=\n"]):
        warning = call("plan", *arguments).err
        assert r'stop: ["\n"]' in warning
        assert r"""stop='["\n"]'""" in warning
    assert "backslash" not in call("plan", "base.yaml", r'stop=["\n"]').err


def test_256_includes_are_the_most(experiment):
    experiment()
    assert call("plan", write("e.yaml", {"include": ["base.yaml"] * 256})).out
    refused("plan", write("e.yaml", {"include": ["base.yaml"] * 257}), saying="256 includes")


def test_the_saved_experiment_keeps_any_text(experiment):
    stops = ["\x1b\x7f\x85\xa0", "\u2028\ufeff\uffff\U0010ffff", "null", "a: 'b' \"c\" \\ #"]
    Run(experiment(f"stop: {json.dumps(stops)}"))
    [cell] = json.loads(call("plan", "out/experiment.yaml", "--json").out)["cells"]
    assert cell["stop"] == stops


@pytest.mark.parametrize(
    "text",
    [
        "prompts:\n- The #1 song was",
        "prompts:\n- Count the # of apples",
        "prompts:\n- &a a song #1",
        "prompts:\n  - Café by the\n    song #1",
        "prompts:\n- prompt: a\n  reference: #### 18",
        "prompts:\n- messages:\n  - role: user\n    content: Fix bug #12",
        "template: Song #{id}",
        "system: You are the #1 fan\nchat: true",
        "sweep:\n  template:\n  - Q #1 {prompt}",
        "stop: ###",
    ],
)
def test_a_comment_that_may_cut_a_text_short_is_refused(experiment, text):
    refused("plan", experiment(text), saying=["e.yaml:", "as a comment", "in quotes"])


def test_true_comments_stay_comments(experiment):
    lines = [
        "prompts: # three",
        "- 'The #1 song' #quoted",
        "- C# is  # set off",
        "- id: x #1",
        "  prompt: a",
        "template: # none",
        "seed: 1 #one",
    ]
    run = Run(experiment("\n".join(lines)))
    assert [p["prompt"] for p in run.prompts] == ["The #1 song", "C# is", "a"]
    write("p.txt", "a")
    call("plan", experiment("sweep:\n  prompts:\n  - p.txt #a path"))
