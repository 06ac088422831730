"""The transformers backend beside the portable one and beside `generate`, all in one Python.

Each time includes loading the model. It leaves out the imports, which are printed once.
"""

import copy
import statistics
import sys
import tempfile
import time
from functools import partial

from questions import questions

START = time.perf_counter()

import torch  # noqa: E402
from transformers import AutoModelForCausalLM, AutoTokenizer  # noqa: E402

import decodelab as dl  # noqa: E402

MODEL = "HuggingFaceTB/SmolLM2-135M"
OPENINGS = [
    "A glacier creeps downhill because its own weight",
    "Bread dough rises more slowly when the",
]
TASK = {
    "prompts": questions()[:100],
    "samples": 16,
    "max_new_tokens": 6,
    "stop": [".", "\n"],
    "sweep": {"strategy": ["ancestral", "stochastic_beam"], "temperature": [0.3, 0.6]},
}


def traces(tokens):
    return {"prompts": OPENINGS, "samples": 8, "max_new_tokens": tokens, "stop_at_eos": False}


def load():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left", pad_token="<|endoftext|>")
    return model, tokenizer


def ours(experiment, backend):
    with tempfile.TemporaryDirectory() as out:
        model = dl.model(*load(), tree=False) if backend == "sequences" else MODEL
        backend = backend.replace("sequences", "transformers")
        dl.run(experiment, model=model, backend=backend, out=out, report=False, quiet=True)


def generate_traces(tokens):
    model, tokenizer = load()
    model.generate(
        **tokenizer(OPENINGS, return_tensors="pt", padding=True),
        do_sample=True,
        top_k=0,
        num_return_sequences=8,
        max_new_tokens=tokens,
        min_new_tokens=tokens,
    )


def generate_task(count):
    """As many sequences as the sweep has. Each prompt is computed once, and each of its temperatures
    is one batch on a copy of that cache. It takes minutes, so it runs only `count` prompts, and
    gives the seconds that the rest would add."""
    model, tokenizer = load()
    stops = [token for token in range(len(tokenizer)) if {".", "\n"} & set(tokenizer.decode(token))]
    rows = 2 * TASK["samples"]
    start = time.perf_counter()
    for text in TASK["prompts"][:count]:
        ids = tokenizer(text, return_tensors="pt").input_ids
        with torch.no_grad():
            prompt_cache = model(ids[:, :-1], logits_to_keep=1).cache
        for temperature in TASK["sweep"]["temperature"]:
            cache = copy.deepcopy(prompt_cache)
            cache.batch_repeat_interleave(rows)
            model.generate(
                ids.repeat(rows, 1),
                attention_mask=torch.ones_like(ids).repeat(rows, 1),
                cache=cache,
                do_sample=True,
                top_k=0,
                temperature=temperature,
                max_new_tokens=TASK["max_new_tokens"],
                eos_token_id=[tokenizer.eos_token_id, *stops],
                pad_token_id=tokenizer.eos_token_id,
            )
    return (time.perf_counter() - start) * (len(TASK["prompts"]) / count - 1)


RUNS = {
    "traces on the tree": partial(ours, traces(1024), "transformers"),
    "traces on portable": partial(ours, traces(1024), "portable"),
    "task on the tree": partial(ours, TASK, "transformers"),
    "task on portable": partial(ours, TASK, "portable"),
    "task by generate": partial(generate_task, 10),
    "samples by sequences": partial(ours, traces(256), "sequences"),
    "samples by generate": partial(generate_traces, 256),
}
RATIOS = [
    ("traces on the tree", "traces on portable", "<= 1.3"),
    ("task on the tree", "task on portable", "<= 1.3"),
    ("task by generate", "task on the tree", ">= 3"),
    ("samples by sequences", "samples by generate", "<= 1.3"),
]


def seconds(run):
    start = time.perf_counter()
    more = run() or 0
    return time.perf_counter() - start + more


def main(rounds=3):
    ours(traces(1), "transformers")
    print(f"{MODEL} on {torch.get_num_threads()} threads.")
    print(f"The imports and a first token took {time.perf_counter() - START:.1f} s.")
    # Every other round goes backwards, so that a machine that drifts favours neither side.
    orders = [list(RUNS)[:: (-1) ** round_] for round_ in range(rounds)]
    times = [{name: seconds(RUNS[name]) for name in order} for order in orders]
    for name in RUNS:
        print(f"{name}: {statistics.median(each[name] for each in times):.1f} s")
    for top, bottom, target in RATIOS:
        values = sorted(each[top] / each[bottom] for each in times)
        spread = f"{statistics.median(values):.2f} ({values[0]:.2f} to {values[-1]:.2f})"
        print(f"  {f'{top} / {bottom}':<46}{spread:<26}target {target}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
