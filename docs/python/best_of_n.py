"""Best-of-n under a reward model: draw n continuations, and keep the one that it likes most.

It needs `pip install torch transformers`. The reward here is a classifier's sense that a text is
positive; any model for sequence classification can take its place.
"""

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import decodelab as dl

REWARD_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
tokenizer = AutoTokenizer.from_pretrained(REWARD_MODEL)
classifier = AutoModelForSequenceClassification.from_pretrained(REWARD_MODEL)


@dl.scorer
@torch.inference_mode()
def reward(sample):
    """The log-odds that the prompt with its continuation is positive."""
    encoded = tokenizer(sample.prompt.text + sample.text, truncation=True, return_tensors="pt")
    negative, positive = classifier(**encoded).logits[0]
    return positive - negative


@dl.metric
def best_reward(samples):
    """The reward of the sample that best-of-n keeps."""
    return max(sample.reward for sample in samples)


if __name__ == "__main__":
    things = "film book hotel meal concert lecture train phone game party exam weather"
    results = dl.run(
        name="best-of-n",
        prompts=[f"The {thing} was" for thing in things.split()],
        max_new_tokens=10,
        temperature=0.5,
        sweep={"strategy": ["ancestral", "stochastic_beam"], "samples": [2, 8]},
        select=["best"],
        select_by="reward",
        show=["reward", "best_reward", "duplicate_rate"],
    )
    print(results)
    print(*results.selected["text"].tail(12).map(repr), sep="\n")
