"""What `generate` returns, and what plug-ins receive."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Prompt:
    """A prompt, and the record that it came from."""

    id: str
    text: str
    """After any template."""
    references: list[str]
    fields: dict[str, Any]
    """The record's other fields."""


class Sample(SimpleNamespace):
    """One sequence. `vars` gives all its attributes, which are named as in samples.jsonl.

    In a plug-in it also has its `prompt`, and its cell's `settings`, but no `repeat`, `index` or
    `correct`. Only a metric or a selector sees its `answer`.
    """

    text: str
    tokens: list[int]
    finish: str
    """length, eos, stop or failed."""
    model_logprob: float
    sampler_logprob: float
    token_model_logprobs: list[float]
    token_sampler_logprobs: list[float]
    prompt: Prompt
    settings: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"this sample has no '{name}'; it has {', '.join(vars(self))}")

    def __repr__(self) -> str:
        return (
            f"Sample(text={self.text!r}, model_logprob={self.model_logprob!r}, "
            f"finish={self.finish!r})"
        )


class SampleSet(list[Sample]):
    """The samples of one cell, prompt and repeat. There is at least one, and none has failed.

    Each sample also has its `answer`, if answers are read, and its value from each scorer.
    """

    prompt: Prompt
    settings: dict[str, Any]
    weights: list[float]
    """They sum to 1. With them, a mean or a vote is right for the strategy that drew the set."""
    select_by: list[float | None]
    """The column that `select_by` names; empty if that is not set."""


@dataclass(frozen=True)
class History:
    """What precedes the token that a transform helps to choose."""

    tokens: list[int]
    """The prompt, then the continuation."""
    prompt_length: int
    end_tokens: list[int]
    vocabulary: Sequence[bytes] = field(repr=False)
    """The bytes of each token."""
    _others: "dict[str, NDArray[np.float32]] | None" = field(default=None, repr=False)
    _prompt: str | None = field(default=None, repr=False)

    @property
    def prompt(self) -> Prompt:
        """The prompt's text and its record's fields."""
        if self._prompt is None:
            raise AttributeError("to read history.prompt here, give dl.transform needs_prompt=True")
        return Prompt(**json.loads(self._prompt))

    @property
    def others(self) -> "dict[str, NDArray[np.float32]]":
        """For each of the experiment's `others`, its untouched log-probability of every token."""
        if self._others is None:
            raise AttributeError("to read history.others, give dl.transform needs_others=True")
        return self._others

    @property
    def generated(self) -> list[int]:
        """The continuation alone."""
        return self.tokens[self.prompt_length :]


class ConstraintState(Protocol):
    """What a constraint knows about the text so far. A state must never change.

    It may also have `completing(tokens)`, which returns those of the allowed `tokens` after which
    the text is accepted. That is asked at the length limit and for stop strings. Without it, each
    token is tried with `after`.
    """

    def accepts(self) -> bool:
        """Whether the text so far is allowed as a whole text."""

    def allowed(self) -> "ArrayLike | Iterable[int]":
        """The tokens after which the text can still grow into an allowed one.

        Give their ids, or a Boolean for each token of the vocabulary.
        """

    def after(self, token: int) -> "ConstraintState | None":
        """The state after one more token, or None if that token is not allowed."""
