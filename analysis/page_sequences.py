"""One sequence as the page shows it: its tokens, their probabilities, its thought and its marks."""

import bisect
import itertools
import math
from typing import Any

from . import page_divergence
from .display import Display, shortened
from .pieces import Sample, token_texts

_LEAST_LOGPROB = -999


def _shares(sample: Sample, entry: dict[str, Any], only_truncates: bool) -> list[list[float]]:
    """For each token, three log-probabilities: its own under the model, its share of its prefix's
    mass, and the share that was not ruled out there."""

    def logs(name: str) -> list[float]:
        values = sample.get(name) or [0] * len(sample["tokens"])
        return [_LEAST_LOGPROB if value is None else value for value in values]

    model, sampler = logs("token_model_logprobs"), logs("token_sampler_logprobs")
    target = entry.get("target")
    kept = logs("token_log_kept") if target else [0.0] * len(model)
    power = entry["settings"].get("power", 1) if target else 1
    if target and target["aim"] != "step_by_step":
        share = [power * logprob for logprob in sampler]
    else:
        share = [logprob + step for logprob, step in zip(sampler, kept, strict=True)]
    if only_truncates and power == 1:  # The model's own probabilities then show what was cut off.
        kept = [step + own - left for step, own, left in zip(kept, model, share, strict=True)]
        share = model
    return [model, share, kept]


def _note(sample: Sample, entry: dict[str, Any], weight: float | None) -> str:
    """What must be known of a sample before it is read as a draw like any other."""
    if sample["finish"] == "failed":
        return "failed"
    if "target" in entry and sample.get("out_of_rows"):
        return "out of rows"
    has_forced_answer = "forced_tokens" in sample and sample.get("answer") is not None
    is_cut = sample["finish"] == "length" and not has_forced_answer
    if is_cut and entry.get("is_chat") and "target" not in entry:
        return "cut short"
    return "" if weight is None else f"weight {weight:.2g}"


def _tokens_of_thought(texts: list[str], ends: list[str]) -> int:
    """Up to the one that completes the last end of a thought; 0 if there is none."""
    whole = "".join(texts)
    last = max((whole.rfind(end) + len(end) for end in ends if end and end in whole), default=0)
    return bisect.bisect_left([0, *itertools.accumulate(map(len, texts))], last)


class _Excerpt:
    """The start and the end of a sequence that is too long. One token stands for its middle."""

    def __init__(self, length: int, most_tokens: int) -> None:
        self.is_whole = length <= most_tokens
        self.start = length if self.is_whole else most_tokens // 2
        self.end = length if self.is_whole else length - most_tokens // 2

    def of(self, values: list[Any], middle: Any) -> list[Any]:
        return values if self.is_whole else [*values[: self.start], middle, *values[self.end :]]

    def place_of(self, position: int) -> int:
        """How many of the excerpt's tokens come before this many of the sequence's."""
        return position if position <= self.start else self.start + 1 + max(0, position - self.end)

    def thousandths(self, logs: list[float]) -> list[int]:
        shown = self.of(logs, math.fsum(logs[self.start : self.end]))
        return [round(-1000 * value) for value in shown]


class Encoder:
    """Writes a sequence as readSequence in page/sequences.js takes it."""

    def __init__(self, display: Display) -> None:
        manifest = display.results.manifest
        self.tokens: dict[tuple[str, int], int] = {}  # The index of each text and id.
        self._columns = manifest["columns"]
        self._entries = {entry["cell"]: entry for entry in manifest["cells"]}
        self._truncating = {cell.label for cell in display.cells if cell.only_truncates}
        self._thought_ends = manifest.get("analysis", {}).get("thought_ends", [])

    def index_in(self, pieces: list[bytes]) -> page_divergence.IndexOf:
        """For tokens that stand alone."""
        return lambda token: self.tokens.setdefault(
            (token_texts([token], pieces)[0], token), len(self.tokens)
        )

    def _parts(self, sample: Sample, texts: list[str], excerpt: _Excerpt) -> list[int]:
        """Its length, where its thought ends, and where its forced tokens start and end."""
        thought = _tokens_of_thought(texts, self._thought_ends)
        forced = [0, 0]
        if "forced_tokens" in sample and "thinking_budget" in self._columns:
            budget = sample["thinking_budget"]
            forced = [budget, budget + sample["forced_tokens"]]
            thought = thought or budget
        if excerpt.is_whole and not thought and not forced[1]:
            return []
        return [len(texts), thought, *map(excerpt.place_of, [thought, *forced])]

    def encode(
        self,
        sample: Sample,
        count: int,
        weight: float | None,
        pieces: list[bytes],
        most_tokens: int,
    ) -> list[Any]:
        texts = token_texts(sample["tokens"], pieces)
        excerpt = _Excerpt(len(texts), most_tokens)
        middle = f" [… {excerpt.end - excerpt.start:,} tokens …] ", -1 - len(self.tokens)
        tokens = excerpt.of(list(zip(texts, sample["tokens"], strict=True)), middle)
        entry = self._entries[sample["cell"]]
        shares = _shares(sample, entry, sample["cell"] in self._truncating)
        model, share, kept = map(excerpt.thousandths, shares)
        correct = None if "correct" in self._columns else sample.get("correct")
        answer = None if "answer" in self._columns else sample.get("answer")
        # The answer is worth showing only where the text does not make it plain.
        is_trace = entry.get("guarantee") == "forks"
        is_plain = answer is None or (len(sample["text"]) <= len(answer) + 6 and not is_trace)
        fields = [
            [self.tokens.setdefault(token, len(self.tokens)) for token in tokens],
            model,
            count,
            0 if correct is None else 1 + correct,
            0 if share == model else share,
            kept if any(kept) else 0,
            _note(sample, entry, weight),
            "" if is_plain else shortened(str(answer), 40),
            self._parts(sample, texts, excerpt),
        ]
        if page_divergence.is_compared(entry):
            positions = excerpt.of(list(range(len(texts))), None)
            fields.append(page_divergence.encode_sample(sample, positions, self.index_in(pieces)))
        while len(fields) > 3 and not fields[-1]:
            fields.pop()
        return fields
