"""A model that stays loaded, for one prompt at a time."""

import json
import operator
import os
from collections.abc import Iterable
from functools import partial
from typing import Any

from . import _core
from ._call import perform
from ._errors import UserError
from ._flags import take_flags
from ._in_memory import Model, given_models, name_for_library, pretrained_inside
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
        name: A Hugging Face id, a folder in that layout, or what `model` returns.
        tokenizer: An id or a folder, if not the model's own tokenizer.
        precision: "float32", "int16" or "bfloat16", for all that this model computes.
        kv_precision: "auto", "float32" or "float16", for its cache of keys and values.
        flags: As in `run`, such as `threads` and `memory`.
    """

    def __init__(
        self,
        name: str | os.PathLike[str] | Model = "openai-community/gpt2",
        *,
        tokenizer: str | os.PathLike[str] | None = None,
        precision: str = "float32",
        kv_precision: str = "auto",
        **flags: Any,
    ) -> None:
        if pretrained_inside(name) is not None:
            raise UserError("give a model in memory as dl.model(module, tokenizer)")
        self._in_memory = name if isinstance(name, Model) else None
        self.name = name.name if isinstance(name, Model) else _name(name, "the model")
        self._tokenizer = "" if tokenizer is None else _name(tokenizer, "the tokenizer")
        self.precision = checked_text(precision, "precision")
        self.kv_precision = checked_text(kv_precision, "kv_precision")
        self._flags = dict(flags)
        self._resources = take_flags(flags)
        if flags:
            raise UserError(
                f"LanguageModel takes no {next(iter(flags))}; it takes tokenizer, precision, "
                f"kv_precision and the flags {', '.join(self._resources)}, and settings go to "
                "generate"
            )
        self._load()

    def _load(self) -> None:
        with given_models():
            name = name_for_library(self._in_memory) if self._in_memory else self.name
            self._loaded = perform(
                lambda call: call.load_model(
                    name, self._tokenizer, self.precision, self.kv_precision, self._resources
                ),
                plugins=[],
            )
        self._structure = self._structure_now()

    def _structure_now(self) -> object:
        if self._in_memory is None:
            return None
        from ._transformers.own_code import structure_of

        return structure_of(self._in_memory)

    def _model(self) -> _core.Model:
        """A model in memory is checked again once it has other hooks, layers or tokens."""
        if self._structure != self._structure_now():
            self._load()
        return self._loaded

    def generate(self, prompt: str, /, **settings: Any) -> list[Sample]:
        """One set of samples: the same as repeat 0 of an experiment with these settings.

        Each setting takes one value. Your own strategies, transforms and constraints can be used.
        """
        text, keywords = checked_text(prompt, "the prompt"), to_json(settings)
        decoding = [plugin for plugin in known().values() if plugin.decodes]
        model = self._model()
        return _samples(perform(lambda call: call.generate(model, text, keywords), decoding))

    def score(self, prompt: str, continuations: Iterable[str], /, **format: Any) -> list[Sample]:
        """The continuations, tokenized apart from the prompt, with the model's log-probabilities.

        `format` takes the settings that shape a prompt, such as `chat` and `system`.
        """
        if isinstance(continuations, str):
            raise UserError(f"the continuations are a list; write [{continuations!r:.200}]")
        texts = [checked_text(each, "a continuation") for each in continuations]
        text, keywords = checked_text(prompt, "the prompt"), to_json(format)
        model = self._model()
        return _samples(perform(lambda call: call.score(model, text, texts, keywords), []))

    def tokenize(self, text: str, /, **format: Any) -> list[int]:
        """The tokens of `text` as a prompt, with any start token. `format` is as in `score`."""
        prompt, keywords = checked_text(text, "the text"), to_json(format)
        model = self._model()
        return perform(lambda call: call.tokenize(model, prompt, keywords), [])

    def detokenize(self, tokens: Iterable[int], /) -> str:
        """The text of every token. Bytes that make no character become U+FFFD."""
        return self._model().detokenize([operator.index(token) for token in tokens])

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy loads the model again."""
        keywords: dict[str, Any] = {
            "tokenizer": self._tokenizer or None,
            "precision": self.precision,
            "kv_precision": self.kv_precision,
        }
        return partial(LanguageModel, **keywords | self._flags), (self._in_memory or self.name,)

    def _decodelab_hash(self) -> str:
        """What the fingerprint of a plug-in that uses this model sees of it."""
        if self._in_memory:  # Its weights may have changed.
            self._load()
        return self._loaded.hash()

    def __repr__(self) -> str:
        precision = "" if self.precision == "float32" else f", precision={self.precision!r}"
        cache = "" if self.kv_precision == "auto" else f", kv_precision={self.kv_precision!r}"
        return f"LanguageModel({self.name!r}{precision}{cache})"
