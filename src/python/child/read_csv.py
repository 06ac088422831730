"""Reads a .csv or .tsv file."""

import csv
import itertools
import re
from collections.abc import Iterator

from record_file import BAD_BYTE, SPACE, RecordFile, Records, print_records
from spreadsheet import Row, check_columns, check_header, find_header, records, rows_below, top_rows

# For a table of one column, whose commas belong to the text. No decoded text has this character.
NO_DELIMITER = "\ud800"
UNCLOSED_QUOTE = 'a quote is never closed{}; inside quotes, write " as ""'

Lines = Iterator[tuple[int, str]]  # Each has its number.


def most_row_characters(file: RecordFile) -> int:
    """Room for the largest record with every character a doubled quote, and for its delimiters."""
    return 3 * file.max_record_bytes


def numbered_lines(file: RecordFile) -> Lines:
    text = file.as_text()
    for number in itertools.count(1):
        line = file.counted(text.readline(most_row_characters(file)))
        if not line:
            return
        if BAD_BYTE in line:
            raise file.bad_byte(f":{number}")
        if len(line) == most_row_characters(file):
            raise file.too_large(f":{number}")
        yield number, line


class Respeller:
    """Rewrites a line that was typed by hand in the strict form, which the csv module reads.

    People put spaces around a quoted field, and start a text with a quotation, as in: "Hi," I said.
    """

    def __init__(self, delimiter: str, is_spaced: bool) -> None:
        self.is_spaced = is_spaced
        self.has_delimiter = delimiter != NO_DELIMITER
        start = re.escape(delimiter)
        padding = "" if delimiter == NO_DELIMITER else " ?"
        quoted = rf'{padding}"[^"]*(?:""[^"]*)*(?:"|\Z)'
        # The groups are the delimiter, the part in quotes, and the rest of the field.
        self.field = re.compile(
            rf"(?:^|({start}){' ?' if is_spaced else ''})({quoted})?([^{start}\n]*)"
        )

    def respell(self, line: str, is_in_quotes: bool) -> str:
        def strict(match: re.Match[str]) -> str:
            delimiter, quoted, rest = match.groups("")
            if not quoted:
                return delimiter + rest
            if not rest.strip(SPACE):
                return delimiter + quoted.lstrip(" ")
            if is_in_quotes and match.start() == 0:
                return match[0]  # An open quote has met that of a later field, which is refused.
            if quoted.endswith(' "') and rest[0].isalnum() and self.has_delimiter:
                return match[0]  # That quote opens a quotation inside the field, which is refused.
            return delimiter + '"' + (quoted + rest).replace('"', '""') + '"'

        if is_in_quotes:
            return self.field.sub(strict, '"' + line)[1:]
        return self.field.sub(strict, line) if '"' in line or self.is_spaced else line


def split(file: RecordFile, lines: Lines, delimiter: str, is_spaced: bool = False) -> Iterator[Row]:
    respeller = Respeller(delimiter, is_spaced)
    place, characters = "", 0  # Of the row that is being read.

    def strict_lines() -> Iterator[str]:
        nonlocal place, characters
        for number, line in lines:
            is_in_quotes = characters > 0  # The reader asks for a second line only inside quotes.
            place = place if is_in_quotes else f":{number}"
            characters += len(line)
            if characters > most_row_characters(file):
                return
            yield respeller.respell(line, is_in_quotes)

    try:
        for cells in csv.reader(strict_lines(), delimiter=delimiter, strict=True):
            yield Row(place, cells)
            characters = 0
    except csv.Error:
        is_large = characters > most_row_characters(file)
        yield Row(place, [], UNCLOSED_QUOTE.format(" within the limit of 1 MiB" * is_large))


def delimiter_for_columns(file: RecordFile, tops: dict[str, list[Row]]) -> str:
    """The delimiter that gives the most of the first rows a cell for each name."""
    if len(file.columns) == 1:
        for delimiter, rows in tops.items():
            # In a sentence a space follows each comma, and between columns none does.
            is_split = all(row.filled[1:] and not row.cells[1].startswith(" ") for row in rows)
            if is_split and len(rows) > 1:
                raise file.refusal(
                    "",
                    f"columns names 1, but {delimiter!r} splits each row; give a name for each "
                    "column, or name a file of one prompt a line .txt",
                )
        return NO_DELIMITER
    fits = {
        delimiter: sum(len(row.cells) == len(file.columns) for row in rows)
        for delimiter, rows in tops.items()
    }
    most = max(fits.values())
    if most == 0:
        return max(tops, key=lambda delimiter: len(tops[delimiter][0].cells))
    best = [delimiter for delimiter in fits if fits[delimiter] == most]
    if file.extension == ".tsv" and "\t" in best:
        return "\t"
    if len(best) > 1:
        raise file.refusal(
            "",
            f"cannot tell whether {best[0]!r} or {best[1]!r} separates the columns; put the "
            f"line sep={best[0]} or sep={best[1]} at the top",
        )
    return best[0]


def read(file: RecordFile) -> Records:
    csv.field_size_limit(most_row_characters(file))
    lines = numbered_lines(file)
    first = list(itertools.islice(lines, 1))
    # Excel reads a first line such as "sep=;" as the name of the delimiter.
    if first and (named := re.fullmatch(r'(?i)sep=([^"])\n', first[0][1])):
        delimiters = [NO_DELIMITER, named[1]]
    else:
        delimiters = [NO_DELIMITER, ",", ";", "\t"]
        lines = itertools.chain(first, lines)

    def trial(delimiter: str) -> Iterator[Row]:
        """Splits the first lines, which stay unread."""
        nonlocal lines
        lines, copy = itertools.tee(lines)
        return split(file, copy, delimiter)

    if file.columns:
        tops = {delimiter: top_rows(trial(delimiter)) for delimiter in delimiters}
        tops = {delimiter: rows for delimiter, rows in tops.items() if rows}
        if tops:
            delimiter = delimiter_for_columns(file, tops)
            check_columns(file, tops[delimiter][0])
            yield from records(file, file.columns, split(file, lines, delimiter), delimiter)
        return

    headers = {d: header for d in delimiters if (header := find_header(file, trial(d)))}
    if headers:
        # A header that is recognised wins, and then the one with the most columns.
        delimiter = max(
            headers, key=lambda d: (headers[d].is_recognised, len(headers[d].row.cells))
        )
        header = headers[delimiter]
        check_header(file, header, delimiter)
        rows = rows_below(header, split(file, lines, delimiter, header.is_spaced))
        yield from records(file, header.row.cells, rows, delimiter)


def main() -> None:
    print_records(read)
