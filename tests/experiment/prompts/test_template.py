"""The key `template`, which builds a prompt from a record's fields."""

import json
import random

import pytest
from support import Run, call, generate, json_lines, refused, table, write

NO_PYTHON = {"DECODELAB_PYTHON": "/no/such/python"}
RECORDS = [{"id": "a", "q": "one", "n": 1}, {"id": "b", "q": "two", "n": 2}]


def texts(run):
    return [prompt["prompt"] for prompt in run.prompts]


def drawn(run):
    return [(sample["tokens"], sample["model_logprob"]) for sample in run.samples]


def with_keys(experiment, **keys):
    return experiment("\n".join(f"{key}: {json.dumps(value)}" for key, value in keys.items()))


def test_a_template_is_the_prompt_written_out_and_needs_no_python(experiment):
    file = with_keys(experiment, prompts=RECORDS, template="Q{n}: {q}\nA:")
    built = Run(file, env=NO_PYTHON)
    assert texts(built) == ["Q1: one\nA:", "Q2: two\nA:"]
    assert built.prompts[0]["tokens"] == list(b"Q1: one\nA:")
    assert built.prompts[0]["q"] == "one"
    assert Run("out/experiment.yaml", out="again").bytes == built.bytes

    written_out = Run(with_keys(experiment, prompts=texts(built)))
    assert written_out.rows == 0
    assert drawn(written_out) == drawn(built)


@pytest.mark.parametrize(
    ("name", "content", "keys", "expected"),
    [
        ("p.txt", "one\n", {"template": "<{prompt}>"}, "<one>"),
        ("p.csv", "Q,price\none,1.50\n", {"template": "{q} {price}"}, "one 1.50"),
        ("p.jsonl", '{"price": 1.50, "ok": true}', {"template": "{price} {ok}"}, "1.50 true"),
        ("p.jsonl", '{"a": {"b": ["x", "y"]}}', {"template": "{a.b.1}"}, "y"),
        ("p.jsonl", '{"a": {"b": "x"}, "a.b": "y"}', {"template": "{a.b}"}, "y"),
        ("p.jsonl", '{"q": "{n}", "n": 1}', {"template": "{{{q}}}"}, "{{n}}"),
        ("p.jsonl", '{"q": "x"}', {"template": "{q}{prompt}", "prompt_field": "q"}, "xx"),
        ("p.csv", "k,a\n7,x", {"template": "{k}{id}{a}", "id_field": "k"}, "77x"),
        ("p.csv", "q,a\nx,y", {"template": "{a}{reference}", "reference_field": "a"}, "yy"),
        ("p.jsonl", '{"messages": [{"content": "x"}]}', {"template": "{messages.0.content}"}, "x"),
    ],
)
def test_fields_are_filled_in_and_the_saved_experiment_has_them(
    experiment, name, content, keys, expected
):
    assert texts(Run(with_keys(experiment, prompts=str(write(name, content)), **keys))) == [
        expected
    ]
    write(name, "")
    assert texts(Run("out/experiment.yaml", out="again")) == [expected]


def test_templates_agree_with_pythons_format(experiment):
    draw = random.Random(0)
    parts = ["{a}", "{b}", "{{", "}}", " ", "\n", ",", "é", '"', "\\", ": ", "#", "%s"]
    templates = list({"{a}" + "".join(draw.choices(parts, k=8)): 0 for _ in range(40)})
    record = {"a": "{b}}", "b": "$1\\0"}
    file = with_keys(experiment, prompts=[record], template=templates, max_new_tokens=1, samples=1)
    for run in [Run(file), Run("out/experiment.yaml", out="again")]:
        found = {prompt["template"]: prompt["prompt"] for prompt in run.prompts}
        assert found == {template: template.format(**record) for template in templates}


def test_swept_templates_are_compared_prompt_by_prompt(experiment):
    shots = "Q: x\nA: y\n" * 2
    templates = [f"{shots}Q: {middle}\n{shots}{{q}}" for middle in "12"]
    run = Run(with_keys(experiment, prompts=RECORDS, template=templates))
    labels = [cell["cell"] for cell in run.manifest["cells"]]
    assert len(set(labels)) == 2
    assert all(len(label) < 70 and label.isprintable() for label in labels)
    assert [sample["template"] for sample in run.samples[:: len(run.samples) - 1]] == templates

    rows = [row for row in table("out/per_prompt.csv") if row["metric"] == "model_logprob"]
    value = {(row["cell"], row["prompt_id"]): float(row["value"]) for row in rows}
    differences = [value[labels[1], p] - value[labels[0], p] for p in "ab"]
    [paired] = [row for row in table("out/comparisons.csv") if row["metric"] == "model_logprob"]
    assert paired["n"] == "2"
    assert float(paired["difference"]) == pytest.approx(sum(differences) / 2)
    assert any(differences)


def test_templates_pair_up_when_lists_of_prompts_are_swept_too(experiment):
    sweep = {"prompts": [["x", "y"], ["y", "z", "x"]], "template": ["", "<{prompt}>"]}
    Run(with_keys(experiment, sweep=sweep))
    rows = [row for row in table("out/comparisons.csv") if row["metric"] == "model_logprob"]
    assert [row["n"] for row in rows] == ["2", "2", "2"]


def test_a_swept_run_is_analysed_alike_without_its_store(experiment):
    run = Run(with_keys(experiment, template=["", "<{prompt}>"], record=["prompt_logprobs"]))
    assert texts(run) == ["one", "two", "the", "<one>", "<two>", "<the>"]
    summary = (run.folder / "summary.csv").read_bytes()
    (run.folder / "store").rename("elsewhere")
    call("analyze", "out", "--no-report")
    assert (run.folder / "summary.csv").read_bytes() == summary


def test_every_command_takes_a_template(tiny, experiment):
    keys = [f"model={tiny}", "template=a, {prompt}:"]
    assert call("tokenize", "b", *keys).out.split() == [str(byte) for byte in b"a, b:"]
    assert generate("b", *keys) == generate("a, b:", keys[0])
    assert "  a, b:" in call("generate", "b", *keys).out
    assert "  | a, one:\n" in call("plan", experiment(), *keys).out

    scored = call("score", write("p.csv", "q,continuation\nb,c"), keys[0], "template=a, {q}:")
    plain = call("score", write("p.csv", 'prompt,continuation\n"a, b:",c'), keys[0])
    assert json_lines(scored.out) == json_lines(plain.out) != []


def test_plan_shows_each_first_prompt_once(experiment):
    file = with_keys(experiment, template=["{prompt}\n", "\x1b{prompt}"], temperature=[0.5, 1])
    shown = call("plan", file).out
    assert shown.count("as the model sees it") == 2
    assert "(4 tokens):\n  | one\n  |\n" in shown
    assert "\x1b" not in shown
    first = json.loads(call("plan", file, "--json").out)["first_prompts"]
    assert [(p["prompt_id"], p["text"]) for p in first] == [("1", "one\n"), ("1", "\x1bone")]


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("template: '{question}'", ["e.yaml:2", "'question'", "template"]),
        ("template: 'a {q'", ["e.yaml:1", "names no field", "{{"]),
        ("template: '{}'", "names no field"),
        ("template: '{\"a\": 1} {q}'", "write a brace as {{"),
        ("template: {q}", "put it in quotes"),
        ("template: '{none}'", "is null"),
        ("template: '{list}'", "list"),
        ("template: ['', '{q}']", "cannot tell which"),
    ],
)
def test_a_bad_template_is_refused(experiment, text, saying):
    refused(
        "plan", experiment(f"{text}\nprompts: [{{q: a, none: null, list: [1]}}]"), saying=saying
    )


@pytest.mark.parametrize(
    ("argument", "saying"),
    [("template=hello", "names no field"), ("template={prompt}\\nA:", "a backslash and a letter")],
)
def test_a_likely_slip_is_warned_of(experiment, argument, saying):
    assert saying in call("plan", experiment(), argument).err


def test_prompt_tokens_are_given_as_they_are(experiment):
    prompts = [{"prompt_tokens": [97]}, {"q": "b"}]
    run = Run(with_keys(experiment, prompts=prompts, template="<{q}>"))
    assert texts(run) == ["a", "<b>"]
    assert "without `template`" in run.done.err


def test_a_list_of_prompts_that_no_cell_uses_is_still_saved(experiment):
    x, y, z = (str(write(f"{name}.txt", name)) for name in "xyz")
    sweep = {"prompts": [x, y], "exclude": [{"prompts": y}, {"prompts": z}]}
    run = Run(with_keys(experiment, sweep=sweep, template="<{prompt}>"))
    assert texts(run) == ["<x>"]
    assert Run("out/experiment.yaml", out="again").bytes == run.bytes


def test_a_template_cannot_multiply_the_prompts_past_the_limits(experiment):
    records = write("p.jsonl", "\n".join([json.dumps({"q": "x" * 10_000})] * 10))
    file = with_keys(experiment, prompts=str(records))
    refused("plan", file, "template=" + "{q}" * 1000, saying="limit of 8")
    refused("plan", file, "template=" + "{q}" * 400, "--memory=256M", saying="--memory 256")
    file = with_keys(experiment, prompts=str(records), template=[f"{n}{{id}}" for n in range(400)])
    refused("plan", file, "--memory=256M", saying="with their templates")
