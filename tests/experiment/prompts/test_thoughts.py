"""A last message that opens a thought is continued."""

import pytest
from chat_model import assistant, experiment_of, first_texts, user, write_chat_model

# Like Qwen3's, it gives the last reply a thought, which it knows by the closing tag.
THINKING = r"""
{%- for m in messages %}{{ m.role }}:
{%- if m.role == 'assistant' and loop.last %}
{%- set thought, tag, said = m.content.rpartition('</think>') %}
{{- '<think>\n' + thought.replace('<think>', '').strip() + '\n</think>\n\n' + said.lstrip('\n') }}
{%- else %}{{ m.content }}{% endif %}<end>
{%- endfor %}"""
EMPTY_THOUGHT = "<think>\n\n</think>\n\n"


@pytest.mark.parametrize(
    ("message", "before"),
    [
        ("<think>\nLet me see", ""),
        ("<think>\n", ""),
        ("<think>", ""),
        ("<think>\nSo.\n</think>\n\nIt is", ""),
        (EMPTY_THOUGHT + "It is", ""),
        ("It is", EMPTY_THOUGHT),
        ("<b>It is", EMPTY_THOUGHT),
    ],
)
def test_only_a_message_with_no_thought_gets_an_empty_one(message, before):
    records = [{"messages": [user("a"), assistant(message)]}]
    file = experiment_of(write_chat_model("m", THINKING), records)
    assert first_texts(file) == [f"user:a<end>assistant:{before}{message}"]
