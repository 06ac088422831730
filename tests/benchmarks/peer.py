"""One job on another engine: peer.py JOB.json.

Prints the seconds from loading the model to the last token. Starting Python and its imports are
left out.
"""

import asyncio
import itertools
import json
import os
import sys
import time
from pathlib import Path


def sample(model, tokenizer, job):
    """It has no stochastic beam search, so it makes as many tokens as the widest cells do."""
    prompts = [tokenizer.encode(text).tokens for text in job["texts"]]
    model.generate_batch(
        [prompt for prompt in prompts for _ in range(8)],
        include_prompt_in_result=False,
        min_length=job["tokens"],
        max_length=job["tokens"],
        num_hypotheses=16,
        sampling_topk=0,
        max_batch_size=job["batch"],
    )


def search(model, tokenizer, job):
    model.generate_batch(
        [tokenizer.encode(text).tokens for text in job["texts"]],
        include_prompt_in_result=False,
        min_length=job["tokens"],
        max_length=job["tokens"],
        beam_size=job["width"],
        length_penalty=0,
    )


def score(model, tokenizer, job):
    tokens = tokenizer.encode(job["texts"][0]).tokens
    windows = [tokens[at : at + 1025] for at in range(0, len(tokens) - 1, 1024)]
    model.score_batch(windows, max_batch_size=1, max_input_length=0)


def split_off_examples(tokenizer, texts):
    """Prompts that differ only in their last line: the tokens that they share, and the rests."""
    groups = {}
    for text in texts:
        groups.setdefault(text.rpartition("\n")[0], []).append(tokenizer.encode(text).tokens)
    alone = [prompts[0] for prompts in groups.values() if len(prompts) == 1]
    if alone:
        yield None, alone
    for prompts in groups.values():
        if len(prompts) > 1:
            shared = os.path.commonprefix([prompt[:-1] for prompt in prompts])
            yield shared or None, [prompt[len(shared) :] for prompt in prompts]


def answer(model, tokenizer, job):
    """As task.yaml, with 32 draws at each temperature for its two strategies of 16."""
    texts = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
    stops = [token for token, text in enumerate(texts) if "." in text or "\n" in text]
    config = json.loads(Path(job["folder"], "config.json").read_text())
    stops.append(tokenizer.token_to_id(config["eos_token"]))
    # Everything is queued at once, so that no worker waits for the end of a group.
    pending = []
    for examples, questions in split_off_examples(tokenizer, job["texts"]):
        for temperature in (0.3, 0.6):
            pending += model.generate_batch(
                questions,
                static_prompt=examples,
                include_prompt_in_result=False,
                max_length=6,
                end_token=stops,
                num_hypotheses=32,
                sampling_topk=0,
                sampling_temperature=temperature,
                max_batch_size=job["batch"],
                asynchronous=True,
            )
    return [result.result() for result in pending]


def run_ctranslate2(job):
    os.environ.update(job["environment"])
    # CTranslate2 imports these for its converters if it can, which would only slow its start.
    sys.modules.update(torch=None, transformers=None)
    import ctranslate2
    from tokenizers import Tokenizer

    start = time.perf_counter()
    tokenizer = Tokenizer.from_file(job["folder"] + "/tokenizer.json")
    work = {"sample": sample, "search": search, "score": score, "answer": answer}[job["work"]]
    # Independent workers are quickest wherever there is more than one batch.
    inter, intra = (1, job["threads"]) if work is search else (job["threads"], 1)
    model = ctranslate2.Generator(
        job["folder"], compute_type=job["type"], inter_threads=inter, intra_threads=intra
    )
    work(model, tokenizer, job)
    return time.perf_counter() - start


def run_transformers(job):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    start = time.perf_counter()
    torch.set_num_threads(job["threads"])
    tokenizer = AutoTokenizer.from_pretrained(job["model"])
    model = AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32)
    cells = itertools.product(job["texts"], [0.25, 0.5, 0.75, 1.0], [2, 4, 8, 16], [False, True])
    for text, temperature, width, beam in cells:
        model.generate(
            **tokenizer(text, return_tensors="pt"),
            do_sample=True,
            top_k=0,
            temperature=temperature,
            num_beams=width if beam else 1,
            num_return_sequences=width,
            max_new_tokens=16,
            pad_token_id=tokenizer.eos_token_id,
        )
    return time.perf_counter() - start


def run_genlm(job):
    """By default a sequence must end in end-of-text. Ending it at a stop string gives our target."""
    import torch
    from genlm.control import AWRS, BoolFSA, PromptedLLM

    start = time.perf_counter()
    torch.set_num_threads(job["threads"])
    model = PromptedLLM.from_name(job["model"], backend="hf", batch_size=job["particles"])
    pattern = BoolFSA.from_regex(job["pattern"])
    sampler = AWRS(model, pattern.coerce(model, f=b"".join))
    stop = job["stop"].encode()

    async def decode():
        for text in job["texts"]:
            model.model.clear_cache()
            model.set_prompt_from_str(text)
            with torch.no_grad():
                model.model.cache_kv(model.prompt_ids)
            particles = await sampler.smc(
                job["particles"],
                ess_threshold=0.5,
                max_tokens=job["tokens"] + 1,  # It counts the end-of-text that it appends.
                resampling_method="stratified",
                terminate_when=lambda tokens: stop in b"".join(tokens),
            )
            print("log normalizer", particles.log_ml)
        await sampler.cleanup()

    asyncio.run(decode())
    return time.perf_counter() - start


def convert(job):
    from ctranslate2.converters import TransformersConverter

    start = time.perf_counter()
    converter = TransformersConverter(job["model"], copy_files=["tokenizer.json"])
    converter.convert(job["folder"], quantization=job["type"], force=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_text())
    engines = {
        "ctranslate2": run_ctranslate2,
        "transformers": run_transformers,
        "genlm": run_genlm,
        "convert": convert,
    }
    print(engines[request["engine"]](request))
