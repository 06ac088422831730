"""The prompts as the page lists and shows them."""

import json
import os
import re
from typing import Any, NamedTuple

from .display import shortened
from .results import Results

_LABEL_LENGTH = 70
_MOST_REFERENCES = 8


class PromptLine(NamedTuple):
    """From a line of prompts.jsonl: the settings that it names, and the end of its text."""

    settings: dict[str, Any]
    text: str
    references: list[str]


def _ending(text: str, most: int) -> str:
    return text if len(text) <= most else "…" + text[-most:]


def read_prompts(
    results: Results, most: int, most_characters: int
) -> tuple[dict[str, list[PromptLine]], int]:
    """The lines of the first prompts by id, as a swept template or chat gives each several.

    The second value is how many prompts there are in all.
    """
    prompts: dict[str, list[PromptLine]] = {}
    ids = set()
    columns = results.manifest["columns"]
    for record in map(json.loads, results.lines("prompts.jsonl")):
        ids.add(record["prompt_id"])
        if len(prompts) == most and record["prompt_id"] not in prompts:
            continue
        given = record.get("reference") or []
        references = [given] if isinstance(given, str) else given[:_MOST_REFERENCES]
        line = PromptLine(
            settings={name: record[name] for name in columns if name in record},
            text=_ending(record["prompt"], most_characters),
            references=[r if len(r) <= 300 else r[:300] + "…" for r in map(str, references)],
        )
        prompts.setdefault(record["prompt_id"], []).append(line)
    return prompts, len(ids)


def _labels(texts: list[str]) -> list[str]:
    """The part of each that tells it from the others: not the examples, or a chat's markers."""
    start = end = 0
    if len(set(texts)) > 1:
        shared_start = os.path.commonprefix(texts)
        shared_end = os.path.commonprefix([text[::-1] for text in texts])[::-1]
        start = shared_start.rfind("\n") + 1
        end = len(re.sub(r"^[^<\n]*", "", shared_end))
    own_parts = [text[start : len(text) - end].strip() or text for text in texts]
    last_lines = [part.rpartition("\n")[2] for part in own_parts]
    # The last line is enough if it tells most of them apart.
    labels = last_lines if 2 * len(set(last_lines)) > len(set(own_parts)) else own_parts
    return [shortened(_ending(label, _LABEL_LENGTH), 2 * _LABEL_LENGTH) for label in labels]


def prompt_data(
    prompts: dict[str, list[PromptLine]], inputs: dict[int, dict[str, Any]]
) -> list[dict[str, Any]]:
    """`inputs` has the settings of one cell for each way in which the prompts are given."""
    labels = _labels([lines[0].text for lines in prompts.values()])
    data = []
    for (key, lines), label in zip(prompts.items(), labels, strict=True):
        others = {}
        for number, settings in inputs.items():
            fitting = [line for line in lines if line.settings.items() <= settings.items()]
            # A cell reads the last of the lines that name the most of its settings.
            line = max(reversed(fitting), key=lambda line: len(line.settings), default=lines[0])
            if number > 0 and line[1:] != lines[0][1:]:
                others[number] = {"text": line.text, "references": line.references}
        usual = {"text": lines[0].text, "references": lines[0].references}
        data.append({"id": shortened(key, 100), "label": label, "usual": usual, "others": others})
    return data
