"""Reads a Parquet file, or an Arrow file in its form for files or for streams."""

import datetime
import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from record_file import RecordFile, Records, distinct_keys, print_records

ROWS_AT_ONCE = 256
PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def batches(file: RecordFile) -> Iterator[Any]:
    if file.extension == ".parquet":
        from pyarrow import parquet

        # With these options it reads a piece at a time, and not a whole group of rows.
        table = parquet.ParquetFile(file.stream, buffer_size=1 << 20, pre_buffer=False)
        yield from table.iter_batches(ROWS_AT_ONCE, use_threads=False)
    elif file.start().startswith(b"ARROW1"):
        reader = pa.ipc.open_file(file.stream)
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from pa.ipc.open_stream(file.stream)


def values_of(column: Any) -> list[Any]:
    if pa.types.is_float32(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # So that 0.1 stays 0.1.
    elif pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        # For nanoseconds pyarrow would import pandas, which takes longer than all the rest.
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    values: list[Any] = column.to_pylist(maps_as_pydicts="lossy")
    return values


def rows(file: RecordFile) -> Iterator[dict[str, Any]]:
    for batch in batches(file):
        keys = distinct_keys(batch.schema.names)
        for start in range(0, batch.num_rows, ROWS_AT_ONCE):
            columns = {
                key: values_of(column)
                for key, column in zip(keys, batch.slice(start, ROWS_AT_ONCE).columns, strict=True)
                if not PANDAS_INDEX.fullmatch(key)
            }
            for values in zip(*columns.values(), strict=True):
                yield dict(zip(columns, values, strict=True))


def read(file: RecordFile) -> Records:
    place = ""

    def as_text(value: object) -> str | None:
        """For a value that JSON has no type for."""
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if not isinstance(value, bytes):
            return str(value)
        try:
            return value.decode()
        except UnicodeDecodeError:
            file.warn_once(place, "bytes that are not text, such as an image, are read as null")
            return None

    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_text)
    try:
        for number, row in enumerate(rows(file), 1):
            place = f", row {number}"
            record = encoder.encode(row)
            file.check_size(place, record)
            yield place, record
    except (pa.ArrowException, ImportError, OverflowError, TypeError, ValueError) as error:
        raise file.refusal("", f"pyarrow cannot read it as {file.extension}: {error}") from None


def main() -> None:
    print_records(read)
