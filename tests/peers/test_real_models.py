"""Real SmolLM2 and Pythia on both backends, against transformers in float32."""

import copy
import json
from functools import cache

import pytest
import torch
from peers import oracle
from support import ROOT, Run, write
from transformers import AutoModelForCausalLM, AutoTokenizer

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PYTHIA = "EleutherAI/pythia-160m"
TOLERANCE = 1e-3

# The second has digits after white space, which AutoTokenizer splits otherwise for SmolLM2.
PLAIN = ["The capital of France is", "Steps at the café:\n\n1. x =  5\n2."]
QUESTION = "What is the capital of France?"
SYSTEM = "Answer in one short sentence."
CONVERSATION = [
    {"role": "user", "content": "My name is Ada."},
    {"role": "assistant", "content": "Hello, Ada."},
    {"role": "user", "content": "What is my name?"},
]


def long_text(name):
    lines = (ROOT / "configs/prompts/passages.jsonl").read_text().splitlines()
    text = " ".join(record["prompt"] + record["reference"] for record in map(json.loads, lines))
    # It ends inside its second copy if it is too short, which makes the model look far back.
    return oracle.tokenizer(name).decode(oracle.encode(f"{text}\n{text}", name)[:2000])


def chat_tokens(messages):
    template = AutoTokenizer.from_pretrained(SMOLLM2)
    text = template.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return oracle.encode(text, SMOLLM2, start_tokens=False)


class Prompt:
    """A prompt that has gone through a model once, but for its last token."""

    def __init__(self, model, tokens):
        self.model, self.tokens = model, tokens
        self.cache = model(torch.tensor([tokens[:-1]]), logits_to_keep=1).past_key_values

    def past(self, copies):
        past = copy.deepcopy(self.cache)
        past.batch_repeat_interleave(copies)
        return past

    def logprobs(self, tokens):
        ids = torch.tensor([self.tokens[-1:] + tokens[:-1]])
        logits = self.model(ids, cache=self.past(1)).logits[0]
        return logits.double().log_softmax(-1)[range(len(tokens)), tokens]


@cache
def in_float32(name, tokens):
    return Prompt(oracle.model(name), list(tokens))


@cache
def in_float64(name, tokens):
    return Prompt(AutoModelForCausalLM.from_pretrained(name, dtype=torch.float64), list(tokens))


@cache
def searched(name, tokens, width, new_tokens):
    """Each row with its log-probabilities: the greedy one, and then the beams."""
    prompt, rows = in_float32(name, tokens), []
    for beams in (1, width):
        rows += oracle.search(
            prompt.tokens,
            beams,
            name,
            max_new_tokens=new_tokens,
            cache=prompt.past(beams),
        )
    return [(row, prompt.logprobs(row)) for row in rows]


def compare(name, backend, experiment, prompts, width, new_tokens):
    """Runs the experiment, whose prompts must become the tokens in `prompts`."""
    settings = {"model": name, "max_new_tokens": new_tokens, "beam_width": width}
    file = write("e.yaml", experiment | settings | {"sweep": {"strategy": ["greedy", "beam"]}})
    run = Run(file, f"--backend={backend}")
    assert [prompt["tokens"] for prompt in run.prompts] == prompts
    for prompt in run.prompts:
        samples = [s for s in run.samples if s["prompt_id"] == prompt["prompt_id"]]
        tokens = tuple(prompt["tokens"])
        wanted = searched(name, tokens, width, new_tokens)
        assert [sample["tokens"] for sample in samples] == [row for row, _ in wanted]
        for sample, (row, logprobs) in zip(samples, wanted, strict=True):
            gap = (logprobs.new_tensor(sample["token_model_logprobs"]) - logprobs).abs().max()
            # Pythia's large activations make transformers' own float32 stray from its float64.
            rounding = 0
            if name == PYTHIA and gap > TOLERANCE:
                rounding = (in_float64(name, tokens).logprobs(row) - logprobs).abs().max()
            print(f"{len(tokens)} tokens: a gap of {gap:.1e}, and rounding of {rounding:.1e}")
            assert gap <= TOLERANCE + rounding
    return run.samples


both_backends = pytest.mark.parametrize("backend", ["tuned", "portable"])
both_models = pytest.mark.parametrize("name", [SMOLLM2, PYTHIA])


@both_backends
@both_models
def test_plain_prompts(name, backend):
    prompts = [oracle.encode(text, name) for text in PLAIN]
    compare(name, backend, {"prompts": PLAIN}, prompts, width=4, new_tokens=12)


@both_backends
@both_models
def test_a_prompt_of_2000_tokens(name, backend):
    text = long_text(name)
    tokens = oracle.encode(text, name)
    assert len(tokens) == 2000
    compare(name, backend, {"prompts": [text]}, [tokens], width=2, new_tokens=6)


@both_backends
def test_chats_stop_at_the_end_of_their_turn(backend):
    asked = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    chats = [
        ({"prompts": [QUESTION], "chat": True, "system": SYSTEM}, asked),
        ({"prompts": [{"messages": CONVERSATION}]}, CONVERSATION),
    ]
    answers = [
        compare(SMOLLM2, backend, experiment, [chat_tokens(messages)], width=3, new_tokens=16)[0]
        for experiment, messages in chats
    ]
    assert answers[0]["finish"] == "eos"
    assert answers[0]["tokens"][-1] == oracle.tokenizer(SMOLLM2).token_to_id("<|im_end|>")
    assert "Paris" in answers[0]["text"]
