"""Which settings tell the cells apart."""

import pandas as pd


def varying(cells: pd.DataFrame) -> list[str]:
    """The settings in which cells differ, without `beam_width` if it only repeats `samples`."""
    names = [str(name) for name in cells.columns if name != "cell" and cells[name].nunique() > 1]
    width = cells["beam_width"]
    if "beam_width" in names and (width.isna() | (width == cells["samples"])).all():
        names.remove("beam_width")
    return names
