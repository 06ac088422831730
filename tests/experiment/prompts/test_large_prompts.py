"""Prompt files near their limits: what is read of them, and what that costs."""

import gzip
import json
import resource

import pytest
from support import Run, call, measured, measures_memory, refused, write


@measures_memory
@pytest.mark.parametrize(
    ("name", "start", "record"),
    [
        ("p.txt", "", "a prompt\n"),
        ("p.csv", "prompt\n", "a prompt\n"),
        ("p.jsonl", "", '{"prompt": "a"}\n'),
        ("p.json", "[", '{"prompt": "a"},'),
    ],
)
def test_limit_reads_only_the_start_of_a_file(experiment, name, start, record):
    # The rest is a hole, which takes no disk and would be refused if it were read.
    with write(name, start + record * 100).open("ab") as file:
        file.truncate(2**30)
    status, peak, messages = measured("plan", experiment(f"prompts: {name}\nlimit: 2"))
    assert status == 0, messages
    assert peak < 128


@measures_memory
def test_prompts_that_outgrow_the_memory_are_named(experiment):
    write("p.txt", ("word " * 2000 + "end\n") * 9600)
    file = experiment("prompts: p.txt\ntruncate: left")
    status, peak, messages = measured("run", file, "--memory", "160M")
    assert status == 2
    assert "the prompts do not fit in --memory 160M" in messages
    assert peak < 160


def test_columns_that_outgrow_the_memory_are_named(experiment):
    write("p.json", {"prompt": dict.fromkeys(range(200_000), "a")})
    file = experiment("prompts: p.json\nlimit: 1")
    refused("plan", file, "--memory", "150M", saying=["does not fit in --memory", "lines=True"])


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_a_record_may_have_very_many_fields(experiment, kind):
    def limit_cpu():
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    # The limit only ends a runaway: linear work is far below it, and quadratic work takes minutes.
    record = {f"{i:05}": 1 for i in range(50_000)} | {"prompt": "a"}
    table = ",".join(record) + "\n" + ",".join(map(str, record.values()))
    write(f"p.{kind}", table if kind == "csv" else json.dumps(record, separators=",:"))
    [prompt] = Run(experiment(f"prompts: p.{kind}"), preexec_fn=limit_cpu).prompts
    assert [key for key in prompt if key.isdigit()] == list(record)[:-1]


def test_a_prompt_at_the_limit_runs_again_from_its_saved_experiment(experiment):
    write("p.txt", '"a' * 2**19)
    run = Run(experiment("prompts: p.txt\ntruncate: left"))
    assert Run("out/experiment.yaml", out="again").bytes == run.bytes


def test_a_deep_record_runs_again_from_its_saved_experiment(experiment):
    write("p.jsonl", '{"prompt": "a", "deep": ' + "[" * 31 + "]" * 31 + "}")
    run = Run(experiment("prompts: p.jsonl"))
    assert Run("out/experiment.yaml", out="again").prompts == run.prompts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.json", ["a", "b" * 2**20]),
        ("p.json", '"a"\n' + json.dumps("b" * 2**20)),
        ("p.csv", "prompt\n" + "b" * 2**22),
        ("p.csv", 'prompt\n"' + "b\n" * 2**21),
    ],
    ids=range(4),
)
@pytest.mark.long
def test_a_record_above_the_limit_is_refused(experiment, name, content):
    refused("plan", experiment(f"prompts: {write(name, content)}"), saying=[name, "1 MiB"])


@pytest.mark.parametrize("name", ["p.txt.gz", "p.csv.gz"])
def test_a_compressed_file_that_is_cut_short_is_refused(experiment, name):
    whole = gzip.compress("".join(["prompt\n", *(f"a {i}\n" for i in range(100))]).encode())
    assert call("plan", experiment(f"prompts: {write(name, whole)}")).out
    write(name, whole[:-20])
    refused("plan", "e.yaml", saying=[name, "cut short"])
