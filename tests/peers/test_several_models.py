"""Mixes and divergences on real models, against a plain loop in transformers."""

import pytest
import torch
from peers import any_model, oracle, tiny_families
from support import GPT2, Run, write
from transformers import AutoTokenizer

PROMPT = "The capital of France is"
BLANK = "Answer:"
LENGTH = 10
TOLERANCE = 2e-3
SMOLLM2 = "HuggingFaceTB/SmolLM2-{}"
# The cell's model, an expert, and a small model that the expert was tuned from.
FAMILIES = {
    "gpt2": (GPT2, "distilbert/distilgpt2", None),
    "smollm2": tuple(SMOLLM2.format(size) for size in ("360M-Instruct", "135M-Instruct", "135M")),
}
METHODS = {
    "contrastive decoding": {"mix": {"small": -0.5}, "mix_floor": 0.1},
    "guidance": {"mix": {"blank": -1}},
    "proxy tuning": {"mix": {"small": 1, "untuned": -1}},
    "geometric ensemble": {"mix": {"small": 0.5}},
    "arithmetic ensemble": {"mix": {"small": 0.5}, "mix_type": "arithmetic"},
}


def rows(name, prompt, tokens):
    """The log-probabilities that follow the prompt, and then each of the tokens."""
    logits = oracle.model(name)(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 :]
    return logits.double().log_softmax(-1)


def by_definition(method, own, small, untuned, blank):
    if method == "contrastive decoding":
        is_plausible = own.exp() >= 0.1 * own.exp().amax(-1, keepdim=True)
        scores = torch.where(is_plausible, 1.5 * own - 0.5 * small, -torch.inf)
    elif method == "guidance":
        scores = blank + 2 * (own - blank)
    elif method == "proxy tuning":
        scores = own + small - untuned
    elif method == "geometric ensemble":
        scores = (own + small) / 2
    else:
        scores = ((own.exp() + small.exp()) / 2).log()
    return scores.log_softmax(-1)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_method_equals_a_plain_loop(family):
    own, small, untuned = FAMILIES[family]
    # GPT-2 has no tuned form, so there the small model with another prompt stands for it.
    untuned_other = {"model": untuned} if untuned else {"model": small, "template": BLANK}
    experiment = {
        "model": own,
        "chat": False,
        "others": {
            "small": {"model": small},
            "untuned": untuned_other,
            "blank": {"template": BLANK},
        },
        "compare_with": "small",
        "prompts": [PROMPT],
        "samples": 2,
        "max_new_tokens": LENGTH,
        "stop_at_eos": False,
        "sweep": {"include": list(METHODS.values()), "strategy": ["greedy", "ancestral"]},
    }
    run = Run(write("e.yaml", experiment))
    prompt, blank = oracle.encode(PROMPT, own), oracle.encode(BLANK, own)
    contexts = [
        (own, prompt),
        (small, prompt),
        (untuned, prompt) if untuned else (small, blank),
        (own, blank),
    ]
    methods = [method for method in METHODS for _ in range(3)]
    for method, sample in zip(methods, run.samples, strict=True):
        tokens = sample["tokens"]
        each = [rows(name, start, tokens[:-1]) for name, start in contexts]
        mixed, chosen = by_definition(method, *each), (range(LENGTH), tokens)
        if sample["strategy"] == "greedy":  # A loop that takes the likeliest token writes the same.
            assert mixed.argmax(-1).tolist() == tokens, method
        p, q = mixed.exp(), each[1].exp()
        expected = {
            "token_sampler_logprobs": mixed[chosen],
            "token_model_logprobs": each[0][chosen],
            "token_other_logprobs": each[1][chosen],
            "token_kl": torch.xlogy(p, p / q).sum(-1),
            "token_tv": (p - q).abs().sum(-1) / 2,
        }
        for name, values in expected.items():
            assert sample[name] == pytest.approx(values.tolist(), abs=TOLERANCE), (method, name)


def test_guidance_equals_that_of_generate():
    prompt, blank = oracle.encode(PROMPT), oracle.encode(BLANK)
    [theirs] = oracle.search(
        prompt, max_new_tokens=LENGTH, guidance_scale=1.5, negative_prompt_ids=torch.tensor([blank])
    )
    experiment = {
        "others": {"blank": {"template": BLANK}},
        "mix": {"blank": -0.5},
        "prompts": [PROMPT],
    }
    run = Run(write("e.yaml", experiment), "strategy=greedy", f"max_new_tokens={LENGTH}")
    assert run.samples[0]["tokens"] == theirs


@pytest.mark.parametrize("backend", ["tuned", "portable", "transformers"])
def test_a_base_model_reads_the_chat_of_its_tuned_form_on_any_backend(backend):
    tuned, base = SMOLLM2.format("135M-Instruct"), SMOLLM2.format("135M")
    experiment = {
        "model": tuned,
        "chat": True,
        "others": {"base": {"model": base}},
        "compare_with": "base",
        "prompts": ["Name a colour."],
        "samples": 2,
        "max_new_tokens": 6,
    }
    run = any_model.Run(backend=backend, **experiment)
    messages = [{"role": "user", "content": "Name a colour."}]
    text = AutoTokenizer.from_pretrained(tuned).apply_chat_template(
        messages, add_generation_prompt=True, tokenize=False
    )
    prompt = oracle.encode(text, tuned, start_tokens=False)
    for sample in run.samples:
        p, q = (rows(name, prompt, sample["tokens"][:-1]) for name in (tuned, base))
        assert sample["token_kl"] == pytest.approx(
            (p.exp() * (p - q)).sum(-1).tolist(), abs=TOLERANCE
        )


@pytest.mark.parametrize("own", ["llama", "olmoe", "mamba"])
def test_contexts_on_different_backends_share_one_tree(tmp_path, own):
    """These three run on the tuned backend, on the tree in transformers, and by sequences."""
    models = {family: tiny_families.tiny_model(family) for family in ("llama", "olmoe", "mamba")}
    folders = {name: tiny_families.save(model, tmp_path / name) for name, model in models.items()}
    first, second = (name for name in models if name != own)
    run = any_model.Run(
        model=folders[own],
        others={name: {"model": folders[name]} for name in (first, second)},
        mix={first: 0.5, second: -0.25},
        compare_with=second,
        strategy=["ancestral", "stochastic_beam"],
        samples=4,
        max_new_tokens=8,
    )
    assert len(run.invocation["backend"].split(" and ")) == 3
    run.assert_logprobs_of(models[own])
    for sample in run.samples:
        prompt, tokens = run.prompts[sample["prompt_id"]], sample["tokens"]
        with torch.inference_mode():
            each = {
                name: model(torch.tensor([prompt + tokens[:-1]]))
                .logits[0, len(prompt) - 1 :]
                .log_softmax(-1)
                for name, model in models.items()
            }
        mixed = (0.75 * each[own] + 0.5 * each[first] - 0.25 * each[second]).log_softmax(-1)
        chosen = range(len(tokens)), tokens
        assert sample["token_sampler_logprobs"] == pytest.approx(
            mixed[chosen].tolist(), abs=TOLERANCE
        )
        assert sample["token_other_logprobs"] == pytest.approx(
            each[second][chosen].tolist(), abs=TOLERANCE
        )
