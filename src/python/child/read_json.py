"""Reads a .json file: a list of records, records one after another, or pandas' columns."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from record_file import BAD_BYTE, SAVE_AS_JSON_LINES, RecordFile, Records, folded, print_records

PIECE = 1 << 16
LONGEST_TOKEN = 64  # A number, a word or an escape this near the end of a piece may be cut short.
BYTES_FOR_EACH_VALUE = 256
WHITE_SPACE = re.compile(r"[ \t\n]*")


class Value(NamedTuple):
    place: str
    parsed: Any
    text: str  # As the file has it, which keeps the spelling of a number such as 1.50.


class Scanner:
    """Reads one value at a time, since json.load would need the whole file in memory."""

    def __init__(self, file: RecordFile) -> None:
        self.file = file
        self.stream = file.as_text()
        self.decoder = json.JSONDecoder()
        self.text, self.at, self.line = "", 0, 1

    def read_more(self) -> bool:
        more = self.file.counted(self.stream.read(max(PIECE, len(self.text) - self.at)))
        self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)

    def move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.at, position)
        self.at = position

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            if space := WHITE_SPACE.match(self.text, self.at):
                self.move_to(space.end())
            if self.at < len(self.text) or not self.read_more():
                return self.text[self.at : self.at + 1]

    def take(self, character: str) -> bool:
        is_next = self.peek() == character
        self.at += is_next
        return is_next

    def broken(self, problem: str) -> Exception:
        if self.text.startswith(BAD_BYTE, self.at):
            return self.file.bad_byte(f":{self.line}")
        return self.file.refusal(f":{self.line}", f"broken JSON: {problem}")

    def check_size(self, is_record: bool) -> None:
        """Refuses a value that has taken all of the text in memory, and may not grow further."""
        size = len(self.text) - self.at
        if size <= self.file.max_record_bytes + LONGEST_TOKEN:
            return
        if is_record:
            raise self.file.too_large(f":{self.line}")
        if 2 * size + BYTES_FOR_EACH_VALUE * self.text.count(",") > self.file.memory_bytes:
            raise self.file.refusal(
                f":{self.line}",
                f"this is one JSON object, which does not fit in --memory; {SAVE_AS_JSON_LINES}",
            )

    def value(self, is_record: bool = True) -> Value:
        self.peek()
        has_more = True
        while True:
            try:
                parsed, end = self.decoder.raw_decode(self.text, self.at)
                if not has_more or end < len(self.text) - LONGEST_TOKEN:
                    break
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or (
                    error.pos >= len(self.text) - LONGEST_TOKEN
                )
                if not has_more or not may_be_cut:
                    self.move_to(error.pos)
                    raise self.broken(error.msg.removesuffix(" at")) from None
            except (RecursionError, ValueError):
                raise self.broken("it is nested too deep, or has too long a number") from None
            self.check_size(is_record)
            has_more = self.read_more()
        value = Value(f":{self.line}", parsed, self.text[self.at : end])
        self.move_to(end)
        return value

    def members(self) -> Iterator[str]:
        """The keys of an object, or the indices of a list. The caller reads the value of each."""
        closing = "]" if self.peek() == "[" else "}"
        self.at += 1
        index = 0
        while not self.take(closing):  # This allows the comma that people leave after the last.
            key = str(index) if closing == "]" else self.value().parsed
            if closing == "}" and not (isinstance(key, str) and self.take(":")):
                raise self.broken("expected a key and a colon")
            yield key
            index += 1
            if not self.take(",") and self.peek() != closing:
                raise self.broken(f"expected a comma or {closing}")


def as_record(file: RecordFile, value: Value) -> tuple[str, str]:
    file.check_size(value.place, value.text)
    return value.place, value.text.replace("\n", " ")


def records_at(scanner: Scanner, path: str) -> Records:
    """The items of the list to which `path` leads from the scanner's next value."""
    file = scanner.file
    if scanner.peek() not in (("[", "{") if path else ("[",)):
        raise file.refusal(
            f":{scanner.line}", f"records_field names '{file.records_field}', which is no list"
        )
    keys: list[str] = []
    is_found = False
    for key in scanner.members():
        if not path:
            yield as_record(file, scanner.value())
        elif f"{path}.".startswith(f"{folded(key)}."):
            is_found = True
            yield from records_at(scanner, path[len(folded(key)) + 1 :])
        else:
            keys.append(key)
            scanner.value(is_record=False)
    if path and not is_found:
        shown = ", ".join(keys)[:400]
        raise file.refusal("", f"no '{path}', which records_field names; the keys are {shown}")


def find(value: Any, path: str) -> Any:
    """The field at a path such as turns.0, or None."""
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return None
    fields = {folded(key): field for key, field in value.items()}
    outer, _, inner = path.partition(".")
    return fields[path] if path in fields else find(fields.get(outer), inner)


def is_list_of_records(value: Any) -> bool:
    is_conversation = find(value, "0.role") is not None or find(value, "0.from") is not None
    return isinstance(value, list) and isinstance(find(value, "0"), dict) and not is_conversation


def holds_columns(file: RecordFile, whole: dict[str, Any]) -> bool:
    """Whether it is pandas' {column: {row: value}}. It is a record if a path leads into it."""
    names = set(map(folded, whole))
    return all(isinstance(column, dict) for column in whole.values()) and all(
        find(whole, path) is None for path in file.expected_fields - names
    )


def refuse_other_shapes(file: RecordFile, whole: Value) -> None:
    """Refuses the file's only object if it holds the records, and is not one itself."""
    fields = {name: find(whole.parsed, name) for name in file.expected_fields - {"prompt_tokens"}}
    fields = {name: field for name, field in fields.items() if field is not None}
    lists = [key for key, field in whole.parsed.items() if is_list_of_records(field)]
    if lists and fields.keys() <= {"id"}:
        raise file.refusal(
            whole.place,
            f"this is one object; if its records are in '{lists[0]}', add records_field={lists[0]}",
        )
    is_split = all(isinstance(whole.parsed.get(key), list) for key in ("columns", "data"))
    is_by_column = bool(fields) and all(
        isinstance(field, list) and find(field, "0.role") is None for field in fields.values()
    )
    if is_split or is_by_column:
        raise file.refusal(
            whole.place, f"this is a table and not a list of records; {SAVE_AS_JSON_LINES}"
        )


def records_of_columns(file: RecordFile, table: dict[str, dict[str, Any]]) -> Records:
    """The labels of the rows are pandas' index. They are the ids, unless they just count from 0."""
    rows: dict[str, dict[str, Any]] = {label: {} for column in table.values() for label in column}
    for name in sorted(table):
        for label, value in table[name].items():
            rows[label][name] = value
    if file.expected_fields.isdisjoint(map(folded, table)):
        for label in rows:
            if folded(label) in file.expected_fields:
                raise file.refusal(
                    "",
                    f"'{label}' is inside each of its fields, as with orient=\"index\"; "
                    f"{SAVE_AS_JSON_LINES}",
                )

    labels_count = all(label == str(number) for number, label in enumerate(rows))
    for label, record in rows.items():
        if not labels_count and {"id", "prompt_id"}.isdisjoint(map(folded, record)):
            record["id"] = label
            if re.fullmatch(r"-?[\d.]+", label):
                file.warn_once(
                    "", "the table's index gives the ids; reset_index(drop=True) avoids that"
                )
        text = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
        yield as_record(file, Value(f", row {' '.join(label.split())}", record, text))


def read(file: RecordFile) -> Records:
    scanner = Scanner(file)
    if file.records_field or scanner.peek() == "[":
        yield from records_at(scanner, folded(file.records_field))
        if scanner.peek():
            raise scanner.broken("expected the end of the file")
        return
    if not scanner.peek():
        return
    first = scanner.value(is_record=False)  # It may be a whole table.
    if isinstance(first.parsed, dict) and not scanner.peek():
        if holds_columns(file, first.parsed):
            yield from records_of_columns(file, first.parsed)
            return
        refuse_other_shapes(file, first)
    yield as_record(file, first)
    while scanner.peek():
        yield as_record(file, scanner.value())


def main() -> None:
    print_records(read)
