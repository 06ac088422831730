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


def continue_from(model, start, count, tokens):
    """Queues `count` samples of so many tokens, which share the cache of all but the start's end."""
    [pending] = model.generate_batch(
        [start[-1:]],
        static_prompt=start[:-1] or None,
        include_prompt_in_result=False,
        min_length=tokens,
        max_length=tokens,
        num_hypotheses=count,
        sampling_topk=0,
        asynchronous=True,
    )
    return pending


def draw_traces(model, tokenizer, job, count, tokens):
    """Gives the tokens of each prompt, with those of its traces."""
    prompts = [tokenizer.encode(text).tokens for text in job["texts"]]
    pending = [continue_from(model, prompt, count, tokens) for prompt in prompts]
    return [
        (prompt, each.result().sequences) for prompt, each in zip(prompts, pending, strict=True)
    ]


def budgets(model, tokenizer, job):
    """Each trace is drawn once. A cached prompt cannot grow, so each budget reads its part again."""
    force = tokenizer.encode(job["force"]).tokens
    pending = []
    for prompt, traces in draw_traces(model, tokenizer, job, job["samples"], job["budgets"][-1]):
        for budget in job["budgets"]:
            pending += model.generate_batch(
                [trace[:budget] + force for trace in traces],
                static_prompt=prompt,
                include_prompt_in_result=False,
                min_length=job["answer"],
                max_length=job["answer"],
                sampling_topk=0,
                asynchronous=True,
            )
    lengths = {len(each.result().sequences[0]) for each in pending}
    assert lengths == {job["answer"]}, lengths


def forks(model, tokenizer, job):
    """The endings of one place are a batch, and share the cache of their prefix."""
    tokens = job["tokens"]
    pending = [
        (place, continue_from(model, prompt + trace[:place], job["samples"], tokens - place))
        for prompt, [trace] in draw_traces(model, tokenizer, job, 1, tokens)
        for place in range(0, tokens, job["stride"])
    ]
    lengths = {place + len(ending) for place, each in pending for ending in each.result().sequences}
    assert lengths == {tokens}, lengths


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
    works = {work.__name__: work for work in (sample, search, score, answer, budgets, forks)}
    works[job["work"]](model, tokenizer, job)
    return [time.perf_counter() - start]


def convert(job):
    from ctranslate2.converters import TransformersConverter

    converter = TransformersConverter(job["model"], copy_files=["tokenizer.json"])
    converter.convert(job["folder"], quantization=job["type"], force=True)
