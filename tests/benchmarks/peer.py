"""One job on another engine, as a whole process: peer.py JOB_AS_JSON."""

import itertools
import json
import sys


def run_ctranslate2(job):
    # CTranslate2 imports these for its converters if it can, which would slow its start.
    sys.modules.update(torch=None, transformers=None)
    import ctranslate2
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(job["folder"] + "/tokenizer.json")
    texts = [tokenizer.encode(text).tokens for text in job["texts"]]
    threads, work = job["threads"], job["work"]
    # Independent workers are quickest wherever there is more than one batch.
    inter, intra = (1, threads) if work == "search" else (threads, 1)
    model = ctranslate2.Generator(
        job["folder"], compute_type=job["type"], inter_threads=inter, intra_threads=intra
    )
    if work == "score":
        windows = [texts[0][at : at + 1025] for at in range(0, len(texts[0]) - 1, 1024)]
        scores = model.score_batch(windows, max_batch_size=1, max_input_length=0)
        return sum(len(score.log_probs) for score in scores)
    length = {"max_length": job["tokens"], "min_length": job["tokens"]}
    if work == "search":
        options = {"beam_size": job["width"], "length_penalty": 0}
    else:
        # It has no stochastic beam search, so it makes as many tokens as the widest cells do.
        texts = [text for text in texts for _ in range(8)]
        options = {"num_hypotheses": 16, "sampling_topk": 0, "max_batch_size": 4}
    results = model.generate_batch(texts, include_prompt_in_result=False, **length, **options)
    return sum(len(ids) for result in results for ids in result.sequences_ids)


def run_transformers(job):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.set_num_threads(job["threads"])
    tokenizer = AutoTokenizer.from_pretrained(job["model"])
    model = AutoModelForCausalLM.from_pretrained(job["model"])
    cells = itertools.product(job["texts"], [0.25, 0.5, 0.75, 1.0], [2, 4, 8, 16], [False, True])
    tokens = 0
    for text, temperature, width, beam in cells:
        output = model.generate(
            **tokenizer(text, return_tensors="pt"),
            do_sample=True,
            top_k=0,
            temperature=temperature,
            num_beams=width if beam else 1,
            num_return_sequences=width,
            max_new_tokens=16,
            pad_token_id=tokenizer.eos_token_id,
        )
        tokens += 16 * len(output)
    return tokens


def convert(job):
    from ctranslate2.converters import TransformersConverter

    converter = TransformersConverter(job["model"], copy_files=["tokenizer.json"])
    converter.convert(job["folder"], quantization=job["type"], force=True)
    return 0


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    engines = {"ctranslate2": run_ctranslate2, "transformers": run_transformers, "convert": convert}
    print(engines[request["engine"]](request))
