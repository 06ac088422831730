"""Live comparisons with transformers, NLTK and sacreBLEU."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from peers import oracle
from sacrebleu import sentence_chrf
from support import ROOT, Run, call, generate, json_lines, table, write

RECORDS = json_lines((ROOT / "configs/prompts/passages.jsonl").read_text())
PROMPT = "The cat sat on the mat. The dog sat on the"
PROCESSORS = {
    "repetition_penalty": hf.RepetitionPenaltyLogitsProcessor,
    "no_repeat_ngram_size": hf.NoRepeatNGramLogitsProcessor,
    "min_new_tokens": lambda n: hf.MinNewTokensLengthLogitsProcessor(
        len(oracle.encode(PROMPT)), n, 50256
    ),
    "temperature": hf.TemperatureLogitsWarper,
    "top_h": hf.TopHLogitsWarper,
    "top_k": hf.TopKLogitsWarper,
    "top_p": hf.TopPLogitsWarper,
    "min_p": hf.MinPLogitsWarper,
    "typical_p": hf.TypicalLogitsWarper,
    "epsilon_cutoff": hf.EpsilonLogitsWarper,
    "eta_cutoff": hf.EtaLogitsWarper,
}
VALUES = dict(zip(PROCESSORS, [1.3, 2, 1, 1.4, 0.8, 200, 0.9, 0.01, 0.8, 3e-4, 2e-3], strict=True))
CHAINS = [[name] for name in VALUES] + [
    list(VALUES),
    [name for name in VALUES if name != "top_h"],
    ["temperature", "top_p", "typical_p"],
    ["top_p", "temperature", "repetition_penalty", "eta_cutoff"],
]


@pytest.mark.parametrize("chain", CHAINS, ids="+".join)
def test_transforms_keep_the_same_tokens_with_the_same_probabilities(chain):
    ids = torch.tensor([oracle.encode(PROMPT)])
    scores = oracle.model()(ids).logits[:, -1].double()
    for name in chain:
        scores = PROCESSORS[name](VALUES[name])(ids, scores)
    wanted = scores[0].log_softmax(0).numpy()

    # One step of a beam wider than the vocabulary lists the whole distribution.
    settings = [f"{name}={VALUES[name]}" for name in chain] + [f"transform_order={','.join(chain)}"]
    got = np.full(len(wanted), -np.inf)
    for sample in generate(PROMPT, "strategy=beam", "samples=65536", "max_new_tokens=1", *settings):
        got[sample["tokens"][0]] = sample["sampler_logprob"]
    differ = np.isfinite(got) != np.isfinite(wanted)
    assert np.exp(np.maximum(got, wanted))[differ].sum() < 1e-5
    both = np.isfinite(got) & ~differ
    assert np.abs(got[both] - wanted[both]).max() < 1e-3


@pytest.mark.parametrize("name", ["openai-community/gpt2", "distilbert/distilgpt2"])
def test_greedy_with_penalties_gives_the_same_tokens(name):
    penalties = {
        "repetition_penalty": 1.1,
        "no_repeat_ngram_size": 2,
        "min_new_tokens": 20,
        "max_new_tokens": 30,
    }
    for prompt in (PROMPT, "Thanks for reading!"):
        [sample] = generate(
            prompt, "strategy=greedy", f"model={name}", *(f"{k}={v}" for k, v in penalties.items())
        )
        assert [sample["tokens"]] == oracle.search(oracle.encode(prompt), name=name, **penalties)


@pytest.mark.parametrize("penalty", [0.0, 1.0, 2.0])
def test_beams_that_end_early_are_ranked_alike(penalty):
    for prompt in ("Thanks for reading!", "All rights reserved."):
        samples = generate(
            prompt,
            "strategy=beam",
            "beam_width=5",
            "max_new_tokens=14",
            f"length_penalty={penalty}",
        )
        wanted = oracle.search(oracle.encode(prompt), 5, max_new_tokens=14, length_penalty=penalty)
        assert [sample["tokens"] for sample in samples] == wanted


def test_random_unicode_is_tokenised_alike():
    chance = random.Random(0)
    pools = [
        " \n\t'sStdmlrev",
        range(0x20, 0x250),
        range(0x2000, 0x2070),
        range(0x370, 0x800),
        range(0x1F300, 0x1F650),
    ]
    picks = (chance.choice(chance.choice(pools)) for _ in range(100_000))
    text = "".join(pick if isinstance(pick, str) else chr(pick) for pick in picks)
    assert list(
        map(int, call("tokenize", "--file", write("t.txt", text)).out.split())
    ) == oracle.encode(text)


def test_score_matches():
    pairs = [
        {"prompt": RECORDS[0]["prompt"], "continuation": r["reference"][:200]} for r in RECORDS[:3]
    ]
    for pair, got in zip(pairs, json_lines(call("score", write("p.json", pairs)).out), strict=True):
        wanted = oracle.logprobs(oracle.encode(pair["prompt"]), oracle.encode(pair["continuation"]))
        assert np.abs(np.subtract(got["token_model_logprobs"], wanted)).mean() < 1e-4


@pytest.mark.parametrize("stride", [512, 1024])
def test_perplexity_matches(stride):
    text = "\r\n".join(r["prompt"] + r["reference"] for r in RECORDS[:7])
    ids, wanted, begin = oracle.encode(text), [], 0
    while len(wanted) + 1 < len(ids):
        wanted += oracle.logprobs(ids[begin : len(wanted) + 1], ids[len(wanted) + 1 : begin + 1025])
        begin += stride
    got = json.loads(call("perplexity", write("t.txt", text), f"--stride={stride}", "--json").out)
    assert got["tokens_scored"] == len(wanted) > 1536
    assert got["logprob"] / len(wanted) == pytest.approx(np.mean(wanted), abs=1e-4)


def test_bleu_equals_nltk_on_short_and_empty_texts_too():
    chance = random.Random(1)

    def words(fewest):
        return chance.choices("abcd", k=chance.randint(fewest, 9))

    def bleu(references, hypothesis):
        return sentence_bleu(references, hypothesis, smoothing_function=SmoothingFunction().method1)

    sets = [
        ([words(0) for _ in range(chance.randint(2, 6))], [words(1), words(1)]) for _ in range(300)
    ]
    rows = [
        {"prompt_id": i, "text": " ".join(text), "reference": [" ".join(r) for r in references]}
        for i, (texts, references) in enumerate(sets)
        for text in texts
    ]
    call("analyze", write("t.json", rows), "--no-report")
    got = {
        (int(r["prompt_id"]), r["metric"]): float(r["value"])
        for r in table("results/t/per_prompt.csv")
    }
    for i, (texts, references) in enumerate(sets):
        own = np.mean([bleu(texts[:j] + texts[j + 1 :], text) for j, text in enumerate(texts)])
        assert got[i, "self_bleu"] == pytest.approx(own, abs=1e-9)
        assert got[i, "bleu_mean"] == pytest.approx(
            np.mean([bleu(references, t) for t in texts]), abs=1e-9
        )


def test_mbr_chooses_as_sacrebleu_would():
    chance = random.Random(2)
    words = ["the", "cat", "sat", "on", "a", "mat", "猫", "é", "\n", "."]
    sets = [
        [" ".join(chance.choices(words, k=chance.randint(0, 6))) for _ in range(8)]
        for _ in range(200)
    ]
    rows = [{"prompt_id": i, "text": text} for i, texts in enumerate(sets) for text in texts]
    call("analyze", write("t.json", rows), "select=mbr", "--no-report")
    chosen = json_lines(Path("results/t/selected.jsonl").read_text())
    for texts, line in zip(sets, chosen, strict=True):
        utilities = [sum(sentence_chrf(h, [y]).score for y in texts) for h in texts]
        assert utilities[texts.index(line["text"])] == pytest.approx(max(utilities), abs=1e-9)


def test_records_match():
    record = {
        "record": ["entropy", "rank", "top_logprobs", "prompt_logprobs"],
        "samples": 1,
        "max_new_tokens": 4,
    }
    run = Run(write("e.yaml", {"prompts": [PROMPT], "temperature": 1.5} | record))
    ids, [sample] = oracle.encode(PROMPT), run.samples
    assert run.prompts[0]["token_model_logprobs"] == pytest.approx(
        oracle.logprobs(ids[:1], ids[1:]), abs=1e-3
    )
    rows = (
        oracle.model()(torch.tensor([ids + sample["tokens"]]))
        .logits[0, len(ids) - 1 : -1]
        .log_softmax(-1)
    )
    assert sample["token_entropy"] == pytest.approx((-rows.exp() * rows).sum(-1).tolist(), abs=1e-3)
    assert [[pair[0] for pair in top] for top in sample["token_top_logprobs"]] == rows.topk(
        5
    ).indices.tolist()
    for row, token, rank in zip(rows, sample["tokens"], sample["token_rank"], strict=True):
        assert (row > row[token] + 1e-3).sum() < rank <= (row > row[token] - 1e-3).sum()
