"""Measures the memory that a model takes, by running it."""

import weakref
from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .driver import Driver, Pass
from .packing import PackedLinear
from .sequences import Sequences

# The allocator holds more than the tensors that are alive, and some kernels have buffers.
_SLACK = 2


def _storages(value: Any) -> dict[int, Any]:
    tensors = [
        each for each in tree_leaves(value) if type(each) in (torch.Tensor, torch.nn.Parameter)
    ]
    storages = [each.untyped_storage() for each in tensors if each.layout == torch.strided]
    return {storage.data_ptr(): storage for storage in storages}


class _PeakOfTensors(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.peak = 0
        self._alive = 0

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any, kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        inputs = _storages([args, kwargs])
        for address, storage in _storages(result).items():
            if address not in inputs:
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, count: int) -> None:
        self._alive += count
        self.peak = max(self.peak, self._alive)


def pass_bytes(driver: Driver, tokens: list[int]) -> int:
    """The working memory of a pass over one sequence."""
    with _PeakOfTensors() as tensors:
        Sequences(driver, keeps_past=False).feed(Pass(tokens, 1, 0))
    return int(_SLACK * tensors.peak)


def as_if_even(sizes: Iterable[tuple[Any, int]], gpus: int) -> int:
    """The bytes on several devices, counted as if each GPU had as many as the fullest."""
    by_device: Counter[Any] = Counter()
    for device, size in sizes:
        by_device[device] += size
    return max(by_device.values(), default=0) * max(1, gpus)


def cache_bytes(driver: Driver, tokens: list[int], gpus: int) -> tuple[int, int]:
    """Of each position, and of a sequence's recurrent state. A window counts as no saving."""
    batch = Sequences(driver, keeps_past=True)
    sizes = []
    for token in tokens[:2]:
        batch.feed(Pass([token], 1, 0))
        sizes.append([(each.device, each.nbytes) for each in batch.tensors()])
    position = [*sizes[1], *((device, -size) for device, size in sizes[0])]
    state = [*sizes[0], *((device, -size) for device, size in position)]
    return as_if_even(position, gpus), max(0, as_if_even(state, gpus))


def weight_bytes(driver: Driver, gpus: int) -> int:
    tensors = [*driver.module.parameters(), *driver.module.buffers()]
    packed = [layer for layer in driver.module.modules() if isinstance(layer, PackedLinear)]
    sizes = [(each.device, each.nbytes) for each in tensors]
    return as_if_even(sizes, gpus) + sum(int(layer.packed_bytes) for layer in packed)


def pair_bytes(driver: Driver) -> int:
    """For each token that is fed and each position that it sees: a mask, and scores if attention
    is not fused."""
    config = driver.pretrained.config.get_text_config()
    is_fused = driver.pretrained.config._attn_implementation != "eager"
    return 8 + (0 if is_fused else 12 * getattr(config, "num_attention_heads", 0))
