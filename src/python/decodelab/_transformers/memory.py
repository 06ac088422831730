"""Measures the memory that a model takes, by running it."""

import weakref
from collections import Counter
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
    return _SLACK * tensors.peak


def cache_bytes(driver: Driver, tokens: list[int]) -> tuple[int, int]:
    """Of each position, and of a sequence's recurrent state. A window counts as no saving."""
    batch = Sequences(driver, keeps_past=True)
    batch.feed(Pass(tokens[:1], 1, 0))
    with_one = batch.bytes()
    batch.feed(Pass(tokens[1:2], 1, 0))
    position = batch.bytes() - with_one
    return position, max(0, with_one - position)


def weight_bytes(driver: Driver, gpus: int) -> int:
    """Several GPUs count as so many times the fullest."""
    by_device: Counter[Any] = Counter()
    for tensor in [*driver.module.parameters(), *driver.module.buffers()]:
        by_device[tensor.device] += tensor.nbytes
    packed = [layer for layer in driver.module.modules() if isinstance(layer, PackedLinear)]
    return max(by_device.values()) * max(1, gpus) + sum(layer.packed_bytes for layer in packed)


def pair_bytes(driver: Driver) -> int:
    """For each token that is fed and each position that it sees: a mask, and scores if attention
    is not fused."""
    config = driver.pretrained.config.get_text_config()
    is_fused = driver.pretrained.config._attn_implementation != "eager"
    return 8 + (0 if is_fused else 12 * getattr(config, "num_attention_heads", 0))
