"""Turns a JSON Schema into a pattern, for decoding/constraints/json_schema.cc.

outlines-core writes the pattern. It skips the keywords that it does not know, and a text may then
break them. So it is given only a plain form of the schema, and all else is refused here. Values
that it would get wrong go in as placeholders, which json_values.py has patterns for.
"""

import json
import sys
from typing import Any, NoReturn
from urllib.parse import unquote

from outlines_core.json_schema import build_regex_from_schema

import json_values
from replies import Refusal, send

MOST_PARTS = 2000  # With every $ref written out.
MOST_DEPTH = 12  # Each array doubles the pattern of its items.

NOTES = {"$schema", "$id", "$comment", "$defs", "definitions", "title", "description", "default"}
NOTES |= {"examples", "deprecated", "readOnly", "writeOnly"}
BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
KEYWORDS_OF_TYPE = {
    "null": set(),
    "boolean": set(),
    "integer": BOUNDS,
    "number": BOUNDS,
    "string": {"minLength", "maxLength", "pattern", "format"},
    "array": {"items", "prefixItems", "minItems", "maxItems"},
    "object": {"properties", "required", "additionalProperties"},
}
CLASSES_OF_TYPE: dict[str, list[type]] = {
    "null": [type(None)],
    "boolean": [bool],
    "integer": [int],
    "number": [int, float],
    "string": [str],
    "array": [list],
    "object": [dict],
}
REMEDIES = {
    "oneOf": "write anyOf, if a text may fit more than one",
    "nullable": 'add "null" to type',
}

Schema = dict[str, Any]


def refuse(place: str, cause: str) -> NoReturn:
    raise Refusal(f"json_schema: at {place:.200}, {cause}")


def refuse_others(schema: Schema, known: set[str], place: str, beside: str = "") -> None:
    for keyword in schema:
        if keyword not in known:
            remedy = REMEDIES.get(keyword, "remove it, or check it with a scorer")
            refuse(place, f"a pattern cannot say {keyword!r:.60}{beside}; {remedy}")


def read(schema: Schema, keyword: str, kind: type, default: Any, place: str) -> Any:
    value = schema.get(keyword, default)
    is_negative = isinstance(value, int) and value < 0
    if keyword in schema and (type(value) is not kind or is_negative):
        words = {int: "a whole number from 0", str: "a text", list: "a list", dict: "a mapping"}
        refuse(place, f"{keyword} must be {words[kind]}, not {json.dumps(value):.60}")
    return value


def read_sizes(schema: Schema, least: str, most: str, place: str) -> Schema:
    sizes = {name: read(schema, name, int, 0, place) for name in (least, most) if name in schema}
    if len(sizes) == 2 and sizes[least] > sizes[most]:
        refuse(place, f"{least} is above {most}, so nothing fits")
    return sizes


def types_of(schema: Schema, place: str) -> list[str]:
    given = schema.get("type", ["object"] if "properties" in schema else [])
    # YAML reads null, without quotes, as nothing.
    names = ["null" if n is None else n for n in (given if isinstance(given, list) else [given])]
    for name in names:
        if not isinstance(name, str) or name not in KEYWORDS_OF_TYPE:
            refuse(place, f"the type {name!r:.60} is none of {', '.join(KEYWORDS_OF_TYPE)}")
    return names


class Simplifier:
    """Each method takes a part of the schema, and gives it in the plain form."""

    def __init__(self, root: Schema) -> None:
        self.patterns: dict[str, str] = {}  # By placeholder.
        self._root = root
        self._parts = 0
        self._depth = 0
        self._open_references = ["#"]
        self._marker = "VALUE"
        while self._marker in json.dumps(root):
            self._marker += "S"

    def simplify(self, given: Any, place: str) -> Schema:
        self._parts += 1
        self._depth += 1
        if self._parts > MOST_PARTS or self._depth > MOST_DEPTH:
            refuse(place, f"it passes the limit of {MOST_PARTS} parts, or of {MOST_DEPTH} levels")
        if not isinstance(given, dict):
            refuse(place, f"a schema must be a mapping, not {json.dumps(given):.60}")
        schema = {k: v for k, v in given.items() if k not in NOTES and not k.startswith("x-")}
        if schema.get("uniqueItems") is False:
            del schema["uniqueItems"]
        plain = self._by_kind(schema, place)
        self._depth -= 1
        return plain

    def _by_kind(self, schema: Schema, place: str) -> Schema:
        if "$ref" in schema:
            refuse_others(schema, {"$ref"}, place, " beside $ref")
            return self._reference(read(schema, "$ref", str, "", place), place)
        if "enum" in schema or "const" in schema:
            return self._listed_values(schema, place)
        for keyword in ("anyOf", "allOf", "oneOf"):
            parts = read(schema, keyword, list, [], place)
            if len(parts) == 1 or (parts and keyword == "anyOf"):
                refuse_others(schema, {keyword}, place, f" beside {keyword}")
                return {"anyOf": self._each(parts, f"{place}/{keyword}")}
        types = types_of(schema, place)
        refuse_others(schema, {"type"}.union(*KEYWORDS_OF_TYPE.values()), place)
        if not types:
            refuse(place, "a pattern cannot say any JSON at all; give a type")
        beside = f" for the type {' or '.join(types)}"
        refuse_others(
            schema, {"type"}.union(*map(KEYWORDS_OF_TYPE.__getitem__, types)), place, beside
        )
        return {"anyOf": [self._of_type(name, schema, place) for name in types]}

    def _each(self, parts: list[Any], place: str) -> list[Schema]:
        return [self.simplify(part, f"{place}/{i}") for i, part in enumerate(parts)]

    def _placeholder(self, pattern: str) -> Schema:
        name = f"{self._marker}{len(self.patterns)}"
        self.patterns[name] = pattern
        return {"const": name}

    def _reference(self, target: str, place: str) -> Schema:
        if target in self._open_references:
            refuse(place, f"{target} holds itself, and a pattern cannot say recursion")
        first, *steps = unquote(target).split("/")
        found: Any = self._root if first == "#" else None
        for step in steps:
            name = step.replace("~1", "/").replace("~0", "~")
            found = found.get(name) if isinstance(found, dict) else None
        if found is None:
            refuse(place, f"$ref names {target!r:.100}, which is no part of this schema")
        self._open_references.append(target)
        self._depth -= 1
        plain = self.simplify(found, target)
        self._depth += 1
        self._open_references.pop()
        return plain

    def _listed_values(self, schema: Schema, place: str) -> Schema:
        keyword = "const" if "const" in schema else "enum"
        refuse_others(schema, {keyword, "type"}, place, f" beside {keyword}")
        values = [schema["const"]] if "const" in schema else read(schema, "enum", list, [], place)
        classes = [each for name in types_of(schema, place) for each in CLASSES_OF_TYPE[name]]
        for value in values:
            if classes and type(value) not in classes:
                refuse(place, f"{json.dumps(value):.60} in {keyword} is not of the given type")
        if not values:
            refuse(place, "enum is empty, so nothing fits")
        return self._placeholder(json_values.one_of(values))

    def _of_type(self, name: str, schema: Schema, place: str) -> Schema:
        if name == "array":
            return self._array(schema, place)
        if name == "object":
            return self._object(schema, place)
        try:
            if name == "string":
                return self._string(schema, place)
            bounds = {keyword: schema[keyword] for keyword in KEYWORDS_OF_TYPE[name] & set(schema)}
            if bounds:
                return self._placeholder(json_values.bounded(bounds, name == "integer"))
        except json_values.Unsayable as error:
            refuse(place, str(error))
        return {"type": name}

    def _string(self, schema: Schema, place: str) -> Schema:
        lengths = read_sizes(schema, "minLength", "maxLength", place)
        forms = [keyword for keyword in ("pattern", "format") if keyword in schema]
        if not forms:
            return {"type": "string", **lengths}
        if lengths or len(forms) > 1:
            refuse(place, f"a string with a {forms[0]} can have no other rule; write one pattern")
        form = read(schema, forms[0], str, "", place)
        make = json_values.matching if forms[0] == "pattern" else json_values.of_format
        return self._placeholder(make(form))

    def _array(self, schema: Schema, place: str) -> Schema:
        sizes = read_sizes(schema, "minItems", "maxItems", place)
        if first := read(schema, "prefixItems", list, [], place):
            if not sizes.get("minItems", 0) <= len(first) <= sizes.get("maxItems", len(first)):
                refuse(place, "an array with prefixItems has just those, which its size forbids")
            return {"type": "array", "prefixItems": self._each(first, f"{place}/prefixItems")}
        if "items" not in schema:
            refuse(place, "a pattern cannot say an array of any JSON at all; give its items")
        return {"type": "array", "items": self.simplify(schema["items"], f"{place}/items"), **sizes}

    def _object(self, schema: Schema, place: str) -> Schema:
        properties = read(schema, "properties", dict, {}, place)
        required = read(schema, "required", list, [], place)
        for name in required:
            if not isinstance(name, str) or name not in properties:
                refuse(place, f"{name!r:.60} is required, but is not among the properties")
        others = schema.get("additionalProperties", True)
        if not properties and others is True:
            refuse(place, "a pattern cannot say an object of any JSON at all; give its properties")
        if not properties and others is not False:
            values = self.simplify(others, f"{place}/additionalProperties")
            return {"type": "object", "additionalProperties": values}
        # outlines-core writes a name as it is, so it gets each in the spelling of JSON.
        spelled = {name: json.dumps(name, ensure_ascii=False)[1:-1] for name in properties}
        return {
            "type": "object",
            "properties": {
                spelled[name]: self.simplify(part, f"{place}/properties/{name}")
                for name, part in properties.items()
            },
            "required": [spelled[name] for name in required],
        }


def pattern_of(schema: Schema) -> str:
    """After a plain prompt, a continuation usually starts with a space."""
    simplifier = Simplifier(schema)
    pattern: str = build_regex_from_schema(json.dumps(simplifier.simplify(schema, "#")))
    for name, value in simplifier.patterns.items():
        pattern = pattern.replace(f'"{name}"', f"(?:{value})")
    return f"[ ]?(?:{pattern})"


def main() -> None:
    send(pattern_of(json.load(sys.stdin.buffer)))
