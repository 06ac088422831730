"""decodelab as a model of lm-evaluation-harness.

Importing this module registers the model `decodelab`. Running it, as `python -m decodelab.harness`,
gives the harness's own command line with that model.

The harness's rules for tokens, truncation and stop strings are those of its `hf` model, so that the
two give the same scores.
"""

import json
import os
import random
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib import import_module, util
from itertools import chain, groupby
from typing import Any, NamedTuple, TypeVar

from ._call import perform
from ._errors import DecodelabWarning, UserError
from ._flags import NAMES as FLAGS
from ._in_memory import Model
from ._model import LanguageModel
from ._registry import known
from ._values import to_json

try:
    from lm_eval import utils
    from lm_eval.__main__ import cli_evaluate
    from lm_eval.api.instance import Instance
    from lm_eval.api.model import TemplateLM
    from lm_eval.api.registry import register_model
    from lm_eval.models.utils import normalize_gen_kwargs, postprocess_generated_text
    from transformers import AutoTokenizer
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"decodelab.harness needs {error.name}; run `pip install lm-eval transformers`",
        name=error.name,
    ) from None

__all__ = ["HarnessModel"]

_Pair = tuple[list[int], list[int]]
_Response = TypeVar("_Response")
_DOCUMENTS_PER_PART = 128


class _Question(NamedTuple):
    prompt: str
    gen_kwargs: str  # As JSON.
    document: tuple[object, ...]


def _usable_device(device: str | None) -> str | None:
    """The harness asks for cuda:0 unless it is told otherwise, even where there is no GPU."""
    if device != "cuda:0":
        return device
    has_gpu = util.find_spec("torch") is not None and import_module("torch").cuda.is_available()
    return device if has_gpu else "cpu"


def _settings_of(gen_kwargs: dict[str, Any]) -> dict[str, Any]:
    """decodelab's settings for the harness's. A strategy that is named overrules `do_sample`."""
    given = dict(gen_kwargs)
    if (beams := given.pop("num_beams", 1)) != 1:
        raise UserError(f"for num_beams, write strategy=beam,beam_width={beams},length_penalty=1")
    if "strategy" in given:
        given["do_sample"] = True
        # Most tasks have a temperature of 0, which is only the harness's way to say greedy.
        given["temperature"] = given.get("temperature") or 1
    settings = dict(normalize_gen_kwargs(given))
    if not settings.pop("do_sample"):
        settings["strategy"] = "greedy"
        settings.pop("temperature", None)
    settings["max_new_tokens"] = settings.pop("max_gen_toks")
    if "stop" in settings:
        raise UserError("the harness calls the stop strings `until`, and not `stop`")
    settings["stop"] = [text for text in settings.pop("until") if text]
    # The harness seeds this generator, so its --seed decides the samples.
    settings.setdefault("seed", random.getrandbits(31))
    return settings


@register_model("decodelab")
class HarnessModel(TemplateLM):  # type: ignore[misc]
    """Runs the harness's requests together, so that each common start is computed once.

    Args:
        pretrained: An id, a folder, or what `decodelab.model` returns.
        tokenizer: An id or a folder, if not the model's own tokenizer.
        max_length: The most tokens that the model reads at once; by default its context.
        think_end_token: A text such as `</think>`. Only what follows it is returned.
        enable_thinking: The variable of that name in the chat template.
        batch_size: The harness always gives this and `max_batch_size`. They have no effect, since
            the engine sizes its own batches.
        trust_remote_code: The harness gives this when it is to trust a data set. It has no effect,
            since code that comes with a checkpoint is never run.
        options: Those of `LanguageModel`, such as `precision`, `threads` and `backend`.
    """

    def __init__(
        self,
        pretrained: str | os.PathLike[str] | Model,
        *,
        tokenizer: str | None = None,
        max_length: int | None = None,
        think_end_token: str | None = None,
        enable_thinking: bool | None = None,
        device: str | None = None,
        batch_size: int | str | None = None,
        max_batch_size: int | None = None,
        trust_remote_code: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        if unknown := options.keys() - {"precision", "kv_precision", *FLAGS}:
            raise UserError(
                f"the model decodelab takes no {min(unknown)}. It takes pretrained (ID@REVISION), "
                "tokenizer, precision, kv_precision, max_length, think_end_token, enable_thinking "
                "and flags such as threads. A setting such as strategy goes in gen_kwargs"
            )
        if not isinstance(think_end_token, str | None):
            raise UserError("think_end_token must be a text, such as </think>, and not an id")
        self._model = LanguageModel(
            pretrained, tokenizer=tokenizer, device=_usable_device(device), **options
        )
        if isinstance(pretrained, Model):
            self.tokenizer = pretrained.tokenizer
        else:
            name = tokenizer or self._model.name
            id_, _, revision = (name, "", "") if os.path.isdir(name) else name.partition("@")  # noqa: PTH112
            self.tokenizer = AutoTokenizer.from_pretrained(
                id_, revision=revision or None, local_files_only=bool(options.get("offline"))
            )
        context = self._model._model().context()
        if max_length is not None and not 0 < max_length <= context:
            raise UserError(f"max_length must be from 1 to {context}, the model's context")
        self.max_length = max_length or context
        self._think_end_token = think_end_token
        self._variables = {} if enable_thinking is None else {"enable_thinking": enable_thinking}

    @property
    def eot_token_id(self) -> int:
        return int(self.tokenizer.eos_token_id)

    @property
    def prefix_token_id(self) -> int:
        start = self.tokenizer.bos_token_id
        return self.eot_token_id if start is None else int(start)

    @property
    def tokenizer_name(self) -> str:
        return str(self.tokenizer.name_or_path).replace("/", "__")

    def tok_encode(self, string: str, add_special_tokens: bool | None = None) -> list[int]:
        if add_special_tokens is None:  # A chat template may have written the start token.
            add_special_tokens = not string.startswith(self.tokenizer.decode(self.prefix_token_id))
        return list(self.tokenizer.encode(string, add_special_tokens=add_special_tokens))

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        return str(
            self.tokenizer.apply_chat_template(
                chat_history,
                tokenize=False,
                add_generation_prompt=add_generation_prompt,
                continue_final_message=not add_generation_prompt,
                **self._variables,
            )
        )

    def loglikelihood(self, requests: Sequence[Instance], **_: Any) -> list[tuple[float, bool]]:
        return self._respond("loglikelihood", requests, super().loglikelihood)

    def loglikelihood_rolling(self, requests: Sequence[Instance], **_: Any) -> list[float]:
        return self._respond("loglikelihood_rolling", requests, self._score_texts)

    def generate_until(self, requests: Sequence[Instance], **_: Any) -> list[str]:
        if any(request.args[1].get("do_sample") for request in requests):
            return self._generate(requests)  # The harness never takes samples from its cache.
        return self._respond("generate_until", requests, self._generate)

    def _respond(
        self,
        kind: str,
        requests: Sequence[Instance],
        run: Callable[[Sequence[Instance]], list[_Response]],
    ) -> list[_Response]:
        """Under --use_cache, stores the responses part by part, so that a stopped run resumes."""
        if self.cache_hook.dbdict is None:
            return run(requests)
        by_document = groupby(requests, lambda request: (request.task_name, request.doc_id))
        documents = [list(of_document) for _, of_document in by_document]
        responses = []
        for start in range(0, len(documents), _DOCUMENTS_PER_PART):
            part = list(chain.from_iterable(documents[start : start + _DOCUMENTS_PER_PART]))
            for request, response in zip(part, run(part), strict=True):
                self.cache_hook.add_partial(kind, request.args, response)
                responses.append(response)
        return responses

    def _loglikelihood_tokens(
        self, requests: Sequence[tuple[tuple[str, str], list[int], list[int]]], **_: Any
    ) -> list[tuple[float, bool]]:
        pairs = []
        for (context, text), prompt, continuation in requests:
            if not continuation:
                raise UserError(
                    f"the continuation {text!r:.80} adds no token to the context that ends in "
                    f"{context[-40:]!r}, so it has no score; start it with a space"
                )
            # The harness moves a context of white space into the continuation.
            prompt = prompt or [self.prefix_token_id]
            # The last token is scored without being read, so it needs no room.
            pairs.append((self._fitted(prompt, len(continuation) - 1), continuation))
        return self._score(pairs)

    def _score_texts(self, requests: Sequence[Instance]) -> list[float]:
        windows = [self._windows(request.args[0]) for request in requests]
        scores = iter(self._score([window for of_text in windows for window in of_text]))
        return [sum(next(scores)[0] for _ in of_text) for of_text in windows]

    def _generate(self, requests: Sequence[Instance]) -> list[str]:
        # Equal requests of one document are its repeats. Two documents with one prompt stay apart.
        places_of: dict[_Question, list[int]] = defaultdict(list)
        for place, request in enumerate(requests):
            prompt, gen_kwargs = request.args
            document = request.task_name, request.doc_id, request.idx
            places_of[_Question(prompt, to_json(gen_kwargs), document)].append(place)

        # One run of the engine takes all that have the same settings and number of repeats.
        runs: dict[tuple[str, int], list[_Question]] = defaultdict(list)
        for question, places in places_of.items():
            runs[question.gen_kwargs, len(places)].append(question)

        texts: dict[int, str] = {}
        for (gen_kwargs, count), questions in runs.items():
            prompts = [question.prompt for question in questions]
            all_replies = self._replies(prompts, count, json.loads(gen_kwargs))
            for question, replies in zip(questions, all_replies, strict=True):
                texts.update(zip(places_of[question], replies, strict=True))
        return [texts[place] for place in range(len(requests))]

    def _replies(
        self, prompts: list[str], count: int, gen_kwargs: dict[str, Any]
    ) -> list[list[str]]:
        settings = _settings_of(gen_kwargs)
        model, stops, limit = self._model._model(), settings["stop"], settings["max_new_tokens"]
        if self.eot_token_id not in model.end_tokens():
            stops.append(self.tokenizer.eos_token)
        given = [(prompt, self._fitted(self.tok_encode(prompt), limit)) for prompt in prompts]
        keywords = to_json(settings)
        decoding = [plugin for plugin in known().values() if plugin.decodes]
        is_cached = self.cache_hook.dbdict is not None and not gen_kwargs.get("do_sample")
        if is_cached and settings.get("strategy") != "greedy":
            is_random = perform(lambda call: call.is_random(model, keywords), decoding)
            if is_random or count > 1:
                raise UserError(
                    "the harness's cache would give one reply for every repeat and seed of a "
                    "request; add do_sample=True to gen_kwargs, or leave out --use_cache"
                )
        replies = perform(lambda call: call.replies(model, given, count, keywords), decoding)
        return [
            [
                postprocess_generated_text(text, stops, self._think_end_token)
                for text in self.tokenizer.batch_decode(of_prompt, skip_special_tokens=True)
            ]
            for of_prompt in replies
        ]

    def _score(self, pairs: list[_Pair]) -> list[tuple[float, bool]]:
        model = self._model._model()
        return perform(lambda call: call.score_tokens(model, pairs), [])

    def _windows(self, text: str) -> list[_Pair]:
        windows = utils.get_rolling_token_windows(
            self.tok_encode(text), self.prefix_token_id, self.max_length, context_len=1
        )
        return [utils.make_disjoint_window(window) for window in windows]

    def _fitted(self, prompt: list[int], new_tokens: int) -> list[int]:
        """As much of the prompt's end as leaves room for the new tokens."""
        kept = self.max_length - new_tokens
        if kept < 1:
            raise UserError(
                f"{new_tokens} new tokens leave no room in a max_length of {self.max_length}"
            )
        if len(prompt) > kept:
            message = f"prompts lose their start to fit in {self.max_length} tokens"
            warnings.warn(message, DecodelabWarning, stacklevel=1)
        return prompt[-kept:]


if __name__ == "__main__":
    cli_evaluate()
