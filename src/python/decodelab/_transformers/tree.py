"""Runs a model on the prefix tree: one flat batch, with our attention in place of its own."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import transformers

from .driver import Driver, Outputs, Pass

_ATTENTION = "decodelab_tree"
_OWN_MASK = "it makes a mask or a bias of its own for attention"


class NotForTreeError(Exception):
    """Its message is the reason, as a plan gives it."""


@dataclass(frozen=True)
class _Window:
    """Stands in for a mask."""

    positions: int
    """How many a row sees, its own included; 0 for all."""


class LayerShape(NamedTuple):
    heads: int
    kv_heads: int
    size: int
    """As the pool pads it."""
    number_bytes: int
    window: int
    device: Any


class Pools:
    """The keys and values of a tree. Each call of attention within a pass has a pool."""

    def __init__(self, driver: Driver, kv_precision: str) -> None:
        self.shapes: list[LayerShape] = []
        self._driver = driver
        self._dtype = None if kv_precision == "auto" else getattr(torch, kv_precision)
        self._pools: list[Any] = []
        # These are of the pass that is under way.
        self._paths: list[list[int]] = []
        self._places = 0
        self._calls = 0
        self._plans: dict[object, Any] = {}

    def run(self, work: Pass, positions: list[int], paths: list[list[int]], places: int) -> Outputs:
        """Each path lists where its runs of places begin and end, by turns."""
        self._paths, self._places, self._calls, self._plans = paths, places, 0, {}
        earlier_calls = len(self._pools)
        position_ids = self._driver.tensor(positions)[None]
        token = _running.set(self)
        try:
            # Without a mask, transformers would take the positions for packed sequences.
            outputs, _ = self._driver.forward(
                work,
                position_ids,
                _ATTENTION,
                attention_mask=torch.ones_like(position_ids),
                use_cache=False,
            )
        except (AttributeError, TypeError) as error:
            if _Window.__name__ not in str(error):
                raise
            raise NotForTreeError(_OWN_MASK) from None
        finally:
            _running.reset(token)
        if self._calls == 0:
            raise NotForTreeError("its attention cannot be replaced")
        if earlier_calls not in (0, self._calls):
            raise NotForTreeError("it runs other layers from one pass to the next")
        return outputs

    def attend(
        self, query: Any, key: Any, value: Any, window: int, scale: float, cap: float, sinks: Any
    ) -> Any:
        """The tensors are [1, heads, rows, size], and the result is [1, rows, heads, size]."""
        if query.size(0) != 1 or key.size(2) != len(self._paths):
            raise NotForTreeError("its attention sees more than its own tokens")
        pool = self._next_pool(key, value)
        shape = LayerShape(
            query.size(1), key.size(1), pool.size(3), pool.itemsize, window, pool.device
        )
        if len(self.shapes) < len(self._pools):
            self.shapes.append(shape)
        in_place = cap == 0
        kind = shape, in_place
        if kind not in self._plans:
            self._plans[kind] = torch.ops.decodelab.plan_tree_attention(
                self._paths, window, shape.heads, pool, in_place
            )
        by_row = (each[0].transpose(0, 1) for each in (query, key, value))
        out = torch.ops.decodelab.tree_attention.op(
            *by_row, pool, self._plans[kind], scale, cap, sinks
        )
        return out.to(query.dtype).contiguous()[None]

    def _next_pool(self, key: Any, value: Any) -> Any:
        new_pool = torch.ops.decodelab.new_pool
        if self._calls == len(self._pools):
            like = key.new_empty(0, dtype=self._dtype)
            self._pools.append(new_pool(like, 0, key.size(1), max(key.size(3), value.size(3))))
        pool = self._pools[self._calls]
        if pool.size(0) < self._places:
            larger = new_pool(pool, self._places, pool.size(1), pool.size(3))
            larger[: pool.size(0)] = pool
            pool = self._pools[self._calls] = larger
        self._calls += 1
        return pool


_running: ContextVar[Pools] = ContextVar("running")


def _mask(local_size: int | None = None, **_others: Any) -> _Window:
    """The mask says what a layer sees, where its arguments may not."""
    return _Window(local_size or 0)


def _attention(
    _layer: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any
) -> tuple[Any, None]:
    if not isinstance(attention_mask, _Window) or options.get("position_bias") is not None:
        raise NotForTreeError(_OWN_MASK)
    scale, sinks = options.get("scaling"), options.get("s_aux")
    out = _running.get().attend(
        query,
        key,
        value,
        window=attention_mask.positions,
        scale=query.size(3) ** -0.5 if scale is None else float(scale),
        cap=float(options.get("softcap") or 0),
        sinks=None if sinks is None else sinks.float(),
    )
    return out, None


transformers.AttentionInterface.register(_ATTENTION, _attention)
transformers.AttentionMaskInterface.register(_ATTENTION, _mask)
