"""Marks code by its tests, for records in HumanEval's format: `prompt`, `entry_point` and `test`.

It runs what the model wrote, with your rights and no sandbox. So use it in a container.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import decodelab as dl

SECONDS = 10
BYTES = 4 << 30
# No program ends with this status by chance, so one that exits before its tests does not pass.
PASSED = 97
FENCED = re.compile(
    r"^ *``` *(?:python3?|py)? *\n(.*?)^ *```", re.DOTALL | re.MULTILINE | re.IGNORECASE
)


def written_code(prompt: str, reply: str, name: str) -> str:
    """The prompt's code, and then the model's."""
    if asked := FENCED.findall(prompt):  # A chat. Its reply has the whole function in a block.
        answer = re.sub(r"(?s)\A.*</think>|<think>.*", "", reply)
        blocks = FENCED.findall(answer) or [answer]
        definitions = [block for block in blocks if f"def {name}(" in block]
        return f"{asked[-1]}\n{(definitions or blocks)[-1]}"
    # A continuation, whose function ends at the first line that is not indented.
    return prompt + re.split(r"^[^\s#]", reply, maxsplit=1, flags=re.MULTILINE)[0]


@dl.scorer(parallel=True)
def passes(sample: dl.Sample) -> bool:
    name, test = sample.prompt.fields["entry_point"], sample.prompt.fields["test"]
    program = written_code(sample.prompt.text, sample.text, name) + f"\n{test}\ncheck({name})\n"
    runner = (
        f"import os, resource; resource.setrlimit(resource.RLIMIT_AS, ({BYTES}, {BYTES})); "
        f"import program; os._exit({PASSED})"
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(program, encoding="utf-8")
        nowhere = subprocess.DEVNULL
        try:
            done = subprocess.run(
                [sys.executable, "-c", runner],
                cwd=folder,
                stdin=nowhere,
                stdout=nowhere,
                stderr=nowhere,
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            return False
    return done.returncode == PASSED
