"""The keys that say how to read a file, and the formats that need a library."""

import datetime
import decimal
import gzip
import math
import re
import shutil
import sys
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from chat_model import NO_PYTHON
from support import ROOT, Run, call, json_lines, refused, write

DATA = ROOT / "tests/data/files"
RUSSIAN = {
    "p.txt": "one\r\ntwo\rМоре\n",
    "p.jsonl": '"one"\n"two"\n"Море"\n',
    "p.json": '["one",\n"two",\n"Море"]',
    "p.csv": "prompt\ntwo\nМоре\n",
}


def prompts(file, *arguments, **options):
    """Without their tokens."""
    run = Run(file, *arguments, **options)
    return [{k: v for k, v in prompt.items() if k != "tokens"} for prompt in run.prompts]


def texts(file, *arguments):
    return [prompt["prompt"] for prompt in prompts(file, *arguments)]


@pytest.mark.parametrize("name", RUSSIAN)
def test_another_code_page_is_refused_until_it_is_named(experiment, name):
    file = experiment(f"prompts: {write(name, RUSSIAN[name].encode('cp1251'))}")
    refused("plan", file, saying=[f"{name}:3: this line is not UTF-8", "encoding="])
    refused("plan", file, "encoding=russian", saying=["'russian'", "cp1252"])
    assert texts(file, "encoding=cp1251")[-1] == "Море"
    assert (
        Run("out/experiment.yaml", out="again", env=NO_PYTHON).bytes
        == Run(file, "encoding=cp1251").bytes
    )


@pytest.mark.parametrize("name", ["p.txt", "p.csv"])
def test_one_stray_byte_garbles_nothing(experiment, name):
    write(name, "prompt\ncafé\n".encode() + b"a\n" * 40_000 + b"it\x92s\n")
    file = experiment(f"prompts: {name}")
    refused("plan", file, saying=[f"{name}:40003:", "encoding="])
    assert "café" in texts(file, "limit=2")


@pytest.mark.parametrize("name", ["p.txt", "p.csv"])
def test_utf16_needs_its_mark_or_its_name(experiment, name):
    file = experiment(f"prompts: {write(name, RUSSIAN[name].encode('utf-16-le'))}")
    refused("plan", file, saying=[f"{name}:1:", "encoding="])
    assert texts(file, "encoding=utf-16le")[-1] == "Море"
    write(name, RUSSIAN[name].encode("utf-16"))
    assert texts(file, "encoding=cp1251")[-1] == "Море"


def test_an_experiment_must_be_utf8():
    file = write("e.yaml", "seed: 1\nprompts: [café]".encode("cp1252"))
    refused("plan", file, saying=["e.yaml:2:", "save the file as UTF-8"])


@pytest.mark.parametrize("command", [["perplexity"], ["tokenize", "--file"]])
def test_commands_that_read_a_text_take_its_encoding(tiny, command):
    def output(content, *keys):
        return call(*command, write("t.txt", content), f"model={tiny}", *keys).out

    expected = output("café\r\nthé")
    assert output("café\r\nthé".encode("utf-16")) == expected
    assert output("café\r\nthé".encode("cp1252"), "encoding=cp1252") == expected
    refused(*command, "t.txt", f"model={tiny}", saying=["t.txt:1:", "encoding="])
    refused(*command, "t.txt", f"model={tiny}", "columns=a", saying="no effect")


def test_score_takes_the_keys_of_a_file(tiny):
    def scores(name, content, *keys):
        return json_lines(call("score", write(name, content), f"model={tiny}", *keys).out)

    pair = {"prompt": "é", "continuation": "he"}
    expected = scores("a.jsonl", pair)
    keys = "encoding=latin1", "columns=prompt,continuation"
    assert scores("b.csv", "é;he".encode("latin1"), *keys) == expected
    assert scores("c.json", {"pairs": [pair]}, "records_field=pairs") == expected


@pytest.mark.parametrize(
    ("source", "key"),
    [
        ("[a]", "encoding=cp1252"),
        ("p.txt", "columns=prompt"),
        ("p.jsonl", "records_field=samples"),
        ("p.csv", "records_field=samples"),
        ("p.json", "columns=prompt"),
        ("p.xlsx", "encoding=cp1252"),
        ("p.parquet", "columns=prompt"),
    ],
)
def test_a_key_that_cannot_apply_is_refused(experiment, source, key):
    saying = f"{key.split('=')[0]} has no effect"
    refused("plan", experiment(f"prompts: {source}"), key, saying=saying)


def test_columns_names_a_table_with_no_header(experiment):
    file = experiment(f"prompts: {DATA / 'no-header.csv'}")
    refused("plan", file, saying="columns=")
    first, second = prompts(file, "columns=prompt,A,B,C,D,reference")
    assert (first["prompt"], first["B"]) == ("Which animal is a mammal?", "whale")
    assert (second["prompt_id"], second["reference"]) == ("2", "C")
    refused("plan", file, "columns=prompt,reference", saying=["no-header.csv:1", "has 6"])


@pytest.mark.parametrize("end", ["", ","])
def test_a_lone_column_loses_no_prompt(experiment, end):
    write("p.csv", f"The sea{end}\nA door{end}\n")
    file = experiment("prompts: p.csv")
    refused("plan", file, saying=["p.csv:1", "'The sea'", "columns=prompt", "prompt_field"])
    assert texts(file, "columns=prompt") == [f"The sea{end}", f"A door{end}"]
    assert texts(file, "prompt_field=The sea") == ["A door"]
    write("p.csv", "Question\nWho?\n")
    assert texts(file) == ["Who?"]
    refused("plan", file, "columns=question", saying="remove `columns`")


def test_an_unclear_delimiter_is_refused(experiment):
    file = experiment("prompts: p.csv\ncolumns: [prompt, reference]")
    write("p.csv", "Well, then;a\n")
    refused("plan", file, saying="sep=")
    for content in ("sep=;\nWell, then;a\n", "Well, then;a\nNo;b\n"):
        write("p.csv", content)
        assert texts(file)[0] == "Well, then"


def test_a_text_may_start_with_a_quotation(experiment):
    write("p.tsv", 'id\tprompt\n1\t"Hi," I said.\n2\t "a\tb" \n3\t a\n')
    assert texts(experiment("prompts: p.tsv")) == ['"Hi," I said.', "a\tb", " a"]


def test_records_field_leads_to_the_list(experiment):
    log = '{"eval": {"task": "x"},\n"samples": [\n{"id": 1.50, "prompt": "a"},\n{"id": 2}], "z": 1}'
    file = experiment(f"prompts: {write('p.json', log)}")
    refused("plan", file, saying="add records_field=samples")
    assert prompts(file, "records_field=samples", "limit=1") == [
        {"prompt_id": "1.50", "prompt": "a"}
    ]
    refused("plan", file, "records_field=samples", saying=["p.json:4", "no 'prompt'"])
    refused("plan", file, "records_field=sample", saying="eval, samples, z")
    refused("plan", file, "records_field=eval.task", saying="no list")
    write("p.json", '{"runs": [{"all": ["a"]}, {"all": ["b"]}]}')
    assert texts(file, "records_field=runs.1.all") == ["b"]
    write("p.json", '{"all": ["a"]}\n{"all": ["b"]}')
    refused("plan", file, "records_field=all", saying="p.json:2")


def test_parquet_gives_the_prompts_of_json_lines(experiment):
    write(
        "p.json",
        [
            {"id": "a", "prompt": "Café", "reference": ["x", "y"]},
            {"id": "b", "prompt": "two\nlines", "reference": "z"},
            {"id": "c", "prompt": "the"},
        ],
    )
    expected = prompts(experiment("prompts: p.json"))
    packed = write("p.parquet.gz", gzip.compress((DATA / "questions.parquet").read_bytes()))
    for source in (DATA / "questions.parquet", packed):
        assert prompts("e.yaml", f"prompts={source}") == expected
    assert prompts("out/experiment.yaml", out="again", env=NO_PYTHON) == expected


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_each_type_of_arrow_is_read(experiment, writer):
    columns = {
        "prompt": (pa.array(["a", None]).dictionary_encode(), "a"),
        "big": (pa.array([2**64 - 1] * 2, pa.uint64()), 2**64 - 1),
        "exact": ([decimal.Decimal("1.50")] * 2, "1.50"),
        "narrow": (pa.array([0.1] * 2, pa.float32()), 0.1),
        "nan": ([math.nan] * 2, None),
        "day": ([datetime.date(2024, 2, 1)] * 2, "2024-02-01"),
        "time": (pa.array([10**9 + 1] * 2, pa.timestamp("ns")), "1970-01-01T00:00:01"),
        "word": (["é".encode()] * 2, "é"),
        "image": ([{"bytes": b"\x89PNG", "path": "a"}] * 2, {"bytes": None, "path": "a"}),
        "lists": ([[[1], []]] * 2, [[1], []]),
        "map": (pa.array([[("a", 1)]] * 2, pa.map_(pa.string(), pa.int8())), {"a": 1}),
    }
    table = pa.table({name: values for name, (values, _) in columns.items()})
    with writer("p.arrow", table.schema) as file:
        file.write(table)
    [prompt] = prompts(experiment("prompts: p.arrow"), "limit=1")
    assert prompt == {"prompt_id": "1"} | {name: read for name, (_, read) in columns.items()}
    refused("plan", "e.yaml", saying=["p.arrow, row 2", "prompt is missing", "such as an image"])


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("p.xlsx")


def test_a_sheet_is_read_as_its_cells_are_shown(experiment):
    header = ["id", "prompt", "reference", "day", "flag", "note"]
    row = [7, "a_x000D_\nb", 0.1 + 0.2, datetime.datetime(2024, 2, 1), True]
    workbook(first=[["Study 3"], [], header, row])
    assert prompts(experiment("prompts: p.xlsx")) == [
        {"prompt_id": "7", "prompt": "a\nb", "reference": "0.3"}
        | {"day": "2024-02-01", "flag": "TRUE", "note": ""}
    ]


def test_one_of_several_sheets_must_be_named(experiment):
    workbook(train=[["prompt"], ["a"]], test=[["b"], ["c"]])
    file = experiment("prompts: p.xlsx")
    refused("plan", file, saying=["train, test", "records_field="])
    refused("plan", file, "records_field=test", saying=["p.xlsx, row 1", "columns=prompt"])
    assert texts(file, "records_field=test", "columns=prompt") == ["b", "c"]


def test_a_formula_is_its_saved_value(experiment):
    workbook(first=[["prompt", "reference"], ["a", "=1+1"]])
    refused("plan", experiment("prompts: p.xlsx"), saying=["p.xlsx, row 2", "B2", "calculated"])
    with (
        zipfile.ZipFile(shutil.move("p.xlsx", "old.zip")) as old,
        zipfile.ZipFile("p.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>2</v>", old.read(name)))
    assert prompts("e.yaml")[0]["reference"] == "2"


@pytest.mark.parametrize(("name", "package"), [("p.parquet", "pyarrow"), ("p.xlsx", "openpyxl")])
def test_a_damaged_file_and_a_missing_library_are_named(experiment, name, package):
    file = experiment(f"prompts: {write(name, 'PK')}")
    refused("plan", file, saying=[name, "read"])
    bare = write("python", f'#!/bin/sh\nexec {sys.executable} -S "$@"')  # No site-packages.
    bare.chmod(0o755)
    env = {"DECODELAB_PYTHON": str(bare.resolve())}
    refused("plan", file, env=env, saying=f"pip install {package}")


def test_a_checkout_installs_a_library_when_it_is_needed(experiment):
    script = write("build_part", '#!/bin/sh\necho "$1" >>parts\n')
    script.chmod(0o755)
    env = {"DECODELAB_BUILD_PART": str(script.resolve()), "DECODELAB_PYTHON": ""}
    for name in ("p.csv", "p.arrow", "p.xlsx"):
        call("plan", experiment(f"prompts: {write(name, '')}"), env=env, status=2)
    assert Path("parts").read_text().split() == ["arrow", "excel"]


@pytest.mark.parametrize("name", ["p.txt", "p.jsonl"])
def test_lines_need_no_python(experiment, name):
    write(name, RUSSIAN[name].encode("cp1251"))
    assert prompts(experiment(f"prompts: {name}\nencoding: cp1251"), env=NO_PYTHON)


@pytest.mark.parametrize("name", ["p.txt", "p.csv"])
@pytest.mark.parametrize(("encoding", "text"), [("shift_jis", "海 C:\\x ~"), ("latin-1", "é")])
def test_an_encoding_has_one_meaning_in_every_format(experiment, name, encoding, text):
    write(name, (("prompt\n" if name == "p.csv" else "") + text).encode(encoding))
    assert texts(experiment(f"prompts: {name}"), f"encoding={encoding}") == [text]


@pytest.mark.parametrize(
    ("table", "columns", "saying"),
    [
        ("question,answer\nq,a\n", "prompt,reference", "this is a header"),
        ("Oslo is in,Norway\nLima is in,Peru\n", "prompt", "give a name for each column"),
        ("Well, go;a\nNo, stay;b\n", "prompt,reference", "sep=, or sep=;"),
    ],
)
def test_columns_that_do_not_fit_the_table_are_refused(experiment, table, columns, saying):
    write("p.csv", table)
    refused("plan", experiment("prompts: p.csv"), f"columns={columns}", saying=saying)


def test_a_quotation_inside_quotes_does_not_split_its_field(experiment):
    write("p.csv", 'id,prompt,reference\n1,"He said "hi, there" ok"\n')
    refused("plan", experiment("prompts: p.csv"), saying=["p.csv:2", 'write " as ""'])


def test_a_merged_cell_is_the_value_of_each_of_its_rows(experiment):
    book = openpyxl.Workbook()
    for row in (["topic", "prompt"], ["sea", "a"], [None, "b"], [None, "c"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save("p.xlsx")
    file = experiment("prompts: p.xlsx\ntemplate: '{topic}:{prompt}'")
    assert texts(file) == ["sea:a", "sea:b", ":c"]


def test_no_hash_cuts_a_prompt_in_silence(experiment):
    for item in ("1984 #1 song was", "#1 hit is"):
        refused("plan", experiment(f"prompts:\n  - {item}"), saying="in quotes")
    assert "as a comment" in call("plan", experiment("prompts:\n  - x = 1  # set x to")).err
