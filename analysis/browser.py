"""The samples that the report's browser shows: as many as fit a few megabytes."""

import codecs
import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from analysis.results import Results

TOKEN_BUDGET = 150_000
MOST_PROMPTS = 40
MOST_SAMPLES = 32
MOST_TOKENS = 256
_PLACE = re.compile(r'"prompt_id":("(?:[^"\\]|\\.)*"),"repeat":0,"index":(\d+),')


@cache
def _pieces(path: Path) -> list[bytes]:
    return [bytes.fromhex(line) for line in path.read_text().splitlines()] if path.exists() else []


def _tokens(sample: dict[str, Any], pieces: list[bytes], most: int) -> list[list[Any]]:
    """[text, log-probability, id] for each token. A split character goes with its last byte."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    pairs = list(zip(sample["tokens"], sample["token_model_logprobs"], strict=True))[:most]
    return [
        [
            decoder.decode(pieces[token], i + 1 == len(pairs))[:40]
            if token < len(pieces)
            else f"⟨{token}⟩",
            round(-99 if logprob is None else logprob, 2),
            token,
        ]
        for i, (token, logprob) in enumerate(pairs)
    ]


def browser_data(results: Results) -> dict[str, Any] | None:
    if not (results.folder / "samples.jsonl").is_file():
        return None
    cells = results.manifest["cells"][:2000]
    share = TOKEN_BUDGET // len(cells)
    length = min(MOST_TOKENS, share, max(c["settings"]["max_new_tokens"] for c in cells))
    width = min(MOST_SAMPLES, max(c["settings"]["samples"] for c in cells))
    width = max(1, min(width, share // (length + 4)))
    count = max(1, min(MOST_PROMPTS, share // (width * (length + 4))))

    prompts: dict[str, str] = {}
    for record in map(json.loads, results.lines("prompts.jsonl")):
        if len(prompts) == count:
            break
        text = record["prompt"]
        prompts.setdefault(record["prompt_id"], text if len(text) <= 600 else "…" + text[-600:])

    hashes = {model["model"]: model["tokenizer_hash"] for model in results.manifest["models"]}
    numbers = {cell["cell"]: i for i, cell in enumerate(cells)}
    rows = {prompt_id: i for i, prompt_id in enumerate(prompts)}
    sets: list[list[list[Any]]] = [[[] for _ in prompts] for _ in cells]
    firsts: dict[tuple[int, int], dict[tuple[int, ...], int]] = {}
    for line in results.lines("samples.jsonl"):
        place = _PLACE.search(line)  # Far quicker than parsing every line.
        if not place or int(place[2]) >= width or json.loads(place[1]) not in rows:
            continue
        sample = json.loads(line)
        if sample["cell"] not in numbers:
            break
        cell, row = numbers[sample["cell"]], rows[sample["prompt_id"]]
        tokenizer = hashes.get(sample.get("model"), next(iter(hashes.values())))
        pieces = _pieces(results.folder / "store" / "tokenizers" / f"{tokenizer}.txt")
        first = firsts.setdefault((cell, row), {}).setdefault(
            tuple(sample["tokens"]), sample["index"]
        )
        sets[cell][row].append(
            {
                "tokens": _tokens(sample, pieces, length),
                "logprob": round(sample["model_logprob"] or 0, 2),
                "copies": first if first != sample["index"] else None,
                "cut": len(sample["tokens"]) > length,
            }
        )

    pairs = results.comparisons[["baseline", "cell"]].drop_duplicates().to_numpy().tolist()
    pairs = [pair for pair in pairs if set(pair) <= numbers.keys()]
    # Start with the comparison whose baseline has the most duplicates, where the two differ most.
    start = max(
        ([numbers[label] for label in pair] for pair in pairs),
        key=lambda pair: sum(sample["copies"] is not None for sample in sets[pair[0]][0]),
        default=[0, len(cells) - 1],
    )
    return {
        "cells": [label[:200] for label in numbers],
        "prompts": [{"id": key[:100], "text": text} for key, text in prompts.items()],
        "sets": sets,
        "start": start,
        "width": width,
    }
