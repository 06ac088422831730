"""`choices` against lm-evaluation-harness's own model."""

import json

import pytest
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from support import GPT2, ROOT, Run, json_lines, write

FACTS = json_lines((ROOT / "configs/tasks/facts.jsonl").read_text())[:8]
LONG = "a river that rises in the hills, " * 6 + "and ends in the sea."


def questions(ending):
    return [
        {"prompt": fact["question"] + ending, "choices": [*(fact[c].strip() for c in "abcd"), LONG]}
        for fact in FACTS
    ]


@pytest.mark.parametrize("model", [GPT2, "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_the_log_likelihoods_are_those_of_the_harness(model):
    # The harness's usual delimiter is a space. A task whose prompt ends in white space sets none.
    cases = [(question, " ") for question in questions("")]
    cases += [(question, "") for question in questions(" ")[:2] + questions(":\n")[:2]]
    write("q.jsonl", "\n".join(json.dumps(question) for question, _ in cases))
    run = Run(write("e.yaml", {"model": model, "prompts": "q.jsonl", "strategy": "choices"}))
    ours = sorted(
        run.samples, key=lambda sample: (int(sample["prompt_id"]), sample["choice_index"])
    )

    requests = [
        Instance("loglikelihood", {}, (question["prompt"], delimiter + choice), 0)
        for question, delimiter in cases
        for choice in question["choices"]
    ]
    theirs = HFLM(model, device="cpu", dtype="float32", batch_size=8).loglikelihood(requests)
    assert [sample["model_logprob"] for sample in ours] == pytest.approx(
        [each[0] for each in theirs], abs=1e-3
    )
