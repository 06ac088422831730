"""JSON Schemas as constraints. jsonschema judges what comes out."""

import json
import random
import re
import sys

import jsonschema
import pytest
from support import ROOT, Run, call, generate, means, refused, tokens_of, write

sys.path.append(str(ROOT / "src/python/child"))
import json_values

PERSON = {
    "title": "Person",
    "$defs": {"Pet": {"enum": ["cat", 'a "dog"', 3, None]}},
    "type": "object",
    "properties": {
        'n"é': {"type": "string", "maxLength": 3, "description": "VALUE0"},
        "age": {"type": "integer", "minimum": 7, "exclusiveMaximum": 120},
        "pet": {"$ref": "#/$defs/Pet"},
    },
    "required": ['n"é', "age"],
    "additionalProperties": False,
}
SCHEMAS = [
    PERSON,
    {"type": "array", "items": {"anyOf": [{"type": "boolean"}, {"type": "number"}]}, "minItems": 2},
    {
        "type": "array",
        "prefixItems": [{"const": {"a": [1]}}, {"type": ["string", "null"], "minLength": 2}],
    },
    {"type": "object", "additionalProperties": {"type": "number", "minimum": -1, "maximum": 1}},
    {"type": "string", "pattern": r"^a.\S[^b]{2}$|^[\d\s]+$"},
    {"type": "array", "items": {"type": "string", "format": "date"}, "minItems": 1, "maxItems": 2},
    {"type": "string"},
]


def validate(samples, schema):
    assert samples
    for sample in samples:
        assert sample["finish"] != "failed"
        jsonschema.validate(
            json.loads(sample["text"]), schema, format_checker=jsonschema.FormatChecker()
        )


@pytest.mark.parametrize("schema", SCHEMAS)
def test_masking_always_ends_in_a_text_that_fits(tiny, schema):
    settings = "samples=100", "max_new_tokens=40", "temperature=4", "top_k=0,3"
    validate(
        generate("x", f"model={tiny}", f"json_schema={write('s.json', schema)}", *settings), schema
    )


def test_astar_draws_texts_that_fit(tiny):
    schema = {
        "type": "array",
        "items": {"type": "integer", "minimum": 8, "maximum": 12},
        "maxItems": 2,
    }
    settings = "strategy=astar,astar_distinct", "samples=20", "max_new_tokens=8"
    validate(generate("x", f"model={tiny}", f"json_schema={json.dumps(schema)}", *settings), schema)


def test_an_object_is_marked_whole_or_by_a_property(experiment):
    schema = {"properties": {"b": {"const": "no"}, "a": {"const": 1}}, "required": ["a", "b"]}
    file = experiment(f"json_schema: {json.dumps(schema)}\nmax_new_tokens: 24\nprompts: q.jsonl")
    write("q.jsonl", {"prompt": "a", "reference": '{"a": 1,\n "b": "no"}'})
    whole = Run(file).samples
    assert len({s["text"] for s in whole}) > 1
    assert all(s["correct"] for s in whole)
    write("q.jsonl", {"prompt": "a", "reference": "no"})
    pattern = '"b": ?"([^"]*)"'
    refused("plan", file, saying=pattern)
    assert all(s["correct"] for s in Run(file, f"answer={pattern}").samples)


def test_a_text_that_is_nested_too_deeply_is_marked_as_words():
    deep = "[" * 100_000 + "]" * 100_000
    texts = [{"prompt_id": 1, "text": text, "reference": "[1, 2]"} for text in (deep, "[ 1,2 ]")]
    write("t.jsonl", "\n".join(map(json.dumps, texts)))
    call("analyze", "t.jsonl", "answer_type=text", "--out", "out", "--no-report")
    assert [cell["accuracy"] for cell in means().values()] == [0.5]


def test_a_mapping_and_a_file_are_alike_and_the_folder_keeps_the_schema(experiment):
    text = "json_schema: {type: [integer, null], maximum: 5, minimum: 1}"
    inline = Run(experiment(text), out="inline")
    write(
        "schemas/s.json",
        "\ufeff" + json.dumps({"type": ["integer", None], "maximum": 5, "minimum": 1}, indent="\t"),
    )
    write("schemas/s.yaml", text.partition(": ")[2])
    assert Run(experiment("json_schema: schemas/s.yaml"), out="yaml").bytes == inline.bytes
    assert Run(experiment("json_schema: schemas/s.json")).bytes == inline.bytes
    write("schemas/s.json", {"type": "boolean"})
    assert Run("out/experiment.yaml").bytes == inline.bytes
    swept = Run(experiment("json_schema: [schemas/s.json, schemas/s.yaml]"), out="swept")
    assert tokens_of(swept.samples[12:]) == tokens_of(inline.samples)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "integer", "multipleOf": 2}, "cannot say 'multipleOf'"),
        ({"type": "number", "maximum": 0.5}, "whole maximum"),
        ({"type": "array", "items": {"type": "null"}, "uniqueItems": True}, "'uniqueItems'"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "write anyOf"),
        ({"allOf": [{"type": "string"}, {"maxLength": 2}]}, "'allOf'"),
        ({"type": "array", "items": {"$ref": "#"}}, "recursion"),
        ({"$ref": "other.json#/a"}, "no part of this schema"),
        ({"type": "object"}, "give its properties"),
        ({"properties": {"a": {}}}, "at #/properties/a, a pattern cannot say any JSON"),
        ({"properties": {"a": {"type": "null"}}, "required": ["b"]}, "'b' is required"),
        ({"properties": {"a": {"type": "null"}}, "requried": ["a"]}, "'requried'"),
        ({"type": "string", "enum": ["a", 1]}, "not of the given type"),
        ({"type": "string", "pattern": "a", "minLength": 2}, "no other rule"),
        ({"type": "string", "pattern": "a(?=b)"}, "not supported"),
        ({"type": "string", "pattern": "a{,3}"}, "not supported"),  # Validators differ on it.
        ({"type": "string", "pattern": 'a"'}, "backslash"),
        ({"type": "string", "format": "email"}, "write a pattern"),
        ({"type": "string", "maxLength": "3"}, "whole number"),
        ({"const": "a text that is too long"}, "json_schema needs at least"),
    ],
)
def test_what_a_pattern_cannot_say_is_refused(experiment, schema, message):
    refused("plan", experiment(f"json_schema: {json.dumps(schema)}"), saying=message)


def test_a_schema_that_doubles_at_each_reference_is_refused_quickly(experiment):
    parts = {f"p{i}": {"anyOf": [{"$ref": f"#/$defs/p{i + 1}"}] * 2} for i in range(60)}
    write("s.json", {"$defs": parts | {"p60": {"type": "null"}}, "$ref": "#/$defs/p0"})
    refused("plan", experiment("json_schema: s.json"), saying="passes the limit", timeout=20)


def test_bounded_numbers_are_just_those_within_their_bounds():
    chance = random.Random(0)
    for _ in range(200):
        low, high = sorted(chance.randint(-1200, 1200) // chance.choice([1, 10, 100]) for _ in "ab")
        bounds = dict(chance.sample([("minimum", low), ("maximum", high)], chance.choice([1, 2])))
        low, high = bounds.get("minimum", -9e9), bounds.get("maximum", 9e9)
        integers, numbers = (
            re.compile(json_values.bounded(bounds, whole)) for whole in (True, False)
        )
        for n in {*range(-1300, 1300, 7), *(b + d for b in bounds.values() for d in (-1, 0, 1)), 0}:
            assert bool(integers.fullmatch(str(n))) == (low <= n <= high), (bounds, n)
            assert bool(numbers.fullmatch(f"{n}.5")) == (low <= float(f"{n}.5") <= high), (
                bounds,
                n,
            )
