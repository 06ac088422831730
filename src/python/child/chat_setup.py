"""Renders conversations with one model's templates, and checks that nothing of them is lost."""

import copy
import difflib
import random
import re
from datetime import datetime
from typing import Any

import jinja2

from chat_messages import (
    END_MARK,
    Message,
    cut_at_mark,
    is_rendered_chat,
    mark_end,
    number_texts,
    prepared,
    text_parts,
    without_empty_thought,
)
from jinja_sandbox import TemplateFault, compiled, names_in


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
            raise TemplateFault(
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
                raise TemplateFault(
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
                raise TemplateFault(f"writes more than the limit of {most_bytes >> 20} MiB")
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
        except (TypeError, jinja2.UndefinedError, TemplateFault):
            return False
        lost, _ = self.trace(request, most_bytes)
        return not any(map(text_parts, lost)) and not any(x and str(x) in prompt for x in lists)

    def check(self, request: dict[str, Any], prompt: str, most_bytes: int) -> list[str]:
        """Refuses a chat that would not reach the model as it was meant, and returns any doubts."""
        lost, ending = self.trace(request, most_bytes)
        tools = self.variables["tools"] if request["tools"] is None else request["tools"]
        names = names_in(self.source(tools))
        if lost and not prompt.strip():
            raise TemplateFault("writes nothing; mend it, or write the prompt out with `template`")
        if "messages" not in names:
            return ["never reads the messages, so every chat gives the same prompt"]
        if lost:
            raise TemplateFault(
                f"leaves out a message with the role {lost[0]['role'][:40]!r}, so the model would "
                "never see it; move its text to another message"
            )
        if request["tools"] and "tools" not in names:
            raise TemplateFault(
                "never reads the record's `tools`; remove them, and describe them in a message"
            )
        if not request["continue"] and is_rendered_chat(request["messages"][-1], ending):
            raise TemplateFault(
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
