"""What a model that needs transformers gets where that is not installed, or cannot serve."""

import json
import os
import threading
from pathlib import Path

import pytest
from support import call, refused, write, write_tiny_model


@pytest.fixture
def hidden():
    """An environment whose Python cannot import torch or transformers."""
    Path("hiding").mkdir()
    write(
        "hiding/sitecustomize.py", "import sys\nsys.modules.update(torch=None, transformers=None)"
    )
    return {"PYTHONPATH": "hiding"}


def another_family(folder):
    write_tiny_model(folder, model_type="mixtral")
    return 'model_type: "mixtral"'


def quantised(folder):
    write_tiny_model(folder, quantization_config={"quant_method": "fp8"})
    return "quantization_config"


def adapter(folder):
    folder.mkdir()
    write(folder / "adapter_config.json", {"base_model_name_or_path": "base"})
    return "holds an adapter"


def another_tokenizer(folder):
    write(write_tiny_model(folder) / "tokenizer.json", {"model": {"type": "Unigram", "vocab": []}})
    return "Unigram"


@pytest.mark.parametrize("make", [another_family, quantised, adapter, another_tokenizer])
def test_the_refusal_has_the_cause_and_the_command_that_installs_it(hidden, make):
    cause = make(Path("m"))
    saying = [cause, "-m pip install 'transformers>=", "peft", "torch"]
    refused("generate", "a", "model=m", env=hidden, saying=saying)


def test_our_own_backends_do_without_it(hidden, tiny):
    assert call("generate", "a", f"model={tiny}", env=hidden | {"PYTHONHOME": "nowhere"}).out


def test_what_transformers_cannot_do_is_refused_without_starting_it():
    another_family(Path("m"))
    for arguments, saying in [
        (("generate", "a", "precision=int16"), "has no precision=int16"),
        (("generate", "a", "--backend=portable"), "Leave out --backend portable"),
        (("generate", "a", "--backend=portable", "--device=auto"), "use --device cuda"),
        (("export", "m.pt"), "`export` takes only what our own backends run"),
    ]:
        refused(*arguments, "model=m", env={"PYTHONHOME": "nowhere"}, saying=saying)


def test_an_experiment_from_a_pipe_is_not_lost_by_starting_again():
    another_family(Path("m"))
    os.mkfifo("e.yaml")
    experiment = json.dumps({"model": "m", "prompts": ["a"]})
    threading.Thread(target=Path("e.yaml").write_text, args=[experiment], daemon=True).start()
    refused("run", "e.yaml", saying="from a pipe, add --backend transformers", timeout=60)


def test_all_gpus_of_a_job_must_be_asked_for(experiment):
    refused("submit", experiment(), "--shards=1", "--device=auto", saying="--gpus-per-node")
