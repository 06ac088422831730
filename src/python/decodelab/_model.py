"""A model that stays loaded, for one prompt at a time."""

import json
import operator
import os
from collections.abc import Iterable
from functools import partial
from typing import Any

from ._call import perform
from ._errors import UserError
from ._flags import take_flags
from ._inputs import Sample
from ._registry import known
from ._values import checked_text, to_json


def _name(name: object, what: str) -> str:
    text = checked_text(os.fspath(name) if isinstance(name, os.PathLike) else name, what)
    return os.path.expanduser(text)  # noqa: PTH111, since a Path would drop the ./ of a folder.


def _samples(records: str) -> list[Sample]:
    return [Sample(**record) for record in json.loads(records)]


class LanguageModel:
    """A model with its tokenizer. Several threads may use it at once.

    Args:
        name: A Hugging Face id, or a folder in that layout.
        tokenizer: An id or a folder, if not the model's own tokenizer.
        precision: "float32", "int16" or "bfloat16", for all that this model computes.
        kv_precision: "auto", "float32" or "float16", for its cache of keys and values.
        flags: As in `run`, such as `threads` and `memory`.
    """

    def __init__(
        self,
        name: str | os.PathLike[str] = "openai-community/gpt2",
        *,
        tokenizer: str | os.PathLike[str] | None = None,
        precision: str = "float32",
        kv_precision: str = "auto",
        **flags: Any,
    ) -> None:
        self.name = _name(name, "the model")
        self._tokenizer = "" if tokenizer is None else _name(tokenizer, "the tokenizer")
        self.precision = checked_text(precision, "precision")
        self.kv_precision = checked_text(kv_precision, "kv_precision")
        self._flags = dict(flags)
        resources = take_flags(flags)
        if flags:
            raise UserError(
                f"LanguageModel takes no {next(iter(flags))}; it takes tokenizer, precision, "
                f"kv_precision and the flags {', '.join(resources)}, and settings go to generate"
            )
        self._model = perform(
            lambda call: call.load_model(
                self.name, self._tokenizer, self.precision, self.kv_precision, resources
            ),
            plugins=[],
        )

    def generate(self, prompt: str, /, **settings: Any) -> list[Sample]:
        """One set of samples: the same as repeat 0 of an experiment with these settings.

        Each setting takes one value. Your own strategies, transforms and constraints can be used.
        """
        text, keywords = checked_text(prompt, "the prompt"), to_json(settings)
        decoding = [plugin for plugin in known().values() if plugin.decodes]
        return _samples(perform(lambda call: call.generate(self._model, text, keywords), decoding))

    def score(self, prompt: str, continuations: Iterable[str], /, **format: Any) -> list[Sample]:
        """The continuations, tokenized apart from the prompt, with the model's log-probabilities.

        `format` takes the settings that shape a prompt, such as `chat` and `system`.
        """
        if isinstance(continuations, str):
            raise UserError(f"the continuations are a list; write [{continuations!r:.200}]")
        texts = [checked_text(each, "a continuation") for each in continuations]
        text, keywords = checked_text(prompt, "the prompt"), to_json(format)
        return _samples(perform(lambda call: call.score(self._model, text, texts, keywords), []))

    def tokenize(self, text: str, /, **format: Any) -> list[int]:
        """The tokens of `text` as a prompt, with any start token. `format` is as in `score`."""
        prompt, keywords = checked_text(text, "the text"), to_json(format)
        return perform(lambda call: call.tokenize(self._model, prompt, keywords), [])

    def detokenize(self, tokens: Iterable[int], /) -> str:
        """The text of every token. Bytes that make no character become U+FFFD."""
        return self._model.detokenize([operator.index(token) for token in tokens])

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy loads the model again."""
        keywords: dict[str, Any] = {
            "tokenizer": self._tokenizer or None,
            "precision": self.precision,
            "kv_precision": self.kv_precision,
        }
        return partial(LanguageModel, **keywords | self._flags), (self.name,)

    def _decodelab_hash(self) -> str:
        """What the fingerprint of a plug-in that uses this model sees of it."""
        return self._model.hash()

    def __repr__(self) -> str:
        precision = "" if self.precision == "float32" else f", precision={self.precision!r}"
        cache = "" if self.kv_precision == "auto" else f", kv_precision={self.kv_precision!r}"
        return f"LanguageModel({self.name!r}{precision}{cache})"
