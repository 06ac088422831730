"""The experiment format and the command line."""

import json
from pathlib import Path

import pytest
from support import Run, call, refused, table, write


def cells(file, *arguments):
    return json.loads(call("plan", file, *arguments, "--json").out)["cells"]


def values(file, key, *arguments):
    return [cell[key] for cell in cells(file, *arguments)]


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("temprature: 1", ["e.yaml:1", "'temperature'"]),
        ("strategy: stochastic-beem", ["e.yaml:1", "'stochastic_beam'"]),
        ("num_beams: 4", "beam_width"),
        ("num_return_sequences: 4", "write samples"),
        ("do_sample: true", "strategy: ancestral"),
        ("max_length: 4", "max_new_tokens"),
        ("seed: 1\ntop_k: 1\nseed: 2", ["e.yaml:1", "e.yaml:3", "twice"]),
        ("temperature: 0,7", "decimal comma"),
        ("samples: -1", "[1, 65536]"),
        ("beam_width: 65537", "[1, 65536]"),
        ("repeats: 1000001", "[1, 1000000]"),
        ("top_p: 0", "(0, 1]"),
        ("top_k: 2.5", "integer"),
        ("temperature: .nan", "a number in [0"),
        ("strategy: beam\nsamples: 5\nbeam_width: 4", "from 1 to beam_width (4)"),
        ("sweep: {top_k: []}", "empty"),
        ("sweep: {zip: {top_k: [1], seed: [1, 2]}}", "equally long"),
        ("sweep: {seed: [1], exclude: [{seed: 1}]}", "every cell"),
        ("sweep: {seed: {from: 2, to: 1, step: 1}}", "empty"),
        ("sweep: {seed: {from: 1, to: 400}, top_k: {from: 1, to: 400}}", "limit of 100000"),
        ("sweep: {limit: [1, 2]}", "cannot be swept"),
        ("name: a/b", "cannot name a folder"),
        ("name: ..", "cannot name a folder"),
        ("events: {e: '('}", ["e.yaml:1", "event e"]),
        ("record: [entrpy]", "'entropy'"),
        ("transform_order: [topk]", "'top_k'"),
        ("strategy: reference", ["'1'", "reference"]),
        ("strategy: diverse_beam\nnum_beam_groups: 3", "must divide"),
        ("prompts: [{prompt_tokens: [999]}]", "vocabulary"),
    ],
)
def test_bad_settings_are_refused_and_earlier_results_stay(experiment, text, saying):
    before = Run(experiment()).bytes
    refused("run", experiment(text), "--out", "out", saying=saying)
    assert Path("out/samples.jsonl").read_bytes() == before[0]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}x]\n" for i in range(12))


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        (",", "e.yaml:1"),
        ("[" * 10000, "32 deep"),
        ("seed: &a [*a]", "alias"),
        (BOMB, "100000 nodes"),
        ("#" * 2**20 + "\n", "limit of 1MiB"),
        ("include: other.yaml", "include each other"),
        ("seed: 1\n---\nseed: 2", "one YAML mapping"),
    ],
    ids=range(7),
)
def test_malformed_yaml_is_refused(text, saying):
    write("other.yaml", "include: e.yaml")
    refused("run", write("e.yaml", text), saying=saying, timeout=30)


def test_numbers_are_decimal_and_merge_keys_yield(experiment):
    text = "seed: 010\ntemperature: 1e-3\nsweep:\n- &base {top_k: 40.0, min_p: 0.1}\n- {min_p: 0.2, <<: *base}"
    got = [
        [cell[key] for key in ("seed", "temperature", "top_k", "min_p")]
        for cell in cells(experiment(text))
    ]
    assert got == [[10, 0.001, 40, 0.1], [10, 0.001, 40, 0.2]]


def test_axes(experiment):
    assert values(experiment("temperature: [0.5, 1]"), "temperature") == [0.5, 1]
    assert values(experiment("sweep: {top_p: {from: 0.1, to: 0.3, step: 0.1}}"), "top_p") == [
        0.1,
        0.2,
        0.3,
    ]
    file = experiment(
        "sweep: {zip: {top_k: [1, 2], seed: [5, 6]}, samples: [1, 2], exclude: [{seed: 6, samples: 1}]}"
    )
    assert [(c["top_k"], c["seed"], c["samples"]) for c in cells(file)] == [
        (1, 5, 1),
        (1, 5, 2),
        (2, 6, 2),
    ]
    assert values(file, "top_k", "top_k=9", "samples=2") == [9, 9]
    assert values(experiment("stop: [a, b]"), "stop") == [["a", "b"]]
    assert values(experiment("sweep: {stop: [a, [b, c]]}"), "stop") == [["a"], ["b", "c"]]
    assert values(experiment(), "stop", "stop=a,b") == [["a,b"]]
    assert values(experiment(), "stop", r'stop=["\n", "."]') == [["\n", "."]]
    assert values(experiment(), "until", "strategy=incremental", "until=[a,b]{1,2}") == [
        "[a,b]{1,2}"
    ]


def test_unused_settings_drop_and_equal_cells_merge(experiment):
    file = experiment(
        "sweep: {strategy: [greedy, ancestral, beam], beam_width: [2, 3], top_p: [1, 1.0]}"
    )
    assert [(c["strategy"], c["samples"], c["beam_width"], c["top_p"]) for c in cells(file)] == [
        ("greedy", 1, None, 1),
        *[("ancestral", k, None, 1) for k in (2, 3)],
        *[("beam", k, k, 1) for k in (2, 3)],
    ]
    assert "mirostat_tau is set, but no cell" in call("plan", file, "mirostat_tau=3").err


def test_includes_are_relative_and_later_ones_win(tiny):
    write("lib/p.txt", "a\nb\n")
    write(
        "lib/a.yaml",
        {"model": str(tiny), "prompts": "p.txt", "seed": 1, "sweep": {"top_k": [1, 2]}},
    )
    write("lib/b.yaml", "seed: 2\nmin_p: 0.1")
    [cell] = cells(write("x/e.yaml", "include: [../lib/a.yaml, ../lib/b.yaml]\ntop_k: 7"))
    assert (cell["seed"], cell["top_k"], cell["min_p"]) == (2, 7, 0.1)


def test_models_prompts_and_includes_sweep_and_the_saved_experiment_repeats_them(
    experiment, tiny, slow
):
    write("a.jsonl", {"prompt": "x", "reference": "never"})
    write("b.jsonl", {"prompt": "y", "reference": "ever"})
    write("k.yaml", "top_k: 2")
    write("r.yaml", "strategy: reference")
    run = Run(
        experiment(
            f"sweep: {{model: [{tiny}, {slow}], prompts: [a.jsonl, b.jsonl], include: [k.yaml, r.yaml]}}"
        )
    )
    assert len({s["cell"] for s in run.samples}) == 8
    hits = [
        r["mean"]
        for r in table("out/summary.csv")
        if (r["strategy"], r["metric"]) == ("reference", "hit_rate")
    ]
    assert hits == ["1"] * 4
    for name in ("a.jsonl", "k.yaml"):
        Path(name).unlink()
    assert Run("out/experiment.yaml", out="again").bytes == run.bytes


def test_baselines_pair_cells_that_agree_elsewhere(experiment):
    def pairs(text):
        run = Run(experiment(text))
        return {
            (row["cell"], row["baseline"]) for row in table("out/comparisons.csv")
        }, run.done.err

    assert pairs("strategy: [ancestral, greedy]\ntemperature: [0.5, 1]")[0] == {
        (f"greedy temperature={t}", f"ancestral samples=4 temperature={t}") for t in (0.5, 1)
    }
    assert pairs("sweep: [{strategy: beam}, {top_k: [2, 3]}]")[0] == {
        (f"ancestral top_k={k}", "beam") for k in (2, 3)
    }
    assert pairs("seed: [4, 5]")[0] == {("ancestral seed=5", "ancestral seed=4")}
    found, warnings = pairs("sweep: [{strategy: beam}, {temperature: 0.5}]")
    assert not found
    assert "no baseline cell matches" in warnings


def test_a_folder_with_other_contents_is_refused(experiment):
    write("mine/notes.txt", "keep")
    refused("run", experiment(), "--out", "mine", saying="something other")
    refused("run", experiment(), "--out", "mine/notes.txt", saying="is a file")
    assert [path.name for path in Path("mine").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("flag", "saying"),
    [
        ("--threads=0", "[1, 1024]"),
        ("--memory=lots", "4G"),
        ("--memory=10M", "one set needs"),
        ("--shard=3/3", "I/N"),
        ("--backend=fast", "portable or transformers"),
        ("--device=cuda:99", "CUDA"),
        ("--treads=2", "--threads"),
        ("--top-k=2", "top_k=VALUE"),
        ("--stride=2", "does not take"),
        ("samples=-1", "[1, 65536]"),
        ("stray", "key=value"),
    ],
)
def test_bad_arguments_are_refused(experiment, flag, saying):
    refused("run", experiment(), flag, saying=saying)
    assert not Path("results").exists()


def test_completion():
    def complete(*words):
        return call("complete", "--", *words).out.split()

    assert complete("pe") == ["perplexity"]
    assert complete("run", "e.yaml", "--sh") == ["--shard"]
    assert complete("run", "e.yaml", "strategy=beam,sto") == ["strategy=beam,stochastic_beam"]
