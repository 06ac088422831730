"""The rules that the tree holds itself to."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from chat_model import write_chat_model
from project.reference import generated
from support import GPT2, ROOT, call

# One published study reads a file that the user makes. This stands in for it.
STAND_INS = {"wikitext.jsonl": "passages.jsonl"}
SCHEMA = json.loads((ROOT / "configs/experiment.schema.json").read_text())


def test_the_reference_and_the_schema_are_current():
    for path, text in generated().items():
        assert path.read_text() == text, f"run ./dev docs to rewrite {path.name}"


def with_what_it_includes(path):
    experiment = yaml.safe_load(path.read_text())
    if "include" not in experiment:
        return experiment
    return with_what_it_includes(path.parent / experiment["include"]) | experiment


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.yaml")), ids=lambda p: p.stem)
def test_shipped_experiments_fit_the_schema_and_the_program(path):
    jsonschema.validate(yaml.safe_load(path.read_text()), SCHEMA)
    experiment = with_what_it_includes(path)
    overrides = []
    if stand_in := STAND_INS.get(Path(experiment["prompts"]).name):
        assert "configs/prompts/README.md" in path.read_text()
        overrides.append(f"prompts={ROOT / 'configs/prompts' / stand_in}")
    if "model" in experiment:  # So that no model but GPT-2 is downloaded.
        model = write_chat_model("chat-model", context=1024) if experiment.get("chat") else GPT2
        overrides.append(f"model={model}")
        for name, other in experiment.get("others", {}).items():
            if "model" in other:
                overrides.append(f"others.{name}.model={write_chat_model(name, context=1024)}")
    assert "warning" not in call("plan", path, *overrides).err


@pytest.mark.parametrize(
    "text", ["temprature: 1", "top_p: 0", "sweep: {strategy: [beem]}", "sweep: {limit: [1]}"]
)
def test_the_schema_catches_mistakes(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), SCHEMA)
