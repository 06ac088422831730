"""`others`, `mix` and `compare_with`, as a user writes them."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from chat_model import write_chat_model
from support import (
    Run,
    call,
    generate,
    json_lines,
    least_mebibytes,
    means,
    measured,
    measures_memory,
    refused,
    table,
    tiny_tensors,
    write,
    write_tiny_model,
)

from analysis import load
from analysis.display import Display


@pytest.fixture
def with_others(experiment, sibling):
    others = f"others: {{small: {{model: {sibling}}}, blank: {{template: 'A:'}}}}"
    return lambda text="": experiment(f"{others}\n{text}")


def tokens(samples):
    return [sample["tokens"] for sample in samples]


def labels(run):
    return [cell["cell"] for cell in run.manifest["cells"]]


def scores(model, prompt, sample):
    """By `score`, which knows nothing of contexts."""
    record = {"prompt": prompt, "continuation": sample["text"]}
    return json_lines(call("score", write("pair.jsonl", record), f"model={model}").out)[0]


def test_each_other_sees_its_own_model_and_prompt(with_others, tiny, sibling):
    file = with_others("constraint: '[0-9]{4}'\nsamples: 1\ncompare_with: [small, blank]")
    for sample in Run(file, "prompts=[one]").samples:
        model, prompt = (sibling, "one") if sample["compare_with"] == "small" else (tiny, "A:")
        masked = generate(prompt, f"model={model}", "constraint=[0-9]{4}", "strategy=greedy")[0]
        assert sample["token_other_top"][0][0] == [
            masked["tokens"][0],
            pytest.approx(masked["token_sampler_logprobs"][0], abs=1e-4),
        ]
        assert (
            sample["token_model_logprobs"][:4]
            == scores(tiny, "one", sample)["token_model_logprobs"]
        )


def test_a_weight_of_1_is_the_other_alone(with_others, sibling, experiment):
    mixed = Run(with_others("strategy: beam\nmix: {small: 1}"))
    alone = Run(experiment("strategy: beam"), f"model={sibling}", out="alone")
    assert tokens(mixed.samples) == tokens(alone.samples)
    assert [s["model_rows"] for s in mixed.samples] == [2 * s["model_rows"] for s in alone.samples]


def test_comparing_changes_no_sample_and_no_cost(with_others):
    plain, compared = Run(with_others()), Run(with_others("compare_with: small"), out="compared")
    for before, after in zip(plain.samples, compared.samples, strict=True):
        assert before.items() <= after.items()
    assert compared.rows == 2 * plain.rows
    assert "others.small has no effect" in plain.done.err


def test_mixes_are_swept_in_every_way_and_equal_ones_merge(with_others):
    expected = ["ancestral mix=none", "ancestral mix=small:-0.5", "ancestral mix=small:-1"]
    ways = [
        ("mix: [{}, {small: 0}, {small: -0.5}, {small: -1, blank: 0}]",),
        ("sweep: {mix: [null, {small: -.5}, {small: -1.0}]}",),
        ("mix: {small: [0, -0.5, -1]}",),
        ("mix: {small: {from: 0, to: -1, step: -0.5}}",),
        ("sweep: {mix: [{}, {blank: -1}]}", "mix.small=0,-0.5,-1"),
    ]
    for text, *arguments in ways:
        assert labels(Run(with_others(text), *arguments)) == expected
    run = Run(with_others("mix: {blank: 0.25}"), "mix.small=-1")
    assert json.loads(run.samples[0]["mix"]) == {"blank": 0.25, "small": -1}
    run = Run(with_others(ways[0][0]), "baseline.mix={small: -1}")
    assert {row["baseline"] for row in table("out/comparisons.csv")} == {expected[2]}


def test_a_sweep_of_weights_gives_the_sets_of_single_runs_in_fewer_rows(with_others):
    weights = [-0.2, -0.1, 0.1, 0.2, 0.3]
    file = with_others("temperature: 0.5")
    sweep = Run(file, "mix.small=" + ",".join(map(str, weights)))
    apart = [Run(file, f"mix.small={weight}", out=f"out{weight}") for weight in weights]
    assert tokens(sweep.samples) == [each for run in apart for each in tokens(run.samples)]
    assert sweep.rows < 0.7 * sum(run.rows for run in apart)


def test_bits_do_not_depend_on_threads_batches_memory_or_shards(with_others):
    file = with_others(
        "compare_with: blank\nrepetition_penalty: 1.2\nmix: [{}, {small: -0.5, blank: 0.2}]\n"
        "strategy: [ancestral, stochastic_beam, beam]\nrecord: [entropy, prompt_logprobs]"
    )
    expected = Run(file, "--threads=1").bytes
    least = f"--memory={least_mebibytes(file, '--threads=2') + 1}M"
    for number, flags in enumerate(
        [["--threads=3"], ["--batch-rows=1"], [least, "--threads=2"], ["--no-kv-cache"]]
    ):
        assert Run(file, *flags, out=f"out{number}").bytes == expected
    for shard in ("0/2", "1/2"):
        call("run", file, "--shard", shard, "--out=sharded")
    assert Run(file, out="sharded").bytes == expected


def test_stored_sets_are_reused_only_for_the_same_others(with_others, sibling):
    other = shutil.copytree(sibling, "other")
    file = with_others("mix: {small: 0.5, blank: -0.5}")
    first = Run(file, f"others.small.model={other}")
    assert first.manifest["others"][1]["model"] == "other"
    assert Run(file).rows == 0  # The same weights, under another name.
    write_tiny_model(other, tiny_tensors(2))
    for change in [
        "others.small.model=other",
        "others.small.precision=int16",
        "others.blank.template=B:",
        "mix.small=0.4",
        "mix_floor=0.1",
        "compare_with=small",
    ]:
        assert Run(file, change).rows > 0, change
    assert Run(file).bytes == first.bytes
    assert Run("out/experiment.yaml", out="again").bytes == first.bytes


@pytest.mark.parametrize("loss", ["store", "store/sets"])
def test_a_folder_without_its_store_keeps_its_divergences(with_others, loss):
    first = Run(with_others("compare_with: small\ntop_k: [0, 3]"))
    positions = Path("out/positions.jsonl").read_bytes()
    shutil.rmtree(f"out/{loss}")
    call("analyze", "out", "--no-report")
    assert [
        Path("out", name).read_bytes() for name in ("samples.jsonl", "summary.csv")
    ] == first.bytes
    assert Path("out/positions.jsonl").read_bytes() == positions


@pytest.mark.parametrize(
    "sizes",
    [
        "samples=99 prompts=[one]",
        "samples=1 repeats=99 prompts=[one]",
        "samples=2 repeats=9 prompts=[a,b,c,d,e]",
    ],
)
def test_the_metrics_follow_from_the_records_however_the_samples_are_grouped(with_others, sizes):
    run = Run(with_others("compare_with: small\nstop: [a, b, c, d, e]"), *sizes.split())
    kl, tv, own, other = (
        [each for sample in run.samples for each in sample[f"token_{name}"]]
        for name in ("kl", "tv", "sampler_top", "other_top")
    )
    expected = {
        "kl": sum(kl) / len(run.samples),
        "kl_per_token": np.mean(kl),
        "acceptance_rate": 1 - np.mean(tv),
        "top1_agreement": np.mean([a[0][0] == b[0][0] for a, b in zip(own, other, strict=True)]),
    }
    assert len({len(sample["tokens"]) for sample in run.samples}) > 1
    assert {name: means()["ancestral"][name] for name in expected} == pytest.approx(expected)
    assert run.manifest["analysis"]["show"] == [
        "kl_per_token",
        "kl",
        "top1_agreement",
        "acceptance_rate",
    ]


def test_a_rate_per_token_has_the_interval_and_the_difference_of_a_ratio(with_others):
    prompts = f"prompts={[f'p{i}' for i in range(300)]}"
    stops = f"stop={list('abcdefghijklmnopqrstuvwxyz')}"
    run = Run(with_others("compare_with: [small, blank]\nsamples: 1"), prompts, stops)
    ratios = {}
    for row in table("out/summary.csv"):
        if row["metric"] != "kl_per_token":
            continue
        kl = [each["token_kl"] for each in run.samples if each["cell"] == row["cell"]]
        tops, bottoms = np.array([(sum(each), len(each)) for each in kl]).T
        ratios[row["cell"]] = ratio = tops.sum() / bottoms.sum()
        error = np.std(tops - ratio * bottoms) / bottoms.mean() / math.sqrt(len(kl))
        assert float(row["ci_high"]) - float(row["ci_low"]) == pytest.approx(
            2 * 1.96 * error, rel=0.1
        )
    [row] = [row for row in table("out/comparisons.csv") if row["metric"] == "kl_per_token"]
    assert float(row["difference"]) == pytest.approx(ratios[row["cell"]] - ratios[row["baseline"]])


def test_generate_shows_each_samples_divergence(sibling, tiny):
    words = "one", f"model={tiny}", f"others.b.model={sibling}", "compare_with=b", "samples=1"
    assert f"[KL: {sum(generate(*words)[0]['token_kl']):.3g}]" in call("generate", *words).out


def test_the_floor_chooses_among_the_allowed_tokens_as_min_p_does(experiment):
    file = experiment("constraint: '[0-9]{3}'\nsamples: 20\nmask_first: [true, false]")
    floored, cut = (Run(file, f"{key}=0.9").samples for key in ("mix_floor", "min_p"))
    assert tokens(floored) == tokens(cut)
    assert {each["mask_first"] for each in floored if each["finish"] == "failed"} == {False}


def test_a_chats_default_limit_gives_way_to_every_context():
    model = write_chat_model("chat", context=256)
    experiment = {
        "model": str(model),
        "chat": True,
        "prompts": ["hi"],
        "stop_at_eos": False,
        "samples": 1,
        "others": {"long": {"system": "x" * 50}},
        "mix": [{}, {"long": -0.5}],
    }
    file = write("e.yaml", experiment)
    alone, mixed = (len(each) for each in tokens(Run(file).samples))
    longer = Run(file, "mix={}", "system=" + "x" * 50, out="longer")
    assert alone > mixed == 256 - len(longer.prompts[0]["tokens"])
    cut = call("plan", file, "others.long.system=" + "x" * 300, "truncate=left")
    assert "is a chat that `truncate: left` cuts" in cut.err


def test_kl_is_left_out_where_the_tokens_are_not_drawn_from_what_was_compared(with_others):
    Run(
        with_others(
            "compare_with: small\nstrategy: [ancestral, mirostat, astar]\nconstraint: '[0-9]{2}'"
        )
    )
    found = {cell: ("kl" in each, "kl_per_token" in each) for cell, each in means().items()}
    assert found == {"ancestral": (True, True), "mirostat": (False, True), "astar": (False, True)}


def test_an_infinite_divergence_is_shown_as_such_and_never_dropped(with_others):
    file = with_others("compare_with: small\ntop_k: [0, 3]\nrepeats: 2")
    run = Run(file, "prompts=[a, b, c, d, e]", report=True)
    cut = means()["ancestral top_k=3"]
    assert cut["kl"] == cut["kl_per_token"] == math.inf
    assert 0 <= cut["acceptance_rate"] < 1
    assert math.isfinite(means()["ancestral"]["kl"])
    assert not [row for row in table("out/comparisons.csv") if row["metric"] == "kl"]
    assert "in 'ancestral top_k=3' the KL divergence is infinite" in run.done.err
    assert "| inf " in Path("out/table.md").read_text()
    assert "nan" not in run.done.out
    assert Run(file, "top_k=3", "--all-figures", report=True).manifest["complete"]
    assert (
        json.loads(Path("out/findings.json").read_text())["answer"][0]["metric"] == "top1_agreement"
    )


def test_the_positions_are_the_farthest_prefixes(with_others):
    run = Run(with_others("compare_with: small\nsamples: 30\ntemperature: 0.5"))
    every = {
        (s["prompt_id"], *s["tokens"][:i]): (kl, s["token_sampler_top"][i][0][0])
        for s in run.samples
        for i, kl in enumerate(s["token_kl"])
    }
    expected = []
    for prefix, (kl, likeliest) in sorted(every.items(), key=lambda item: -item[1][0]):
        if sum(each[2] == likeliest for each in expected) < 3:
            expected.append((prefix, kl, likeliest))
    found = json_lines(Path("out/positions.jsonl").read_text())
    assert [
        ((p["prompt_id"], *p["tokens_before"]), p["token_kl"], p["token_sampler_top"][0][0])
        for p in found
    ] == expected[:20]


def test_vocabularies_that_differ_only_in_padding_work_both_ways(experiment, tiny):
    tensors = tiny_tensors()
    padding = np.random.default_rng(0).integers(-40, 41, (124, 24)) / 64
    padded = write_tiny_model(
        "padded", tensors | {"wte.weight": np.vstack([tensors["wte.weight"], padding])}
    )
    for own, other in [(tiny, padded), (padded, tiny)]:
        file = experiment(
            f"model: {own}\nothers: {{b: {{model: {other}}}}}\ncompare_with: b\nsamples: 20"
        )
        run = Run(file, "mix.b=0,-0.5")
        mixed = [sample for sample in run.samples if sample["mix"]]
        assert max(map(max, tokens(mixed))) < 260
        assert max(max(sample["token_kl"]) for sample in mixed) < 1e-6
        assert (max(map(max, tokens(run.samples))) >= 260) == (own == padded)


def test_other_tokens_are_refused_before_any_weights_are_read(experiment, sibling):
    other = Path(shutil.copytree(sibling, "other"))
    pieces = json.loads((other / "vocab.json").read_text())
    write(other / "vocab.json", pieces | {"a": pieces["b"], "b": pieces["a"]})
    (other / "model.safetensors").unlink()
    file = experiment("others: {b: {model: other}}\nmix: {b: 0.5}")
    refused(
        "plan", file, saying=["others.b", "do not have the same tokens: 2 of 260", "id 97 is 'a'"]
    )


def test_a_base_model_reads_a_chat_as_its_tuned_form_does(chatty):
    base = Path(shutil.copytree(chatty, "base"))
    config = json.loads((base / "tokenizer_config.json").read_text())
    config.pop("chat_template", None)
    write(base / "tokenizer_config.json", config)
    (base / "chat_template.jinja").unlink(missing_ok=True)
    others = {"base": {"model": "base"}, "plain": {"chat": False}, "rude": {"system": "Be rude."}}
    file = write(
        "e.yaml",
        {
            "model": str(chatty),
            "chat": True,
            "system": "Be kind.",
            "prompts": ["hi"],
            "max_new_tokens": 3,
            "others": others,
            "compare_with": list(others),
        },
    )
    prompts = {
        each.get("other"): each["text"]
        for each in json.loads(call("plan", file, "--json").out)["first_prompts"]
    }
    assert prompts == {
        None: prompts[None],
        "plain": "<s>hi",
        "rude": prompts[None].replace("kind", "rude"),
    }
    Run(file)
    assert [each["kl"] > 0 for each in means().values()] == [False, True, True]

    # In proxy tuning the cell's own model is the base one.
    proxy = {"tuned": {"model": str(chatty)}, "untuned": {}}
    mixes = [{}, {"tuned": 1, "untuned": -1}]
    changes = {"model": "base", "others": proxy, "compare_with": None, "mix": mixes}
    run = Run(write("e.yaml", json.loads(file.read_text()) | changes), out="proxy")
    assert [each["prompt"] for each in run.prompts] == [prompts[None]]
    assert "others." not in run.done.err


def test_a_sequence_ends_where_an_other_with_a_positive_weight_ends(experiment):
    write_tiny_model("ends-at-x", eos_token_id=ord("x"))
    file = experiment(
        "others: {b: {model: ends-at-x}}\nmix: {b: [0.5, -0.5]}\nsamples: 300\ntemperature: 9"
    )
    ends = {(s["mix"], s["tokens"][-1]) for s in Run(file).samples if s["finish"] == "eos"}
    assert ends == {('{"b":0.5}', 259), ('{"b":0.5}', ord("x")), ('{"b":-0.5}', 259)}


def test_an_others_prompt_must_fit_its_model(with_others):
    file = with_others("mix: {blank: -1}")
    long = "others.blank.template=" + "x" * 70
    refused(
        "plan", file, long, saying=["others.blank: prompt '1'", "exceed the model's context of 64"]
    )
    cut = Run(file, long, "truncate=left")
    assert cut.bytes[1].count(b"\n") > 1
    assert tokens(cut.samples) == tokens(
        Run(file, "others.blank.template=" + "x" * 58, out="short").samples
    )


def test_given_tokens_do_not_hide_an_others_template(with_others):
    file = with_others("mix: {blank: -1}")
    given = "prompts=[{prompt_tokens: [111, 110, 101]}]"
    assert tokens(Run(file, given).samples) == tokens(
        Run(file, "prompts=[one]", out="text").samples
    )
    refused("plan", file, given, "others.blank.template=Not {prompt}", saying="only prompt_tokens")


@measures_memory
def test_the_memory_budget_counts_every_model(experiment):
    large = write_tiny_model("large", {k: v / 4 for k, v in tiny_tensors(width=768).items()})
    weights = (large / "model.safetensors").stat().st_size / 2**20
    file = experiment(f"others: {{a: {{model: {large}}}, b: {{model: {large}, template: 'A:'}}}}")
    alone, one, both = (
        least_mebibytes(file, *mix) for mix in ([], ["mix.a=0.5"], ["mix.a=0.5", "mix.b=0.1"])
    )
    assert weights <= one - alone < 1.5 * weights
    assert both - one < weights / 4
    limit = both + 8
    status, peak, _ = measured(
        "run",
        file,
        "mix.a=0.5",
        "mix.b=0.1",
        "samples=64",
        "max_new_tokens=40",
        f"--memory={limit}M",
        "--no-report",
    )
    assert status == 0
    assert peak <= limit


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("mix: {smal: 1}", "mix names 'smal', which is not among `others`"),
        ("compare_with: large", "compare_with names 'large'"),
        ("mix: small", "mix must give weights"),
        ("mix: {small: much}", "mix.small"),
        ("mix: {small: .nan}", "mix.small"),
        ("mix: {small: 1e9}", "mix.small"),
        ("mix: {small: []}", "mix.small is empty"),
        ("mix: {small: -0.5}\nmix_type: arithmetic", "weights from 0 to 1"),
        ("mix: {small: 0.7, blank: 0.7}\nmix_type: arithmetic", "add up to at most 1"),
        ("sweep: {others: [{}]}", "others cannot be swept"),
    ],
)
def test_a_bad_use_of_others_is_refused(with_others, text, saying):
    refused("plan", with_others(text), saying=saying)


@pytest.mark.parametrize(
    ("others", "saying"),
    [
        ("", "there are no `others`"),
        ("[a]", "others must be a mapping"),
        ("{a: gpt2}", "others.a must be a mapping"),
        ("{a: {temperature: 2}}", "others.a cannot set 'temperature'"),
        ("{a: {precision: [int16, float32]}}", "cannot be swept"),
        ("{a: {system: Hello}}", "others.a: system is set, but no prompt is a chat"),
        ("{a: {template: '{question}'}}", "question"),
        ("{a: {model: ./nowhere}}", "others.a: "),
        ("{a: {}, 'b,c': {}}", "'b,c' cannot name"),
        (json.dumps({f"a{i}": {} for i in range(17)}), "above the limit of 16"),
    ],
)
def test_bad_others_are_refused(experiment, others, saying):
    refused("plan", experiment(f"others: {others}\nmix: {{a: 0.5}}"), saying=saying)


def test_a_mix_with_the_cells_own_context_is_warned_of(experiment):
    done = call("plan", experiment("others: {a: {template: ''}}\nmix: {a: -1}"))
    assert "others.a has the cell's own model" in done.err


def test_a_comparison_with_the_cells_own_context_is_warned_of_unless_it_is_a_control(experiment):
    file = experiment("others: {a: {}}\ncompare_with: a\nprecision: [float32, int16]")
    assert "others.a has the cell's own model" in call("plan", file).err
    assert "others.a" not in call("plan", file, "others.a.precision=float32").err


def test_each_mix_is_compared_with_its_model_alone_and_its_weight_is_an_axis(with_others):
    file = with_others("sweep: {strategy: [ancestral, arithmetic], mix: {small: [-1, 0, 0.5]}}")
    Run(file)
    pairs = {row["cell"]: row["baseline"] for row in table("out/comparisons.csv")}
    assert (
        pairs["ancestral mix=small:-1"] == pairs["ancestral mix=small:0.5"] == "ancestral mix=none"
    )
    assert pairs["arithmetic mix=small:-1"] == "ancestral mix=small:-1"
    display = Display(load("out"))
    assert [cell.number("mix") for cell in display.cells] == [-1, 0, 0.5] * 2


def test_a_pilot_forecasts_a_mix(with_others):
    file = with_others("mix: {small: 0.5}\ncompare_with: blank")
    done = call("plan", file, "--pilot=1", "--out=out")
    assert "in its 3 contexts" in done.out
    assert "as others.blank sees it" in done.out
    assert Run(file).bytes == Run(file, out="whole").bytes
