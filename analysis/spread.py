"""How much each estimator varies from repeat to repeat, as a chart."""

import pandas as pd

from .chart import Chart, Line, Point
from .display import Display, Interval, shortened

_MOST_QUANTITIES = 8
_MOST_PANELS = 8


def spreads(display: Display) -> dict[str, pd.DataFrame]:
    """By quantity: the `sd` of each `cell` and `estimator`, averaged over prompts."""
    results = display.results
    has_repeats = any(cell["repeats"] > 1 for cell in results.manifest["cells"])
    if not has_repeats or not (results.folder / "estimates.csv").is_file():
        return {}
    table = results.estimates
    table = table[~table["estimator"].str.endswith("_bound")]
    table = table[table["cell"].isin({cell.label for cell in display.cells})]
    means = table.groupby(["quantity", "cell", "estimator"], sort=False)["sd"].mean().reset_index()
    parts = list(means[means["sd"] > 1e-9].groupby("quantity", sort=False))
    return {str(quantity): part for quantity, part in parts[:_MOST_QUANTITIES]}


def quantity_words(display: Display, quantity: str) -> str:
    if quantity in display.metrics:
        return display.metrics[quantity].phrase
    event = quantity.removeprefix("event:")
    if event != quantity:
        return f"chance of the event “{shortened(event)}”"
    return "BLEU" if quantity == "bleu" else quantity


def spread_chart(display: Display, quantity: str, table: pd.DataFrame) -> Chart:
    cells = {cell.label: cell for cell in display.cells}
    drawn = [cells[label] for label in table["cell"]]
    others = [
        setting
        for setting in display.settings
        if setting not in ("strategy", "samples")
        and len({cell.words.get(setting) for cell in drawn}) > 1
    ]
    panels: dict[tuple[str, ...], dict[str, Line]] = {}
    for cell, estimator, sd in zip(drawn, table["estimator"], table["sd"], strict=True):
        name = f"{cell.words['strategy']}: {estimator.replace('_', ' ')}"
        lines = panels.setdefault((display.describe(cell, others),), {})
        point = Point(cell.size, Interval(sd, sd, sd, 1))
        lines.setdefault(name, Line(name, "")).points.append(point)
    for line in (line for lines in panels.values() for line in lines.values()):
        line.points.sort()
    return Chart(
        x_title="samples",
        y_title=f"standard deviation of the estimated {quantity_words(display, quantity)}",
        panels={
            title: list(lines.values()) for title, lines in list(panels.items())[:_MOST_PANELS]
        },
        colours=list(dict.fromkeys(name for lines in panels.values() for name in lines)),
        rows=[],
        log_x=True,
        log_y=True,
        labelled_by=[],
    )
