"""Renders chat templates for decodelab, as transformers' apply_chat_template does.

Its arguments are the most bytes of one prompt, and of all. Each line of stdin is a JSON request,
and gets one line of JSON on stdout:

    {"templates", "special_tokens", "variables", "date"}  ->  {"unread": [names of variables]}
    {"messages", "tools", "variables", "continue"}        ->  {"text", "endings", "doubts"}

The first kind sets up the conversations after it. `text` is the prompt, and `endings` is what the
template writes after a reply. A reply of {"error": the rest of a sentence about the template} or
{"import_error": why} is the last. Each doubt ends such a sentence too.

A template is downloaded code. So it runs in jinja2's sandbox, with limits on time and memory.
"""

import json
import re
import signal
import sys

from limits import limit_this_process

SECONDS_EACH = 2  # Of the processor's time for one request, so a busy machine cannot trip it.
SECONDS_FOR_EACH_BYTE = 1e-5  # Of the request, since a long conversation takes longer.
MOST_MEMORY = 1 << 30
OLDEST_JINJA = (3, 1, 6)  # Earlier versions let a template out of the sandbox.


def reply(**fields: object) -> None:
    line = json.dumps(fields, ensure_ascii=False) + "\n"
    sys.stdout.buffer.write(line.encode(errors="replace"))
    # If the time limit ends this process, the replies so far show which request it was at.
    sys.stdout.buffer.flush()


try:
    import jinja2
    import jinja2.exceptions

    from chat_messages import with_parts_joined
    from chat_setup import Setup
    from jinja_sandbox import RefusalError
except ImportError as missing:
    reply(import_error=str(missing))
    sys.exit(1)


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
    limit_this_process(MOST_MEMORY)
    try:
        serve(int(sys.argv[1]), int(sys.argv[2]))
    except Exception as error:
        reply(error=explain(error))
