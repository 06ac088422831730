"""transformers as a contender, on the headline sweep."""

import itertools
import time

from timing import Peer, call


class Transformers(Peer):
    def phases(self):
        return call(sweep, self.job)


def sweep(job):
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
    return [time.perf_counter() - start]
