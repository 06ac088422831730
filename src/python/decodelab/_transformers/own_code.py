"""Finds code in a model that may depend on how its tokens are batched, such as a hook."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from .._in_memory import Model

# Their layers and hooks treat all positions alike, or else the checks on loading show it.
_LIBRARIES = {"accelerate", "peft", "torch", "transformers"}
_QUANTISERS = {"awq", "bitsandbytes", "compressed_tensors", "gptqmodel", "optimum", "torchao"}


def _is_known(code: Any) -> bool:
    while isinstance(code, partial):
        code = code.func
    return str(getattr(code, "__module__", "")).partition(".")[0] in _LIBRARIES | _QUANTISERS


def own_hooks(layer: Any) -> list[list[Any]]:
    """Those before its forward pass, and those after."""
    lists = layer._forward_pre_hooks, layer._forward_hooks
    return [[hook for hook in hooks.values() if not _is_known(hook)] for hooks in lists]


def global_hooks() -> list[Any]:
    registry = torch.nn.modules.module
    hooks = [*registry._global_forward_pre_hooks.values(), *registry._global_forward_hooks.values()]
    return [hook for hook in hooks if not _is_known(hook)]


def forward_of(layer: Any) -> Any:
    """Either the layer or its class may have been given another."""
    return vars(layer).get("forward", type(layer).forward)


def _reasons(module: Any) -> Iterator[str]:
    if global_hooks():
        yield "torch has a hook on all modules"
    for path, layer in module.named_modules():
        if any(own_hooks(layer)):
            yield f"it has a hook on {path or 'the whole'}"
        if not _is_known(forward_of(layer)):
            yield f"it has code of its own in {path or type(layer).__name__}"


def find_own_code(module: Any) -> str:
    """Says where, or is empty if there is none."""
    return next(_reasons(module), "")


def structure_of(given: Model) -> object:
    """Changes whenever the way to run the model, or its tokens, might."""
    layers = [id(layer) for layer in given.module.modules()]
    tensors = [(each.shape, each.dtype, each.device) for each in given.module.parameters()]
    tokenizer = len(given.tokenizer), str(given.tokenizer.chat_template)
    return layers, tensors, tokenizer, find_own_code(given.module)
