"""Marking the answers of a run, and what the tables and the terminal say about them."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from support import (
    HOSTILE,
    ROOT,
    Run,
    call,
    json_lines,
    means,
    refused,
    table,
    write,
    write_tiny_model,
)

# The tiny model's texts are noise, so an answer is a text's first letter, and half of them are right.
LETTERS = list("abcdefghijklm")
TASK = {
    "prompts": [{"prompt": f"prompt {i}", "reference": LETTERS} for i in range(12)],
    "answer": "[a-z]",
    "max_new_tokens": 6,
    "samples": 8,
    "strategy": ["ancestral", "stochastic_beam", "greedy"],
}


@pytest.fixture
def task():
    return write("task.yaml", TASK | {"model": str(write_tiny_model("model"))})


def analyze(*arguments, **options):
    return call("analyze", "out", "--no-report", *arguments, **options)


def lines(name):
    return json_lines(Path("out", name).read_text())


def by_strategy():
    return {label.split()[0]: metrics for label, metrics in means().items()}


def test_each_sample_is_marked(task):
    samples = Run(task).samples
    for sample in samples:
        letter = next((c for c in sample["text"] if "a" <= c <= "z"), None)
        assert (sample["answer"], sample["correct"]) == (letter, letter in LETTERS)
    assert {(s["answer"] is None, s["correct"]) for s in samples} == {
        (True, False),
        (False, False),
        (False, True),
    }
    right = [s["correct"] for s in samples if s["strategy"] == "ancestral"]
    assert by_strategy()["ancestral"]["accuracy"] == pytest.approx(sum(right) / len(right))


def test_nothing_is_marked_unless_there_are_references_or_an_answer_key(experiment):
    assert not {"answer", "correct"} & Run(experiment()).samples[0].keys()
    assert not Path("out/answers.csv").exists()
    assert {"answer", "correct"} & Run(experiment("answer: (.)")).samples[0].keys() == {"answer"}
    assert {row["correct"] for row in table("out/answers.csv")} == {""}
    assert not any("accuracy" in metrics for metrics in means().values())
    Run(experiment())
    assert not Path("out/answers.csv").exists()


def test_the_default_answer_ends_at_the_cells_stop_string(experiment):
    prompts = [{"prompt": "a", "reference": "\n The Rome; yes"}]
    sweep = {"stop": [[";"], ["e"], ["#"]]}
    file = experiment(f"prompts: {json.dumps(prompts)}\nsweep: {sweep}\nstrategy: reference")
    samples = Run(file, "max_new_tokens=20").samples
    assert [(s["answer"], s["correct"]) for s in samples] == [
        ("rome", False),
        ("th", False),
        ("rome; yes", True),
    ]


@pytest.mark.parametrize("with_store", [True, False])
def test_changing_the_options_loads_no_model_and_equals_a_fresh_run(task, with_store):
    options = "answer_match=last", "at=3,5", "select=vote,mbr"
    fresh = Run(task, *options, out="fresh")
    assert Run(task).samples != fresh.samples
    assert Run(task, *options).rows == 0
    Run(task)
    shutil.rmtree("model")
    if not with_store:
        shutil.rmtree("out/store")
    analyze(*options)
    for name in ["samples.jsonl", "summary.csv", "answers.csv", "selected.jsonl"]:
        assert Path("out", name).read_bytes() == Path("fresh", name).read_bytes(), name
    analyze()
    assert not Path("out/selected.jsonl").exists()


@pytest.mark.parametrize("with_store", [True, False])
def test_a_refused_analysis_leaves_the_folder_as_it_was(experiment, with_store):
    Run(experiment("strategy: stochastic_beam\nsamples: 1500\nlimit: 1\ntemperature: 5"))
    if not with_store:
        shutil.rmtree("out/store")

    def files():
        return {path: path.read_bytes() for path in Path("out").iterdir() if path.is_file()}

    before = files()
    refused("analyze", "out", "select=mbr", saying="limit of 1024")
    assert files() == before


def test_a_kill_while_the_only_copy_is_replaced_loses_nothing(task):
    """The manifest then has the hashes of both the old file and the new."""
    first = Run(task)
    shutil.rmtree("out/store")
    analyze("answer_match=last")
    manifest = first.manifest
    del manifest["checksum"]
    new = Path("out/samples.jsonl").read_bytes()
    manifest["files"]["next_samples_sha256"] = hashlib.sha256(new).hexdigest()
    shutil.copytree("out", "copy")
    for folder in ["out", "copy"]:
        write(f"{folder}/manifest.json", manifest)
    analyze()
    assert lines("samples.jsonl") == first.samples
    resumed = Run(task, out="copy")
    assert (resumed.rows, resumed.samples) == (0, first.samples)
    assert not list(Path("copy/store/changed").glob("samples-*"))


def test_a_users_own_files_with_the_names_of_the_new_tables_are_kept():
    shutil.copytree(ROOT / "tests/data/format-1", "out")
    for name in ["answers.csv", "selected.jsonl"]:
        write(f"out/{name}", "mine\n")
    assert "is kept as" in analyze().err
    assert Path("out/selected.jsonl").read_text() == "mine\n"
    assert "estimate" in table("out/answers.csv")[0]
    assert "is kept as" not in analyze().err
    assert [path.read_text() for path in Path("out/store/changed").iterdir()] == ["mine\n"]


def test_a_warning_says_if_most_texts_have_no_answer(task):
    assert "have no answer" not in Run(task, "answer=(?s).", "answer_type=exact").done.err
    assert "96 of 96 texts have no answer" in analyze("answer=NOWHERE").err


def test_the_findings_cover_every_comparison_at_its_own_k(task):
    Run(task, "samples=2,8", "strategy=ancestral,stochastic_beam", "show=pass_at_K")
    [group] = json.loads(Path("out/findings.json").read_text())["groups"]
    [finding] = group["findings"]
    assert finding["metric"] == "pass_at_K"
    gaps = [
        float(row["difference"])
        for row in table("out/comparisons.csv")
        if row["metric"] == f"pass_at_{row['samples']}"
    ]
    assert f"the largest gap is {max(gaps, key=abs):+.2f} [" in finding["sentence"]
    assert "; the gap is" in analyze("show=pass_at_8").out


def test_results_do_not_depend_on_the_threads_or_the_other_cells(task):
    alone = Run(task, "strategy=stochastic_beam", "--threads=1", out="alone")
    Run(task, "--threads=2")
    assert list(means(alone.folder).values()) == [by_strategy()["stochastic_beam"]]


def test_k_is_by_default_the_powers_of_two_and_each_cells_size(task):
    Run(task, "strategy=ancestral", "samples=3,6")
    ks = [[name for name in cell if name.startswith("pass_at_")] for cell in means().values()]
    assert ks == [[f"pass_at_{k}" for k in own] for own in [(1, 2, 3), (1, 2, 3, 4, 6)]]
    assert "no set has more than 6 samples" in analyze("at=2,7").err
    assert not any("pass_at_7" in cell for cell in means().values())


def test_the_terminal_and_the_findings_lead_with_the_task_and_its_cost(task):
    heading = Run(task).done.out.split("\n")[0].split()
    assert heading[-4:] == ["accuracy", "hit_at_K", "vote_at_K", "rows_at_K"]
    groups = json.loads(Path("out/findings.json").read_text())["groups"]
    metrics = [finding["metric"] for finding in groups[0]["findings"]]
    # Two exact samplers have one accuracy and one vote by construction; greedy decoding does not.
    assert [name for name in metrics if name != "hit_at_K"] == ["hit_at_8", "rows_at_8"]
    assert groups[1]["findings"][0]["metric"] == "accuracy"
    shown = analyze("show=distinct_2,pass_at_4").out
    assert shown.split("\n")[0].split()[-2:] == ["distinct_2", "pass_at_4"]
    assert "accuracy" not in shown


def test_strategies_are_compared_at_about_equal_rows_and_tokens(task):
    assert "At about equal rows" in Run(task, "temperature=0.2", "samples=32").done.out
    cells = means()
    rows = table("out/equal_cost.csv")
    assert "stochastic_beam" in {row["strategy"] for row in rows}
    assert {row["matched"] for row in rows} == {"rows", "tokens"}
    for row in rows:
        own, other, cost = cells[row["cell"]], cells[row["baseline"]], row["matched"]
        costs = own[f"{cost}_at_{row['k']}"], other[f"{cost}_at_{row['baseline_k']}"]
        assert (float(row[cost]), float(row[f"baseline_{cost}"])) == pytest.approx(costs)
        assert max(costs) <= 1.25 * min(costs)
        gap = own[f"hit_at_{row['k']}"] - other[f"hit_at_{row['baseline_k']}"]
        assert float(row["difference"]) == pytest.approx(gap)


def test_the_vote_chooses_the_first_row_of_answers_csv(task):
    Run(task, "select=vote", "strategy=ancestral,stochastic_beam")
    leaders = {}
    for row in table("out/answers.csv"):
        assert 0 < float(row["lower_bound"]) <= float(row["upper_bound"]) <= 1
        leaders.setdefault((row["cell"], row["prompt_id"]), row["answer"])
    chosen = lines("selected.jsonl")
    assert {(s["cell"], s["prompt_id"]): s["answer"] for s in chosen if s["answer"]} == leaders
    for cell, metrics in means().items():
        right = [s["correct"] for s in chosen if s["cell"] == cell]
        assert metrics["vote_accuracy"] == pytest.approx(sum(right) / 12)


def test_an_event_is_a_metric_with_the_default_estimator(task):
    Run(task, "events.vowel=[aeiou]", "strategy=stochastic_beam")
    estimates = [
        float(row["mean"])
        for row in table("out/estimates.csv")
        if (row["quantity"], row["estimator"]) == ("event:vowel", "unordered_set")
    ]
    assert by_strategy()["stochastic_beam"]["event_vowel"] == pytest.approx(sum(estimates) / 12)


def test_only_until_certified_makes_the_answer_keys_part_of_a_cell(task):
    cell = "strategy=incremental", "temperature=0.1", "samples=64", "until_certified=true"
    first = Run(task, *cell, "answer=(?s)^.")
    assert len(first.samples) < 12 * 64 / 2
    assert by_strategy()["incremental"]["certified"] == 1
    assert "accuracy" not in by_strategy()["incremental"]
    assert "other keys" in analyze("answer=(.)$").err
    assert Run(task, *cell, "answer=(.)$").rows > 0
    assert Run(task, *cell, "answer=(?s)^.", "select=vote").rows == 0


def test_generate_shows_answers_and_refuses_what_needs_an_analysis(tiny):
    arguments = "generate", "a", f"model={tiny}", "samples=8", "answer=[a-z]"
    answers = [line["answer"] for line in json_lines(call(*arguments, "--json").out)]
    assert f"[answer: {next(filter(None, answers))}]" in call(*arguments).out
    refused(*arguments, "select=vote", saying="select")


def test_a_field_named_answer_is_no_reference_and_a_warning_says_so(experiment):
    file = experiment("prompts: [{prompt: a, answer: b}]\nanswer_type: exact")
    assert "reference_field: answer" in Run(file).done.err
    assert "correct" in Run(file, "reference_field=answer").samples[0]


def test_a_reference_with_no_number_marks_nothing(experiment):
    prompts = [{"prompt": "a", "reference": r} for r in ["none", "It is 7."]]
    run = Run(experiment(f"prompts: {prompts}\nanswer_type: number\nsamples: 1"))
    assert "no reference of prompt '1' holds an answer" in run.done.err
    assert [s["correct"] is None for s in run.samples] == [True, False]
    counts = {row["metric"]: row["n"] for row in table("out/summary.csv")}
    assert (counts["accuracy"], counts["rows_at_1"], counts["length"]) == ("1", "1", "2")
    assert run.done.out.split("\n")[1].count(" n=1") == 4


def test_an_answer_stays_text():
    rows = [{"prompt_id": 1, "text": text} for text in [HOSTILE, "=1+1"]]
    done = call("analyze", write("t.json", rows), "answer_type=exact", "--out=out", "--no-report")
    assert [row["answer"] for row in table("out/answers.csv")] == [HOSTILE, "'=1+1"]
    assert "\x1b" not in done.out


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("answer: '('", "answer"),
        ("answer: [a-z]", "single quotes"),
        ("answer_type: [text, number]", "cannot be swept"),
        ("answer_type: numeric", "number"),
        ("sweep: {answer_match: [first, last]}", "cannot be swept"),
        ("at: [0]", "at"),
        ("at: 1,2", "at: [1,2]"),
        (f"at: {list(range(1, 66))}", "limit of 64"),
        ("select: majority", "vote"),
        ("select: best", "select_by"),
        ("select: best\nselect_by: judge_logprob", "`judge`"),
        ("show: accuracy", "needs references"),
        ("show: distinct2", "distinct_2"),
        ("show: usefulness", "decodelab list metrics"),
        ("show: pass@4", "pass_at_4"),
        ("show: normalizer", "needs a constraint or a power"),
        ("show: event_the", "add its event to `events`"),
        ("judge: ./missing", "judge"),
    ],
)
def test_bad_options_are_refused_before_anything_is_decoded(experiment, text, saying):
    refused("run", experiment(text), "--out=out", saying=saying)
    assert not list(Path("out").glob("store/sets/*"))
