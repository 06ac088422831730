"""Thinking budgets, as an experiment has them."""

import json

import pytest
from chat_model import write_talking_model
from support import Run, call, generate, means, refused, table, write

DEFAULT_FORCE = [*b"\n</", 256, *b"ink>\n\n"]  # The tiny model has a token for "th".


def test_the_default_text_is_forced_and_counts_towards_the_limit(tiny):
    settings = f"model={tiny}", "stop_at_eos=false", "thinking_budget=3", "temperature=0.7"
    for sample in generate("one", *settings, "max_new_tokens=16"):
        assert sample["tokens"][3:13] == DEFAULT_FORCE
        assert (len(sample["tokens"]), sample["forced_tokens"]) == (16, 10)
        assert sample["token_sampler_logprobs"][3:13] == [0] * 10
        assert max(sample["token_model_logprobs"][3:13]) < 0
    done = call("generate", "one", *settings, "max_new_tokens=5", "--json")
    assert "leave no room for an answer" in done.err
    assert json.loads(done.out.splitlines()[0])["forced_tokens"] == 2


@pytest.mark.parametrize("end", ["</think>", "[/THINK]"])
def test_a_thought_that_ends_within_its_budget_is_left_alone(end):
    says = f"a{end}b".replace("th", "\0").encode()
    tokens = [256 if byte == 0 else byte for byte in says]
    model = write_talking_model("model", says=[*tokens, 259])
    budgets = f"thinking_budget={len(tokens) - 1},{len(tokens) - 2}"
    whole, cut = generate(
        "x", f"model={model}", "chat=true", "strategy=greedy", budgets, "max_new_tokens=24"
    )
    assert (whole["text"], "forced_tokens" in whole) == (f"a{end}b", False)
    assert cut["text"].startswith(f"a{end[:-1]}\n</think>\n\n")


def test_an_answer_budget_ends_only_a_forced_reply_and_cuts_no_answer_in_two():
    model = write_talking_model("model", says=[*b"ab=12 so more", 259])
    settings = (
        f"model={model}",
        "chat=true",
        "strategy=greedy",
        "max_new_tokens=24",
        "force==",
        "answer==(\\d+)",
    )
    forced = generate("x", *settings, "thinking_budget=2", "answer_budget=1,4")
    assert [(s["text"], s["finish"], s["answer"]) for s in forced] == [
        ("ab=1", "length", None),
        ("ab=12 s", "length", "12"),
    ]
    [free] = generate("x", *settings, "thinking_budget=2", "answer_budget=1", "thinking_end=b")
    assert free["text"] == "ab=12 so more"


def test_a_reply_that_loses_its_answer_to_the_answer_budget_counts_as_cut(experiment):
    model = write_talking_model("model", says=[*b"ab=12 so more", 259])
    file = experiment("prompts: [{prompt: x, reference: '12'}]\nanswer: '=(\\d+)'\nchat: true")
    settings = "force==", "thinking_budget=2", "answer_budget=1,4", "max_new_tokens=24"
    run = Run(file, f"model={model}", "strategy=greedy", *settings)
    assert [(m["cut_rate"], m["accuracy"]) for m in means().values()] == [(1, 0), (0, 1)]
    assert "answer_budget" in run.done.out.split("cut short")[-1]


def test_a_sweep_shares_its_trace_and_draws_accuracy_against_tokens(experiment):
    prompts = [{"prompt": f"ask {i}", "reference": list("abcdefgh")} for i in range(6)]
    text = f"prompts: {json.dumps(prompts)}\nanswer: '=(.)'\nforce: '='\nstop_at_eos: false\nmax_new_tokens: 12"
    run = Run(experiment(text + "\nthinking_budget: [null, 0, 4, 8]"), report=True)
    cells = means()
    assert [cell["forced_rate"] for cell in cells.values()] == [0, 1, 1, 1]
    assert list(cells)[:2] == ["ancestral", "ancestral thinking_budget=0"]
    free, budgeted = run.samples[:24], run.samples[72:]
    assert [s["tokens"][:8] for s in free] == [s["tokens"][:8] for s in budgeted]
    assert (run.folder / "figures/accuracy-against-tokens.svg").is_file()
    assert {row["thinking_budget"] for row in table("out/summary.csv")} == {"-1", "0", "4", "8"}


def test_the_end_of_the_thought_is_part_of_a_budgeted_cell_alone(experiment):
    file = experiment("thinking_budget: [null, 2]\nmax_new_tokens: 20")
    first = Run(file)
    second = Run(file, "thinking_end=!")
    assert second.samples[:12] == [
        s | {"answer": t["answer"]}
        for s, t in zip(first.samples[:12], second.samples, strict=False)
    ]
    assert all(
        s["tokens"][2:6] == list(b"\n!\n\n") for s in second.samples[12:] if len(s["tokens"]) > 2
    )
    assert Run(file).samples == first.samples
    assert Run(write("again.yaml", "include: out/experiment.yaml")).rows == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('stop: ["\\n\\n"]', "holds the stop string"),
        ("force: 'so<|endoftext|>'", "end tokens"),
        ("thinking_end: ''", "nothing to write"),
        ("json_schema: {type: boolean}", "no thought"),
    ],
)
def test_a_budget_that_could_give_no_answer_is_refused(experiment, text, message):
    refused("plan", experiment(f"thinking_budget: 2\n{text}"), saying=message)


def test_the_default_force_is_warned_of_if_the_model_has_no_token_for_it(experiment):
    file = experiment("thinking_budget: 2\nmax_new_tokens: 20")
    assert "no token of this model" in call("plan", file).err
    assert "warning" not in call("plan", file, "force=so").err


def test_force_without_a_budget_is_warned_of(experiment):
    assert "unless thinking_budget is too" in call("plan", experiment("force: so")).err
