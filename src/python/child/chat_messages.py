"""Prepares messages for a template, and marks their texts to find them in the prompt."""

import re
from typing import Any

from jinja_sandbox import TemplateFault

Message = dict[str, Any]

END_MARK = "DECODELAB_END_OF_MESSAGE"
REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
THOUGHT_TAG = re.compile(r"<\w[\w:]*>|\[[A-Z]+\]")  # Such as <think> or [THINK].


def prepared(message: Message) -> Message:
    """Drops null fields, and puts any reasoning under both of the names that templates read."""
    message = {key: value for key, value in message.items() if value is not None}
    for field in REASONING_FIELDS:
        if field in message:
            return {"thinking": message[field]} | message | {"reasoning_content": message[field]}
    return message


def text_parts(message: Message) -> list[dict[str, Any]]:
    """The parts that have a text, if the content is a list of parts, as OpenAI's API allows."""
    if not isinstance(message.get("content"), list):
        return []
    return [part for part in message["content"] if isinstance(part, dict) and "text" in part]


def with_parts_joined(message: Message) -> Message:
    """For a template that takes each content as one string."""
    if not isinstance(message.get("content"), list):
        return message
    texts = [part["text"] for part in text_parts(message) if isinstance(part["text"], str)]
    if len(texts) < len(message["content"]):
        raise TemplateFault(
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
        raise TemplateFault("cannot continue the last message, which has no text; remove it")
    holder[key] = f"{text}{END_MARK} "
    return text


def cut_at_mark(prompt: str, last_text: str) -> str:
    before, mark, after = prompt.rpartition(END_MARK)
    if not mark or last_text.strip() not in before:
        raise TemplateFault(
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
