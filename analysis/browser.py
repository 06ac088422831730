"""The samples that the report's browser shows: as many as fit a few megabytes."""

import codecs
import json
import re
import sys
from collections import defaultdict
from typing import Any, NamedTuple

from .results import Results

TOKEN_BUDGET = 150_000
MOST_CELLS = 2000
MOST_PROMPTS = 40
MOST_SAMPLES = 32
MOST_TOKENS = 256
_SAMPLE_OVERHEAD = 4  # What a sample's other fields take of the budget, in tokens.
_FIRST_REPEAT = re.compile(r'"prompt_id":("(?:[^"\\]|\\.)*"),"repeat":0,"index":(\d+),')

Sample = dict[str, Any]  # A line of samples.jsonl.


class PromptLine(NamedTuple):
    """From a line of prompts.jsonl: the settings that it names, and the end of its text."""

    settings: dict[str, Any]
    text: str


def _sizes(cells: list[dict[str, Any]]) -> tuple[int, int, int]:
    """How many prompts, samples of each and tokens of each fit the budget."""
    share = TOKEN_BUDGET // len(cells)
    tokens = min(MOST_TOKENS, share, max(cell["settings"]["max_new_tokens"] for cell in cells))
    cost = tokens + _SAMPLE_OVERHEAD
    samples = min(MOST_SAMPLES, max(cell["settings"]["samples"] for cell in cells))
    samples = max(1, min(samples, share // cost))
    prompts = max(1, min(MOST_PROMPTS, share // (samples * cost)))
    return prompts, samples, tokens


def _first_prompts(results: Results, count: int, one_input: bool) -> dict[str, list[PromptLine]]:
    """By id, each one's lines: a swept template or chat gives it several."""
    prompts: dict[str, list[PromptLine]] = {}
    columns = results.manifest["columns"]
    for record in map(json.loads, results.lines("prompts.jsonl")):
        if len(prompts) == count and record["prompt_id"] not in prompts:
            if one_input:
                break
            continue
        text = record["prompt"]
        ending = text if len(text) <= 600 else "…" + text[-600:]
        settings = {name: record[name] for name in columns if name in record}
        prompts.setdefault(record["prompt_id"], []).append(PromptLine(settings, ending))
    return prompts


def _prompt_data(key: str, lines: list[PromptLine], inputs: dict[int, Any]) -> dict[str, Any]:
    """`inputs` has the settings of one cell for each way in which the prompts are given."""
    other_texts = {}
    for number, settings in inputs.items():
        fitting = [line for line in lines if line.settings.items() <= settings.items()]
        # A cell reads the last of the lines that name the most of its settings.
        line = max(reversed(fitting), key=lambda line: len(line.settings), default=lines[0])
        if number > 0 and line.text != lines[0].text:
            other_texts[number] = line.text
    return {"id": key[:100], "text": lines[0].text, "otherTexts": other_texts}


def _first_samples(results: Results, cells: set[str], prompts: set[str], most: int) -> list[Sample]:
    samples = []
    for line in results.lines("samples.jsonl"):
        place = _FIRST_REPEAT.search(line)  # Far quicker than parsing every line.
        if not place or int(place[2]) >= most or json.loads(place[1]) not in prompts:
            continue
        sample = json.loads(line)
        if sample["cell"] not in cells:
            break
        samples.append(sample)
    return samples


def _spells(pieces: list[bytes], sample: Sample) -> bool:
    """Whether the bytes of a sample's tokens give its text."""
    tokens = sample["tokens"][:-1] if sample["finish"] == "eos" else sample["tokens"]
    spelled = b"".join(pieces[token] for token in tokens if token < len(pieces))
    return bool(spelled.decode(errors="replace") == sample["text"])


def _read_pieces(results: Results, samples: list[Sample], problems: list[str]) -> list[bytes]:
    """Each token's bytes, for samples of one model and tokenizer.

    If the file that holds them is of no use there are none, and `problems` says why.
    """
    # The manifest does not say which of a model's tokenizers a cell used, but the texts show it.
    models = results.manifest["models"]
    named = [model for model in models if model["model"] == samples[0].get("model")]
    names = sorted({f"store/tokenizers/{m['tokenizer_hash']}.txt" for m in named or models})
    for name in names:
        try:
            lines = (results.folder / name).read_text(encoding="ascii").splitlines()
            pieces = [bytes.fromhex(line) for line in lines]
        except (OSError, ValueError):
            continue
        if pieces and all(_spells(pieces, sample) for sample in samples):
            return pieces

    missing = [name for name in names if not (results.folder / name).exists()]
    if missing:
        problem = f"{missing[0]} is missing, so tokens are shown by number"
    else:
        problem = (
            f"{' or '.join(names)} is damaged, so tokens are shown by number; delete it and run "
            "the experiment again"
        )
    if problem not in problems:
        problems.append(problem)
    return []


def _tokens(sample: Sample, pieces: list[bytes], most: int) -> list[list[Any]]:
    """[text, log-probability, id] for each token. A split character goes with its last byte."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    pairs = list(zip(sample["tokens"], sample["token_model_logprobs"], strict=True))[:most]
    shown = []
    for position, (token, logprob) in enumerate(pairs, start=1):
        if token < len(pieces):
            text = decoder.decode(pieces[token], final=position == len(pairs))[:40]
        else:
            text = f"⟨{token}⟩"
        shown.append([text, -99 if logprob is None else round(logprob, 2), token])
    return shown


def _note(sample: Sample, cell: dict[str, Any]) -> str | None:
    """What must be known of a sample before it is read as a draw like any other."""
    if sample["finish"] == "failed":
        return "failed"
    if cell.get("guarantee") == "weighted" and sample.get("log_weight") is not None:
        return f"log weight {sample['log_weight']:.2f}"
    if "target" in cell and sample.get("out_of_rows"):
        return "out of rows"
    return None


def _opening_pair(results: Results, numbers: dict[str, int], sets: list[Any]) -> list[int]:
    """The comparison whose baseline has the most duplicates, since there the two differ most."""
    labels = results.comparisons[["baseline", "cell"]].drop_duplicates().to_numpy().tolist()
    pairs = [[numbers[a], numbers[b]] for a, b in labels if a in numbers and b in numbers]

    def duplicates(pair: list[int]) -> int:
        first_set = sets[pair[0]][0]
        return sum(sample["copies"] is not None for sample in first_set)

    return max(pairs, key=duplicates, default=[0, len(numbers) - 1])


def browser_data(results: Results) -> dict[str, Any] | None:
    if not (results.folder / "samples.jsonl").is_file():
        return None
    cells = results.manifest["cells"][:MOST_CELLS]
    most_prompts, most_samples, most_tokens = _sizes(cells)
    inputs = {cell["input"]: cell["settings"] for cell in cells}
    prompts = _first_prompts(results, most_prompts, one_input=len(inputs) == 1)
    cell_numbers = {cell["cell"]: i for i, cell in enumerate(cells)}
    prompt_numbers = {prompt_id: i for i, prompt_id in enumerate(prompts)}

    by_tokenizer: dict[tuple[Any, Any], list[Sample]] = defaultdict(list)
    for sample in _first_samples(results, set(cell_numbers), set(prompts), most_samples):
        by_tokenizer[sample.get("model"), sample.get("tokenizer")].append(sample)

    sets: list[list[list[Any]]] = [[[] for _ in prompts] for _ in cells]  # [cell][prompt][sample]
    first_indices: dict[tuple[int, int, tuple[int, ...]], int] = {}
    problems: list[str] = []
    for samples in by_tokenizer.values():
        pieces = _read_pieces(results, samples, problems)
        for sample in samples:
            cell, prompt = cell_numbers[sample["cell"]], prompt_numbers[sample["prompt_id"]]
            sequence = (cell, prompt, tuple(sample["tokens"]))
            first = first_indices.setdefault(sequence, sample["index"])
            note = _note(sample, cells[cell])
            sets[cell][prompt].append(
                {
                    "tokens": _tokens(sample, pieces, most_tokens),
                    "logprob": round(sample["model_logprob"] or 0, 2),
                    "copies": first if first != sample["index"] and note != "failed" else None,
                    "cut": len(sample["tokens"]) > most_tokens,
                }
                | ({"note": note} if note else {})
            )
    for problem in problems:
        print(f"warning: {problem}", file=sys.stderr)

    return {
        "cells": [label[:200] for label in cell_numbers],
        "inputs": [cell["input"] for cell in cells],
        "prompts": [_prompt_data(key, lines, inputs) for key, lines in prompts.items()],
        "sets": sets,
        "start": _opening_pair(results, cell_numbers, sets),
        "width": most_samples,
        "problems": problems,
    }
