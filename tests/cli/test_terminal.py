"""What a run prints, and what the help says."""

import json
import os
import pty
import re
import subprocess
import termios
from pathlib import Path

import pytest
from support import PROGRAM, Run, call, refused, write

MANY = f"prompts: {[f'prompt {i}' for i in range(14)]}\n"


def findings():
    return json.loads(Path("out/findings.json").read_text())


def headings(run):
    return re.findall(r"^(\S.* against .*), in \d+ paired", run.done.out, re.MULTILINE)


def test_three_prompts_give_no_interval(experiment):
    out = Run(experiment("strategy: [ancestral, beam]")).done.out
    assert "[" not in out
    assert "Means over 3 prompts, which is too few for an interval." in out
    assert "too little data to tell" in findings()["answer"][0]["sentence"]


def test_greedy_is_not_called_more_diverse_than_a_set(experiment):
    out = Run(experiment(f"{MANY}strategy: [ancestral, greedy]\nsamples: 16")).done.out
    assert [f["metric"] for f in findings()["groups"][0]["findings"]] == ["model_logprob_per_token"]
    assert "Sets of different sizes are not compared on distinct_2" in out
    call("analyze", "out", "--no-report", "show=distinct_2,model_logprob")
    assert [part["metric"] for part in findings()["answer"]] == ["model_logprob"]


def test_no_finding_is_true_by_construction_unless_it_is_asked_for(experiment):
    file = experiment(f"{MANY}strategy: [ancestral, stochastic_beam]\ntemperature: 0.1")
    assert "  duplicate_rate is" not in Run(file).done.out
    assert findings()["answer"][0]["sentence"] == (
        "Against ancestral sampling, stochastic beam search raised the share of distinct bigrams."
    )
    assert "  duplicate_rate is lower" in Run(file, "show=duplicate_rate").done.out


def test_wins_and_losses_that_cancel_are_not_called_the_same():
    def answer(rights):
        rows = [
            {"prompt_id": i, "cell": cell, "text": "ab"[i not in right], "reference": "a"}
            for cell, right in zip("xy", rights, strict=True)
            for i in range(16)
        ]
        call("analyze", write("t.json", rows), "--out=out", "--no-report")
        return findings()["answer"][0]["sentence"]

    assert answer([{0}, {1}]) == "Against x, y made no clear difference to the accuracy."
    assert answer([{0}, {0}]) == "Against x, y did not change the accuracy in any of 16 pairs."


def test_a_users_column_keeps_its_name_and_its_finding():
    rows = [
        {"prompt_id": i, "cell": cell, "text": "a", "worth_it": i * number, "event_count": i}
        for number, cell in enumerate("xy")
        for i in range(16)
    ]
    call("analyze", write("t.json", rows), "--out=out", "--no-report", "show=worth_it,event_count")
    assert findings()["answer"][0]["sentence"] == "Against x, y raised the worth it."
    assert "| Worth it | Event count |" in call("table", "out", "--markdown").out


def test_the_answer_does_not_pass_over_the_one_clear_difference():
    rights = {"base": range(4), "a": range(5), "b": range(3), "best": range(20)}
    rows = [
        {"prompt_id": i, "cell": cell, "text": "ab"[i not in right], "reference": "a"}
        for cell, right in rights.items()
        for i in range(20)
    ]
    call("analyze", write("t.json", rows), "--out=out", "--no-report")
    first, second = findings()["answer"]
    assert first["sentence"] == "Against base, a made no clear difference to the accuracy."
    assert second["sentence"] == "Against base, best raised the accuracy."
    assert second["detail"].endswith("The findings compare 1 more.")


def test_a_sweep_of_sizes_is_answered_at_each_size(experiment):
    prompts = [{"prompt": f"prompt {i}", "reference": list("abcdefgh")} for i in range(14)]
    Run(experiment(f"prompts: {prompts}\nanswer: '[a-z]'\nsamples: [1, 8]\ntemperature: 3"))
    assert findings()["groups"] == []
    assert re.fullmatch(
        r"The chance of a right answer among K goes from .* with 1 sample, to .* with 8 samples\.",
        findings()["answer"][0]["sentence"],
    )


def test_a_size_has_one_name(experiment):
    out = Run(experiment(f"{MANY}strategy: [ancestral, beam]\nbeam_width: [2, 4]")).done.out
    assert "at samples=" in out
    assert "beam_width" not in out


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("temperature: [1, 2]", ["temperature=2 against temperature=1"]),
        ("top_k: [0, 2, 3]", ["other values of top_k against top_k=0"]),
        (
            "strategy: [ancestral, beam]\ntemperature: [1, 2]\n"
            "baseline: {strategy: ancestral, temperature: 1}",
            [
                "ancestral temperature=2 against ancestral temperature=1",
                "beam against ancestral temperature=1",
            ],
        ),
    ],
)
def test_the_baseline_is_named_by_what_differs(experiment, text, expected):
    assert headings(Run(experiment(text))) == expected


def test_the_question_is_the_users_or_else_that_of_the_comparison(experiment):
    file = experiment("strategy: [ancestral, beam]")
    Run(file)
    assert findings()["question"] == "What changes from ancestral sampling to beam search?"
    assert Run(file, "question=Beams, or not?").rows == 0
    assert findings()["question"] == "Beams, or not?"


def test_without_a_comparison_the_answer_gives_means(experiment):
    Run(experiment(f"{MANY}samples: [2, 8]\nshow: unique_texts"))
    assert findings()["answer"][0]["sentence"] == (
        "The number of distinct texts goes from 2.00, for ancestral sampling with 2 samples, "
        "to 8.00, for ancestral sampling with 8 samples."
    )


def test_a_table_that_is_wider_than_the_terminal_comes_in_parts(experiment):
    Run(experiment(f"{MANY}strategy: [ancestral, stochastic_beam]\ntemperature: [0.1, 1]"))
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run([PROGRAM, "analyze", "out", "--no-report"], stdout=theirs, check=True)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as screen:
        lines = screen.read(4096).decode().splitlines()
    assert max(map(len, lines)) <= 80
    parts = [line.split()[2:] for line in lines if line.startswith("strategy ")]
    assert len(parts) > 1
    assert [name for part in parts for name in part][-1] == "model_logprob_per_token"


def test_each_command_has_an_example():
    commands = re.findall(r"^  ([a-z]+) ", call("--help").out, re.MULTILINE)
    assert {"run", "plot", "table"} < set(commands)
    for command in commands:
        assert re.search(rf"Examples?:\n  decodelab {command} \S", call(command, "--help").out)


@pytest.mark.parametrize(
    ("name", "advice"),
    [("nucleus", "top_p=0.9"), ("Top-K", "top_k=40"), ("beam_search", "strategy=beam")],
)
def test_another_name_for_a_strategy_gets_ours(experiment, name, advice):
    refused("plan", experiment(), f"strategy={name}", saying=f"write {advice}")
    refused("plan", experiment(f"sweep: {{strategy: [{name}]}}"), saying=f"write {advice}")
    refused("check", name, saying=f"write {advice}")
