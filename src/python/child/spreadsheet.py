"""Turns the rows of a .csv or .xlsx file into records: finds the header, and checks each row."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from record_file import SPACE, RecordFile, Records, distinct_keys, folded

MOST_TITLE_ROWS = 20
# The first row of a lone column is its name only if it is one of these, or an expected field.
USUAL_NAME = re.compile(
    r"(prompt|text|question|input|instruction|problem|sentence|opening)s?|query"
)
# Every table of a results folder starts with these columns.
RESULTS_COLUMNS = ["cell", "strategy", "samples", "beam_width", "temperature"]
# Such a table has an apostrophe before any text that a spreadsheet would run as a formula.
GUARDED_FORMULA = re.compile(r"'+(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)[=+\-@\t\r]")


class Row(NamedTuple):
    place: str  # Such as ":7" or ", row 7".
    cells: list[str]
    problem: str = ""  # Why it could not be split into cells. No row follows such a one.

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip(SPACE)]

    @property
    def line(self) -> str:
        return self.place.replace(":", "line ").lstrip(", ")


class Header(NamedTuple):
    row: Row
    titles: list[Row]  # The rows above it.
    below: Row | None  # The row after it.
    is_recognised: bool  # Whether it has an expected field.

    @property
    def is_spaced(self) -> bool:
        """Whether it was typed with a space after each delimiter, as in "id, prompt"."""
        names = self.row.cells[1:]
        return bool(names) and all(n.startswith(" ") and not n.endswith(" ") for n in names)


def without_blanks(rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if row.filled or row.problem)


def top_rows(rows: Iterator[Row]) -> list[Row]:
    return list(itertools.islice(without_blanks(rows), MOST_TITLE_ROWS))


def find_header(file: RecordFile, rows: Iterator[Row]) -> Header | None:
    """The first row with an expected field and only narrow titles above it, or else the first."""
    rows = without_blanks(rows)
    above: list[Row] = []
    for row in itertools.islice(rows, MOST_TITLE_ROWS):
        widest = max((len(title.filled) for title in above), default=0)
        titles_fit = widest < len(row.filled) or widest == 1
        if titles_fit and file.expected_fields.intersection(map(folded, row.cells)):
            return Header(row, above, next(rows, None), is_recognised=True)
        above.append(row)
    if not above:
        return None
    return Header(above[0], [], above[1] if len(above) > 1 else None, is_recognised=False)


def could_be_sentence(header: Header) -> bool:
    """Whether it reads like a prompt with an expected name, as "If you need me, text" does."""
    if not header.is_spaced or all(len(name.split()) < 2 for name in header.row.cells):
        return False
    # A number at the start of the next row shows that it is a header after all.
    first = header.below.cells[0] if header.below and header.below.cells else ""
    return len(first.split()) > 1 or not re.search(r"\d", first)


def is_lone_text(header: Header) -> bool:
    """Whether it may be the first of a column of texts that has no name."""
    names = header.row.filled
    if header.is_recognised or len(names) != 1 or USUAL_NAME.fullmatch(folded(names[0])):
        return False
    # pandas saves its index as a first column with no name.
    has_index = not header.row.cells[0] and header.below and any(header.below.cells[:1])
    return not has_index


def check_header(file: RecordFile, header: Header, delimiter: str) -> None:
    """Refuses or warns wherever the choice of the header could have cost a record."""
    for row in [*header.titles, header.row]:
        if row.problem:
            raise file.refusal(row.place, row.problem)
    place, shown = header.row.place, delimiter.join(header.row.cells)[:60]
    if is_lone_text(header):
        raise file.refusal(
            place,
            f"cannot tell whether '{header.row.filled[0][:60]}' is the column's name or its first "
            "text. If the table has no header, add columns=prompt; if it has one, put that on the "
            "first line, and name the column with prompt_field",
        )
    is_sentence = header.is_recognised and could_be_sentence(header)
    if is_sentence and header.titles:
        raise file.refusal(
            place,
            f"cannot tell whether '{shown}' is the header, or one of the texts; put the header on "
            "the first line, add columns=prompt, or name a file of one prompt a line .txt",
        )
    if header.titles:
        skipped = ", ".join(f"{row.line} ('{row.filled[0][:40]}')" for row in header.titles)
        file.warn_once(
            place,
            f"'{shown}' is taken as the header, and the title rows above it are skipped: {skipped}",
        )
    elif is_sentence:
        file.warn_once(
            place, f"'{shown}' is taken as the header; if it is a text, add columns=prompt"
        )


def check_columns(file: RecordFile, first: Row) -> None:
    """Checks the names in `columns` against the table's first row."""
    if first.problem:
        raise file.refusal(first.place, first.problem)
    if any("," in name for name in file.columns):
        raise file.refusal("", f"a list goes in brackets; write columns: [{file.columns[0]}]")
    cells = [folded(cell) for cell in first.filled]
    is_named_alike = cells == [folded(name) for name in file.columns if name]
    if is_named_alike or any(map(USUAL_NAME.fullmatch, cells)):
        raise file.refusal(
            first.place, "this is a header, so remove `columns`; prompt_field chooses a column"
        )
    if not len(first.filled) <= len(file.columns) <= len(first.cells):
        raise file.refusal(
            first.place,
            f"columns names {len(file.columns)}, but this row has {len(first.cells)}; give a name "
            "for each column",
        )


def rows_below(header: Header, rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        if row.place == header.row.place:
            break
    return rows


def records(file: RecordFile, names: list[str], rows: Iterator[Row], delimiter: str) -> Records:
    """A column with no name is left out, and the cells that a short row lacks are null."""
    keys = distinct_keys(names)
    is_results_table = keys[: len(RESULTS_COLUMNS)] == RESULTS_COLUMNS
    for row in rows:
        if row.problem:
            raise file.refusal(row.place, row.problem)
        if [cell.strip(SPACE + "\ufeff") for cell in row.cells] == keys and len(row.filled) > 1:
            raise file.refusal(
                row.place, "the header comes again, as when two files are joined; remove this line"
            )
        if any(cell.strip(SPACE) for cell in row.cells[len(keys) :]):
            raise file.refusal(
                row.place,
                f"more fields than the header's {len(keys)}; name each column, and put quotes "
                f"around text that holds '{delimiter}'",
            )
        cells = row.cells
        if is_results_table:
            cells = [cell[1:] if GUARDED_FORMULA.match(cell) else cell for cell in cells]
        record = {key: cell for key, cell in itertools.zip_longest(keys, cells) if key}
        text = "".join(filter(None, record.values()))
        file.check_size(row.place, text)
        if text.strip(SPACE):
            yield row.place, json.dumps(record)
