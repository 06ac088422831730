"""What the tasks that read a file of records share. They are called by prompts/records.cc.

Their stdin is a line of JSON with the fields of RecordFile, and then the bytes of the file's path.
For each record they print its place, such as ":7" or ", row 7", a tab, and the record as JSON.
"""

import codecs
import gzip
import io
import json
import os
import signal
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, cast

from replies import Refusal, tell

SPACE = " \t\r\n"  # What the library trims from a name.
SAVE_AS_JSON_LINES = 'save the table with to_json(FILE, orient="records", lines=True)'
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}

# No text has a NUL. One stands in for each bad byte, which is refused when the reader gets there.
BAD_BYTE = "\0"
codecs.register_error("mark", lambda error: (BAD_BYTE, cast(UnicodeDecodeError, error).end))

Records = Iterator[tuple[str, str]]  # Each is a place and a line of JSON.


def folded(name: str) -> str:
    """A field's name as it is matched: without regard to case and outer spaces."""
    return name.strip(SPACE).lower()


class RecordFile:
    def __init__(self, request: dict[str, Any], stream: IO[bytes]) -> None:
        self.stream = stream
        self.name: str = request["name"]
        self.extension: str = request["extension"]
        self.expected_fields = {folded(name) for name in request["expected_fields"]}
        self.encoding: str = request["encoding"] or "UTF-8"
        self.columns: list[str] = request["columns"]
        self.records_field: str = request["records_field"]
        self.max_file_bytes: int = request["max_file_bytes"]
        self.max_record_bytes: int = request["max_record_bytes"]
        self.memory_bytes: int = request["memory_bytes"]
        self._characters_read = 0
        self._warned: set[str] = set()

    def start(self) -> bytes:
        """The file's first few bytes, which stay unread."""
        return cast(io.BufferedReader, self.stream).peek(8)

    def as_text(self) -> IO[str]:
        """Every line end becomes a line break. Pass what is read through `counted`."""
        for mark, encoding in BYTE_ORDER_MARKS.items():
            if self.start().startswith(mark):
                self.encoding = encoding
                break
        try:
            return io.TextIOWrapper(self.stream, self.encoding, errors="mark")
        except LookupError:
            raise Refusal(
                f"{self.name}: unknown encoding '{self.encoding}'; write a name such as cp1252, "
                "latin1, gbk or utf-16le"
            ) from None

    def counted(self, text: str) -> str:
        self._characters_read += len(text)
        if self._characters_read > self.max_file_bytes:
            raise Refusal(f"{self.name} unpacks to more than the limit of 1.0GiB")
        return text

    def refusal(self, place: str, problem: str) -> Refusal:
        return Refusal(f"{self.name}{place}: {problem}")

    def bad_byte(self, place: str) -> Refusal:
        return self.refusal(
            place,
            f"this line is not {self.encoding.removesuffix('-sig').upper()} text, or has a NUL; "
            "save the file as UTF-8, or name its encoding, such as encoding=cp1252 for Western "
            "Windows",
        )

    def too_large(self, place: str) -> Refusal:
        return self.refusal(place, "a record is larger than the limit of 1 MiB")

    def check_size(self, place: str, text: str) -> None:
        if len(text.encode(errors="replace")) > self.max_record_bytes:
            raise self.too_large(place)

    def warn_once(self, place: str, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            tell("warn", f"{self.name}{place}: {problem}")


def distinct_keys(names: Iterable[str]) -> list[str]:
    """A repeated name gets spaces after it, so it is refused only if that field is asked for."""
    most_spaces = 16  # More would grow as the square of the number of columns.
    seen: Counter[str] = Counter()
    keys = []
    for name in (name.strip(SPACE) for name in names):
        repeats = seen[name] if name else 0
        keys.append(name + " " * repeats if repeats <= most_spaces else f"{name} ({repeats})")
        seen[name] += 1
    return keys


def print_records(read: Callable[[RecordFile], Records]) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # The library stops reading at its `limit`.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")
    line, _, path = sys.stdin.buffer.read().partition(b"\n")
    request = json.loads(line)
    name = request["name"]
    try:
        with Path(os.fsdecode(path)).open("rb") as stream:
            is_packed = stream.peek(2).startswith(b"\x1f\x8b")
            unpacked = cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if is_packed else stream
            for place, record in read(RecordFile(request, unpacked)):
                sys.stdout.write(f"{place}\t{record}\n")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Refusal(
            f"cannot read {name}: {error}; the file is damaged or cut short, so fetch it again"
        ) from None
    except UnicodeError as error:
        raise Refusal(f"cannot read {name}: {error}; write encoding=utf-16le or the like") from None
    except OSError as error:
        raise Refusal(f"cannot read {name}: {error.strerror or error}") from None
