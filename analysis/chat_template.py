"""Renders chat templates for decodelab, as transformers' apply_chat_template does.

It runs as a script, and imports nothing from its package, so that a chat needs only jinja2:

    python chat_template.py MOST_BYTES_EACH MOST_BYTES_IN_ALL

Each line of stdin is a JSON request, and gets one line of JSON on stdout:

    {"templates", "special_tokens", "variables", "date"}  ->  {"unread": [names of variables]}
    {"messages", "tools", "continue"}                     ->  {"text": the prompt}

The first kind sets up the conversations after it. A reply of {"error": the rest of a sentence
about the template} or {"import_error": why} is the last.

A template is downloaded code. So it runs in jinja2's sandbox, with limits on time and memory.
"""

import json
import random
import re
import resource
import signal
import sys
from datetime import datetime
from functools import cache
from typing import Any, NoReturn

Message = dict[str, Any]

SECONDS_EACH = 2  # Of the processor's time for one request, so a busy machine cannot trip it.
SECONDS_FOR_EACH_BYTE = 1e-5  # Of the request, since a long conversation takes longer.
MOST_MEMORY = 1 << 30
OLDEST_JINJA = (3, 1, 6)  # Earlier versions let a template out of the sandbox.
END_MARK = "DECODELAB_END_OF_MESSAGE"
REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")


def reply(**fields: object) -> None:
    line = json.dumps(fields, ensure_ascii=False) + "\n"
    sys.stdout.buffer.write(line.encode(errors="replace"))
    # If the time limit ends this process, the replies so far show which request it was at.
    sys.stdout.buffer.flush()


try:
    import jinja2
    import jinja2.exceptions
    import jinja2.ext
    import jinja2.parser
    import jinja2.sandbox
    import jinja2.utils
    from jinja2 import nodes
except ImportError as missing:
    reply(import_error=str(missing))
    sys.exit(1)


class RefusalError(Exception):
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
    raise RefusalError(f"refuses this conversation: {str(message)[:500]}")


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


def prepared(message: Message) -> Message:
    """Without null fields, and with any reasoning under both names that templates read."""
    message = {key: value for key, value in message.items() if value is not None}
    for field in REASONING_FIELDS:
        if field in message:
            return {"thinking": message[field]} | message | {"reasoning_content": message[field]}
    return message


def mark_end(message: Message) -> str:
    """Puts END_MARK and a space after the message's last text, and returns that text."""
    holder, key = message, "content"
    if isinstance(message.get("content"), list):
        parts = [part for part in message["content"] if isinstance(part, dict) and "text" in part]
        holder, key = (parts[-1] if parts else {}), "text"
    text = holder.get(key)
    if not isinstance(text, str):
        raise RefusalError("cannot continue the last message, which has no text; remove it")
    holder[key] = f"{text}{END_MARK} "
    return text


def cut_at_mark(prompt: str, last_text: str) -> str:
    before, mark, after = prompt.rpartition(END_MARK)
    if not mark or last_text.strip() not in before:
        raise RefusalError(
            "changes or leaves out the assistant's last message, so that it cannot be continued; "
            "remove that message, or write the prompt out as plain text"
        )
    # A template that trimmed the space after the mark would have trimmed the message too.
    return before if after.startswith(" ") else before.rstrip()


class Setup:
    """A model's templates, with the variables and the date of one cell."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.templates: dict[str, str] = request["templates"]
        self.own_variables: dict[str, Any] = request["variables"]
        date = datetime.fromisoformat(request["date"])
        fixed = {"tools": None, "documents": None, "strftime_now": lambda form: date.strftime(form)}
        self.variables: dict[str, Any] = fixed | request["special_tokens"] | self.own_variables

    def source(self, tools: object) -> str:
        if tools is not None and "tool_use" in self.templates:
            return self.templates["tool_use"]
        if "default" not in self.templates:
            raise RefusalError(
                f"is a list of {', '.join(sorted(self.templates))}, with none called default; "
                "save the one to use as chat_template.jinja beside the tokenizer"
            )
        return self.templates["default"]

    def unread_variables(self) -> list[str]:
        if not self.own_variables:
            return []
        return sorted(self.own_variables.keys() - names_in(self.source(self.variables["tools"])))

    def render(self, request: dict[str, Any], most_bytes: int) -> str:
        messages = [prepared(message) for message in request["messages"]]
        last_text = mark_end(messages[-1]) if request["continue"] else None
        variables = self.variables | {
            "messages": messages,
            "add_generation_prompt": last_text is None,
        }
        if request["tools"] is not None:
            variables["tools"] = request["tools"]

        random.seed(0)  # Jinja has a filter `random`, and every shard must see the same prompts.
        text = bytearray()
        for piece in compiled(self.source(variables["tools"])).generate(variables):
            text += piece.encode()
            if len(text) > most_bytes:
                raise RefusalError(f"writes more than the limit of {most_bytes >> 20} MiB")
        prompt = text.decode()
        return prompt if last_text is None else cut_at_mark(prompt, last_text)


def explain(error: Exception) -> str:
    if isinstance(error, RefusalError):
        return str(error)
    if isinstance(error, jinja2.TemplateSyntaxError):
        return f"is not valid Jinja, at its line {error.lineno}: {error.message}"
    if isinstance(error, jinja2.exceptions.SecurityError):
        return f"does what the sandbox forbids: {str(error)[:500]}"
    if isinstance(error, MemoryError):
        return f"needs more than the limit of {MOST_MEMORY >> 30} GiB of memory"
    return f"fails with {type(error).__name__}: {str(error)[:500]}"


def limit_this_process() -> None:
    # The default actions end the process even in the middle of a long multiplication.
    for number in (signal.SIGINT, signal.SIGPROF):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    limit, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    if limit == resource.RLIM_INFINITY or limit > MOST_MEMORY:
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, ceiling))


def serve(most_bytes_each: int, bytes_left: int) -> None:
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, SECONDS_EACH + SECONDS_FOR_EACH_BYTE * len(line))
        request = json.loads(line)
        if "templates" in request:
            setup = Setup(request)
            reply(unread=setup.unread_variables())
            continue
        text = setup.render(request, most_bytes_each)
        bytes_left -= len(text.encode())
        if bytes_left < 0:
            raise RefusalError(
                "makes the prompts too large for --memory; raise it, or read fewer with `limit`"
            )
        reply(text=text)


def main() -> None:
    version = tuple(int(part) for part in re.findall(r"\d+", jinja2.__version__)[:3])
    if version < OLDEST_JINJA:
        reply(import_error=f"its jinja2 is {jinja2.__version__}")
        return
    limit_this_process()
    try:
        serve(int(sys.argv[1]), int(sys.argv[2]))
    except Exception as error:
        reply(error=explain(error))


if __name__ == "__main__":
    main()
