"""What each estimator's samples are worth, as a table for each quantity."""

from .display import Display, Interval
from .spread import quantity_words
from .table import Entry, Table, entry_of

_MOST_ROWS = 1500
_CAPTION = (
    "An estimator's worth is the variance of the estimate from as many independent draws, over its "
    "own. At 2, it needs about half as many samples. Brackets hold 95% intervals."
)


def efficiency_tables(display: Display) -> dict[str, Table]:
    """By the words for their quantity."""
    results = display.results
    columns = ["quantity", "estimator", "worth", "ci_low", "ci_high", "n"]
    # A user's setting of one of these names has taken the column.
    is_whole = not set(columns).intersection(results.manifest["columns"])
    if not is_whole or not results.has("efficiency.csv"):
        return {}
    table = results.efficiency.assign(shown=display.entries["worths"])
    table = table[table["cell"] != table["baseline"]]  # Which is worth 1.
    if "bleu_mean" in display.metrics and display.metrics["bleu_mean"].misleading:
        table = table[table["quantity"] != "bleu"]
    cells = {cell.label: cell for cell in display.cells}
    order = {name: number for number, name in enumerate(display.metrics)}
    rows = sorted(
        zip(
            table["cell"], *(table[name].tolist() for name in columns), table["shown"], strict=True
        ),
        key=lambda row: (
            order.get(row[1], len(order)) if row[1].startswith(("acc", "pass")) else 1e9
        ),
    )
    headings = [*map(display.setting_words, display.settings), "estimator", "worth"]
    tables: dict[str, Table] = {}
    for label, quantity, estimator, *worth, shown in rows[:_MOST_ROWS]:
        if cell := cells.get(label):
            keys = [
                Entry(cell.words.get(name, "–"), cell.number(name)) for name in display.settings
            ]
            row = [
                *keys,
                Entry(estimator.replace("_", " ")),
                entry_of(Interval(*worth), shown, display.units),
            ]
            new = Table(headings, len(headings) - 1, [], _CAPTION)
            tables.setdefault(quantity_words(display, quantity), new).rows.append(row)
    return tables
