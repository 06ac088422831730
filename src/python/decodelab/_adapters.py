"""Stands between the library and a plug-in: builds what it receives, and checks what it returns."""

import json
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _core
from ._inputs import History, Prompt, Sample, SampleSet
from ._search import Search, stepper

Function = Callable[..., Any]
Defaults = Mapping[str, Any]


def _own(defaults: Defaults, cell: Mapping[str, Any]) -> dict[str, Any]:
    """A cell leaves out the settings that have their default."""
    return {name: cell.get(name, default) for name, default in defaults.items()}


def for_strategy(function: Function, defaults: Defaults, needs_prompt: bool) -> Function:
    all_defaults = {**_core.defaults(), **defaults}

    def start(making: _core.SetInMaking) -> Function:
        own = _own(defaults, making.settings()) if defaults else {}
        return stepper(function(Search(making, all_defaults, needs_prompt), **own), making)

    return start


def for_width(width: Callable[[dict[str, Any]], int], defaults: Defaults) -> Function:
    all_defaults = {**_core.defaults(), **defaults}
    return lambda cell: max(1, operator.index(width(all_defaults | cell)))


def for_transform(function: Function, defaults: Defaults) -> Function:
    import numpy as np

    def apply(
        logits: Any, value: Any, parameters: Mapping[str, Any], masked: bool, *history: Any
    ) -> Any:
        returned = function(logits, value, History(*history), **_own(defaults, parameters))
        row = np.asarray(logits if returned is None else returned, dtype=np.float32)
        if row.shape != logits.shape:
            raise ValueError(
                f"a transform must return None or a row of {len(logits)} logits, "
                f"not {returned!r:.200}"
            )
        highest = row.max()
        if not highest < np.inf:
            raise ValueError("a transform made a logit NaN or +inf; to remove a token, use -inf")
        if highest == -np.inf and not masked:  # After a mask, only this sequence fails.
            raise ValueError(
                "a transform removed every token that was left; "
                "to run it before a truncation, name it in transform_order"
            )
        return row

    return apply


class _CheckedState:
    """A ConstraintState whose masks have one byte for each token."""

    def __init__(self, state: Any, vocabulary: int) -> None:
        for method in ("accepts", "allowed", "after"):
            if not callable(getattr(state, method, None)):
                raise TypeError(
                    f"a constraint's state needs the methods accepts, allowed and after, "
                    f"but {state!r:.200} has no method {method}"
                )
        self._state = state
        self._vocabulary = vocabulary
        self.accepts = bool(state.accepts())

    def allowed(self) -> bytes:
        return self._mask(self._state.allowed())

    def after(self, token: int) -> "_CheckedState | None":
        state = self._state.after(token)
        return None if state is None else _CheckedState(state, self._vocabulary)

    def completing(self, tokens: list[int]) -> bytes:
        if hasattr(self._state, "completing"):
            return self._mask(self._state.completing(tokens))
        states = zip(tokens, map(self._state.after, tokens), strict=True)
        return self._mask(token for token, state in states if state is not None and state.accepts())

    def _mask(self, tokens: Any) -> bytes:
        import numpy as np

        is_iterable = isinstance(tokens, Iterable) and not hasattr(tokens, "__array__")
        given = np.asarray(list(tokens) if is_iterable else tokens)
        # A list as long as the vocabulary, with only 0 and 1, is a mask and not a list of ids.
        if given.shape == (self._vocabulary,) and (
            given.dtype == bool or np.isin(given, [0, 1]).all()
        ):
            return given.astype(bool).tobytes()
        mask = np.zeros(self._vocabulary, dtype=bool)
        if given.shape == (0,):
            return mask.tobytes()
        are_ids = given.ndim == 1 and given.dtype.kind in "iu"
        if not are_ids or given.min() < 0 or given.max() >= self._vocabulary:
            raise ValueError(
                f"a constraint must give token ids below {self._vocabulary}, or that many "
                f"Booleans, not {given!r:.200}"
            )
        mask[given] = True
        return mask.tobytes()


def for_constraint(function: Function, name: str, default: Any, defaults: Defaults) -> Function:
    def start(cell: Mapping[str, Any], vocabulary: tuple[bytes], fields: dict[str, str]) -> Any:
        arguments = [cell.get(name, default), vocabulary, *([fields] if fields else [])]
        return _CheckedState(function(*arguments, **_own(defaults, cell)), len(vocabulary))

    return start


def read_set(text: str) -> SampleSet:
    read = json.loads(text)
    prompt, settings = Prompt(**read["prompt"]), read["settings"]
    shared = settings | {"prompt_id": prompt.id, "prompt": prompt, "settings": settings}
    samples = SampleSet(Sample(**shared | fields) for fields in read["samples"])
    samples.prompt = prompt
    samples.settings = settings
    samples.weights = read.get("weights", [])
    samples.select_by = read.get("select_by", [])
    return samples


def checked_number(value: Any, kind: str) -> float | None:
    if value is None:
        return None
    if not hasattr(value, "__float__"):
        raise TypeError(f"a {kind} must return a number or None, not {value!r:.200}")
    if math.isinf(float(value)):
        raise ValueError(f"a {kind} returned {value}, which has no mean; return a number or None")
    return float(value)


def for_metric(function: Function) -> Function:
    return lambda text: checked_number(function(read_set(text)), "metric")


def for_selector(function: Function) -> Function:
    def choose(text: str) -> int | None:
        samples = read_set(text)
        in_order = list(samples)  # The selector may sort its own list.
        chosen = function(samples)
        if chosen is None:
            return None
        if hasattr(type(chosen), "__index__") and not isinstance(chosen, bool):
            chosen = samples[chosen]
        for index, sample in enumerate(in_order):
            if sample is chosen:
                return index
        raise TypeError(f"a selector must return a sample, its index or None, not {chosen!r:.200}")

    return choose
