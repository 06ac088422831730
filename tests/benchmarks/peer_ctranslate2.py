"""CTranslate2 as a contender. It is timed from loading the model to the last token."""

import json
import os
import sys
import time
from pathlib import Path

from timing import CACHE, Peer, call

# Left to itself, it takes oneDNN or MKL by the maker of the processor.
LIBRARIES = {
    "default": {},
    "oneDNN": {"CT2_USE_MKL": "0"},
    "MKL": {"CT2_USE_MKL": "1", "CT2_PACKED_GEMM": "0"},
    "packed MKL": {"CT2_USE_MKL": "1", "CT2_PACKED_GEMM": "1"},
}
CHOICES = {"library": ["oneDNN", "MKL", "packed MKL"]}


class CTranslate2(Peer):
    def _folder(self):
        return CACHE / f"ctranslate2-{self.job['model'].replace('/', '--')}-{self.job['type']}"

    def prepare(self):
        super().prepare()
        if not (self._folder() / "tokenizer.json").exists():
            call(convert, self.job | {"folder": str(self._folder())})

    def phases(self):
        return call(time_job, self.job | {"folder": str(self._folder())})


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


def read_shared_start(model, tokenizer, job):
    """Caches the start that all prompts share. Gives its tokens, and the rest of each prompt."""
    prompts = [tokenizer.encode(text).tokens for text in job["texts"]]
    shared = os.path.commonprefix([prompt[:-1] for prompt in prompts])
    rests = [prompt[len(shared) :] for prompt in prompts]
    if shared:
        model.generate_batch(
            rests[:1], static_prompt=shared, include_prompt_in_result=False, max_length=1
        )
    return shared or None, rests


def draw(model, shared, rests, job):
    """Each sequence has its own copy of the prompt's cache, so a batch's size is set in sequences."""
    hypotheses = min(job["sequences"], job["samples"])
    results = model.generate_batch(
        [rest for rest in rests for _ in range(job["samples"] // hypotheses)],
        static_prompt=shared,
        include_prompt_in_result=False,
        min_length=job["tokens"],
        max_length=job["tokens"],
        num_hypotheses=hypotheses,
        sampling_topk=0,
        max_batch_size=job["sequences"] // hypotheses,
    )
    lengths = [len(sequence) for result in results for sequence in result.sequences_ids]
    assert lengths == [job["tokens"]] * (len(rests) * job["samples"]), lengths


def time_job(job):
    os.environ.update(LIBRARIES[job["library"]])
    # CTranslate2 imports these for its converters if it can, which would only slow its start.
    sys.modules.update(torch=None, transformers=None)
    import ctranslate2
    from tokenizers import Tokenizer

    start = time.perf_counter()
    tokenizer = Tokenizer.from_file(job["folder"] + "/tokenizer.json")
    inter, intra = (job["threads"], 1) if job["workers"] else (1, job["threads"])
    model = ctranslate2.Generator(
        job["folder"], compute_type=job["type"], inter_threads=inter, intra_threads=intra
    )
    if job["work"] == "draw":
        shared, rests = read_shared_start(model, tokenizer, job)
        middle = time.perf_counter()
        draw(model, shared, rests, job)
        return [middle - start, time.perf_counter() - middle]
    work = {"sample": sample, "search": search, "score": score, "answer": answer}[job["work"]]
    work(model, tokenizer, job)
    return [time.perf_counter() - start]


def convert(job):
    from ctranslate2.converters import TransformersConverter

    converter = TransformersConverter(job["model"], copy_files=["tokenizer.json"])
    converter.convert(job["folder"], quantization=job["type"], force=True)
