"""Reads a sheet of an .xlsx file, as the texts that its cells stand for."""

import datetime
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape

from record_file import RecordFile, Records, folded, print_records
from spreadsheet import Row, check_columns, check_header, find_header, records, rows_below, top_rows


def open_sheets(file: RecordFile, with_formulas: bool) -> dict[str, Any]:
    book = openpyxl.load_workbook(file.stream, read_only=True, data_only=not with_formulas)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs record too small a size, which would lose rows.
    return {sheet.title: sheet for sheet in book.worksheets}


def choose_sheet(file: RecordFile, sheets: dict[str, Any]) -> str | None:
    if file.records_field:
        for name in sheets:
            if folded(name) == folded(file.records_field):
                return name
        raise file.refusal(
            "",
            f"no sheet '{file.records_field}', which records_field names; the sheets are "
            f"{', '.join(sheets)}",
        )
    used = [
        name
        for name, sheet in sheets.items()
        if sheet.sheet_state == "visible" and any(map(any, sheet.values))
    ]
    if len(used) > 1:
        raise file.refusal(
            "",
            f"the workbook has the sheets {', '.join(used)}; choose one, as in "
            f"records_field='{used[0]}'",
        )
    return used[0] if used else None


def cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # As an id such as 007 is shown.
    if isinstance(value, float):
        return f"{value:.15g}"  # Excel shows 15 digits, so 0.1 + 0.2 is 0.3.
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return re.sub(r"\r\n?", "\n", unescape(str(value)))


def last_merged_rows(sheet: Any) -> dict[tuple[int, int], int]:
    """By the row and column of its first cell, the last row of each block of merged cells.

    openpyxl lists them only for a workbook that it holds whole in memory.
    """
    last_rows = {}
    with sheet._get_source() as xml:
        text = b""
        while piece := xml.read(1 << 20):
            text = text[-100:] + piece
            for block in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', text):
                column, row, _, last_row = range_boundaries(block.decode())
                last_rows[row, column] = last_row
    return last_rows


def sheet_rows(file: RecordFile, values: Any, formulas: Any) -> Iterator[Row]:
    """openpyxl gives either the value that a formula had when it was saved, or its text."""
    width = 0
    last_rows = last_merged_rows(values)
    merged: dict[int, tuple[str, int]] = {}  # By column: the text of a block, and its last row.
    for number, (cells, sources) in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
        place = f", row {number}"
        texts = []
        for cell, source in zip(cells, sources, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                raise file.refusal(
                    place,
                    f"the formula in {source.coordinate} has never been calculated; open the "
                    "workbook in a spreadsheet and save it, or save the table as .csv",
                )
            if cell.data_type == "e":
                file.warn_once(place, f"a cell has the error {cell.value}, and is read as empty")
            texts.append("" if cell.data_type == "e" else cell_text(cell))
        # A sheet does not store the empty cells at the end of a row.
        width = max(width, len(texts), len(file.columns))
        texts += [""] * (width - len(texts))
        for column, text in enumerate(texts, 1):
            if (number, column) in last_rows:
                merged[column] = text, last_rows[number, column]
            elif column in merged and number <= merged[column][1] and any(texts):
                texts[column - 1] = merged[column][0]
        yield Row(place, texts)


def read_sheet(file: RecordFile) -> Records:
    formulas = open_sheets(file, with_formulas=True)
    name = choose_sheet(file, formulas)
    if name is None:
        return
    values = open_sheets(file, with_formulas=False)
    rows, top = itertools.tee(sheet_rows(file, values[name], formulas[name]))
    if file.columns:
        for first in top_rows(top)[:1]:
            check_columns(file, first)
        names = file.columns
    else:
        header = find_header(file, top)
        if header is None:
            return
        check_header(file, header, ",")
        names, rows = header.row.cells, rows_below(header, rows)
    del top  # Otherwise it would keep every row in memory.
    yield from records(file, names, rows, ",")


def read(file: RecordFile) -> Records:
    warnings.simplefilter("ignore")  # openpyxl warns of styles and extensions that it skips.
    try:
        yield from read_sheet(file)
    except (zipfile.BadZipFile, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise file.refusal(
            "", f"not a workbook that can be read ({error}); save it again, with no password"
        ) from None


def main() -> None:
    print_records(read)
