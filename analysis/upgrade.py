"""Fills in what the folder of an earlier release lacks, so that the rest knows only today's format.

`decodelab analyze` writes all of it anew. Until then, the names of a format 1 folder only lose
their underscores, and numbers have three digits.
"""

import re
from collections import defaultdict
from typing import Any

from .results import Results

_AT_K = re.compile(r"(pass|vote|hit|rows|tokens)_at_(\d+)")
_FIRST_METRICS = ["duplicate_rate", "distinct_2", "mass_covered", "model_logprob_per_token"]


def _metric(name: str, analysis: dict[str, Any]) -> dict[str, Any]:
    task_metrics = analysis.get("task_metrics", {})
    at_k = _AT_K.fullmatch(name) if name in task_metrics else None
    meaning = (analysis.get("metrics", {}) | task_metrics).get(name, "")
    plain = name.replace("_", " ")
    return {
        "heading": plain,
        "phrase": plain,
        "meaning": meaning.partition(" Here K is")[0],
        "depends_on_size": True,  # It is not known, so sets of different sizes are not compared.
        "log_scale": False,
        "misleading": False,
        "family": f"{at_k[1]}_at_K" if at_k else "",
        "k": int(at_k[2]) if at_k else 0,
    }


def words(results: Results) -> dict[str, Any]:
    """The manifest's `display`, with every key that today's program writes."""
    manifest = results.manifest
    analysis = manifest.get("analysis", {})
    stored = analysis.get("display", {})
    metrics = dict(stored.get("metrics", {}))
    for name in results.summary["metric"].unique():
        metric = metrics[name] = _metric(name, analysis) | metrics.get(name, {})
        if family := metric["family"]:
            metrics[family] = metric | {"family": "", "k": 0} | metrics.get(family, {})
    defaults: dict[str, Any] = {
        "settings": {},
        "values": {},
        "table": analysis.get("show") or _FIRST_METRICS,
        "units": int(max(results.summary["n"], default=0)),
        "unit": "prompt",
        "cells": [
            {"size": cell["settings"].get("samples", 0), "k": 0, "only_truncates": False}
            for cell in manifest["cells"]
        ],
    }
    return defaults | {key: value for key, value in stored.items() if value} | {"metrics": metrics}


def name(results: Results) -> str:
    """Format 1 has the experiment's name only on the first line of experiment.yaml."""
    if "name" in results.manifest:
        return str(results.manifest["name"])
    found = re.match(r'name: "(.*)"', results.text("experiment.yaml"))
    return found[1] if found else results.folder.name


def _plainly(mean: float, low: float, high: float, n: int) -> list[str]:
    # Those releases gave an interval even for two or three prompts, and it is far too narrow.
    return [f"{mean:.3g}", f"[{low:.3g}, {high:.3g}]" if n >= 4 and low < high else ""]


def entries(results: Results, metrics: dict[str, Any], sizes: list[int]) -> dict[str, Any]:
    """What entries.json would hold, by the rule for a clear difference of formats 1 and 2."""
    numbers = {label: number for number, label in enumerate(results.cells["cell"])}
    means: dict[str, Any] = defaultdict(lambda: [None] * len(numbers))
    for row in results.summary.to_dict("records"):
        shown = _plainly(row["mean"], row["ci_low"], row["ci_high"], row["n"])
        means[row["metric"]][numbers[row["cell"]]] = shown

    comparisons = results.comparisons if results.has("comparisons.csv") else None
    baselines: dict[int, set[int]] = defaultdict(set)
    clear: dict[str, list[list[int]]] = defaultdict(list)
    for row in [] if comparisons is None else comparisons.to_dict("records"):
        cell, baseline = numbers[row["cell"]], numbers[row["baseline"]]
        baselines[cell].add(baseline)
        depends_on_size = metrics.get(row["metric"], {}).get("depends_on_size")
        if row["p_adjusted"] < 0.05 and (not depends_on_size or sizes[cell] == sizes[baseline]):
            clear[row["metric"]].append([cell, baseline])
    marked = {
        metric: [cell for cell, own in baselines.items() if all([cell, b] in pairs for b in own)]
        for metric, pairs in clear.items()
    }

    worths = results.efficiency.to_dict("records") if results.has("efficiency.csv") else []
    columns = ("worth", "ci_low", "ci_high", "n")
    return {
        "means": means,
        "clear": clear,
        "marked": marked,
        "worths": [_plainly(*(row[column] for column in columns)) for row in worths],
    }
