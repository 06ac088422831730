"""A batch of sequences in the model's own cache: a SequenceCache, of model/backends/sequences.h."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
import transformers

from .driver import Driver, Outputs, Pass

# Kinds of layer in a cache. The first has a key and a value for every position. The second may
# keep a window of those, or read another layer's. The third may also have a state of fixed size.
ALL_KEYS = frozenset(["DynamicLayer"])
KEYS = ALL_KEYS | {"DynamicSlidingWindowLayer", "DummyLayer"}
KEYS_OR_STATES = KEYS | {
    "LinearAttentionLayer",
    "LinearAttentionAndFullAttentionLayer",
    "LinearAttentionAndSlidingWindowAttentionLayer",
}


def _parts_of(value: Any) -> Any:
    """What a cache or one of its layers holds, as a dict or a list; or None."""
    if isinstance(value, dict | list):
        return value
    return vars(value) if hasattr(value, "reorder_cache") else None


def _keys_of(parts: Any) -> list[Any]:
    return list(parts) if isinstance(parts, dict) else list(range(len(parts)))


def _tensors_in(value: Any) -> Iterator[tuple[Any, Any]]:
    """The container and the key of each tensor, so that it can be replaced."""
    parts = _parts_of(value)
    for key in _keys_of(parts) if parts else []:
        if isinstance(parts[key], torch.Tensor):
            yield parts, key
        else:
            yield from _tensors_in(parts[key])


def _with_same_tensors(value: Any) -> Any:
    if _parts_of(value) is None:
        return value
    copied = copy.copy(value)
    parts = _parts_of(copied)
    for key in _keys_of(parts):
        parts[key] = _with_same_tensors(parts[key])
    return copied


def _stacked(tensors: list[Any]) -> Any:
    """Their rows, each padded on the left to the shape of the first tensor's."""
    if all(tensor.shape[1:] == tensors[0].shape[1:] for tensor in tensors):
        return torch.cat(tensors)
    stacked = tensors[0].new_zeros((sum(map(len, tensors)), *tensors[0].shape[1:]))
    for rows, tensor in zip(stacked.split([len(each) for each in tensors]), tensors, strict=True):
        rows[(slice(None), *(slice(-size, None) for size in tensor.shape[1:]))] = tensor
    return stacked


class NoCacheError(Exception):
    """The model takes or returns no cache of transformers' kind."""


class Sequences:
    def __init__(self, driver: Driver, keeps_past: bool) -> None:
        self._driver = driver
        self._keeps_past = keeps_past
        self._cache: Any = None
        self._columns = 0
        self._lengths: list[int] = []  # Without their padding.

    def feed(self, work: Pass) -> Outputs:
        count = len(work.tokens) // work.rows
        lengths = self._driver.tensor(self._lengths or [0] * work.rows)[:, None]
        columns = torch.arange(self._columns + count, device=lengths.device)
        arguments: dict[str, Any] = {"use_cache": self._keeps_past}
        # A model with only a recurrent state would apply a mask to the new tokens.
        if self._cache is None or self._has_keys():
            arguments["attention_mask"] = (columns >= self._columns - lengths).long()
        if self._cache is not None:
            arguments[str(self._driver.cache_name)] = self._cache
        is_padded = any(length < self._columns for length in self._lengths)
        positions = lengths + columns[:count] if is_padded else None
        outputs, cache = self._driver.forward(work, positions, **arguments)
        if self._keeps_past:
            if cache is None or self._driver.cache_name is None:
                raise NoCacheError
            self._cache = cache
            self._columns += count
            self._lengths = [length + count for length in self._lengths or [0] * work.rows]
        return outputs

    def select(self, rows: list[int]) -> None:
        self._cache.reorder_cache(self._driver.tensor(rows))
        self._lengths = [self._lengths[row] for row in rows]

    def copy(self, rows: list[int]) -> "Sequences":
        copied = copy.copy(self)
        copied._cache = _with_same_tensors(self._cache)
        copied.select(rows)
        own = {id(parts[key]) for parts, key in _tensors_in(self._cache)}
        for parts, key in _tensors_in(copied._cache):
            if id(parts[key]) in own:  # Such as a counter, which a pass changes in place.
                parts[key] = parts[key].clone()
        return copied

    def crop(self, begin: int, end: int) -> None:
        """Only for a cache that has only ALL_KEYS."""
        for layer in self._cache.layers:
            layer.keys = layer.keys[..., begin:end, :].contiguous()
            layer.values = layer.values[..., begin:end, :].contiguous()
        self._columns, self._lengths = end - begin, [end - begin]

    def join(self, others: list["Sequences"]) -> None:
        """Tensors with a row for each sequence are stacked. Counters keep this cache's values."""
        batches = [self, *others]
        for places in zip(*(list(_tensors_in(each._cache)) for each in batches), strict=True):
            tensors = [parts[key] for parts, key in places]
            sizes = [tensor.shape[:1] for tensor in tensors]
            if sizes == [(len(each._lengths),) for each in batches]:
                for parts, key in places[1:]:
                    parts[key] = None
                parts, key = places[0]
                parts[key] = _stacked(tensors)
        self._lengths = [length for each in batches for length in each._lengths]

    def tensors(self) -> list[Any]:
        return [parts[key] for parts, key in _tensors_in(self._cache)]

    def has_only(self, kinds: frozenset[str]) -> bool:
        """Whether all the cache's layers are of these classes."""
        is_plain = type(self._cache) is transformers.DynamicCache
        return is_plain and all(type(layer).__name__ in kinds for layer in self._cache.layers)

    def _has_keys(self) -> bool:
        layers = getattr(self._cache, "layers", None)
        return layers is None or any(getattr(layer, "keys", None) is not None for layer in layers)
