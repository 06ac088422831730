"""What the page shows of `compare_with`: each token's divergence, and where it is largest."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from .pieces import Sample, token_texts
from .results import Results

BYTES_A_TOKEN = 130
_BYTES_A_POSITION = 500
_INFINITE = -1  # JSON has no such number.

# From a token's id to its place in the page's list of tokens.
IndexOf = Callable[[int], int]


def is_compared(entry: dict[str, Any]) -> bool:
    """Whether this cell of the manifest has `compare_with`."""
    return bool(entry.get("others", {}).get("compared"))


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _encode(
    kl: float | None, tv: float, own: list[Any], other: list[Any], index_of: IndexOf
) -> list[Any]:
    """One position, as readDivergence in page/divergence.js takes it."""
    tops = [
        [[index_of(token), _rounded(math.exp(logprob))] for token, logprob in top]
        for top in (own, other)
    ]
    return [_INFINITE if kl is None else _rounded(kl), _rounded(tv), *tops]


def _fields(record: dict[str, Any]) -> list[Any]:
    return [record[f"token_{name}"] for name in ("kl", "tv", "sampler_top", "other_top")]


def encode_sample(sample: Sample, positions: list[int | None], index_of: IndexOf) -> list[Any]:
    """None stands for tokens that are left out."""
    kl, tv, own, other = _fields(sample)
    return [
        0 if at is None else _encode(kl[at], tv[at], own[at], other[at], index_of)
        for at in positions
    ]


def read_positions(results: Results, labels: set[str], room: int) -> dict[str, list[Sample]]:
    """By cell: the first of its lines in positions.jsonl, as many as fit in about `room` bytes."""
    most = max(1, room // _BYTES_A_POSITION // len(labels))
    positions: dict[str, list[Sample]] = defaultdict(list)
    lines = results.lines("positions.jsonl") if results.has("positions.jsonl") else []
    for record in map(json.loads, lines):
        if record["cell"] in labels and len(positions[record["cell"]]) < most:
            positions[record["cell"]].append(record)
    return positions


def encode_position(record: Sample, pieces: list[bytes], index_of: IndexOf) -> dict[str, Any]:
    before = record["tokens_before"]
    cut = "…" if len(before) < record["position"] else ""
    kl, tv, own, other = _fields(record)
    return {
        "prompt": record["prompt_id"][:100],
        "position": record["position"],
        "before": cut + "".join(token_texts(before, pieces)),
        "token": index_of(record["token"]),
        "divergence": _encode(kl, tv, own, other, index_of),
    }


def darkest(samples: Sequence[Sample], name: str) -> float:
    """The value of `name` that gets the darkest colour. One token in fifty may be above it."""
    values = sorted(value for sample in samples for value in sample[f"token_{name}"] if value)
    return _rounded(values[len(values) * 49 // 50]) if values else 0
