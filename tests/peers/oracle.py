"""What transformers gives, in float32 whatever the checkpoint's own type."""

from functools import cache

import torch
from support import GPT2
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM
from transformers.utils import cached_file

torch.set_grad_enabled(False)


@cache
def model(name=GPT2):
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()


@cache
def tokenizer(name=GPT2):
    """AutoTokenizer would build its own from a class, and lose SmolLM2's splitting of digits."""
    return Tokenizer.from_file(cached_file(name, "tokenizer.json"))


def encode(text, name=GPT2, start_tokens=True):
    return tokenizer(name).encode(text, add_special_tokens=start_tokens).ids


def end_tokens(name):
    ids = model(name).generation_config.eos_token_id
    return ids if isinstance(ids, list) else [ids]


def up_to_the_end(tokens, ends):
    for length, token in enumerate(tokens, 1):
        if token in ends:
            return tokens[:length]
    return tokens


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
    ids, ends = torch.tensor([prompt]), end_tokens(name)
    output = model(name).generate(
        ids,
        attention_mask=torch.ones_like(ids),
        do_sample=False,
        pad_token_id=ends[0],
        **(beams if width > 1 else {}) | options,
    )
    rows = output[:, len(prompt) :].tolist()
    return [up_to_the_end(row, ends) for row in rows]
