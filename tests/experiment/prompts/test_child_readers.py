"""Seeded properties of the readers in Python. They run in this process, so that many cases are cheap."""

import importlib
import io
import json
import random

import pytest
from support import ROOT


@pytest.fixture
def child(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "src/python/child")
    return importlib.import_module


def read(child, name, text):
    extension = name.split(".")[1]
    request = dict.fromkeys(["max_file_bytes", "max_record_bytes", "memory_bytes"], 1 << 20) | {
        "name": name,
        "extension": f".{extension}",
        "expected_fields": ["prompt"],
        "encoding": "",
        "columns": [],
        "records_field": "",
    }
    file = child("record_file").RecordFile(request, io.BufferedReader(io.BytesIO(text)))
    return [(place, json.loads(line)) for place, line in child(f"read_{extension}").read(file)]


def test_a_piece_of_json_may_end_at_any_character(child, monkeypatch):
    records = [{"n": -1.5e-3, "prompt": 'é😀"' * 9}, 123456.5, "z" * 70, True] * 3
    text = "[" + ",\r\n".join(map(json.dumps, records)) + "]"
    for size in range(1, len(text)):
        monkeypatch.setattr(child("read_json"), "PIECE", size)
        expected = [(f":{i + 1}", record) for i, record in enumerate(records)]
        assert read(child, "p.json", text.encode()) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", b'sep=;\nTitle\nid;prompt;reference\n1;"a ""b""\nc";d\n2; "e" f;g\n'),
        ("p.json", b'[{"id": 1e3, "prompt": "a\\"]", "reference": ["b"]}, "c", {"n": [1, 2]}]'),
        ("p.json", b'{"prompt": {"a": "b", "c": null}, "n": {"a": [1]}}'),
    ],
)
def test_a_damaged_file_is_read_or_refused(child, name, text):
    chance = random.Random(5)
    refusals = []
    for _ in range(1000):
        at = chance.randrange(len(text))
        inserted = bytes(chance.choices(text + b"\0\xff\r\t,", k=chance.randrange(3)))
        try:
            read(child, name, text[:at] + inserted + text[at + chance.randrange(4) :])
        except child("replies").Refusal as refusal:
            refusals.append(str(refusal))
    assert 0 < len(refusals) < 1000
    assert all(message.startswith(name) for message in refusals)
