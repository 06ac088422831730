"""Scores that mark samples, and that are stored, computed once and kept."""

import itertools
import math
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import ROOT, Run, call, json_lines, means, outputs, refused, table, write

import decodelab as dl

# The tiny model writes a digit, which a test suite then tries as the body of a function.
TESTED = """
import decodelab as dl

@dl.scorer
def passes(sample):
    with open("calls", "a") as log:
        log.write(sample.prompt.id + sample.text + "\\n")
    space = {}
    exec("def f(x): return x + " + sample.text, space)
    try:
        exec(sample.prompt.fields["tests"], space)
    except AssertionError:
        return False
    return True
"""
PROMPTS = [
    {"id": "a", "prompt": "one", "tests": "assert f(1) % 2 == 0"},
    {"id": "b", "prompt": "two", "tests": "assert f(0) > 4"},
]


def calls():
    made = Path("calls").read_text().split() if Path("calls").exists() else []
    Path("calls").unlink(missing_ok=True)
    return made


def analyze(*arguments, **options):
    return call("analyze", "out", "--no-report", *arguments, **options)


def by_prompt(metric):
    rows = [row for row in table("out/per_prompt.csv") if row["metric"] == metric]
    return {(row["strategy"], row["prompt_id"]): float(row["value"]) for row in rows}


@pytest.fixture
def coding(tiny):
    def make(parallel=False, **keys):
        write(
            "tested.py", TESTED.replace("scorer", "scorer(parallel=True)") if parallel else TESTED
        )
        task = {
            "model": str(tiny),
            "prompts": PROMPTS,
            "constraint": "[1-6]",
            "max_new_tokens": 1,
            "temperature": 4,
            "samples": 6,
            "strategy": ["ancestral", "stochastic_beam"],
            "plugins": ["tested.py"],
        }
        return write("e.yaml", task | keys)

    return make


@pytest.mark.parametrize("parallel", [False, True])
def test_pass_at_k_of_tested_code_equals_enumeration(coding, parallel):
    samples = Run(coding(parallel, correct_by="passes", at=[1, 2, 3])).samples
    assert sorted(calls()) == [prompt + digit for prompt in "ab" for digit in "123456"]
    assert all(s["correct"] == bool(s["passes"]) and "answer" not in s for s in samples)
    for prompt, k in itertools.product("ab", [1, 2, 3]):
        drawn, whole = (
            [s for s in samples if (s["strategy"], s["prompt_id"]) == (strategy, prompt)]
            for strategy in ("ancestral", "stochastic_beam")
        )
        subsets = list(itertools.combinations(drawn, k))
        of_subsets = sum(any(s["correct"] for s in subset) for subset in subsets) / len(subsets)
        # The set without replacement holds every text, so k draws can be enumerated.
        of_draws = sum(
            math.prod(math.exp(s["sampler_logprob"]) for s in draws)
            for draws in itertools.product(whole, repeat=k)
            if any(s["correct"] for s in draws)
        )
        assert 0 < of_draws < 1
        got = by_prompt(f"pass_at_{k}")
        assert got["ancestral", prompt] == pytest.approx(of_subsets, abs=1e-12)
        assert got["stochastic_beam", prompt] == pytest.approx(of_draws, abs=1e-6)
    assert not any(name.startswith("vote") for cell in means().values() for name in cell)

    before = outputs("out")
    for arguments in [["plugins=tested.py"], []]:
        analyze(*arguments)
        assert (calls(), outputs("out")) == ([], before)


def test_pass_at_k_of_a_part_of_the_texts_is_unbiased(coding):
    keys = {"correct_by": "passes", "strategy": "stochastic_beam", "at": [2]}
    Run(coding(**keys))
    exact = by_prompt("pass_at_2")
    repeats = 2000
    Run(coding(**keys, samples=3, repeats=repeats))
    # No value leaves the range from 0 to 1, so this is at least 4.4 standard errors.
    assert by_prompt("pass_at_2") == pytest.approx(exact, abs=2.2 / math.sqrt(repeats))
    assert len(calls()) == 12


@pytest.mark.parametrize("with_store", [True, False])
def test_a_plain_analyze_keeps_a_scorers_column(coding, with_store):
    first = Run(coding(select="best", select_by="passes"))
    if not with_store:
        shutil.rmtree("out/store")
    for _ in range(2):
        assert "leave out" not in analyze().err
        assert outputs("out") == first.bytes


def test_scores_outlive_the_samples_file(coding):
    first = Run(coding(correct_by="passes"))
    calls()
    Path("out/samples.jsonl").unlink()
    refused("analyze", "out", saying=["correct_by", "plugins=FILE"])
    analyze("plugins=tested.py")
    assert (calls(), outputs("out")) == ([], first.bytes)


def test_an_edited_scorer_is_called_again(coding):
    Run(coding())
    calls()
    write("tested.py", Path("tested.py").read_text().replace("return True", "return 2"))
    analyze("plugins=tested.py")
    assert len(calls()) == 12
    assert {s["passes"] for s in json_lines(Path("out/samples.jsonl").read_text())} == {0, 2}
    refused("analyze", "out", "correct_by=passes", saying="must be true or false")


@pytest.mark.parametrize("parallel", [False, True])
def test_a_scorer_whose_file_has_changed_is_called_again(run, parallel):
    @dl.scorer(parallel=parallel)
    def offset(sample):
        return int(Path("offset.txt").read_text())

    for value in [1, 22, 1]:
        write("offset.txt", str(value))
        assert set(run().samples["offset"]) == {value}


@pytest.mark.parametrize(
    "options",
    [
        {"args": "cat < tests/offset.txt", "shell": True},
        {"args": ["cat", "offset.txt"], "cwd": "tests"},
        {"args": ["grep", "-rh", ".", "tests"]},
    ],
)
def test_a_scorer_whose_command_names_a_changed_file_is_called_again(run, options):
    @dl.scorer
    def offset(sample):
        return int(subprocess.check_output(**options))

    for value in [1, 22]:
        write("tests/offset.txt", str(value))
        assert set(run(strategy="greedy").samples["offset"]) == {value}


def test_a_scorer_that_hands_the_environment_on_does_not_depend_on_it(coding):
    file = coding()
    source = Path("tested.py").read_text().replace("space = {}", "space = {**os.environ}")
    write("tested.py", "import os\n" + source)
    Run(file, env={"SHLVL": "1"})
    assert len(calls()) == 12
    Run(file, env={"SHLVL": "2"})
    assert calls() == []


def test_a_scorer_that_reads_more_than_the_text_gets_each_samples_own_value(run):
    seen = []

    @dl.scorer
    def warmth(sample):
        seen.append(sample.text)
        return sample.temperature + sample.sampler_logprob

    for _ in range(2):
        samples = run(temperature=[0.01, 0.02], samples=3).samples
        assert list(samples["warmth"]) == list(samples["temperature"] + samples["sampler_logprob"])
        assert len(seen) == len(samples.drop_duplicates(["cell", "prompt_id", "text"]))
    assert len(set(seen)) < len(seen)


def test_a_parallel_scorer_runs_on_the_main_threads_of_several_processes(run):
    @dl.scorer(parallel=True)
    def process(sample):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # Only a main thread may do this.
        write(f"workers/{os.getpid()}", "")
        while len(os.listdir("workers")) < 2:  # noqa: PTH208
            signal.alarm(30)
        signal.alarm(0)
        return os.getpid()

    assert len(set(run(threads=2).samples["process"]) - {os.getpid()}) == 2


@pytest.mark.parametrize("parallel", [False, True])
def test_the_scores_before_an_exception_are_not_computed_again(run, parallel):
    @dl.scorer(parallel=parallel, revision=1)
    def fragile(sample):
        if sample.prompt.text == "the" and Path("broken").exists():
            raise KeyError("no such test")
        with Path("calls").open("a") as log:
            log.write(sample.prompt.text + "\n")
        return 1

    write("broken", "")
    with pytest.raises(KeyError, match="no such test"):
        run(strategy="greedy", threads=1, prompts=[*map(str, range(20)), "the"])
    Path("broken").unlink()
    calls()
    run(strategy="greedy", threads=1, prompts=[*map(str, range(20)), "the"])
    assert calls() == ["the"]


def test_a_parallel_scorer_that_ends_its_process_names_the_sample(run):
    dl.scorer(lambda s: os._exit(0) if s.prompt.text == "two" else 1, name="ends", parallel=True)
    with pytest.raises(dl.UserError, match="its process ended on prompt '2'"):
        run(strategy="greedy")


@pytest.mark.parametrize("parallel", [False, True])
def test_a_test_that_ctrl_c_ended_is_not_stored_as_failed(experiment, parallel):
    source = f"""
import os, subprocess, decodelab as dl
@dl.scorer(parallel={parallel}, revision=1)
def passes(sample):
    command = "kill -INT 0; sleep 30" if os.path.exists("interrupt") else "true"
    return subprocess.run(command, shell=True).returncode == 0
"""
    file = experiment(f"plugins: {write('tested.py', source)}\nstrategy: greedy\nlimit: 1")
    write("interrupt", "")
    call("run", file, "--out=out", status=(130, -signal.SIGINT), start_new_session=True)
    Path("interrupt").unlink()
    assert [sample["passes"] for sample in Run(file).samples] == [1]


def test_the_findings_count_the_texts_that_a_scorer_did_not_mark(run):
    dl.scorer(lambda sample: None if sample.prompt.text == "one" else True, name="passes")
    with pytest.warns(dl.DecodelabWarning, match="passes has no value for 1 text"):
        samples = run(strategy="greedy", correct_by="passes").samples
    assert list(samples["correct"]) == [False, True, True]


def test_a_column_of_another_engine_marks_its_texts():
    file = ROOT / "tests/data/replies/passed-column.jsonl"
    command = "analyze", file, "--out=out", "--no-report", "id_field=task_id"
    done = call(*command, "correct_by=passed", "select=best", "select_by=passed")
    [metrics] = means().values()
    got = [metrics[name] for name in ("pass_at_1", "pass_at_2", "pass_at_4", "best_accuracy")]
    assert got == pytest.approx([0.4375, 7 / 12, 0.75, 0.75])
    assert "A sample is right if passed is true of it." in done.out
    refused(*command, "correct_by=pased", saying=["'pased'", "passed"])


def test_a_column_of_a_spreadsheet_marks_its_texts():
    rows = "prompt_id,text,ok\n1,a,TRUE\n1,b,False\n1,c,true\n1,d,0\n"
    call("analyze", write("t.csv", rows), "--out=out", "--no-report", "correct_by=ok")
    assert [cell["accuracy"] for cell in means().values()] == [0.5]
    command = "analyze", write("t.csv", rows + "1,e,maybe\n"), "--out=out", "correct_by=ok"
    refused(*command, saying=["t.csv:6", "maybe"])
