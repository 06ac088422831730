"""A search over steps under a reward model: draw several next sentences, and keep the best few.

It needs `pip install torch transformers`. The reward is a classifier's sense that a text has the
mood that its record asks for; a process reward model can take its place.
"""

import torch
from transformers import pipeline

import decodelab as dl

REWARD_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
classifier = pipeline("text-classification", REWARD_MODEL, top_k=None, device="cpu")


@torch.inference_mode()
def reward(prompt, text):
    [labels] = classifier([prompt.text + text])
    return next(each["score"] for each in labels if each["label"] == prompt.fields["mood"])


async def take_a_step(search, prefixes):
    """Grows each prefix by one sentence."""
    noise, prefixes = search.noise("step"), list(prefixes)
    live = [i for i, prefix in enumerate(prefixes) if not prefix.finished]
    while live:
        followers = await search.next(prefixes[i] for i in live)
        for i, following in zip(live, followers, strict=True):
            token = following.draw(noise.fork(i).fork(prefixes[i].length))
            prefixes[i] = search.extend(prefixes[i], token)
        live = [
            i for i in live if not (prefixes[i].finished or search.text(prefixes[i]).endswith("."))
        ]
    return prefixes


@dl.strategy(size="beam", width=lambda cell: cell["beam_width"] * cell["branches"])
async def step_beam(search, branches=4):
    """Keeps the prefixes with the highest reward after each sentence."""
    beam = [search.root] * search.beam_width
    while not all(prefix.finished for prefix in beam):
        starts = [prefix for prefix in beam for _ in range(1 if prefix.finished else branches)]
        steps = await take_a_step(search, starts)
        steps.sort(key=lambda prefix: -reward(search.prompt, search.text(prefix)))
        beam = steps[: search.beam_width]
    return beam[: search.samples]


@dl.scorer
def mood(sample):
    """The reward of a finished text."""
    return reward(sample.prompt, sample.text)


if __name__ == "__main__":
    things, moods = ["film", "hotel", "meal", "lecture"], ["POSITIVE", "NEGATIVE"]
    results = dl.run(
        name="step-search",
        prompts=[{"prompt": f"The {thing} was", "mood": m} for thing in things for m in moods],
        max_new_tokens=24,
        samples=2,
        strategy=["ancestral", "step_beam"],
        show=["mood"],
    )
    print(results)
