"""Renders chat templates for decodelab, as transformers' apply_chat_template does.

The first line of stdin is {"bytes_each", "bytes_in_all"}, the limits on the prompts. Each later
line is a JSON request, and gets one line of JSON on stdout:

    {"templates", "special_tokens", "variables", "date"}  ->  {"unread": [names of variables]}
    {"messages", "tools", "variables", "continue"}        ->  {"text", "endings", "doubts"}

The first kind sets up the conversations after it. `text` is the prompt, and `endings` is what the
template writes after a reply. Each doubt is the rest of a sentence about the template. So is the
text of a reply {"error"}, which is the last.

A template is downloaded code. So it runs in jinja2's sandbox, with limits on time and memory.
"""

import json
import re
import signal
import sys

import jinja2
import jinja2.exceptions

from chat_messages import with_parts_joined
from chat_setup import Setup
from jinja_sandbox import TemplateFault
from limits import limit_this_process
from replies import Refusal, send

SECONDS_EACH = 2  # For one request. It counts processor time, so a busy machine cannot trip it.
SECONDS_FOR_EACH_BYTE = 1e-5  # A long conversation takes longer.
MOST_MEMORY = 1 << 30
OLDEST_JINJA = (3, 1, 6)  # Earlier versions let a template out of the sandbox.


def explain(error: Exception) -> str:
    if isinstance(error, TemplateFault):
        return str(error)
    if isinstance(error, jinja2.TemplateSyntaxError):
        return f"is not valid Jinja, at its line {error.lineno}: {error.message}"
    if isinstance(error, jinja2.exceptions.SecurityError):
        return f"does what the sandbox forbids: {str(error)[:500]}"
    if isinstance(error, MemoryError):
        return f"needs more than the limit of {MOST_MEMORY >> 30} GiB of memory"
    return f"fails with {type(error).__name__}: {str(error)[:500]}"


def serve() -> None:
    limits = json.loads(sys.stdin.buffer.readline())
    most_bytes_each, bytes_left = limits["bytes_each"], limits["bytes_in_all"]
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, SECONDS_EACH + SECONDS_FOR_EACH_BYTE * len(line))
        request = json.loads(line)
        if "templates" in request:
            setup = Setup(request)
            send({"unread": setup.unread_variables()})
            continue
        if not setup.reads_parts(request, most_bytes_each):
            request["messages"] = [with_parts_joined(message) for message in request["messages"]]
        text = setup.render(request, most_bytes_each)
        bytes_left -= len(text.encode())
        if bytes_left < 0:
            raise TemplateFault(
                "makes the prompts too large for --memory; raise it, or read fewer with `limit`"
            )
        doubts = setup.check(request, text, most_bytes_each)
        send({"text": text, "endings": setup.endings(request, most_bytes_each), "doubts": doubts})


def main() -> None:
    version = tuple(int(part) for part in re.findall(r"\d+", jinja2.__version__)[:3])
    if version < OLDEST_JINJA:
        raise Refusal(
            f"chats need jinja2 3.1.6 or later, but {sys.executable} has {jinja2.__version__}; "
            "upgrade it, or name another Python in DECODELAB_PYTHON"
        )
    limit_this_process(MOST_MEMORY)
    try:
        serve()
    except Exception as error:
        send({"error": explain(error).encode(errors="replace").decode()})
