"""The numbers from which the page draws whichever view the reader picks."""

import json
from typing import Any

from . import views
from .display import Display, Metric, Value

_MOST_BYTES = 3_500_000


def _rounded(number: float) -> float:
    return float(f"{number:.5g}")


def _row(value: Value) -> list[Any]:
    """As readValue in page/chart.js takes it."""
    interval = value.interval
    has_ends = interval.is_worth_showing
    ends = [_rounded(interval.low), _rounded(interval.high)] if has_ends else [None, None]
    row = [value.cell, value.k, _rounded(interval.mean), *ends, interval.n]
    return row if value.baseline is None else [*row, value.baseline]


def _view(view: views.View) -> dict[str, Any]:
    choices = {name: getattr(view, name) for name in ("difference", "x", "colour", "panels")}
    return choices | {"metric": view.metric.name}


def _metric(display: Display, metric: Metric) -> dict[str, Any]:
    return {
        "name": metric.name,
        "phrase": metric.phrase,
        "meaning": metric.meaning[:300],
        "isFamily": metric.is_family,
        "dependsOnSize": metric.depends_on_size,
        "logScale": metric.log_scale,
        "costs": views.costs_of(display, metric),
        "usual": _view(views.choose(display, metric)),
        "values": [_row(value) for value in display.values(metric)],
        "levels": [_row(value) for value in display.levels(metric)],
        "differences": [_row(value) for value in display.values(metric, difference=True)],
    }


def chart_data(display: Display, opening: views.View) -> dict[str, Any]:
    """The metrics that come last are left out if there is no room, and `leftOut` counts them."""
    costs = [display.metrics[n] for n in ("rows_at_K", "tokens_at_K") if n in display.metrics]
    wanted = list(dict.fromkeys([opening.metric, *display.shown, *costs, *display.main_metrics]))
    metrics: list[dict[str, Any]] = []
    room = _MOST_BYTES
    for metric in wanted:
        data = _metric(display, metric)
        room -= len(json.dumps(data, separators=(",", ":")))
        if room < 0 and metrics:
            break
        metrics.append(data)
    for data in metrics:
        kept = {"K", *(each["name"].removesuffix("_at_K") for each in metrics)}
        data["costs"] = [cost for cost in data["costs"] if cost in kept]
    baselines = {row[-1] for data in metrics for row in data["differences"]}
    return {
        "settings": [{"name": s, "words": display.setting_words(s)} for s in display.settings],
        "cells": [
            {
                "strategy": cell.words["strategy"],
                "size": cell.size,
                "fixed": sorted(cell.fixed),
                "off": sorted(cell.off),
                "settings": {
                    name: [cell.words[name], display.value_words(cell, name), cell.number(name)]
                    for name in display.settings
                    if name in cell.words
                },
            }
            for cell in display.cells
        ],
        "baselines": {n: display.describe(display.all_cells[n]) for n in sorted(baselines)},
        "costs": views.COSTS,
        "mostPanels": views.MOST_PANELS,
        "metrics": metrics,
        "leftOut": len(wanted) - len(metrics),
        "opening": _view(opening),
    }
