"""Prompt files as people and their programs save them."""

import gzip
import json
import math

import pandas as pd
import pytest
from support import GPT2, Run, call, refused, table, write

PLAIN = ["Café, the end", "=1+1", 'say "hi"; go']
CSV = 'prompt\n"Café, the end"\n=1+1\n"say ""hi""; go"\n'
FRAME = pd.DataFrame({"prompt": PLAIN})
LINES = FRAME.to_json(orient="records", lines=True)
WITH_NAN = [{"a": math.nan, "prompt": text, "b": [-math.inf, math.inf]} for text in PLAIN]
FILES = {
    "bom-crlf.txt": "\ufeff" + "\r\n".join(PLAIN),
    "cr-blank.txt": "\r\r \r".join(PLAIN) + "\r\r",
    "notepad.txt": "\r\n".join(PLAIN).encode("utf-16"),
    "big-endian.txt": ("\ufeff" + "\n".join(PLAIN)).encode("utf-16-be"),
    "excel.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "excel-europe.csv": CSV.replace('"Café, the end"', "Café, the end"),
    "semicolons.csv": 'sep=;\nMy prompts;\n;\nnote; Prompt \na;Café, the end\n;\nb;=1+1\n"c\nd";"say ""hi""; go"',
    "typed.csv": 'n, prompt\n1, "Café, the end"\n2, =1+1\n3, say "hi"; go',
    "utf-32.txt": "\n".join(PLAIN).encode("utf-32"),
    "titled.csv": "Study 3\n\n" + CSV,
    "tabs.csv": FRAME.assign(text="no").to_csv(sep="\t", index=False),
    "unicode-text.tsv": FRAME.assign(n=1).to_csv(sep="\t", index=False).encode("utf-16"),
    "pandas.csv": FRAME.to_csv(),
    "only-column.csv": FRAME.rename(columns={"prompt": "opening"}).to_csv(),
    "pandas.jsonl": LINES,
    "pandas.json": FRAME.to_json(orient="records", indent=1),
    "pandas-columns.json": FRAME.to_json(),
    "strings.json": PLAIN,
    "last-comma.json": json.dumps(PLAIN, indent=1).replace("\n]", ",\n]"),
    "lines.json": LINES,
    "lines.ndjson": LINES,
    "lines.jsonl.gz": gzip.compress(LINES.encode()),
    "table.CSV.GZ": gzip.compress(CSV.encode("utf-16")),
    "nan.jsonl": "".join(json.dumps(record) + "\n" for record in WITH_NAN),
    "nan.json": WITH_NAN,
}


@pytest.mark.parametrize("name", FILES)
def test_a_saved_file_gives_the_samples_of_a_clean_one(experiment, name):
    clean = Run(experiment(), f"prompts={write('clean.txt', chr(10).join(PLAIN))}", out="clean")
    run = Run(experiment(), f"prompts={write(name, FILES[name])}")
    assert [p["prompt"] for p in run.prompts] == PLAIN
    assert run.bytes == clean.bytes


def test_fields_limits_and_quoted_newlines(experiment):
    write("p.csv", 'id,a,b,reference\nx,no,"one\r\ntwo",r\ny,no,three,\n')
    [prompt] = Run(experiment("prompts: p.csv\nprompt_field: b\nlimit: 1")).prompts
    del prompt["tokens"]
    assert prompt == {"prompt_id": "x", "prompt": "one\ntwo", "a": "no", "reference": "r"}


@pytest.mark.parametrize(
    ("name", "content", "saying"),
    [
        ("p.csv", "a,b\n1,2", ["p.csv:2", "prompt_field"]),
        ("p.csv", "prompt,Prompt\n1,2", "two columns"),
        ("p.csv", "id,prompt\n1,a\n1,b", ["p.csv:3", "p.csv:2"]),
        ("p.csv", "id,prompt\n1,a, b", ["p.csv:2", "more fields"]),
        ("p.csv", 'id,prompt\n1,"a\n2,b', ["p.csv:2", "never closed"]),
        ("p.jsonl", '{"prompt": "a"}\n\n{"prompt": "b', "p.jsonl:3"),
        ("p.json", '["a",\n{"prompt": b}]', "p.json:2"),
        ("p.jsonl", '[\n"a"]', ["p.jsonl:1", "one list .json"]),
        ("p.txt", "\n\n", "no prompts"),
        ("p.txt", "a\n" + "b" * (2**20 + 1), ["p.txt:2", "1 MiB"]),
        ("p.ods", "PK", ".csv"),
    ],
    ids=range(11),
)
def test_bad_files_are_refused_with_the_line(experiment, name, content, saying):
    refused("run", experiment(), f"prompts={write(name, content)}", saying=saying)


def test_a_file_above_a_gibibyte_is_refused(experiment):
    with write("p.txt", "a").open("ab") as file:
        file.truncate(2**30 + 1)
    refused("run", experiment("prompts: p.txt"), saying="limit of 1.0GiB")


def test_text_that_looks_like_a_number_stays_text(experiment):
    texts = ["007", "true", "1e3"]
    write("p.csv", "id,prompt\n" + "".join(f"{t},{t}\n" for t in texts))
    write("p.jsonl", "".join(f'{{"id": {t}, "prompt": {t}}}\n' for t in ['"007"', *texts[1:]]))
    inline = "[" + ", ".join(f"{{id: {t}, prompt: {t}}}" for t in texts) + "]"
    for source in (inline, "p.csv", "p.jsonl"):
        for run in (Run(experiment(f"prompts: {source}")), Run("out/experiment.yaml", out="again")):
            assert [(p["prompt_id"], p["prompt"]) for p in run.prompts] == [(t, t) for t in texts]


def test_special_prompts(experiment):
    run = Run(
        experiment('prompts: ["", "a<|endoftext|>b", "a ", "b ", {prompt_tokens: [1, 2]}, x, x]')
    )
    assert [p["tokens"] for p in run.prompts[:5]] == [
        [259],
        [97, 259, 98],
        [97, 32],
        [98, 32],
        [1, 2],
    ]
    assert run.done.err.count("ends in a space") == 1
    twins = [[s["tokens"] for s in run.samples if s["prompt_id"] == i] for i in "67"]
    assert twins[0] != twins[1]


def test_a_long_prompt_is_refused_or_truncated(experiment):
    file = experiment(
        f"model: {GPT2}\nmax_new_tokens: 10\nprompts: [{{id: long, prompt: '{' a' * 1020}'}}]"
    )
    refused("run", file, saying=["1020", "10 new", "'long'", "truncate: left"])
    file = experiment(f"prompts: [{'x' * 70}abc]\ntruncate: left")
    alone = Run(file, out="alone")
    assert alone.prompts[0]["tokens"] == [120] * 55 + [97, 98, 99]
    beside = Run(file, "max_new_tokens=6,20").samples
    assert [s["tokens"] for s in beside[:4]] == [s["tokens"] for s in alone.samples]


def test_many_prompts_are_saved_beside_the_experiment(experiment):
    write("p.txt", "".join(f"prompt number {i}\n" for i in range(3000)))
    run = Run(experiment("prompts: p.txt\nmax_new_tokens: 0\nsamples: 1"))
    write("p.txt", "changed")
    assert Run("out/experiment.yaml", out="again").bytes == run.bytes


def test_hostile_text_stays_text(experiment):
    Run(experiment('prompts: [{id: "=1+1", prompt: a}, {id: "-5", prompt: b}]'))
    rows = table("out/per_prompt.csv")
    assert {row["prompt_id"] for row in rows} == {"'=1+1", "-5"}
    assert pd.read_csv("out/per_prompt.csv")["value"].min() < 0
    shown = call(
        "generate", "a\x1b[31m", "include=base.yaml", "max_new_tokens=40", "temperature=9"
    ).out
    assert "\\u001b[31m" in shown
    assert all(c == "\n" or c >= " " for c in shown)
