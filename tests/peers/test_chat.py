"""Chats against transformers' apply_chat_template."""

import random
from datetime import datetime
from pathlib import Path

import pytest
import transformers as hf
from chat_model import assistant, user, write_chat_model
from huggingface_hub import hf_hub_download
from support import Run, write
from tokenizers import Tokenizer
from transformers.utils import chat_template_utils

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOLS = [{"name": "wéather <&>", "args": {"z": 1.5, "a": [None, True]}, "about": 'it\'s "hot"'}]
CALL = {"role": "assistant", "content": None, "tool_calls": [{"name": "f", "arguments": {"b": 1}}]}

# Each uses a feature that transformers sets up, or that real templates rely on.
TEMPLATES = {
    "white space": """\
{% for m in messages %}
    {% if m.role == 'user' %}
  U {{ m.content }}
    {% else %}
        {{- m.role ~ ' ' ~ m.content }}
    {%+ endif %}

{% endfor %}
{# a comment #}
{% if add_generation_prompt %}A{% endif +%}
end
""",
    "trimming": "{% for m in messages %}{{ m.role }}:{{ m.content | trim }};{% endfor %}",
    "break and continue": """\
{% for m in messages %}{% if m.role == 'system' %}{{ m.content }}{% continue %}{% endif %}
{{ loop.index0 }}{{ m.content }}{% if loop.last %}{% break %}{% endif %},{% endfor %}""",
    "generation": """\
{% set mark = 'outer' %}{% for m in messages %}{% generation %}
{% set mark = 'inner' %}{{ mark }}{{ m.content }}{% endgeneration %}{{ mark }}{% endfor %}""",
    "tojson": """\
{{ tools | tojson }}{{ tools | tojson(indent=2) }}{{ tools | tojson(true) }}
{{ tools | tojson(separators=(',', ':'), sort_keys=true) }}
{% for m in messages %}{{ m | reject('eq', 'content') | list | tojson }}{{ m.content }}{% endfor %}""",
    "tools and documents": """\
{{ tools is defined }}{{ tools is none }}{{ documents is defined }}{{ documents is none }}
{% for m in messages %}{{ m.tool_calls }}{{ m.content is defined }}{{ m.content }}{% endfor %}""",
    "special tokens": """\
{{ bos_token }}{{ pad_token }}{{ sep_token is defined }}{{ image_token }}
{% for m in messages %}{{ m.content }}{{ eos_token }}|{% endfor %}""",
    "namespace, dict and macros": """\
{% macro show(m) %}{{ dict(m, role='x').role }}{{ m.content }}{% endmacro %}
{% set seen = namespace(users=0) %}{% for m in messages[::-1] if m.role == 'user' %}
{% set seen.users = seen.users + 1 %}{% endfor %}{{ seen.users }}{{ dict.fromkeys('ab', 1) }}
{% for m in messages %}{{ m.role.upper().split('S')[-1] }}{{ show(m) }}{% endfor %}""",
    "own variables": """\
{% if enable_thinking is defined and enable_thinking is false %}<think></think>{% endif %}
{{ budget + 1 }}{{ style | tojson }}{% for m in messages %}{{ m.content }}{% endfor %}""",
    "date": "{{ strftime_now('%d %B %Y, %A') }}{% for m in messages %}{{ m.content }}{% endfor %}",
    "reasoning": """\
{% for m in messages %}({{ m.reasoning_content }}|{{ m.thinking }}){{ m.content }}{% endfor %}""",
    "parts": """\
{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}
{% for part in m.content %}<{{ part.text }}>{% endfor %}{% endif %}{% endfor %}""",
    "named": [
        {"name": "default", "template": "plain {{ messages | join(attribute='content') }}"},
        {
            "name": "tool_use",
            "template": "{{ tools | length }} {{ messages | join(attribute='content') }}",
        },
    ],
}
VARIABLES = {"enable_thinking": False, "budget": 41, "style": {"z": "é", "a": [1.5, None]}}


def seeded_records(count):
    """Conversations of awkward text. Some end in an assistant's message, to be continued."""
    draw = random.Random(0)
    words = ["a", "The", " ", "  ", "\n", "\r\n", "\t", "1. 23", "é", "世界", "🙂", "\u2028", '"']
    words += ["'", "\\n", "<b>&", "{{ 1 }}", "{% x %}", "<|im_end|>", "<end>", "<s>"]

    def text():
        return "".join(draw.choices(words, k=draw.randint(0, 6)))

    for _ in range(count):
        messages = [{"role": "system", "content": text()}] * draw.randint(0, 1)
        messages += [[user, assistant][turn % 2](text()) for turn in range(draw.randint(1, 4))]
        yield {"messages": messages}


def rendered_by(tokenizer, record, **variables):
    continues = record["messages"][-1]["role"] == "assistant"
    return tokenizer.apply_chat_template(
        record["messages"],
        tools=record.get("tools"),
        add_generation_prompt=not continues,
        continue_final_message=continues,
        tokenize=False,
        **variables,
    )


def our_prompts(model, records, **keys):
    experiment = {"model": str(model), "prompts": str(write("p.json", records)), "samples": 1}
    return Run(write("e.yaml", experiment | {"max_new_tokens": 0} | keys)).prompts


class LeapDay(datetime):
    @classmethod
    def now(cls):
        return cls(2024, 2, 29)


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_feature_renders_as_in_transformers(name, monkeypatch):
    monkeypatch.setattr(chat_template_utils, "datetime", LeapDay)
    model = write_chat_model(
        "m",
        TEMPLATES[name],
        context=1024,
        tokenizer_class="GPT2Tokenizer",
        pad_token={"__type": "AddedToken", "content": "<|endoftext|>", "special": True},
        extra_special_tokens={"image_token": "<s>"},
    )
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b "}]
    records = [
        *seeded_records(40),
        {"messages": [user("a"), CALL, {"role": "tool", "content": "b"}]},
        {"messages": [user("a"), assistant("b") | {"reasoning": "c"}, user("d")]},
    ]
    # Tools that a template does not read are refused, and parts that it does not read are joined.
    if "tools" in str(TEMPLATES[name]):
        records.append(records[-2] | {"tools": TOOLS})
    if name == "parts":
        records += [{"messages": [user(parts)]}, {"messages": [user("a"), assistant(parts)]}]
    ours = our_prompts(model, records, chat_variables=VARIABLES, chat_date="2024-02-29")
    theirs = hf.AutoTokenizer.from_pretrained(model)
    assert [p["prompt"] for p in ours] == [rendered_by(theirs, r, **VARIABLES) for r in records]


def test_named_templates_are_read_as_transformers_saves_them():
    model = write_chat_model("m", TEMPLATES["named"], tokenizer_class="GPT2Tokenizer")
    theirs = hf.AutoTokenizer.from_pretrained(model)
    theirs.save_pretrained("saved")
    assert Path("saved/additional_chat_templates/tool_use.jinja").exists()
    records = [{"messages": [user("a")]}, {"messages": [user("a")], "tools": TOOLS}]
    ours = our_prompts(model, records, tokenizer="saved")
    assert [p["prompt"] for p in ours] == [rendered_by(theirs, record) for record in records]


def test_smollm2_gets_the_text_of_transformers_and_the_tokens_of_its_file():
    records = list(seeded_records(60))
    ours = our_prompts(SMOLLM2, records)
    theirs = hf.AutoTokenizer.from_pretrained(SMOLLM2)
    texts = [rendered_by(theirs, record) for record in records]
    assert [prompt["prompt"] for prompt in ours] == texts
    # AutoTokenizer would lose the file's splitting of digits.
    file = Tokenizer.from_file(hf_hub_download(SMOLLM2, "tokenizer.json"))
    expected = [file.encode(text, add_special_tokens=False).ids for text in texts]
    assert [prompt["tokens"] for prompt in ours] == expected


@pytest.mark.parametrize("system", ["", "Be brief."])
def test_chat_and_system_make_the_messages_that_a_user_would_write(system):
    [ours] = our_prompts(SMOLLM2, ["Name a colour."], chat=True, system=system)
    messages = [{"role": "system", "content": system}] * bool(system) + [user("Name a colour.")]
    theirs = hf.AutoTokenizer.from_pretrained(SMOLLM2)
    assert (
        ours["tokens"]
        == theirs.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    )
