"""The hash by which stored sets know a model in memory: its weights, adapters, hooks and
configuration."""

import contextlib
import uuid
from typing import Any

import torch

from .. import _in_memory
from .._fingerprint import Fingerprint
from .._read_log import contents_of
from .._reads import inputs_of
from .driver import Driver, Pass, lock_of
from .own_code import code_outside, find_own_code, forward_of, own_hooks
from .sequences import Sequences
from .trials import random_texts

# We switch off training, and take only the end tokens from generation_config. The hooks are hashed
# without their numbers, which go up each time that one is added.
_LEFT_OUT = frozenset(
    ["training", "generation_config", "_is_hf_initialized", "_hf_hook", "_old_forward", "forward"]
    + [name for name in vars(torch.nn.Module()) if "hook" in name]
    + ["_output_capturing_hooks_installed"]
)


def _state_of(value: Any) -> dict[str, Any]:
    """LongRoPE adds a table on its first pass."""
    items = vars(value).items()
    return {k: v for k, v in items if k not in _LEFT_OUT and not k.endswith("long_inv_freq")}


class _ModelFingerprint(Fingerprint):
    def _parts_of_object(self, value: Any) -> list[object]:
        if isinstance(value, torch.nn.Module):
            return [type(value), forward_of(value), _state_of(value), own_hooks(value)]
        if isinstance(value, torch.utils.hooks.RemovableHandle):
            return ["a hook's handle"]
        if isinstance(value, torch.Tensor):
            # A quantised weight keeps its scales as attributes, and a subclass its numbers too.
            state = _state_of(value)
            is_wrapper = hasattr(value, "__tensor_flatten__")
            return [type(value), state, *([] if is_wrapper else super()._parts_of_object(value))]
        return super()._parts_of_object(value)


def _what_own_code_reads(given: _in_memory.Model, fingerprint: Fingerprint) -> list[object]:
    """The contents of the files and variables that it reads for a prompt and for a step."""
    driver = Driver(given.module, given.name, is_users=True)
    text = random_texts(driver)[0]
    with contextlib.suppress(Exception):  # The checks on loading will meet it again, and say more.
        batch = Sequences(driver, keeps_past=True)
        batch.feed(Pass(text.tokens[:-1], 1, 0))
        batch.feed(Pass(text.tokens[-1:], 1, 0))
    sources = sorted({read.source for read in inputs_of(fingerprint.functions)})
    return [contents_of(source) for source in sources]


def hash_in_memory(name: str) -> tuple[str, str]:
    """With a warning, or an empty text."""
    given = _in_memory.find(name)
    with lock_of(given.module):
        fingerprint = _ModelFingerprint([given.module, code_outside(given.module)], "__main__")
        read = _what_own_code_reads(given, fingerprint) if find_own_code(given.module) else []
    if not fingerprint.unseen:
        return Fingerprint([fingerprint.text, read], "__main__").text, ""
    unseen = ", ".join(sorted(fingerprint.unseen)[:3])
    return uuid.uuid4().hex, (
        f"{given.name} uses what cannot be looked into, such as {unseen}. A change there would go "
        "unseen, so its stored sets are never reused"
    )
