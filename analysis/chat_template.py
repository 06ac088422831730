"""Renders chat templates for decodelab, as transformers' apply_chat_template does.

It runs as a script, and imports nothing from its package, so that a chat needs only jinja2:

    python chat_template.py MOST_BYTES_EACH MOST_BYTES_IN_ALL

Each line of stdin is a JSON request, and gets one line of JSON on stdout:

    {"templates", "special_tokens", "variables", "date"}  ->  {"unread": [names of variables]}
    {"messages", "tools", "variables", "continue"}        ->  {"text", "endings", "doubts"}

The first kind sets up the conversations after it. `text` is the prompt, and `endings` is what the
template writes after a reply. A reply of {"error": the rest of a sentence about the template} or
{"import_error": why} is the last. Each doubt ends such a sentence too.

A template is downloaded code. So it runs in jinja2's sandbox, with limits on time and memory.
"""

import copy
import difflib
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
THOUGHT_TAG = re.compile(r"<\w[\w:]*>|\[[A-Z]+\]")  # Such as <think> or [THINK].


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


def text_parts(message: Message) -> list[dict[str, Any]]:
    """Those of a content that is a list of parts, as OpenAI's API allows."""
    if not isinstance(message.get("content"), list):
        return []
    return [part for part in message["content"] if isinstance(part, dict) and "text" in part]


def with_parts_joined(message: Message) -> Message:
    """For a template that takes each content as one string."""
    if not isinstance(message.get("content"), list):
        return message
    texts = [part["text"] for part in text_parts(message) if isinstance(part["text"], str)]
    if len(texts) < len(message["content"]):
        raise RefusalError(
            "does not read a content that is a list of parts, and one of them is not text; "
            "write each message's content as one string"
        )
    return message | {"content": "\n".join(texts)}


def place_of_last_text(message: Message) -> tuple[dict[str, Any], str]:
    parts = text_parts(message)
    return (parts[-1], "text") if parts else (message, "content")


def number_texts(messages: list[Message]) -> set[int]:
    """Puts END_MARK and its index after each text that the model must see. Returns the indices."""
    numbered = set()
    for index, message in enumerate(messages):
        holder, key = place_of_last_text(message)
        text = holder.get(key)
        # Some templates count the text beside a tool call as reasoning, and drop it.
        if isinstance(text, str) and text.strip() and not message.get("tool_calls"):
            holder[key] = f"{text}{END_MARK}{index}_"
            numbered.add(index)
    return numbered


def is_rendered_chat(message: Message, ending: str) -> bool:
    """`ending` is what the template writes after the message, up to the assistant's reply."""
    text = message.get("content")
    return bool(ending.strip()) and isinstance(text, str) and text.rstrip().endswith(ending.strip())


def mark_end(message: Message) -> str:
    """Puts END_MARK and a space after the message's last text, and returns that text."""
    holder, key = place_of_last_text(message)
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


def without_empty_thought(prompt: str, last_text: str) -> str:
    """Lets the model continue a thought that the last message opens.

    Qwen3's template knows a thought by its closing tag. Before a message with none it writes an
    empty thought, which tells the model not to think.
    """
    text = last_text.strip()
    tag = THOUGHT_TAG.match(text)
    if not tag:
        return prompt
    opening, closing = tag[0], f"{tag[0][0]}/{tag[0][1:]}"
    start = prompt.rfind(text)
    before, found, thought = prompt[:start].rpartition(opening)
    if closing in text or not found or thought.strip() != closing:
        return prompt
    return before + prompt[start:]


class Setup:
    """A model's templates, with the variables and the date of one cell."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.templates: dict[str, str] = request["templates"]
        self.own_variables: dict[str, Any] = request["variables"]
        date = datetime.fromisoformat(request["date"])
        fixed = {"tools": None, "documents": None, "strftime_now": lambda form: date.strftime(form)}
        self.variables: dict[str, Any] = fixed | request["special_tokens"] | self.own_variables
        self.known_endings: dict[bool, list[str]] = {}  # By whether there are tools.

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
        """Refuses one that is a slip for another. Any other may be meant for another model."""
        if not self.own_variables:
            return []
        names = names_in(self.source(self.variables["tools"]))
        unread = sorted(self.own_variables.keys() - names)
        for name in unread:
            for meant in difflib.get_close_matches(name, sorted(names), n=1, cutoff=0.85):
                raise RefusalError(
                    f"never reads {name}, which chat_variables sets; did you mean {meant}?"
                )
        return unread

    def fill(self, messages: list[Message], request: dict[str, Any], most_bytes: int) -> str:
        variables = self.variables | request["variables"]
        variables |= {"messages": messages, "add_generation_prompt": not request["continue"]}
        if request["tools"] is not None:
            variables["tools"] = request["tools"]

        random.seed(0)  # Jinja has a filter `random`, and every shard must see the same prompts.
        text = bytearray()
        for piece in compiled(self.source(variables["tools"])).generate(variables):
            text += piece.encode()
            if len(text) > most_bytes:
                raise RefusalError(f"writes more than the limit of {most_bytes >> 20} MiB")
        return text.decode()

    def trace(self, request: dict[str, Any], most_bytes: int) -> tuple[list[Message], str]:
        """The messages that the template leaves out, and what it writes after the last message.

        A template may trim a text, quote it or remove its reasoning, so the prompt cannot be
        searched for it. A mark at the end of the text survives all of those.
        """
        messages = [prepared(message) for message in copy.deepcopy(request["messages"])]
        numbered = number_texts(messages)
        try:
            text = self.fill(messages, request, most_bytes)
        except Exception:  # The marks are at fault, since the real conversation was rendered.
            return [], ""
        found = {int(index) for index in re.findall(END_MARK + r"(\d{1,9})_", text)}
        lost = [messages[index] for index in sorted(numbered - found)]
        return lost, text.partition(f"{END_MARK}{len(messages) - 1}_")[2]

    def endings(self, request: dict[str, Any], most_bytes: int) -> list[str]:
        """What the template writes after a reply that ends the chat, and after one that does not.

        The list is empty if the template shows no reply.
        """
        has_tools = request["tools"] is not None
        if has_tools not in self.known_endings:
            asked = request["messages"][:-1] if request["continue"] else request["messages"]
            answered = [*map(prepared, asked), {"role": "assistant", "content": END_MARK}]
            endings = []
            for messages in [answered, [*answered, {"role": "user", "content": END_MARK}]]:
                try:
                    text = self.fill(messages, request | {"continue": True}, most_bytes)
                except Exception:  # A template need not take conversations other than the user's.
                    break
                endings += text.split(END_MARK)[1:2]
            if not endings:
                return []
            self.known_endings[has_tools] = [endings[0], endings[-1]]
        return self.known_endings[has_tools]

    def reads_parts(self, request: dict[str, Any], most_bytes: int) -> bool:
        """A template that expects strings fails on a list of parts, drops it or prints it whole."""
        lists = [m["content"] for m in request["messages"] if isinstance(m.get("content"), list)]
        if not lists:
            return True
        try:
            prompt = self.fill([*map(prepared, request["messages"])], request, most_bytes)
        except (TypeError, jinja2.UndefinedError, RefusalError):
            return False
        lost, _ = self.trace(request, most_bytes)
        return not any(map(text_parts, lost)) and not any(x and str(x) in prompt for x in lists)

    def check(self, request: dict[str, Any], prompt: str, most_bytes: int) -> list[str]:
        """Refuses a chat that would not reach the model as it was meant, and returns any doubts."""
        lost, ending = self.trace(request, most_bytes)
        tools = self.variables["tools"] if request["tools"] is None else request["tools"]
        names = names_in(self.source(tools))
        if lost and not prompt.strip():
            raise RefusalError("writes nothing; mend it, or write the prompt out with `template`")
        if "messages" not in names:
            return ["never reads the messages, so every chat gives the same prompt"]
        if lost:
            raise RefusalError(
                f"leaves out a message with the role {lost[0]['role'][:40]!r}, so the model would "
                "never see it; move its text to another message"
            )
        if request["tools"] and "tools" not in names:
            raise RefusalError(
                "never reads the record's `tools`; remove them, and describe them in a message"
            )
        if not request["continue"] and is_rendered_chat(request["messages"][-1], ending):
            raise RefusalError(
                "is given a message that is already a rendered chat, and would wrap it again; set "
                "`chat` to false for such a text"
            )
        return []

    def render(self, request: dict[str, Any], most_bytes: int) -> str:
        messages = [prepared(message) for message in request["messages"]]
        if not request["continue"]:
            return self.fill(messages, request, most_bytes)
        messages[-1] = copy.deepcopy(messages[-1])
        last_text = mark_end(messages[-1])
        prompt = cut_at_mark(self.fill(messages, request, most_bytes), last_text)
        return without_empty_thought(prompt, last_text)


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
        if not setup.reads_parts(request, most_bytes_each):
            request["messages"] = [with_parts_joined(message) for message in request["messages"]]
        text = setup.render(request, most_bytes_each)
        bytes_left -= len(text.encode())
        if bytes_left < 0:
            raise RefusalError(
                "makes the prompts too large for --memory; raise it, or read fewer with `limit`"
            )
        doubts = setup.check(request, text, most_bytes_each)
        reply(text=text, endings=setup.endings(request, most_bytes_each), doubts=doubts)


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
