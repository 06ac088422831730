"""The figures of a report. They show numbers from the tables, and compute none."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import curves, layout, style
from .results import Results

MAIN_METRICS = ["duplicate_rate", "distinct_2", "mass_covered", "model_logprob_per_token"]
# The kind of metric on y, the kind of cost on x, and the words for x.
_CURVES = [
    ("hit", "rows", "model rows"),
    ("hit", "tokens", "tokens"),
    ("hit", None, "K"),
    ("pass", None, "K"),
    ("vote", None, "K"),
]
_MOST_VECTOR_POINTS = 150  # Beyond this the marks are pixels, which keeps the report small.


@dataclass(frozen=True)
class Drawing:
    section: str
    name: str
    title: str
    caption: str
    draw: Callable[[], Figure]


def _set_x(axes: Axes, values: "pd.Series[Any]") -> None:
    ticks = sorted(values.dropna().unique())
    if (
        len(ticks) > 2
        and ticks[0] > 0
        and ticks[-1] >= 8 * ticks[0]
        and values.name != "temperature"
    ):
        axes.set_xscale("log")
        axes.minorticks_off()
    if 0 < len(ticks) <= 7:
        axes.set_xticks(ticks, [style.label(float(tick)) for tick in ticks])


def _restyle(look: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return look | changes


def _colours(table: pd.DataFrame, name: str | None) -> "pd.Series[Any]":
    return table[name].map(style.label) if name else pd.Series("", index=table.index)


def _by_cell(table: pd.DataFrame, cells: pd.DataFrame, colour: str | None, title: str) -> Figure:
    labelled = len(table) <= layout.MOST_LABELLED_CELLS
    figure, (axes,) = style.panels(1, 0.9 + 0.2 * min(len(table), layout.MOST_LABELLED_CELLS))
    styles = style.looks(_colours(cells, colour))
    table = table.reset_index(drop=True)
    for name, part in table.groupby(_colours(table, colour)):
        look = _restyle(styles[str(name)], linestyle="", rasterized=not labelled)
        axes.hlines(
            part.index, part["ci_low"], part["ci_high"], look["color"], rasterized=not labelled
        )
        axes.plot(part["value"], part.index, **look)
    if labelled:
        axes.set_yticks(table.index, [style.label(cell) for cell in table["cell"]])
    else:
        axes.set_ylabel("cell, in the order of the table")
    axes.set_ylim(len(table) - 0.4, -0.6)
    figure.supxlabel(style.label(title), fontsize=9)
    return figure


def _spans_decades(table: pd.DataFrame, title: str) -> bool:
    """A normalizer may be of any size, and on a linear axis all but the largest would be 0."""
    values = table["value"]
    return title.startswith("normalizer") and bool(0 < 1000 * values.min() < values.max())


def against_settings(table: pd.DataFrame, cells: pd.DataFrame, title: str, zero: bool) -> Figure:
    """`table` has `cell`, `value`, `ci_low` and `ci_high`."""
    plan = layout.choose(cells)
    table = table[["cell", "value", "ci_low", "ci_high"]].merge(cells, on="cell")
    if plan.x is None:
        figure = _by_cell(table, cells, plan.colour, title)
        if zero:
            figure.axes[0].axvline(0, color="#555555", linewidth=0.8)
        if _spans_decades(table, title):
            figure.axes[0].set_xscale("log")
        return figure
    parts = style.groups(table, plan.panel)
    figure, panels = style.panels(len(parts))
    styles = style.looks(_colours(cells, plan.colour))
    dense = len(table) > _MOST_VECTOR_POINTS
    for axes, (heading, part) in zip(panels, parts, strict=True):
        for name, coloured in part.groupby(_colours(part, plan.colour)):
            look = styles[str(name)]
            if coloured[plan.x].isna().all():  # The strategy lacks the setting.
                axes.axhline(coloured["value"].iloc[0], **_restyle(look, marker=""))
                continue
            ends = coloured[plan.x], coloured["ci_low"], coloured["ci_high"]
            axes.vlines(*ends, look["color"], linewidth=0.9, rasterized=dense)
            # A row of NaN between lines lets one artist draw them all.
            gap = pd.DataFrame({"value": [float("nan")]})
            lines = [line.sort_values(plan.x) for _, line in style.groups(coloured, plan.rest)]
            joined = pd.concat([piece for line in lines for piece in (line, gap)])
            faint = {"alpha": 0.6, "markersize": 2, "linewidth": 0.6} if dense else {}
            axes.plot(joined[plan.x], joined["value"], rasterized=dense, **_restyle(look, **faint))
        if zero:
            axes.axhline(0, color="#555555", linewidth=0.8)
        if not table["value"].any():
            axes.set_ylim(-1, 1)
        if _spans_decades(table, title):
            axes.set_yscale("log")
        axes.set_title(heading)
        _set_x(axes, table[plan.x])
    figure.supxlabel(plan.x, fontsize=9)
    figure.supylabel(style.label(title), fontsize=9)
    shown = set(_colours(table, plan.colour))
    style.legend(figure, {k: v for k, v in styles.items() if k in shown}, plan.colour)
    return figure


def tradeoff(summary: pd.DataFrame, cells: pd.DataFrame, diversity: str, quality: str) -> Figure:
    def of(metric: str) -> pd.DataFrame:
        return summary.loc[summary["metric"] == metric, ["cell", "mean", "ci_low", "ci_high"]]

    table = of(diversity).merge(of(quality), on="cell").merge(cells, on="cell")
    names = layout.varying(cells)
    colour = "strategy" if "strategy" in names else layout.choose(cells).colour
    styles = style.looks(_colours(cells, colour))
    figure, (axes,) = style.panels(1, 4.4)
    dense = len(table) > _MOST_VECTOR_POINTS
    along = "temperature" if "temperature" in names else layout.choose(cells).x
    for name, part in table.groupby(_colours(table, colour)):
        look = styles[str(name)]
        bars: dict[str, Any] = {"color": look["color"], "alpha": 0.3, "rasterized": dense}
        axes.hlines(part["mean_y"], part["ci_low_x"], part["ci_high_x"], **bars)
        axes.vlines(part["mean_x"], part["ci_low_y"], part["ci_high_y"], **bars)
        if dense or along is None:
            axes.plot(
                part["mean_x"], part["mean_y"], rasterized=dense, **_restyle(look, linestyle="")
            )
            continue
        for _, line in style.groups(part, [n for n in names if n not in (colour, along)]):
            ordered = line.sort_values(along)
            axes.plot(ordered["mean_x"], ordered["mean_y"], **look)
    axes.set(xlabel=f"diversity: {diversity}", ylabel=f"quality: {quality}")
    style.legend(figure, styles, colour)
    return figure


def spread(table: pd.DataFrame, cells: pd.DataFrame, quantity: str) -> Figure:
    """`table` has the `sd` of each `cell` and `estimator`."""
    table = table.merge(cells, on="cell")
    table["series"] = table["strategy"] + ": " + table["estimator"]
    others = [
        n for n in layout.varying(table[list(cells.columns)]) if n not in ("strategy", "samples")
    ]
    parts = style.groups(table, others)[: layout.MOST_PANELS]
    figure, panels = style.panels(len(parts), 3.4)
    styles = style.looks(table["series"])
    for axes, (heading, part) in zip(panels, parts, strict=True):
        for name, line in part.sort_values("samples").groupby("series"):
            axes.plot(line["samples"], line["sd"], **styles[style.label(name)])
        axes.set(title=heading, yscale="log")
        style.label_log_axis(axes.yaxis, table["sd"])
        _set_x(axes, table["samples"])
    figure.supxlabel("samples", fontsize=9)
    figure.supylabel(f"spread of {style.label(quantity, 30)}", fontsize=9)
    style.legend(figure, styles, None)
    return figure


def _spreads(results: Results, cells: pd.DataFrame) -> Iterator[Drawing]:
    if all(cell["repeats"] == 1 for cell in results.manifest["cells"]):
        return
    table = results.estimates
    table = table[~table["estimator"].str.endswith("_bound")]
    means = table.groupby(["quantity", "cell", "estimator"], sort=False)["sd"].mean().reset_index()
    for quantity, part in list(means[means["sd"] > 1e-9].groupby("quantity", sort=False))[:8]:
        yield Drawing(
            "spread",
            f"spread-{quantity}",
            str(quantity),
            f"The standard deviation over repeats of each estimate of {quantity}, averaged over "
            "prompts. Lower is better.",
            partial(spread, part, cells, str(quantity)),
        )


def _curves(summary: pd.DataFrame, cells: pd.DataFrame) -> Iterator[Drawing]:
    for gain, cost, x_label in _CURVES:
        table = curves.points(summary, cells, gain, cost)
        if table.empty:
            continue
        yield Drawing(
            "curves",
            f"{gain}-against-{cost or 'k'}",
            f"{gain}_at_K against {x_label}",
            f"{gain}_at_K against {x_label}. Each mark is one K, from the largest set that has it. "
            "Bands are 95% intervals.",
            partial(curves.draw, table, x_label, f"{gain}_at_K"),
        )


def drawings(results: Results, every_metric: bool = False) -> Iterator[Drawing]:
    """Those of the report. With `every_metric`, each metric has a figure and one of differences."""
    cells, summary = style.with_distinct_labels(results.cells), results.summary
    options = results.manifest.get("analysis", {})
    of_task = options.get("task_metrics", {})
    meanings = options.get("metrics", {}) | of_task
    present = list(summary["metric"].unique())
    shown = [m for m in options.get("show", []) if m in present]
    of_sets = [
        m for m in dict.fromkeys(MAIN_METRICS + present) if m in present and m not in of_task
    ]
    # The metrics at each K are drawn together, as curves.
    others = [m for m in present if m in of_task and not curves.AT_K.match(m)]
    rest = present if every_metric else []
    yield from _curves(summary[summary["metric"].isin(of_task)], cells)
    for metric in dict.fromkeys(shown + of_sets + others + rest):
        table = summary[summary["metric"] == metric].rename(columns={"mean": "value"})
        caption = f"{meanings.get(metric, metric)} Bars are 95% intervals, where there are any."
        draw = partial(against_settings, table, cells, metric, False)
        yield Drawing("metrics", metric, metric, caption, draw)

    quality = next((m for m in ("model_logprob_per_token", "bleu_mean") if m in present), None)
    diversity = next((m for m in ("distinct_2", "distinct_1") if m in present), None)
    if quality and diversity:
        caption = (
            "Each mark is a cell; up and to the right is better. Faint bars are 95% intervals."
        )
        draw = partial(tradeoff, summary, cells, diversity, quality)
        yield Drawing("tradeoff", "quality-diversity", "quality against diversity", caption, draw)

    of_repetition = [m for m in ("self_bleu", "loop_rate") if m in present]
    for metric in dict.fromkeys(shown + of_sets[:4] + of_repetition + rest):
        table = results.comparisons[results.comparisons["metric"] == metric]
        if table.empty:
            continue
        caption = f"{metric} in each cell minus that in its baseline, paired, with 95% intervals."
        table = table.rename(columns={"difference": "value"})
        draw = partial(against_settings, table, cells, f"difference in {metric}", True)
        yield Drawing("differences", f"difference-{metric}", metric, caption, draw)
    yield from _spreads(results, cells)
