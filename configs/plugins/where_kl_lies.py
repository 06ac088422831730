"""At which tokens a reply's divergence lies, for SmolLM2 under `compare_with`."""

import math

import decodelab as dl

DIGITS = range(32, 42)  # SmolLM2 spells every number with these ten tokens.
SURE = math.log(0.9)


def are_digits(sample: dl.Sample) -> list[bool]:
    return [token in DIGITS for token in sample.tokens]


def are_unsure(sample: dl.Sample) -> list[bool]:
    """For each position, whether no token had a probability of 0.9."""
    return [top[0][1] < SURE for top in sample.token_sampler_top]


def share_of_kl(sample: dl.Sample, positions: list[bool]) -> float | None:
    total = math.fsum(sample.token_kl)
    part = math.fsum(kl for kl, chosen in zip(sample.token_kl, positions, strict=True) if chosen)
    return part / total if total > 0 else None


@dl.scorer
def digits(sample: dl.Sample) -> float:
    return sum(are_digits(sample)) / len(sample.tokens)


@dl.scorer
def kl_at_digits(sample: dl.Sample) -> float | None:
    return share_of_kl(sample, are_digits(sample))


@dl.scorer
def unsure(sample: dl.Sample) -> float:
    return sum(are_unsure(sample)) / len(sample.tokens)


@dl.scorer
def kl_at_unsure(sample: dl.Sample) -> float | None:
    return share_of_kl(sample, are_unsure(sample))
