"""The sandbox in which chat templates run, with what transformers adds to Jinja."""

import json
from functools import cache
from typing import Any, NoReturn

import jinja2
import jinja2.exceptions
import jinja2.ext
import jinja2.parser
import jinja2.sandbox
import jinja2.utils
from jinja2 import nodes


class TemplateFault(Exception):
    """Its text finishes a sentence that starts with the template's name."""


class GenerationTag(jinja2.ext.Extension):
    """{% generation %} marks the assistant's words for training. Here it only prints its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class DictMaker:
    """Stands in for `dict`, since a class would lead a template to other classes."""

    def __call__(self, /, *items: Any, **named: Any) -> dict[Any, Any]:
        return dict(*items, **named)

    def fromkeys(self, keys: Any, value: Any = None) -> dict[Any, Any]:
        return dict.fromkeys(keys, value)


class PublicNamespace(jinja2.utils.Namespace):
    """Has no attribute that starts with an underscore, as Python gives some of those a meaning."""

    def __init__(self, /, *items: Any, **named: Any) -> None:
        super().__init__()
        for name, value in dict(*items, **named).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise jinja2.exceptions.SecurityError(f"a namespace cannot have the attribute {name!r}")
        super().__setitem__(name, value)


def make_namespace(*items: Any, **named: Any) -> PublicNamespace:
    return PublicNamespace(*items, **named)


def to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own filter, it leaves HTML and the order of keys as they are."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def raise_exception(message: object) -> NoReturn:
    raise TemplateFault(f"refuses this conversation: {str(message)[:500]}")


@cache
def sandbox() -> jinja2.Environment:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = to_json
    environment.globals.update(
        raise_exception=raise_exception, dict=DictMaker(), namespace=make_namespace
    )
    return environment


@cache
def compiled(source: str) -> jinja2.Template:
    return sandbox().from_string(source)


@cache
def names_in(source: str) -> set[str]:
    return {name.name for name in sandbox().parse(source).find_all(nodes.Name)}
