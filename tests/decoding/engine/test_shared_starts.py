"""Prompts that start alike put that start through the model once, and their results stay."""

import json

import pytest
from families import write_family
from support import Run, call, count_prefixes, json_lines, write

EXAMPLES = ["2+2=4 3+5=8 ", "a b c, b c d, "]
QUESTIONS = ["7+1=", "7+2=", "x", "7+1=", "7+1=8 1+1=", "9"]
# In the file, no prompt is next to one with the same examples.
PROMPTS = [
    {"id": f"{q}-{e}", "prompt": examples + question}
    for q, question in enumerate(QUESTIONS)
    for e, examples in enumerate(EXAMPLES)
]


@pytest.mark.parametrize(
    "flags",
    [["--threads=1"], ["--threads=5", "--batch-rows=3"], ["--backend=portable"]],
    ids=["one", "several", "portable"],
)
def test_each_prefix_of_the_prompts_takes_one_row(flags):
    """A set of one token adds no row, and these are wide enough to go to different workers."""
    settings = {"samples": 128, "max_new_tokens": 1, "record": ["prompt_logprobs"], "top_k": 1}
    file = write(
        "e.yaml", {"model": str(write_family("m", "mistral")), "prompts": PROMPTS} | settings
    )
    run = Run(file, *flags)
    assert run.rows == count_prefixes(prompt["tokens"] for prompt in run.prompts)
    assert [prompt["prompt_id"] for prompt in run.prompts] == [prompt["id"] for prompt in PROMPTS]


def test_the_prompts_of_different_cells_share_too(tiny):
    templates = ["2+2=4 {q}", "2+2=4 so {q}", "2+2=4 {q}?"]
    settings = {"prompts": [{"q": "1+1="}, {"q": "1+2="}], "sweep": {"template": templates}}
    run = Run(write("e.yaml", {"model": str(tiny), "max_new_tokens": 1} | settings))
    assert len(run.prompts) == 6
    assert run.rows == count_prefixes(prompt["tokens"] for prompt in run.prompts)


def test_a_prompt_has_the_same_sets_alone_in_a_shard_and_among_others():
    """Mistral's window is shorter than the start that is shared."""
    settings = {
        "model": str(write_family("m", "mistral")),
        "strategy": ["stochastic_beam", "contrastive", "beam"],
        "samples": 3,
        "max_new_tokens": 4,
        "repetition_penalty": 1.3,
        "record": ["entropy", "prompt_logprobs"],
    }
    file = write("e.yaml", settings | {"prompts": PROMPTS})
    together = Run(file, "--threads=3")
    for i in 2, 9:
        alone = Run(write("one.yaml", settings | {"prompts": [PROMPTS[i]]}), out=f"alone{i}")
        assert alone.samples == [s for s in together.samples if s["prompt_id"] == PROMPTS[i]["id"]]
        assert alone.prompts == [together.prompts[i]]
    for shard in range(3):
        call("run", file, f"--shard={shard}/3", "--out=shards")
    merged = Run(file, out="shards")
    assert (merged.rows, merged.bytes) == (0, together.bytes)
    assert Run(file, "--no-kv-cache", out="uncached").bytes == together.bytes


def test_score_gives_a_record_the_same_bits_alone_and_among_others(tiny):
    def scores(prompts):
        records = [json.dumps(prompt | {"continuation": "8 1"}) for prompt in prompts]
        return json_lines(call("score", write("p.jsonl", "\n".join(records)), f"model={tiny}").out)

    together = scores(PROMPTS)
    assert [line["prompt_id"] for line in together] == [prompt["id"] for prompt in PROMPTS]
    for i in 0, 3, 8:
        assert scores([PROMPTS[i]]) == [together[i]]
