"""What transformers gives."""

from functools import cache

import torch
from support import GPT2
from transformers import AutoModelForCausalLM, AutoTokenizer

torch.set_grad_enabled(False)


@cache
def model(name=GPT2):
    return AutoModelForCausalLM.from_pretrained(name).eval()


@cache
def tokenizer():
    return AutoTokenizer.from_pretrained(GPT2)


def encode(text):
    return tokenizer()(text, verbose=False).input_ids


def logprobs(prompt, tokens, name=GPT2):
    logits = model(name)(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :]
    return logits.double().log_softmax(-1)[range(len(tokens)), tokens].tolist()


def search(prompt, width=1, name=GPT2, **options):
    beams = {
        "num_beams": width,
        "num_return_sequences": width,
        "early_stopping": False,
        "length_penalty": 0.0,
    }
    ids = torch.tensor([prompt])
    output = model(name).generate(
        ids,
        attention_mask=torch.ones_like(ids),
        do_sample=False,
        pad_token_id=50256,
        **(beams if width > 1 else {}) | options,
    )
    rows = output[:, len(prompt) :].tolist()
    return [row[: row.index(50256) + 1] if 50256 in row else row for row in rows]
