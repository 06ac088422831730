"""Replies as models write them, marked with no key."""

import json
import sys
from pathlib import Path

import pytest
from chat_model import END_OF_TURN, experiment_of, write_talking_model
from support import ROOT, Run, call, json_lines, means, refused, table, write

REPLIES = ROOT / "tests/data/replies"


def analyze(file, *arguments, **options):
    return call("analyze", file, "--out=out", "--no-report", *arguments, **options)


def only_cell():
    [metrics] = means().values()
    return metrics


def marks():
    """The accuracy on each prompt, in their order."""
    rows = table("out/per_prompt.csv")
    return [float(row["value"]) for row in rows if row["metric"] == "accuracy"]


def file_of(pairs, **fields):
    """One prompt for each pair of a text and its reference."""
    rows = [{"prompt_id": i, "text": t, "reference": r} | fields for i, (t, r) in enumerate(pairs)]
    return write("t.json", rows)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("think-text", [1, 1]),
        ("think-number", [1]),
        ("think-cut", [0]),
        ("markdown", [1, 1, 1]),
        ("letter-forms", [1, 1, 1, 1]),
        ("apostrophe", [1]),
        ("letter-article", [1]),
        ("letter-cjk", [1, 1, 1]),
        ("fraction-value", [1, 1]),
        ("unit-power", [1]),
        ("locale", [1, 1, 1, 1, 1]),
        ("boxed", [1, 1, 1, 1, 1, 1]),
    ],
)
def test_replies_are_marked_with_no_key(name, expected):
    analyze(REPLIES / f"{name}.jsonl")
    assert marks() == expected


@pytest.mark.parametrize("keys", [[], ["answer_type=number", "answer_match=last"]])
@pytest.mark.parametrize("name", ["part-of-a-number", "fraction-references", "think-cut"])
def test_a_part_of_a_number_or_of_a_thought_is_no_answer(name, keys):
    analyze(REPLIES / f"{name}.jsonl", *keys)
    assert set(marks()) == {0}


def test_text_is_equal_whatever_its_zeros_and_spaces():
    analyze(file_of([("12", "12.0"), ("New\u00a0York", "New York"), ("120", "12.0")]))
    assert marks() == [1, 1, 0]


def test_a_reason_after_yes_or_no_is_no_part_of_the_answer():
    pairs = [("**Yes**, it is.", "yes"), ("No. It is not.", "No"), ("No one knows.", "no")]
    analyze(file_of([*pairs, ("Yes, Minister", "Yes, Minister")]))
    assert marks() == [1, 1, 0, 1]


def test_the_spellings_of_a_letter_vote_together():
    analyze(REPLIES / "vote-split.jsonl", "select=vote")
    assert only_cell()["accuracy"] == 0.6
    assert json_lines(Path("out/selected.jsonl").read_text())[0]["answer"] == "c"


def test_letters_against_indexes_are_refused_until_the_type_is_given():
    file = REPLIES / "index-references.jsonl"
    refused("analyze", file, "--out=out", saying=["8 of 8 texts", "answer_type=choice"])
    analyze(file, "answer_type=choice")
    assert marks() == [1] * 8
    from_one = file_of([("A", 1), ("B", 2)])
    refused("analyze", from_one, "answer_type=choice", saying="write the references as letters")
    call("analyze", file_of([("A cat has 4 legs.", 4), ("2", 2)]), "--out=other", "--no-report")
    assert [cell["accuracy"] for cell in means("other").values()] == [1]


@pytest.mark.parametrize("keys", [[], ["answer_type=number"]])
def test_a_worked_solution_is_marked_by_what_it_announces(keys):
    solution = "She has 16 - 7 = <<16-7=9>>9 left, and earns 9 * 2 = $<<9*2=18>>18\nA: 18"
    analyze(
        file_of([(solution, "A: 18"), (solution, "A: 16"), (solution, "9 * 2\n#### 18")]), *keys
    )
    assert marks() == [1, 0, 1]


@pytest.mark.parametrize(
    ("references", "kind"),
    [
        (["1", "2/3"], "number"),
        (["A", "(B)"], "choice"),
        (["1", "x^2"], "math"),
        (["1", "B"], "text"),
    ],
)
def test_the_findings_say_which_type_the_references_chose(references, kind):
    done = analyze(file_of([(each, each) for each in references]))
    assert marks() == [1, 1]
    sentence = f"(answer_type: {kind}, chosen from the references)"
    assert sentence in Path("out/findings.txt").read_text()
    assert sentence in " ".join(done.out.split())


def test_mathematics_is_compared_by_its_value():
    right = [
        (r"So it is \(\boxed{\frac{\sqrt{2}}{2}}\).", r"\dfrac{1}{\sqrt2}"),
        ("The answer is $2(2a - 1)$.", "4a-2"),
        ("-1 + sqrt(5)", r"\sqrt{5} - 1"),
        (r"\boxed{\{3, 1\}}", r"\{1,3\}"),
        (r"\boxed{x = 30°}", r"30^\circ"),
        (r"\boxed{0.333333}", r"\frac13"),
        (r"\boxed{7200}", "7{,}200"),
        (r"They meet at \boxed{2:15 \text{ a.m.}}", r"\text{2:15 a.m.}"),
        (r"\boxed{\text{(B)}}", "B"),
    ]
    wrong = [
        (r"\boxed{3}", "3t"),
        (r"\boxed{(0, 1)}", "[0, 1]"),
        (r"\boxed{0.0000001}", "0.0000002"),
        (r"\boxed{5} or \boxed{6}", "6"),
        (r"\boxed{\frac{}", r"\frac12"),
        (r"\boxed{\lfloor n/2 \rfloor}", "x+1"),
        (r"\boxed{52_6}", "52_8"),
        (r"\boxed{\frac{1}{2^{99}}}", r"\frac{1}{2^{98}}"),
        (r"\boxed{3:30 \text{ p.m.}}", r"3:30 \text{ a.m.}"),
        (r"\boxed{\frac{0}{0}}", "x+2"),
    ]
    analyze(file_of(right + wrong))
    assert marks() == [1] * len(right) + [0] * len(wrong)


def test_equal_expressions_vote_together():
    texts = ["x + x", "2x", r"x \cdot 2", r"\frac{1}{2}x", "0.5x", "3x", "3x"]
    analyze(file_of([(text, "x/2") for text in texts], prompt_id=1), "select=vote")
    shares = [(row["correct"], float(row["estimate"])) for row in table("out/answers.csv")]
    expected = [("false", 3 / 7), ("true", 2 / 7), ("false", 2 / 7)]
    assert shares == [(correct, pytest.approx(share)) for correct, share in expected]
    assert json_lines(Path("out/selected.jsonl").read_text())[0]["text"] == "x + x"


@pytest.mark.long
def test_an_answer_that_cannot_be_judged_in_time_is_counted_and_shown():
    texts = ["2x", "9^{9^{9^9}}", "x + x", "x"]
    done = analyze(file_of([(text, "2x") for text in texts], prompt_id=1))
    assert (only_cell()["accuracy"], only_cell()["unjudged_rate"]) == (0.5, 0.25)
    assert "unjudged_rate" in done.out.split("\n")[0]
    assert "9^{9^{9^9}}" in Path("out/findings.txt").read_text()


def test_mathematics_without_its_library_is_refused_before_anything_is_decoded(experiment):
    python = write("bare", f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    file = experiment("prompts: [{prompt: a, reference: x^2}]")
    env = {"DECODELAB_PYTHON": str(python.absolute())}
    refused("run", file, "--out=out", saying="pip install math-verify", env=env)
    assert not list(Path("out").glob("store/sets/*"))


def test_a_strategy_that_reads_answers_while_it_decodes_refuses_mathematics(experiment):
    file = experiment("prompts: [{prompt: a, reference: x^2}]\nstrategy: incremental")
    refused("run", file, "until_certified=true", saying="set answer_type")


@pytest.mark.parametrize("command", ["analyze", "run"])
@pytest.mark.parametrize(("other", "accepted"), [(r"\frac{1}{2}", "[0, 1]"), ('"[5, 6]"', "1")])
def test_brackets_in_a_table_are_an_interval_among_mathematics(
    experiment, command, other, accepted
):
    if command == "run":
        write("p.csv", f'prompt,reference\na,"[0, 1]"\nb,{other}\n')
        references = Run(experiment("prompts: p.csv")).prompts[0]["reference"]
        assert references == (["0", "1"] if accepted == "1" else accepted)
        return
    rows = [f'1,{accepted!r},"[0, 1]"'.replace("'", '"'), '2,1,"[0, 1]"', f"3,9,{other}"]
    analyze(write("t.csv", "\n".join(["prompt_id,text,reference", *rows])))
    assert marks() == [1, accepted == "1", 0]


def chat_that_says(text, **keys):
    model = write_talking_model("m", says=(*text.encode(), END_OF_TURN))
    prompts = [{"prompt": "a", "reference": "2"}]
    return experiment_of(model, prompts, chat=True, strategy="greedy", **keys)


@pytest.mark.parametrize("keys", [{}, {"answer_type": "number", "answer_match": "last"}])
def test_a_cut_reply_has_no_answer_and_the_cut_rate_is_in_view(keys):
    file = chat_that_says("It is 20.", **keys)
    cut = Run(file, "max_new_tokens=7", report=True)
    assert [(s["text"], s["answer"], s["correct"]) for s in cut.samples] == [
        ("It is 2", None, False)
    ]
    assert only_cell()["cut_rate"] == 1
    assert cut.done.out.split()[1:3] == ["accuracy", "cut_rate"]
    assert "Cut short" in Path("out/table.md").read_text()
    assert "cut short" in Path("out/report.html").read_text()
    assert "cut_rate" in call("analyze", "out", "show=accuracy", "--no-report").out

    whole = Run(file, "max_new_tokens=12")
    assert [s["answer"] for s in whole.samples] == ["20"]
    assert only_cell()["cut_rate"] == 0
    assert "cut_rate" not in whole.done.out


@pytest.mark.parametrize("column", ["finish", "finish_reason"])
def test_another_engines_cut_reply_has_no_answer(column):
    rows = [
        {"prompt_id": 1, "text": "It is 2", "reference": 2, column: f} for f in ("length", "stop")
    ]
    assert "cut_rate" in analyze(write("t.json", rows)).out
    assert (only_cell()["accuracy"], only_cell()["cut_rate"]) == (0.5, 0.5)


def test_a_thought_that_the_prompt_opened_must_be_closed():
    analyze(file_of([("It is 2", 2), ("3</think>2", 2)], prompt="Assistant: <think>\n"))
    assert marks() == [0, 1]


def test_a_thought_that_a_chat_template_opened_must_be_closed():
    template = "{{ messages[0].content }}{{ '<end>' + messages[1].content + '<end>' if messages[1:] else '\\n<think>' }}"
    model = write_talking_model("m", template, prompt_tokens=8, says=(*b"2", 259))
    file = experiment_of(model, [{"prompt": "a", "reference": "2"}], chat=True, strategy="greedy")
    [sample] = Run(file).samples
    assert (sample["text"], sample["finish"], sample["answer"]) == ("2", "eos", None)
    assert (
        json.loads(Path("out/manifest.json").read_text())["analysis"]["thinking_end"] == "</think>"
    )
    assert Run(file, "thinking_end=").samples[0]["answer"] == "2"


def test_the_findings_count_sentences_that_hold_a_reference_but_are_not_one():
    analyze(file_of([("The capital is Oslo.", "Oslo"), ("Lima", "Lima")]))
    assert "1 of 2 texts" in Path("out/findings.txt").read_text()
    analyze(file_of([("Bergen", "Oslo"), ("Lima", "Lima")]))
    assert "Warning" not in Path("out/findings.txt").read_text()
