"""The hash by which stored sets know a model in memory: its weights, adapters, hooks and
configuration."""

import uuid
from typing import Any

import torch

from .. import _in_memory
from .._fingerprint import Fingerprint
from .own_code import forward_of, global_hooks, own_hooks

# We switch off training, and take only the end tokens from generation_config. The hooks are hashed
# without their numbers, which go up each time that one is added.
_LEFT_OUT = frozenset(
    ["training", "generation_config", "_is_hf_initialized", "_hf_hook", "_old_forward", "forward"]
    + [name for name in vars(torch.nn.Module()) if "hook" in name]
    + ["_output_capturing_hooks_installed"]
)


class _ModelFingerprint(Fingerprint):
    def _parts_of_object(self, value: Any) -> list[object]:
        if isinstance(value, torch.nn.Module):
            state = {name: each for name, each in vars(value).items() if name not in _LEFT_OUT}
            return [type(value), forward_of(value), state, own_hooks(value)]
        if isinstance(value, torch.utils.hooks.RemovableHandle):
            return ["a hook's handle"]
        if isinstance(value, torch.Tensor):
            # A quantised weight keeps its scales as attributes, and a subclass its numbers too.
            state = {name: each for name, each in vars(value).items() if name not in _LEFT_OUT}
            is_wrapper = hasattr(value, "__tensor_flatten__")
            return [type(value), state, *([] if is_wrapper else super()._parts_of_object(value))]
        return super()._parts_of_object(value)


def hash_in_memory(name: str) -> tuple[str, str]:
    """With a warning, or an empty text."""
    given = _in_memory.find(name)
    fingerprint = _ModelFingerprint([given.module, global_hooks()], "__main__")
    if not fingerprint.unseen:
        return fingerprint.text, ""
    unseen = ", ".join(sorted(fingerprint.unseen)[:3])
    return uuid.uuid4().hex, (
        f"{given.name} uses what cannot be looked into, such as {unseen}. A change there would go "
        "unseen, so its stored sets are never reused"
    )
