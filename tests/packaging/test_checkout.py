"""A checkout installs transformers when it is first needed, and then runs the manual's examples."""

import re
import shlex
from pathlib import Path

from support import ROOT, call, write

PAGE = (ROOT / "docs/transformers.md").read_text()


def block(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def checkout(*arguments):
    return call(*arguments, program=ROOT / "decodelab", env={"PYTHONPATH": ""}).out


def test_the_manuals_models_run_from_a_file_of_plugins():
    making, running = block("python").split("results = ")
    models = re.search(r"model=(\[.*\]),", running)[1]
    write("steer.py", f"{making}models = {models}\n")
    names = ["memory:plain", "memory:steered"]
    write("e.yaml", {"model": names, "plugins": ["steer.py"], "prompts": ["My aunt"]})
    checkout("run", "e.yaml", "max_new_tokens=4", "--out=out", "--no-report")
    assert "it has a hook on transformer.h.8" in Path("out/manifest.json").read_text()


def test_the_manuals_command_says_how_the_model_runs():
    call("init", ".")
    assert "gpt2 runs in transformers, on the tree" in checkout(*shlex.split(block("sh"))[1:])
