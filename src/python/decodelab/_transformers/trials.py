"""Tries each way to run a model on a few random sequences, against its plain forward pass."""

import random
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .._errors import UserError
from .driver import Driver, Pass
from .loading import context_of
from .sequences import ALL_KEYS, KEYS, KEYS_OR_STATES, Sequences
from .tree import Pools

Logits = NDArray[np.float32]

_TAIL = 6
# Attention reads only runs of 32 places or more where they lie.
_SHORTEST_PROMPT = 33
# A prompt is longer than any window or chunk up to this size.
_LONGEST_WINDOW = 128
# A logit that is further below the best has no chance, and may be minus infinity.
_MOST_NATS = 60


class Tolerance(NamedTuple):
    """For the root mean square of the errors, as shares of two others."""

    of_spread: float
    """Of the logits around their mean."""
    of_size: float
    """Of the logits themselves, since large ones are rounded more coarsely."""


_FLOAT32 = Tolerance(1e-4, 1e-5)
_NARROWER = Tolerance(0.1, 0.01)


class MismatchError(Exception):
    """A way gave other logits than the reference."""


class Text(NamedTuple):
    tokens: list[int]
    prompt_length: int


def _root_mean_square(numbers: Logits) -> float:
    return float(np.sqrt(np.mean(np.square(numbers))))


def _floored(logits: Logits) -> Logits:
    floored: Logits = np.maximum(logits, logits.max(1, keepdims=True) - _MOST_NATS)
    return floored


def _centred(logits: Logits) -> Logits:
    centred: Logits = logits - logits.mean(1, keepdims=True)
    return centred


def _compare(logits: Logits, expected: Logits, tolerance: Tolerance) -> None:
    allowed = tolerance.of_spread * _root_mean_square(_centred(_floored(expected)))
    allowed += tolerance.of_size * _root_mean_square(_floored(expected))
    if _root_mean_square(_centred(_floored(logits) - _floored(expected))) > allowed:
        raise MismatchError


def random_texts(driver: Driver) -> list[Text]:
    """The second is a fork of the first, and the last has a prompt of one token."""
    config = driver.pretrained.config.get_text_config()
    sizes = (getattr(config, key, None) for key in ("sliding_window", "attention_chunk_size"))
    windows = [size for size in sizes if isinstance(size, int) and size <= _LONGEST_WINDOW]
    prompt = max([_SHORTEST_PROMPT, *(size + _TAIL for size in windows)])
    prompt = min(prompt, context_of(driver.pretrained.config) - _TAIL)
    if prompt < 2:
        raise UserError(f"{driver.name} has a context of under {_TAIL + 2} tokens")
    settings = vars(driver.pretrained.config) | vars(config)
    special = [value for key, value in settings.items() if key.endswith("_token_id")]
    ids = [token for token in range(min(config.vocab_size, 4096)) if token not in special] or [0]
    draw = random.Random(0).choices
    start = draw(ids, k=prompt)
    return [
        Text(start + draw(ids, k=_TAIL), prompt),
        Text(start + draw(ids, k=_TAIL), prompt),
        Text(draw(ids, k=prompt + _TAIL), prompt),
        Text(draw(ids, k=1 + _TAIL), 1),
    ]


class Trials:
    """Each `try_` method raises MismatchError, or whatever the model raises."""

    def __init__(self, driver: Driver) -> None:
        self.texts = random_texts(driver)
        self._driver = driver
        is_float32 = all(each.dtype == torch.float32 for each in driver.module.parameters())
        is_quantised = getattr(driver.pretrained.config, "quantization_config", None)
        self._tolerance = _FLOAT32 if is_float32 and not is_quantised else _NARROWER
        self.expected = [self._whole(text) for text in self.texts]
        """For each text, the logits after each of its tokens."""

    def expect_as_generate(self) -> None:
        """From now on the reference is the model's own cache, with each text alone in it."""
        for text, expected in zip(self.texts, self.expected, strict=True):
            cache, fed = Sequences(self._driver, keeps_past=True), 0
            for end in range(text.prompt_length, text.prompt_length + 4):
                expected[end - 1] = cache.feed(Pass(text.tokens[fed:end], 1, 1)).logits[0]
                fed = end

    def try_causality(self) -> None:
        shared = self.texts[0].prompt_length
        self._compare(self.expected[1][:shared], self.expected[0][:shared])

    def try_tree(self, kv_precision: str) -> Pools:
        """The texts are interleaved, so that a layer that mixes neighbouring rows shows."""
        places: dict[tuple[int, ...], int] = {}
        rows = []  # Each has a text and a position.
        for index, text in enumerate(self.texts):
            for position in range(len(text.tokens)):
                prefix = tuple(text.tokens[: position + 1])
                if prefix not in places:
                    places[prefix] = len(places)
                    rows.append((index, position))
        rows.sort(key=lambda row: row[1])

        def path(index: int, position: int) -> list[int]:
            bounds: list[int] = []
            for end in range(1, position + 2):
                place = places[tuple(self.texts[index].tokens[:end])]
                bounds = (
                    [*bounds[:-1], place + 1]
                    if bounds[-1:] == [place]
                    else [*bounds, place, place + 1]
                )
            return bounds

        pools = Pools(self._driver, kv_precision)
        for part, read in ((rows[:-1], len(rows) - 2), (rows[-1:], 1)):
            tokens = [self.texts[index].tokens[position] for index, position in part]
            outputs = pools.run(
                Pass(tokens, 1, read),
                [position for _, position in part],
                [path(*row) for row in part],
                len(places),
            )
            expected = np.stack(
                [self.expected[index][position] for index, position in part[-read:]]
            )
            self._compare(outputs.logits, expected, is_narrow=kv_precision == "float16")
        return pools

    def try_positions_alike(self) -> None:
        """Reverses a flat batch of first tokens, which do not see one another. The shapes stay the
        same, so even in 16 bits the logits should."""
        tokens = self.texts[0].tokens
        count = len(tokens)
        paths = [[place, place + 1] for place in range(count)]
        forwards, backwards = (
            Pools(self._driver, "auto").run(Pass(order, 1, count), [0] * count, paths, count).logits
            for order in (tokens, tokens[::-1])
        )
        _compare(backwards[::-1], forwards, _FLOAT32)

    def try_repeating(self) -> None:
        """For a model that `expect_as_generate` has run."""
        self._feed(self._start([0]).copy([0]), [(0, self.texts[0].prompt_length)], 1)

    def try_rows_alike(self) -> None:
        """Moves a text to another row, beside another text. The shapes stay the same, so even in
        16 bits the logits should."""
        text, other = self.texts[0], self.texts[2].tokens
        logits = []
        for rows, row in (([text.tokens, other], 0), ([other[::-1], text.tokens], 1)):
            batch = Sequences(self._driver, keeps_past=True)
            for part in (slice(text.prompt_length), slice(-1, None)):
                tokens = [token for each in rows for token in each[part]]
                logits.append(batch.feed(Pass(tokens, 2, 1)).logits[row])
        _compare(np.stack(logits[2:]), np.stack(logits[:2]), _FLOAT32)

    def try_cache(self) -> None:
        """Forks, copies, and joins of equal lengths."""
        prompt = self.texts[0].prompt_length
        batch = self._start([0, 2])
        copied = batch.copy([1])
        batch.select([1, 0, 0])
        self._feed(batch, [(2, prompt), (0, prompt), (1, prompt)], 1)
        self._feed(copied, [(2, prompt)], 1)
        batch.join([copied])
        self._feed(batch, [(index, prompt + 1) for index in (2, 0, 1, 2)], 1)
        self._feed(self._start([3]), [(3, 1)], 1)

    def try_several_tokens(self) -> None:
        for indices in ([0, 2], [3]):
            batch, prompt = self._start(indices), self.texts[indices[0]].prompt_length
            # A recurrent state that this drops can do less harm than rounding to 16 bits does.
            if self._tolerance is _NARROWER and not batch.has_only(KEYS):
                raise MismatchError
            self._feed(batch, [(index, prompt) for index in indices], 3)
            self._feed(batch, [(index, prompt + 3) for index in indices], 1)

    def try_padding(self, takes_several: bool) -> None:
        prompt = self.texts[0].prompt_length
        batch = self._start([0])
        if not batch.has_only(KEYS_OR_STATES):  # Another kind may count padding, as to compress it.
            raise MismatchError
        batch.join([self._start([3])])
        self._feed(batch, [(0, prompt), (3, 1)], 1)
        batch.select([1, 0])
        count = 3 if takes_several else 1
        self._feed(batch, [(3, 2), (0, prompt + 1)], count)
        self._feed(batch.copy([0]), [(3, 2 + count)], 1)

    def try_cropping(self) -> None:
        batch = self._start([0])
        if not batch.has_only(ALL_KEYS):
            raise MismatchError
        batch.crop(0, 1)
        self._feed(batch, [(1, 1)], 2)

    def _whole(self, text: Text) -> Logits:
        work = Pass(text.tokens, 1, len(text.tokens))
        logits: Logits = Sequences(self._driver, keeps_past=False).feed(work).logits
        return logits

    def _start(self, indices: list[int]) -> Sequences:
        batch = Sequences(self._driver, keeps_past=True)
        prompt = self.texts[indices[0]].prompt_length
        self._feed(batch, [(index, 0) for index in indices], prompt)
        return batch

    def _feed(self, batch: Sequences, rows: list[tuple[int, int]], count: int) -> None:
        """Each row has a text, and how many of its tokens the batch holds."""
        tokens = [self.texts[index].tokens[held : held + count] for index, held in rows]
        work = Pass([token for row in tokens for token in row], len(rows), 1)
        expected = [self.expected[index][held + count - 1] for index, held in rows]
        self._compare(batch.feed(work).logits, np.stack(expected))

    def _compare(self, logits: Logits, expected: Logits, is_narrow: bool = False) -> None:
        _compare(logits, expected, _NARROWER if is_narrow else self._tolerance)
