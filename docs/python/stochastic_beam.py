"""Stochastic beam search (Kool, van Hoof and Welling 2019): a sample without replacement."""

import math

import decodelab as dl


def shifted(score, top, parent):
    """A child's Gumbel key, moved so that the best child's equals its parent's (appendix B.3)."""
    if score == top:
        return parent.gumbel
    gap = parent.gumbel - parent.logprob - score + math.log(-math.expm1(score - top))
    return parent.gumbel - max(gap, 0) - math.log1p(math.exp(-abs(gap)))


@dl.strategy(guarantee="without_replacement", size="beam", threshold_keys=True, subsets="first")
async def gumbel_beam(search):
    """Keeps the prefixes with the highest Gumbel keys."""
    width, noise = search.beam_width, search.noise("child key")
    search.root.gumbel = search.noise("root key").gumbel()
    beam = [search.root]
    while live := [prefix for prefix in beam if not prefix.finished]:
        # A finished sequence keeps its key, and competes for its place to the end.
        offers = [(prefix.gumbel, prefix, None) for prefix in beam if prefix.finished]
        for parent, following in zip(live, await search.next(live), strict=True):
            children = following.gumbel_top(noise.fork(parent.id), width)
            for child, score in children:
                offers.append((shifted(score, children[0][1], parent), parent, child))
        offers.sort(key=lambda offer: -offer[0])
        beam = []
        for key, parent, child in offers[:width]:
            beam.append(parent if child is None else search.extend(parent, child))
            beam[-1].gumbel = key
    return beam[: search.samples]
