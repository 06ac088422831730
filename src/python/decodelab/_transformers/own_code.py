"""Finds a user's code in a model, such as a hook. It may depend on how tokens are batched, or act
only on longer sequences than the checks try."""

import sys
import types
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import torch
import transformers

from .._fingerprint import is_library
from .._in_memory import Model
from .driver import configs_in, lock_of

# Their layers and hooks treat all positions alike, or else the checks on loading show it.
_LIBRARIES = {"accelerate", "huggingface_hub", "kernels", "peft", "torch", "transformers"}
_QUANTISERS = {"awq", "bitsandbytes", "compressed_tensors", "gptqmodel", "optimum", "torchao"}


def _homes(code: Any) -> Iterator[str]:
    """The module of a callable, and of each that it wraps. functools.wraps hides only the name."""
    if isinstance(code, partial):
        yield from _homes(code.func)
    elif isinstance(code, types.MethodType):
        yield from _homes(code.__func__)
    elif isinstance(code, types.FunctionType):
        yield code.__globals__.get("__name__", "__main__")
    else:
        yield type(code).__module__
    if isinstance(code, partial | types.FunctionType) and hasattr(code, "__wrapped__"):
        yield from _homes(code.__wrapped__)


def _is_known_module(name: str) -> bool:
    return name.partition(".")[0] in _LIBRARIES | _QUANTISERS | sys.stdlib_module_names


def _is_known(code: Any) -> bool:
    return all(map(_is_known_module, _homes(code)))


def own_hooks(layer: Any) -> list[list[Any]]:
    """Those before its forward pass, those after, and those of accelerate's kind."""
    around = [hook] if (hook := vars(layer).get("_hf_hook")) else []
    lists = (
        layer._forward_pre_hooks.values(),
        layer._forward_hooks.values(),
        getattr(hook, "hooks", around),
    )
    return [[hook for hook in hooks if not _is_known(hook)] for hooks in lists]


def forward_of(layer: Any) -> Any:
    """Either the layer or its class may have been given another."""
    return vars(layer).get("forward", type(layer).forward)


def _global_hooks() -> list[Any]:
    registry = torch.nn.modules.module
    hooks = [*registry._global_forward_pre_hooks.values(), *registry._global_forward_hooks.values()]
    return [hook for hook in hooks if not _is_known(hook)]


def _registered_attention(module: Any) -> list[Any]:
    names = sorted({str(config._attn_implementation) for config in configs_in(module)})
    tables = transformers.AttentionInterface(), transformers.AttentionMaskInterface()
    functions = [table[name] for table in tables for name in names if name in table]
    return [function for function in functions if not _is_known(function)]


def _patches(module: Any) -> dict[str, Any]:
    """The user's functions that have been put into the libraries' classes and modules."""
    kinds = {kind for layer in module.modules() for kind in type(layer).__mro__}
    classes = [kind for kind in kinds if _is_known_module(kind.__module__)]
    patches = {}
    owners: set[Any] = {*classes, *(sys.modules[kind.__module__] for kind in classes)}
    for owner in owners:
        for name, value in vars(owner).items():
            if not isinstance(value, types.FunctionType | partial):
                continue
            if not all(_is_known_module(home) or is_library(home) for home in _homes(value)):
                patches[f"{owner.__name__}.{name}"] = value
    return dict(sorted(patches.items()))


def code_outside(module: Any) -> dict[str, Any]:
    """The user's code that the model runs but does not hold, by the words for it."""
    found = {
        "torch has a hook on all modules": _global_hooks(),
        "it has an attention function of its own": _registered_attention(module),
    }
    found |= {f"{name} has been replaced": [patch] for name, patch in _patches(module).items()}
    return {reason: code for reason, code in found.items() if code}


def _reasons(module: Any) -> Iterator[str]:
    for path, layer in module.named_modules():
        if any(own_hooks(layer)):
            yield f"it has a hook on {path or 'the whole'}"
        if not _is_known(forward_of(layer)):
            yield f"it has code of its own in {path or type(layer).__name__}"
    yield from code_outside(module)


def find_own_code(module: Any) -> str:
    """Says where, or is empty if there is none."""
    return next(_reasons(module), "")


def structure_of(given: Model) -> object:
    """Changes whenever the way to run the model, or its tokens, might."""
    module = given.module
    with lock_of(module):
        layers = [(id(layer), *map(id, chain(*own_hooks(layer)))) for layer in module.modules()]
        tensors = [(each.shape, each.dtype, each.device) for each in module.parameters()]
        configs = [config.to_json_string(use_diff=False) for config in configs_in(module)]
        tokenizer = len(given.tokenizer), str(given.tokenizer.chat_template)
        return layers, tensors, configs, tokenizer, list(_reasons(module))
