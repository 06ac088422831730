"""The transformers backend on real SmolLM2-135M."""

import re

import peft
import pytest
import torch
from peers import oracle
from peers.any_model import Run
from support import ROOT
from transformers import AutoModelForCausalLM, AutoTokenizer

import decodelab as dl

MODEL = "HuggingFaceTB/SmolLM2-135M"
PROMPTS = ["The capital of France is", "The capital of Peru is a", "Bread dough rises when"]
TOKENS = 12
SEARCHES = {
    "prompts": PROMPTS,
    "max_new_tokens": TOKENS,
    "beam_width": 3,
    "sweep": {"strategy": ["greedy", "beam"]},
}


def load():
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def in_memory(module, **options):
    return dl.model(module, AutoTokenizer.from_pretrained(MODEL), **options)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    return Run(tmp_path_factory.mktemp("tuned"), model=MODEL, backend="tuned", **SEARCHES)


def generated_by(module):
    """The tokens of SEARCHES, in the order of a run's samples."""
    rows = {}
    for text in PROMPTS:
        ids = torch.tensor([oracle.encode(text, MODEL)])
        for width in (1, 3):
            beams = {"num_beams": width, "num_return_sequences": width, "length_penalty": 0.0}
            out = module.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=TOKENS,
                **(beams if width > 1 else {}),
            )
            rows[text, width] = [
                oracle.up_to_the_end(row, [0]) for row in out[:, ids.size(1) :].tolist()
            ]
    return sorted(row for found in rows.values() for row in found)


@pytest.mark.parametrize("way", ["tree", "sequences"])
def test_it_gives_the_tokens_of_the_tuned_backend(tuned, way):
    model = MODEL if way == "tree" else in_memory(load(), tree=False)
    run = Run(model=model, backend="transformers", **SEARCHES)
    assert run.invocation["backend"] == f"transformers ({way})"
    assert run.tokens == tuned.tokens
    for ours, theirs in zip(run.samples, tuned.samples, strict=True):
        expected = pytest.approx(theirs["token_model_logprobs"], abs=1e-3)
        assert ours["token_model_logprobs"] == expected


def test_a_trained_lora_gives_the_tokens_of_peft(tuned):
    torch.manual_seed(0)
    model = peft.get_peft_model(load(), peft.LoraConfig(lora_alpha=32, lora_dropout=0.1)).train()
    ids = torch.tensor([oracle.encode("The capital of France is a secret of the cats.", MODEL)])
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    with torch.enable_grad():
        for _ in range(4):
            model(input_ids=ids, labels=ids).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    model.save_pretrained("lora")
    runs = [Run("a", model="lora", **SEARCHES), Run("b", model=in_memory(model), **SEARCHES)]
    expected = generated_by(model.eval())
    assert expected != sorted(tuned.tokens)
    for run in runs:
        assert run.invocation["backend"] == "transformers (tree)"
        assert sorted(run.tokens) == expected
    runs[0].assert_logprobs_of(model)


def test_a_steering_hook_gives_the_tokens_of_generate(tuned):
    model = load()
    direction = model.lm_head.weight[oracle.encode(" ocean", MODEL)[0]].detach()

    def steer(_layer, _inputs, hidden):
        hidden[:, -1] += 20 * direction

    model.model.layers[20].register_forward_hook(steer)
    expected = generated_by(model)
    assert expected != sorted(tuned.tokens)
    assert sorted(Run(model=in_memory(model), **SEARCHES).tokens) == expected


def test_the_manuals_example_steers_gpt2():
    page = (ROOT / "docs/transformers.md").read_text()
    code = re.search("```python\n(.*?)```", page, re.DOTALL)[1]
    names = {}
    exec(code.replace("max_new_tokens=12", "max_new_tokens=12, report=False"), names)
    texts = names["results"].samples.groupby("model").text.sum()
    assert texts["plain"] != texts["steered"]


def test_in_bfloat16_the_tree_is_still_refused_to_a_hook_on_the_last_position():
    model = load().to(torch.bfloat16)
    direction = model.lm_head.weight[oracle.encode(" ocean", MODEL)[0]].detach()
    positions = slice(None)

    def steer(_layer, _inputs, hidden):
        hidden[:, positions] += 10 * direction

    model.model.layers[15].register_forward_hook(steer)
    assert "on the tree" in str(dl.plan(model=in_memory(model, tree=True), prompts=PROMPTS))
    positions = slice(-1, None)
    with pytest.raises(dl.UserError, match="cannot run on the tree"):
        dl.plan(model=in_memory(model, tree=True), prompts=PROMPTS)
