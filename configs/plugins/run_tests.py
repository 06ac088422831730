"""Marks code by its tests, for records in HumanEval's format: `prompt`, `entry_point` and `test`.

It runs what the model wrote, with your rights and no sandbox. So use it in a container.
"""

import codeop
import os
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
import warnings
from pathlib import Path

import decodelab as dl

SECONDS = 10
BYTES = 4 << 30
# No program ends with this status by chance, so one that exits before its tests does not pass.
PASSED = 97
RUNNER = f"""
import os, resource
soft, hard = resource.getrlimit(resource.RLIMIT_AS)
if soft == resource.RLIM_INFINITY or soft > {BYTES}:
    resource.setrlimit(resource.RLIMIT_AS, ({BYTES}, hard))
import program
os._exit({PASSED})
"""


def asked_code(prompt: dl.Prompt) -> str:
    """The record's own prompt, before any template or chat. It may have imports and helpers."""
    if "record_prompt" in prompt.fields:
        return str(prompt.fields["record_prompt"])
    if "messages" in prompt.fields:
        return str(prompt.fields["messages"][-1]["content"])
    return prompt.text


def refuse_if_broken(asked: str, test: str, prompt_id: str) -> None:
    """A record with broken code would fail every reply. Only its prompt may be unfinished."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            codeop.compile_command(asked, "prompt", "exec")
            names = compile(test, "test", "exec").co_names
    except (SyntaxError, ValueError) as error:
        raise dl.UserError(f"the record '{prompt_id}' is not Python code: {error}") from None
    if "check" not in names:
        raise dl.UserError(f"the record '{prompt_id}' has no function `check` in its test")


def written_code(asked: str, reply: str, name: str) -> str:
    """A reply either goes on with the function's body, or has the whole function."""
    answer = re.sub(r"(?s)\A.*</think>|<think>.*", "", reply)
    definition = re.compile(rf"^[ \t]*def {re.escape(name)}\(", re.MULTILINE)
    if re.match(r"\n*[ \t]+(?!def |```)\S", answer) or not definition.search(answer):
        # The body ends at the first line that is not indented.
        return asked + re.split(r"(?<=\n)[^\s#]", answer, maxsplit=1)[0]
    parts = re.split(r"(?m)^[ \t]*```.*$", answer)
    last = [part for part in parts if definition.search(part)][-1]
    return f"{asked}\n{textwrap.dedent(last)}"


def runs_to_its_end(program: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(program, encoding="utf-8")
        nowhere = subprocess.DEVNULL
        with subprocess.Popen(
            [sys.executable, "-c", RUNNER],
            cwd=folder,
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            start_new_session=True,
        ) as process:
            try:
                return process.wait(SECONDS) == PASSED
            except subprocess.TimeoutExpired:
                return False
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)


@dl.scorer(parallel=True)
def passes(sample: dl.Sample) -> bool:
    name, test = sample.prompt.fields["entry_point"], sample.prompt.fields["test"]
    asked = asked_code(sample.prompt)
    refuse_if_broken(asked, test, sample.prompt.id)
    code = written_code(asked, sample.text, name)
    return runs_to_its_end(f"{code}\n{test}\ncheck({name})\n")
