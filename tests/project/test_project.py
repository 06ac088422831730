"""The rules that the tree holds itself to."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from chat_model import write_chat_model
from project.reference import generated
from support import ROOT, call

FOLDERS = [
    "api",
    "base",
    "system",
    "kernels",
    "tokenizer",
    "hub",
    "model",
    "backends",
    "answers",
    "constraints",
    "engine",
    "strategies",
    "transforms",
    "metrics",
    "selectors",
    "stats",
    "prompts",
    "experiment",
    "store",
    "scoring",
    "tables",
    "check",
    "run",
    "cli",
]
OWNERS = {
    "torch/": "backends/torch",
    "ATen/": "backends/torch",
    "yaml-cpp/": "experiment",
    "curl/": "hub",
}
# One published study reads a file that the user makes. This stands in for it.
STAND_INS = {"wikitext.jsonl": "passages.jsonl"}
SOURCE = ROOT / "src/decodelab"
SCHEMA = json.loads((ROOT / "configs/experiment.schema.json").read_text())


def includes(path):
    return re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE)


def test_folders_depend_one_way():
    assert sorted(p.name for p in SOURCE.iterdir() if p.is_dir()) == sorted(FOLDERS)
    for path in SOURCE.glob("*/**/*.[ch]*"):
        place = path.relative_to(SOURCE)
        for header in includes(path):
            if header.startswith("decodelab/"):
                folder = "api" if header == "decodelab/decodelab.h" else header.split("/")[1]
                assert FOLDERS.index(folder) <= FOLDERS.index(place.parts[0]), (
                    f"{place} includes {header}"
                )
            for library, owner in OWNERS.items():
                assert not header.startswith(library) or place.is_relative_to(owner), (
                    f"{place} includes {header}"
                )


def test_public_headers_and_strategies_need_only_the_public_headers():
    for path in [SOURCE / "decodelab.h", *SOURCE.glob("api/*"), *SOURCE.glob("strategies/*")]:
        outside = [
            h for h in includes(path) if "/" in h and not re.match("decodelab/(api|strategies)/", h)
        ]
        assert not outside, path


def test_only_the_vectorized_transforms_need_more_than_the_public_headers():
    needing_more = {
        path.name
        for path in SOURCE.glob("transforms/*")
        for header in includes(path)
        if "/" in header and not re.match("decodelab/(api|transforms)/", header)
    }
    assert needing_more == {"vectorized.cc"}


def test_the_reference_and_the_schema_are_current():
    for path, text in generated().items():
        assert path.read_text() == text, f"run ./dev docs to rewrite {path.name}"


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.yaml")), ids=lambda p: p.stem)
def test_shipped_experiments_fit_the_schema_and_the_program(path):
    experiment = yaml.safe_load(path.read_text())
    jsonschema.validate(experiment, SCHEMA)
    overrides = []
    if stand_in := STAND_INS.get(Path(experiment["prompts"]).name):
        assert "configs/prompts/README.md" in path.read_text()
        overrides.append(f"prompts={ROOT / 'configs/prompts' / stand_in}")
    if experiment.get("chat"):  # So that no model but GPT-2 is downloaded.
        overrides.append(f"model={write_chat_model('chat-model', context=512)}")
    assert "warning" not in call("plan", path, *overrides).err


@pytest.mark.parametrize(
    "text", ["temprature: 1", "top_p: 0", "sweep: {strategy: [beem]}", "sweep: {limit: [1]}"]
)
def test_the_schema_catches_mistakes(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), SCHEMA)
