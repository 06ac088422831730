"""What a strategy talks to, and the loop that runs its coroutine."""

import json
import types
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping
from functools import cached_property
from typing import Any

from . import _core
from ._core import Candidate, Distribution, Noise, Prefix
from ._inputs import Prompt

_WAITING_FOR_MODEL = object()


@types.coroutine
def _wait_for_model() -> Generator[object, list[Distribution], list[Distribution]]:
    return (yield _WAITING_FOR_MODEL)


def _prefixes(values: object, what: str) -> list[Prefix]:
    listed = list(values) if isinstance(values, Iterable) else None
    if listed is None or not all(isinstance(value, Prefix) for value in listed):
        raise TypeError(f"{what} a list of prefixes, not {listed or values!r:.200}")
    return listed


class Search:
    """The making of one set: one cell, prompt and repeat."""

    def __init__(
        self, making: _core.SetInMaking, defaults: Mapping[str, Any], needs_prompt: bool
    ) -> None:
        self._needs_prompt = needs_prompt
        self._making = making
        self._defaults = defaults
        self.root = making.root()
        """The empty continuation."""

    @property
    def samples(self) -> int:
        """How many sequences to return."""
        return self._making.samples()

    @property
    def beam_width(self) -> int:
        """How many to keep alive, for a strategy with size="beam"."""
        return self._making.beam_width()

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The cell's settings, with their defaults."""
        return {**self._defaults, **self._making.settings()}

    @cached_property
    def prompt(self) -> Prompt:
        """The prompt's text and its record's fields."""
        if not self._needs_prompt:
            raise AttributeError("to read search.prompt here, give dl.strategy needs_prompt=True")
        return Prompt(**json.loads(self._making.prompt()))

    @property
    def end_tokens(self) -> list[int]:
        """The tokens that finish a prefix. Without stop_at_eos there are none."""
        return self._making.end_tokens()

    def noise(self, purpose: str) -> Noise:
        """Noise that is fixed by the seed, the prompt, the repeat and `purpose`."""
        return self._making.noise(purpose)

    async def next(self, prefixes: Iterable[Prefix]) -> list[Distribution]:
        """The distribution after each unfinished prefix.

        Ask for all of a step's prefixes at once. They are batched with those of other sets.
        """
        self._making.set_prefixes(_prefixes(prefixes, "search.next takes"), waiting=True)
        return await _wait_for_model()

    def extend(self, prefix: Prefix, candidate: Candidate) -> Prefix:
        """A new prefix, one token longer. The candidate is from the distribution after `prefix`."""
        if not isinstance(candidate, Candidate):
            raise TypeError(
                f"search.extend takes a Candidate, not {candidate!r:.200}; "
                "for a token id, write distribution.choose(token)"
            )
        return self._making.extend(prefix, candidate)

    def text(self, prefix: Prefix) -> str:
        """The text of the prefix's tokens, without a final end token."""
        return self._making.text(prefix)

    def answer(self, prefix: Prefix) -> str | None:
        """The answer in that text, as the analysis reads it. It needs needs_answers=True."""
        return self._making.answer(prefix)


def stepper(
    coroutine: Coroutine[Any, Any, Any], making: _core.SetInMaking
) -> Callable[[list[Distribution]], bool]:
    """A function that resumes the strategy with what it waits for, and says if it waits again."""
    started = False

    def step(distributions: list[Distribution]) -> bool:
        nonlocal started
        sent = distributions if started else None
        started = True
        try:
            awaited = coroutine.send(sent)
        except StopIteration as end:
            returned = end.value
        else:
            if awaited is not _WAITING_FOR_MODEL:
                raise TypeError("a strategy can await nothing but search.next")
            return True
        prefixes = _prefixes(returned, "a strategy must return")
        if len(prefixes) > making.samples():
            raise ValueError(
                f"a strategy returned {len(prefixes)} prefixes, but samples is {making.samples()}"
            )
        making.set_prefixes(prefixes, waiting=False)
        return False

    return step
