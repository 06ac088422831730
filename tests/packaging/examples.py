"""The examples in docs/python. test_wheel.py runs these in a venv that has what they need."""

import base64
import json
import math
import re
import runpy
import sys
from collections import Counter
from pathlib import Path

import jsonschema
import nbclient
import nbformat
import pytest
import torch
from support import ROOT, Run, misfit, write

import decodelab as dl

EXAMPLES = ROOT / "docs/python"


@pytest.fixture(autouse=True)
def without_plugins():
    yield
    dl.forget()


def test_the_notebook_goes_from_a_data_frame_to_a_figure():
    shown = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *arguments):
            shown.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *arguments)

    notebook = Client(nbformat.read(EXAMPLES / "questions.ipynb", as_version=4)).execute()
    outputs = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    assert [output for each in outputs for output in each if output.output_type == "stream"] == []
    assert any(re.match("<progress.*decoding", html) for html in shown)
    assert "stochastic_beam against ancestral" in outputs[1][-1].data["text/html"]
    assert base64.b64decode(outputs[-1][-1].data["image/png"]).startswith(b"\x89PNG")


def test_best_of_n_keeps_the_highest_reward():
    example = runpy.run_path(str(EXAMPLES / "best_of_n.py"), run_name="__main__")
    results = example["results"]
    sets = ["cell", "prompt_id"]
    best = results.samples.loc[results.samples.groupby(sets, sort=False)["reward"].idxmax()]
    assert list(results.selected["text"]) == list(best["text"])
    encoded = example["tokenizer"]("The film was" + best["text"].iloc[0], return_tensors="pt")
    logits = example["classifier"](**encoded).logits[0].tolist()
    assert best["reward"].iloc[0] == pytest.approx(logits[1] - logits[0], abs=1e-4)
    means = results.summary.query("metric == 'best_reward'").groupby("samples")["mean"].mean()
    assert means[2] < means[8]


def test_a_search_over_steps_reads_the_mood_of_each_record():
    results = runpy.run_path(str(EXAMPLES / "step_search.py"), run_name="__main__")["results"]
    means = results.summary.query("metric == 'mood'").set_index("strategy")["mean"]
    assert means["ancestral"] < 0.75 < 0.9 < means["step_beam"]


def test_json_schema_by_masking_and_exactly():
    example = runpy.run_path(str(EXAMPLES / "json_schema.py"), run_name="__main__")
    samples = example["results"].samples
    for text in samples.query("finish != 'failed'")["text"]:
        jsonschema.validate(json.loads(text), example["SCHEMA"])

    # The schema allows eight texts, so a pattern can name them, and `best_first` can weigh them.
    cities = "|".join(example["SCHEMA"]["properties"]["city"]["enum"])
    pattern = rf'\{{"city": "({cities})", "capital": (true|false)\}}'
    prompt = example["results"].prompts["prompt"][0]
    likeliest = dl.LanguageModel().generate(
        prompt, strategy="best_first", constraint=pattern, max_new_tokens=24, samples=200
    )
    exact = Counter()
    for sample in likeliest:
        exact[sample.text] += math.exp(sample.log_target)
    exact = {text: mass / exact.total() for text, mass in exact.items()}

    def deviate(strategy):
        valid = samples.query(
            "strategy == @strategy and finish != 'failed'", local_dict={"strategy": strategy}
        )
        return misfit(Counter(valid["text"]), exact)

    assert deviate("astar") < 4.75 < deviate("ancestral")


@pytest.mark.filterwarnings("error")
def test_a_captured_torch_model_is_part_of_the_key(tiny):
    layer = torch.nn.Linear(260, 260)

    @dl.transform(default=False)
    @torch.inference_mode()
    def steer(logits, value, history):
        return layer(torch.from_numpy(logits))

    def rows():
        results = dl.run(model=tiny, prompts=["a"], steer=True, report=False)
        return results.manifest["work"]["model_rows"]

    assert rows() > 0
    assert rows() == 0
    layer.bias.data[0] += 1
    assert rows() > 0


CAPTURING = """
import pydantic, transformers, decodelab as dl
amateur = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")

class Options(pydantic.BaseModel):
    token: int = 97

@dl.transform(default=False)
def contrast(logits, value, history):
    logits[Options().token] += amateur.config.n_layer
"""


def test_a_transformers_model_and_a_pydantic_class_have_one_key_in_every_process(experiment):
    file, program = (
        experiment("plugins: mine.py\ncontrast: true"),
        Path(sys.executable).with_name("decodelab"),
    )
    for code, decodes in [
        (CAPTURING, True),
        (CAPTURING, False),
        (CAPTURING.replace("97", "98"), True),
    ]:
        write("mine.py", code)
        run = Run(file, program=program)
        assert "warning" not in run.done.err
        assert (run.rows > 0) == decodes
