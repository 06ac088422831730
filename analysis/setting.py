"""What an experiment was run on, for the top of the page and the caption of a table."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from .display import Display, shortened


def _short_name(model: str) -> str:
    return Path(model.partition("@")[0]).name


def _describe_others(manifest: dict[str, Any]) -> list[str]:
    """Each with its model and what else it replaces, as in "blank: gpt2, template “A:”"."""
    models: dict[str, list[str]] = defaultdict(list)  # A sweep or a join may give a name several.
    for entry in manifest.get("others", []):
        models[entry["name"]].append(_short_name(entry["model"]))
    replaced = manifest.get("analysis", {}).get("others") or {}
    described = []
    for name, own in models.items():
        keys = replaced.get(name, {}).items()
        rest = [f"{key} “{value}”" for key, value in keys if key != "model"]
        described.append(f"{name}: {', '.join([' or '.join(dict.fromkeys(own)), *rest])}")
    return described


def describe_setting(display: Display) -> list[str]:
    """The models, the data, and what all cells have in common."""
    manifest = display.results.manifest
    if "texts" in manifest:
        return [f"Another engine's texts in {Path(manifest['texts']).name}", display.count_units()]
    kept = {cell.settings.get("model") for cell in display.cells}  # None unless it is a column.
    names = [entry["model"] for entry in manifest["models"] if kept & {None, entry["model"]}]
    models = dict.fromkeys(map(_short_name, names))
    # A run of the folder's own experiment.yaml, which holds the prompts, knows no file's name.
    sources = [
        [name for name in invocation.get("prompts", []) if not re.fullmatch(r"list(-\d+)?", name)]
        for invocation in manifest["invocations"]
        if invocation.get("experiment") == manifest.get("experiment")
    ]
    source = next(filter(None, reversed(sources)), [])
    units = re.sub(r"repeats?$", r"\g<0> of one prompt", display.count_units())
    data = units + (f" from “{'”, “'.join(source)}”" if source else "")
    first = display.cells[0]
    shared = [
        display.value_words(first, name)
        for name in manifest["columns"]
        if name not in ("model", "beam_width", "repeats", "stop")
        and all(cell.words.get(name, "") == first.words.get(name) for cell in display.cells)
    ]
    parts = [" and ".join(models), *_describe_others(manifest), data, *shared]
    return [shortened(part, 80) for part in parts]
