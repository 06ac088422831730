"""What the endings of each trace came to, as page/forks.js takes it."""

from collections import defaultdict
from typing import Any

from .display import shortened
from .results import Results

_MOST_ANSWERS = 8  # At one place. The rarer ones are shown as a remainder.


def read_forks(results: Results) -> dict[tuple[str, str], list[Any]]:
    """By cell and prompt, for the first repeat: each place with its answers, shares and marks."""
    columns = ["cell", "prompt_id", "position", "answer", "estimate", "correct"]
    # A user's setting of one of these names has taken the column.
    if not results.has("forks.csv") or set(columns).intersection(results.manifest["columns"]):
        return {}
    places: dict[tuple[str, str], dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    table = results.forks[results.forks["repeat"] == 0]
    for cell, prompt, position, answer, share, correct in table[columns].itertuples(index=False):
        outcome = [shortened(answer, 40), round(share, 4), correct is True]
        places[cell, prompt][int(position)].append(outcome)
    return {
        key: [[position, outcomes[:_MOST_ANSWERS]] for position, outcomes in own.items()]
        for key, own in places.items()
    }
