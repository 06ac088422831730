"""What more samples gain, against their number or their cost: one line for each strategy."""

import re

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import layout, style

AT_K = re.compile(r"^(pass|vote|hit|rows|tokens)_at_(\d+)$")
_PANEL_SETTINGS = ["model", "prompts", "temperature"]


def _of_kind(summary: pd.DataFrame, kind: str) -> pd.DataFrame:
    parts = summary["metric"].str.extract(AT_K)
    table = summary.loc[parts[0] == kind, ["cell", "mean", "ci_low", "ci_high"]]
    return table.assign(k=parts.loc[parts[0] == kind, 1].astype(int))


def _line_names(cells: pd.DataFrame) -> "pd.Series[str]":
    """Cells that differ only in their size, or in the settings of the panels, share a line."""
    if cells["strategy"].isna().all():  # Another engine's texts.
        return cells["cell"]
    left_out = {"strategy", "samples", "beam_width", *_PANEL_SETTINGS}
    names = cells["strategy"]
    for name in cells.columns.drop("cell"):
        if name in left_out or cells[name].nunique() < 2:
            continue
        names = names + cells[name].map(f" {name}={{}}".format).where(cells[name].notna(), "")
    width = cells["beam_width"].dropna()
    width = width[width != cells["samples"][width.index]]
    suffixes = width.map(" beam_width={:g}".format).astype(str)  # With none, they would be floats.
    return names + suffixes.reindex(names.index, fill_value="")


def points(summary: pd.DataFrame, cells: pd.DataFrame, gain: str, cost: str | None) -> pd.DataFrame:
    """The table that `draw` takes. Without a cost, x is K.

    It is empty if there is nothing to draw, or too many lines or panels to read.
    """
    table = _of_kind(summary, gain)
    if cost is None:
        table["x"] = table["k"]
    else:
        costs = _of_kind(summary, cost).rename(columns={"mean": "x"})
        table = table.merge(costs.loc[costs["x"] > 0, ["cell", "k", "x"]], on=["cell", "k"])

    cells = cells[cells["cell"].isin(table["cell"])]
    # Greedy decoding gives the same text at every temperature.
    cells = cells.assign(temperature=cells["temperature"].mask(cells["strategy"] == "greedy"))
    panel = [name for name in _PANEL_SETTINGS if name in layout.varying(cells)]
    table = table.merge(cells[["cell", "samples", *panel]].assign(line=_line_names(cells)))
    table = table.sort_values("samples", kind="stable")
    table = table.drop_duplicates(["line", "k", *panel], keep="last").sort_index()
    too_many = (
        table["line"].nunique() > layout.MOST_COLOURS
        or len(style.groups(table, panel)) > 2 * layout.MOST_PANELS
    )
    return table.iloc[:0] if too_many or table["k"].nunique() < 2 else table


def _draw_lines(axes: Axes, table: pd.DataFrame, styles: dict[str, style.Look]) -> None:
    for name, points_of_line in table.groupby("line"):
        line, look = points_of_line.sort_values("k"), styles[style.label(name)]
        axes.plot(line["x"], line["mean"], **look)
        if len(line) == 1:  # Such as greedy decoding.
            axes.axhline(line["mean"].iloc[0], color=look["color"], linestyle=":", linewidth=0.9)
        band = line["x"], line["ci_low"], line["ci_high"]
        axes.fill_between(*band, color=look["color"], alpha=0.15, linewidth=0)


def draw(table: pd.DataFrame, x_label: str, y_label: str) -> Figure:
    panel = [name for name in _PANEL_SETTINGS if name in table]
    # A strategy that has no temperature is drawn in the panel of each temperature.
    lacking = table[panel].isna().any(axis=1)
    parts = style.groups(table[~lacking], panel)
    figure, panels = style.panels(len(parts), 3.4)
    styles = style.looks(table["line"])
    shared = [name for name in panel if name != "temperature"]
    for axes, (heading, part) in zip(panels, parts, strict=True):
        beside = table[lacking & (table[shared] == part[shared].iloc[0]).all(axis=1)]
        _draw_lines(axes, pd.concat([part, beside]), styles)
        axes.set_title(heading)
        axes.set_xscale("log", base=2)
        style.label_log_axis(axes.xaxis, table["x"])
    figure.supxlabel(x_label, fontsize=9)
    figure.supylabel(y_label, fontsize=9)
    style.legend(figure, styles, None)
    return figure
