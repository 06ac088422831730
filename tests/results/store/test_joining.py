"""`analyze A B --out C` compares folders as one experiment."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, Run, call, json_lines, means, refused, table, write

PROMPTS = "prompts: [{prompt: one, reference: a}, {prompt: two, reference: b}, {prompt: the, reference: c}, {prompt: x, reference: d}]"


def join(*arguments, out="both"):
    return call("analyze", *arguments, "--out", out, "--no-report")


def rows(path):
    return sorted(sorted(row.items()) for row in table(path))


def pairs(folder="both"):
    return {(row["cell"], row["baseline"]) for row in table(f"{folder}/comparisons.csv")}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("strategy", ["ancestral", "stochastic_beam"]),
        ("precision", ["float32", "int16"]),
        ("template", ["{prompt}", "Say {prompt}"]),
    ],
)
def test_two_folders_give_the_tables_of_one_sweep(experiment, key, values):
    file = experiment(f"{PROMPTS}\ntemperature: [0.5, 1]\nevents: {{vowel: '[aeiou]'}}")
    for folder, value in zip("ab", values, strict=True):
        Run(file, f"{key}={value}", out=folder)
    sweep = experiment(
        f"{PROMPTS}\ntemperature: [0.5, 1]\nevents: {{vowel: '[aeiou]'}}\nsweep: {json.dumps({key: values})}\nbaseline: {json.dumps({key: values[0]})}"
    )
    whole = Run(sweep, out="whole")
    before = contents("a") | contents("b")
    join("a", "b")
    for name in ("summary.csv", "comparisons.csv", "per_prompt.csv", "estimates.csv"):
        assert rows(f"both/{name}") == rows(f"whole/{name}"), name
    assert json_lines(Path("both/samples.jsonl").read_text()) == whole.samples
    assert contents("a") | contents("b") == before


def test_it_needs_no_model_and_no_store_and_the_result_stands_alone(experiment, tiny, sibling):
    for folder, model in (("a", tiny), ("b", sibling)):
        Run(experiment(), f"model={shutil.copytree(model, model.name)}", out=folder)
        shutil.rmtree(model.name)
    shutil.rmtree("b/store")
    join("a", "b")
    assert pairs() == {("ancestral model=sibling", "ancestral model=tiny")}
    assert means("both")["ancestral model=sibling"]["changed_rate"] == 1
    summary = Path("both/summary.csv").read_bytes()
    for folder in "ab":
        shutil.rmtree(folder)
    call("analyze", "both")
    assert Path("both/summary.csv").read_bytes() == summary
    assert "This compares the folders a, b" in Path("both/report.html").read_text()
    refused("run", "both/experiment.yaml", saying="`analyze` joined those folders")


def test_equal_cells_are_told_apart_by_their_folders(experiment):
    for owner in ("mine", "theirs", "third"):
        Run(experiment("temperature: [0.5, 1]"), out=f"{owner}/run")
    join("mine/run", "theirs/run")
    label = "ancestral temperature={} folder={}/run".format
    assert pairs() == {(label(t, "theirs"), label(t, "mine")) for t in (0.5, 1)}
    assert means("both")[label(1, "theirs")]["changed_rate"] == 0
    join("mine/run", "theirs/run", "baseline.folder=theirs/run")
    assert pairs() == {(label(t, "mine"), label(t, "theirs")) for t in (0.5, 1)}
    join("both", "third/run", out="all")
    assert len(means("all")) == 6
    assert len(pairs("all")) == 4
    assert not list(Path("both").glob("experiment-edited*"))


@pytest.mark.parametrize(
    ("strategies", "change", "pair"),
    [
        (
            "greedy,ancestral",
            "samples=5",
            ("ancestral samples=5 folder=b", "ancestral samples=3 folder=a"),
        ),
        (
            "ancestral,beam",
            "length_penalty=2",
            ("beam length_penalty=2 folder=b", "beam length_penalty=0 folder=a"),
        ),
    ],
)
def test_a_setting_that_only_one_strategy_has_is_compared(experiment, strategies, change, pair):
    Run(experiment("samples: 3"), f"strategy={strategies}", out="a")
    Run(experiment("samples: 3"), f"strategy={strategies}", change, out="b")
    assert "warning" not in join("a", "b").err
    assert pair in pairs()


def test_a_folder_without_divergences_shows_the_metrics_that_both_have(experiment):
    Run(experiment("others: {x: {template: 'A:'}}\ncompare_with: x"), out="a")
    Run(experiment("top_k: 5"), out="b")
    join("a", "b")
    shown = json.loads(Path("both/manifest.json").read_text())["analysis"]["show"]
    assert set(shown) & set.intersection(*map(set, means("both").values()))
    before = contents("both")
    refused("analyze", "a", "b", "--out", "both", "baseline.temperatur=1", saying="temperatur")
    assert contents("both") == before
    refused("analyze", "both", "baseline.folder=b", saying="give it to `analyze` first")


def test_a_name_that_hides_a_difference_adds_the_folder(experiment):
    for folder, template in (("a", "A:"), ("b", "B:")):
        Run(
            experiment(
                f"others: {{x: {{template: '{template}'}}}}\ncompare_with: x\nseed: {ord(folder)}"
            ),
            out=folder,
        )
    join("a", "b")
    assert pairs() == {("ancestral seed=98 folder=b", "ancestral seed=97 folder=a")}
    assert means("both")["ancestral seed=98 folder=b"]["kl"] == means("b")["ancestral"]["kl"]


def test_prompts_are_paired_only_where_they_are_the_same(experiment):
    Run(experiment("prompts: [one, two, the]"), out="a")
    Run(experiment("prompts: [one, two]\nseed: 1\ntemplate: '{prompt}!'"), out="start")
    Run(experiment("prompts: [two, other, one]\nseed: 1"), out="shuffled")
    Run(experiment("prompts: [x, y, z]\nseed: 1"), out="unlike")
    for folder in ("start", "shuffled"):
        join("a", folder)
        assert {row["n"] for row in table("both/comparisons.csv") if row["metric"] == "length"} == {
            "2"
        }
    assert "share no prompt" in join("a", "unlike").err
    assert not pairs()


def test_scores_that_all_folders_have_are_kept(experiment, tiny):
    write(
        "both.py", "import decodelab as dl\n@dl.scorer\ndef size(sample): return len(sample.text)"
    )
    write(
        "more.py", "import decodelab as dl\n@dl.scorer\ndef first(sample): return sample.tokens[0]"
    )
    Run(experiment(f"plugins: [both.py, more.py]\njudge: {tiny}"), out="a")
    Run(experiment(f"plugins: [both.py]\njudge: {tiny}\nseed: 1"), out="b")
    assert "only some of the folders have the score first" in join("a", "b").err
    for folder, label in (("a", "ancestral seed=0"), ("b", "ancestral seed=1")):
        for name in ("size", "judge_logprob"):
            assert means("both")[label][name] == means(folder)["ancestral"][name]


def test_differing_options_of_the_analysis_are_named(experiment):
    Run(experiment(f"{PROMPTS}\nanswer: '[a-z]'"), out="a")
    Run(experiment(f"{PROMPTS}\nanswer: '[0-9]'\nseed: 1"), out="b")
    assert "the folders differ in answer, and all are analysed with that of a" in join("a", "b").err


@pytest.mark.parametrize("stored", ["format-1", "format-2"])
def test_a_folder_of_an_earlier_release_keeps_its_means(experiment, stored):
    old = next(path.parent for path in (ROOT / "tests/data" / stored).rglob("manifest.json"))
    for folder in ("a", "b", "alone"):
        shutil.copytree(old, folder)
    call("analyze", "alone", "--no-report")
    join("a", "b")
    joined = means("both")
    for label, expected in means("alone").items():
        assert joined[f"{label} folder=a"] == expected


def test_what_cannot_be_joined_is_refused_and_nothing_is_lost(experiment):
    for folder in ("a", "b", "taken", "edited"):
        Run(experiment(), out=folder)
    call("run", experiment(), "--shard=0/2", "--out=shard")
    with Path("edited/samples.jsonl").open("a") as file:
        file.write("{}\n")
    before = contents(".")
    for arguments, saying in [
        (["a", "b"], "name a new folder for the result with --out"),
        (["a", "b", "--out=b"], "is one of the folders to compare"),
        (["a", "b", "--out=taken"], "holds other results"),
        (["a", "./a/", "--out=c"], "is given twice"),
        (["a", "missing", "--out=c"], "missing does not exist"),
        (["a", "e.yaml", "--out=c"], "is not a folder"),
        (["a", "shard", "--out=c"], "shard"),
        (["a", "edited", "--out=c"], "damaged or edited"),
        (["a", "b", "temperature=1", "--out=c"], "temperature has no effect"),
    ]:
        refused("analyze", *arguments, saying=saying)
    assert contents(".") == before
