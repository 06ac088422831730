"""Python plug-ins on the command line and in Slurm."""

import os
from pathlib import Path

import pytest
from support import PROGRAM, Run, call, generate, outputs, refused, write

import decodelab as dl

MINE = '''
import decodelab as dl

@dl.scorer
def letters(sample): return sum(map(str.isalpha, sample.text))

@dl.transform(default=0.0)
def eos_bonus(logits, value, history): logits[history.end_tokens] += value

@dl.strategy(guarantee="deterministic", size="one")
async def nth_best(search, rank=1):
    """Takes the token of a given rank."""
    prefix = search.root
    while not prefix.finished:
        [following] = await search.next([prefix])
        prefix = search.extend(prefix, following.top(rank + 1)[-1])
    return [prefix]
'''


@pytest.fixture
def file(experiment):
    """The plug-ins are named in an included file, beside which they lie."""
    write("a lab/mine.py", MINE)
    write("a lab/plugins.yaml", "plugins: [mine.py]")
    experiment()
    return write(
        "e.yaml",
        "strategy: [ancestral, nth_best]\nrank: [1, 2]\neos_bonus: 2\n"
        "include: [base.yaml, a lab/plugins.yaml]",
    )


def test_the_command_line_and_python_share_their_sets(file):
    run = Run(file)
    assert {sample["rank"] for sample in run.samples} == {None, 1, 2}
    assert all("letters" in sample for sample in run.samples)
    assert outputs(dl.run(file, out="python", report=False)) == run.bytes
    assert dl.plan(file, out="out").sets_left == 0
    assert Run("out/experiment.yaml").rows == 0
    refused("run", file, "plugins=", saying="unknown key 'rank'")


def test_other_commands_take_plugins(file, tiny):
    plugins = "plugins=a lab/mine.py"
    assert "Takes the token of a given rank." in call("list", "strategies", plugins).out
    assert call("check", "nth_best", plugins, "rank=2").out.count("ok") == 5
    [sample] = generate("plugins=x", f"model={tiny}", plugins, "eos_bonus=99", "samples=1")
    assert sample["tokens"] == [259]
    refused("tokenize", "a", plugins, saying="no effect")


def test_analyze_runs_no_code_unasked(file):
    run = Run(file)
    write("a lab/mine.py", MINE + "\nopen('ran', 'w').close()")
    assert "plugins=" in call("analyze", "out", "--no-report").err
    assert not Path("ran").exists()
    assert call("analyze", "out", "plugins=a lab/mine.py", "--no-report").err == ""
    assert outputs("out") == run.bytes


def test_failures_name_their_cause(experiment):
    file = experiment("plugins: mine.py")
    refused("run", file, saying=["cannot read", "mine.py"])
    write("mine.py", "def broken(:")
    assert "SyntaxError" in call("run", file, status=1).err
    write("mine.py", MINE.replace("sum(map(", "1 / 0 + sum(map("))
    message = call("run", file, "--out=out", status=1).err
    for words in (
        "ZeroDivisionError in the scorer 'letters', on prompt",
        "Traceback",
        "1 / 0 + sum",
    ):
        assert words in message
    write("mine.py", MINE)
    assert Run(file).rows == 0
    write("mine.py", MINE.replace("letters", "text"))
    refused("run", file, saying="the name of a column")


def test_plugins_are_never_ignored(experiment):
    write("mine.py", MINE)
    file = experiment(f"plugins: {Path('mine.py').absolute()}")
    refused("plan", "base.yaml", f"include={file}", saying="plugins=FILE")
    call("plan", "base.yaml", f"include={file}", "plugins=mine.py")
    refused("generate", "a", f"include={file}", saying="plugins=FILE")
    program_of_user = Path(PROGRAM).with_name("decodelab_example")
    if program_of_user.exists():  # The wheel has none.
        refused("plan", file, program=program_of_user, saying="cannot load Python plug-ins")


@pytest.mark.skipif("DECODELAB_TEST_SLURM" not in os.environ, reason="needs .ci/slurm")
def test_slurm_runs_them(file):
    call("submit", file, "--shards=2", "--wait", "--no-report", "--out=slurm", timeout=300)
    assert outputs("slurm") == Run(file).bytes
