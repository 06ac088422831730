"""The samples that the page shows: the first repeat of every prompt, as far as there is room.

Where there is not, it first shortens the sets, then the sequences of all but the first prompts,
then the list of cells, and last that of prompts.
"""

import json
import math
import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import page_divergence
from .display import Display, Metric
from .page_forks import read_forks
from .page_prompts import prompt_data, read_prompts
from .page_sequences import Encoder
from .pieces import Sample, read_pieces

_MOST_PROMPTS = 5000
_MOST_SEQUENCES = 64  # Distinct ones, in a set.
_MOST_TOKENS = 32768
_FEWEST_TOKENS = 16
_FEWEST_CELLS = 8
_BYTES_A_SEQUENCE = 30
_BYTES_A_TOKEN = 18
_STRING = r'"(?:[^"\\]|\\.)*"'
# These are far quicker than parsing every line.
_LOG_WEIGHT = re.compile(r'"log_weight":(-?\d[^,}]*)')
_CELL = re.compile(rf'\{{"cell":({_STRING})')
_FIRST_REPEAT = re.compile(
    rf'"prompt_id":({_STRING}),"repeat":0,"index":\d+,"text":{_STRING},("tokens":[^}}]*?"finish":"\w+")'
)


class Limits(NamedTuple):
    cells: int
    prompts: int
    sequences: int
    tokens: int
    whole_prompts: int  # How many of the first prompts may have longer sequences than that.


@dataclass
class _Set:
    size: int = 0
    right: int = 0
    counts: dict[str, int] = field(default_factory=dict)  # Of each sequence, by its tokens.
    log_weights: dict[str, list[float]] = field(default_factory=dict)  # By its tokens too.
    samples: list[Sample] = field(default_factory=list)  # The first of each, as far as is wanted.


def _first_limits(display: Display, room: int) -> Limits:
    """A first guess at how many samples fit in the page. It is high, since duplicates are small."""
    lengths = display.values(display.metrics["length"]) if "length" in display.metrics else []
    length = sum(value.interval.mean for value in lengths) / max(1, len(lengths))
    cells, prompts = len(display.cells), min(_MOST_PROMPTS, max(1, display.units))
    tokens = _MOST_TOKENS
    compares = any(map(page_divergence.is_compared, display.results.manifest["cells"]))
    bytes_a_token = _BYTES_A_TOKEN + compares * page_divergence.BYTES_A_TOKEN

    def bytes_a_sequence(most_tokens: int) -> float:
        return _BYTES_A_SEQUENCE + bytes_a_token * min(length, most_tokens)

    def sequences_a_set() -> float:
        return room / (cells * prompts * bytes_a_sequence(tokens))

    whole_prompts = 0
    if sequences_a_set() < 2 and length > _FEWEST_TOKENS:
        # Excerpts of long replies are of little use, so half the room goes to some whole ones.
        bytes_a_prompt = 2 * cells * bytes_a_sequence(tokens)
        whole_prompts = int(room / 2 / bytes_a_prompt)
        room -= int(whole_prompts * bytes_a_prompt)
    while sequences_a_set() < 2 and tokens > _FEWEST_TOKENS:
        tokens //= 2
    while sequences_a_set() < 2 and cells > _FEWEST_CELLS:
        cells = max(_FEWEST_CELLS, cells * 3 // 4)
    sequences = 2 if whole_prompts else min(_MOST_SEQUENCES, int(4 * sequences_a_set()) + 1)
    return Limits(cells, _MOST_PROMPTS, sequences, tokens, whole_prompts)


def _opening_pair(display: Display, metric: Metric | None) -> list[int]:
    """The baseline and the cell that differ most in this metric."""
    numbers = {cell.label: number for number, cell in enumerate(display.cells)}
    values = display.values(metric, difference=True) if metric else []
    gaps = [
        (abs(value.interval.mean), numbers[display.baseline_of(value).label], value.cell)
        for value in values
        if display.baseline_of(value).label in numbers
    ]
    return list(max(gaps)[1:]) if gaps else [0, len(numbers) - 1]


def _read_sets(
    display: Display, labels: set[str], prompts: set[str], most: int
) -> dict[tuple[str, str], _Set]:
    """By cell and prompt."""
    sets: dict[tuple[str, str], _Set] = defaultdict(_Set)
    entries = display.results.manifest["cells"]
    weighted = {entry["cell"] for entry in entries if entry.get("guarantee") == "weighted"}
    forking = {entry["cell"] for entry in entries if entry.get("guarantee") == "forks"}
    choosing = {entry["cell"] for entry in entries if entry.get("uses_choices")}
    has_marks = "correct" not in display.results.manifest["columns"]
    for line in display.results.lines("samples.jsonl"):
        place = _FIRST_REPEAT.search(line) if '"repeat":0,' in line else None
        cell = place and _CELL.match(line)
        if not place or not cell:
            continue
        key = json.loads(cell[1]), json.loads(place[1])
        if key[0] not in labels or key[1] not in prompts:
            continue
        own = sets[key]
        if key[0] in forking and own.size > 0:
            continue  # The trace stands for its endings.
        counts_as_right = key[0] not in choosing or own.size == 0  # Only the likeliest is chosen.
        own.right += has_marks and counts_as_right and '"correct":true' in line
        own.size += 1
        if place[2] not in own.counts and len(own.samples) < most:
            own.samples.append(json.loads(line))
        own.counts[place[2]] = own.counts.get(place[2], 0) + 1
        if key[0] in weighted and (weight := _LOG_WEIGHT.search(line)):
            own.log_weights.setdefault(place[2], []).append(float(weight[1]))
    return sets


def _weights(own: _Set) -> list[float | None]:
    """Each sequence's share of the set's weight, if its particles have weights."""
    if not own.log_weights:
        return [None] * len(own.counts)
    top = max(map(max, own.log_weights.values()))
    sums = [sum(math.exp(w - top) for w in own.log_weights.get(key, [])) for key in own.counts]
    whole = sum(sums)
    return [part / whole for part in sums]


def _size(data: object) -> int:
    """In the page, where <, >, & and ' are escaped."""
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
    return len(text.encode()) + 5 * sum(map(text.count, "<>&'"))


def _left_out(data: dict[str, Any], cells: int, prompts: int, limits: Limits) -> list[str]:
    sets = [own for of_cell in data["sets"] for own in of_cell if own]
    shortened_sets = [
        len(sequences) for _, _, distinct, sequences in sets if distinct > len(sequences)
    ]
    notes = []
    if len(data["cells"]) < cells:
        notes.append(f"{cells - len(data['cells']):,} of the {cells:,} cells")
    if len(data["prompts"]) < prompts:
        notes.append(f"the last {prompts - len(data['prompts']):,} of the {prompts:,} prompts")
    if shortened_sets:
        notes.append(f"all but the first {max(shortened_sets)} distinct sequences of a set")
    if any(token < 0 for _, token in data["tokens"]):
        after = f", after the first {limits.whole_prompts} prompts" if limits.whole_prompts else ""
        notes.append(f"the middle of a sequence of over {limits.tokens:,} tokens{after}")
    return notes


def _shrink(data: dict[str, Any], room: int) -> None:
    while (size := _size(data)) > room and len(data["prompts"]) > 1:
        sets = [own for of_cell in data["sets"] for own in of_cell if own]
        longest = max((len(own[-1]) for own in sets), default=0)
        if longest > 2:
            for own in sets:
                del own[-1][max(2, min(longest - 1, int(longest * room / size))) :]
            continue
        count = max(1, int(0.95 * len(data["prompts"]) * room / size))
        del data["prompts"][count:]
        for of_cell in data["sets"]:
            del of_cell[count:]
        for cell in data["cells"]:
            del cell.get("forks", [])[count:]


def _tokenizer_of(record: Sample) -> tuple[Any, ...]:
    return record.get("model"), record.get("tokenizer"), record.get("folder")


def _comparison(
    name: str,
    samples: list[Sample],
    positions: list[Sample],
    pieces: list[bytes],
    encoder: Encoder,
) -> dict[str, Any]:
    """For one cell that has `compare_with`."""
    index_of = encoder.index_in(pieces)
    return {
        "other": name,
        "darkest": {each: page_divergence.darkest(samples, each) for each in ("kl", "tv")},
        "hasInfinite": any(None in sample["token_kl"] for sample in samples),
        "positions": [
            page_divergence.encode_position(each, pieces, index_of) for each in positions
        ],
    }


def sample_data(display: Display, metric: Metric | None, room: int) -> dict[str, Any] | None:
    """In about `room` bytes. It opens on the cells that differ most in `metric`.

    None if the folder has no samples, as for another engine's texts.
    """
    results = display.results
    if not all((results.folder / name).is_file() for name in ("samples.jsonl", "prompts.jsonl")):
        return None
    limits = _first_limits(display, room)
    pair = _opening_pair(display, metric)
    numbers = sorted(list(dict.fromkeys([*pair, *range(len(display.cells))]))[: limits.cells])
    cells = [display.cells[number] for number in numbers]
    entries = {entry["cell"]: entry for entry in results.manifest["cells"]}
    inputs = {entries[cell.label]["input"]: cell.settings for cell in cells}
    texts = min(limits.prompts, max(1, display.units)) * len(inputs)
    prompts, all_prompts = read_prompts(results, limits.prompts, max(200, room // 5 // texts))
    labels = {cell.label for cell in cells}
    sets = _read_sets(display, labels, set(prompts), limits.sequences)
    positions = page_divergence.read_positions(results, labels, room // 10)

    by_tokenizer: dict[tuple[Any, ...], list[Sample]] = defaultdict(list)
    by_cell: dict[str, list[Sample]] = defaultdict(list)
    for sample in (sample for own in sets.values() for sample in own.samples):
        by_tokenizer[_tokenizer_of(sample)].append(sample)
        by_cell[sample["cell"]].append(sample)
    problems: list[str] = []
    pieces = {key: read_pieces(results, each, problems) for key, each in by_tokenizer.items()}
    for problem in problems:
        print(f"warning: {problem}", file=sys.stderr)

    encoder = Encoder(display)
    forks = read_forks(results)

    def encode(label: str, prompt: str, number: int) -> list[Any] | None:
        own = sets.get((label, prompt))
        if own is None:
            return None
        own_pieces = pieces[_tokenizer_of(own.samples[0])]
        is_whole = number < limits.whole_prompts or (label, prompt) in forks
        most_tokens = _MOST_TOKENS if is_whole else limits.tokens
        counted = zip(own.samples, own.counts.values(), _weights(own), strict=False)
        sequences = [encoder.encode(*each, own_pieces, most_tokens) for each in counted]
        return [own.size, own.right, len(own.counts), sequences]

    def describe(cell_number: int) -> dict[str, Any]:
        cell, entry = display.cells[cell_number], entries[display.cells[cell_number].label]
        has_power = "target" in entry and cell.settings.get("power", 1) != 1
        described = {"name": display.describe(cell), "input": entry["input"], "hasPower": has_power}
        if entry.get("uses_choices"):
            described["hasChoices"] = True
        if entry.get("guarantee") == "forks":
            described["endings"] = cell.settings["samples"]
            described["forks"] = [forks.get((cell.label, key), []) for key in prompts]
        if page_divergence.is_compared(entry):
            described["comparison"] = _comparison(
                cell.settings["compare_with"],
                by_cell[cell.label],
                positions[cell.label],
                pieces.get(_tokenizer_of(cell.settings), []),
                encoder,
            )
        return described

    data = {
        "cells": [describe(number) for number in numbers],
        "prompts": prompt_data(prompts, inputs),
        "sets": [[encode(cell.label, key, n) for n, key in enumerate(prompts)] for cell in cells],
        "tokens": list(encoder.tokens),
        "start": [numbers.index(number) for number in pair],
        "hasMarks": "accuracy" in display.metrics or "hit_at_K" in display.metrics,
        "compares": any(page_divergence.is_compared(entries[label]) for label in labels),
        "problems": problems,
    }
    _shrink(data, room)
    data["leftOut"] = _left_out(data, len(display.all_cells), all_prompts, limits)
    return data
