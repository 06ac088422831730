"""Decides which swept setting goes on the x axis, which in colours, and which in panels."""

from dataclasses import dataclass

import pandas as pd

MOST_PANELS = 8
MOST_COLOURS = 12
MOST_LABELLED_CELLS = 60


@dataclass(frozen=True)
class Layout:
    x: str | None  # None gives one row for each cell.
    colour: str | None
    panel: list[str]
    rest: list[str]  # Each of their combinations is one more line.


def varying(cells: pd.DataFrame) -> list[str]:
    """The settings in which cells differ, without `beam_width` if it only repeats `samples`."""
    names = [str(name) for name in cells.columns if name != "cell" and cells[name].nunique() > 1]
    width = cells["beam_width"]
    if "beam_width" in names and (width.isna() | (width == cells["samples"])).all():
        names.remove("beam_width")
    return names


def choose(cells: pd.DataFrame, prefer: str = "temperature") -> Layout:
    names = varying(cells)
    numeric = [name for name in names if cells[name].dtype.kind in "if" and name != "seed"]
    x = max(numeric, key=lambda name: (name == prefer, cells[name].nunique()), default=None)
    others = sorted(set(names) - {x}, key=lambda n: (n != "strategy", cells[n].nunique(), n))
    colour = None
    if others and cells[others[0]].nunique() <= MOST_COLOURS:
        colour = others.pop(0)
    panel: list[str] = []
    for name in others:
        most = 2 * MOST_PANELS if panel else MOST_PANELS
        if len(cells[[*panel, name]].drop_duplicates()) <= most:
            panel.append(name)
    # A union of unlike grids would give lines of single points, and panels that are nearly empty.
    lines = len(cells[[name for name in names if name != x]].drop_duplicates()) if others else 1
    if x is None or (len(cells) < 1.8 * lines and len(cells) <= MOST_LABELLED_CELLS):
        return Layout(None, "strategy" if "strategy" in names else None, [], [])
    return Layout(x, colour, panel, [name for name in others if name not in panel])
