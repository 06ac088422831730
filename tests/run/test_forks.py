"""Forks and distinct openings, from an experiment to its tables."""

import json
import shutil
from collections import Counter

import pytest
from support import Run, call, json_lines, means, outputs, refused, table

PROMPTS = [{"prompt": f"ask {i}", "reference": list("abcdefghijklm")} for i in range(5)]
TASK = (
    f"prompts: {json.dumps(PROMPTS)}\nanswer: '[a-z]'\nanswer_match: last\nconstraint: '(?s).*'\n"
)


def test_forks_csv_tallies_the_endings_and_the_trace_has_the_metrics(experiment):
    run = Run(experiment(TASK + "strategy: fork\nfork_at: 2\nsamples: 5\nrepeats: 2"))
    endings = Counter(
        (s["prompt_id"], s["repeat"], s["fork_position"], s["answer"] or "", s["correct"])
        for s in run.samples
        if s["index"] > 0
    )
    rows = table("out/forks.csv")
    assert list(rows[0])[-6:] == [
        "prompt_id",
        "repeat",
        "position",
        "answer",
        "estimate",
        "correct",
    ]
    assert {
        (
            r["prompt_id"],
            int(r["repeat"]),
            int(r["position"]),
            r["answer"],
            r["correct"] == "true",
        ): float(r["estimate"])
        for r in rows
    } == {key: count / 5 for key, count in endings.items()}

    Run(experiment(TASK + "samples: 1\nrepeats: 2"), out="traces")
    for metric in ("accuracy", "length", "model_logprob"):
        assert means()["fork"][metric] == means("traces")["ancestral"][metric]
    assert not any(name.startswith(("pass_at", "vote_at")) for name in means()["fork"])


def test_forks_and_openings_survive_the_loss_of_the_store(experiment):
    Run(
        experiment(
            TASK
            + "sweep: [{strategy: fork, fork_at: 3}, {strategy: stochastic_beam, distinct_until: 1}]"
        )
    )
    before = outputs("out"), table("out/forks.csv")
    shutil.rmtree("out/store")
    call("analyze", "out", "--no-report")
    assert (outputs("out"), table("out/forks.csv")) == before


def test_forks_counts_only_under_entropy(experiment):
    run = Run(
        experiment(
            "strategy: fork\nfork_at: [3, entropy]\nforks: [1, 2]\nstop_at_eos: false\nlimit: 1"
        )
    )
    places = {}
    for sample in run.samples:
        places.setdefault(sample["cell"], set()).update(
            [sample["fork_position"]] if sample["index"] else []
        )
    assert {cell: len(own) for cell, own in places.items()} == {
        "fork fork_at=3": 2,
        "fork fork_at=entropy forks=1": 1,
        "fork fork_at=entropy forks=2": 2,
    }
    assert "unless fork_at is entropy" in call("plan", experiment("strategy: fork\nforks: 2")).err


def test_openings_have_an_accuracy_and_hits_but_no_pass_or_vote(experiment):
    run = Run(
        experiment(TASK + 'strategy: stochastic_beam\ndistinct_until: [null, 1, "\\n"]'),
        report=True,
    )
    whole, one_token, line = means().values()
    assert {"accuracy", "hit_at_4", "pass_at_4", "vote_at_4"} <= whole.keys()
    for cell in (one_token, line):
        assert {"accuracy", "hit_at_4"} <= cell.keys()
        assert not any(name.startswith(("pass_at", "vote_at")) for name in cell)
    assert len({s["tokens"][0] for s in run.samples[20:24]}) == 4
    assert "hit_at_4" in (run.folder / "findings.txt").read_text()


def test_each_opening_has_one_vote(experiment):
    """Ten openings outvote one. By their weights, the likelier letter would win in both cells."""
    sweep = "sweep: {constraint: ['a|b[0-9]', 'b|a[0-9]']}\nanswer: '[ab]'\nlimit: 1"
    settings = "strategy=stochastic_beam", "distinct_until=2", "samples=11", "select=vote"
    run = Run(experiment(sweep), *settings)
    chosen = json_lines((run.folder / "selected.jsonl").read_text())
    assert [each["answer"] for each in chosen] == ["b", "a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("strategy: fork\nfork_at: paragraph", "sentence, line, entropy or a number"),
        ("strategy: fork\nfork_at: 0", "fork_at must be"),
        ("strategy: stochastic_beam\ndistinct_until: 2.5", "distinct_until must be"),
    ],
)
def test_a_place_that_makes_no_sense_is_refused(experiment, text, message):
    refused("plan", experiment(text), saying=message)


def test_a_line_break_that_the_shell_left_unread_is_warned_of(experiment):
    done = call("plan", experiment("strategy: stochastic_beam"), r"distinct_until=\n")
    assert "is a backslash and a letter" in done.err


def test_endings_that_are_cut_before_an_answer_are_warned_of(experiment):
    file = experiment(TASK + "strategy: fork\nfork_at: 2\nstop_at_eos: false")
    run = Run(file, "answer=[a-m]")
    answers = [s["answer"] for s in run.samples if s["index"] > 0]
    assert 0 < answers.count(None) < len(answers)
    assert f"{answers.count(None)} of {len(answers)} endings were cut" in run.done.err
