"""Models that are in memory. The library knows each by a name, as it does any other model."""

import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from ._errors import UserError

PREFIX = "memory:"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `model` returns. It holds the module itself, so it follows any change to that."""

    module: Any
    tokenizer: Any
    name: str
    tree: bool | None

    def __repr__(self) -> str:
        return f"model({type(self.module).__name__}, name={self.name!r})"


# The models that the present call was given, and the newest of each name for a file to refer to.
_given: ContextVar[dict[str, Model]] = ContextVar("given")
_newest: weakref.WeakValueDictionary[str, Model] = weakref.WeakValueDictionary()


def pretrained_inside(module: Any) -> Any:
    """The model of transformers inside any wrappers, such as peft's; or None."""
    transformers, torch = sys.modules.get("transformers"), sys.modules.get("torch")
    if transformers is None or torch is None or not isinstance(module, torch.nn.Module):
        return None
    found = (each for each in module.modules() if isinstance(each, transformers.PreTrainedModel))
    return next(found, None)


def model(
    module: Any, tokenizer: Any, name: str | None = None, *, tree: bool | None = None
) -> Model:
    """A model in memory, as a value of `model` or `judge`, or for `LanguageModel`.

    It runs where it is, in its own type of number, with its adapters and hooks, and without
    dropout. It is left as it was found.

    Args:
        module: A causal language model of transformers, or peft's wrapper of one.
        tokenizer: Its tokenizer, from transformers.
        name: What the results call it; by default the last part of its id or folder.
        tree: True runs it on the tree although it has hooks, if those treat all positions alike.
            False runs it by sequences. By default a check decides.
    """
    pretrained = pretrained_inside(module)
    if pretrained is None:
        raise UserError(
            f"dl.model takes a model of transformers, not {type(module).__name__}; load one with "
            "AutoModelForCausalLM, or give an id or a folder as `model` itself"
        )
    if not isinstance(tokenizer, sys.modules["transformers"].PreTrainedTokenizerBase):
        raise UserError(
            f"dl.model takes a tokenizer of transformers, not {type(tokenizer).__name__}; load one "
            "with AutoTokenizer"
        )
    if name is None:
        name = PurePath(pretrained.name_or_path).name or type(pretrained).__name__
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or "/" in name:
        raise UserError(f"a model's name must be one line of text with no slash, not {name!r:.200}")
    if tree is not None and not isinstance(tree, bool):
        raise UserError(f"tree must be True, False or None, not {tree!r:.200}")
    made = _newest[name] = Model(module, tokenizer, name, tree)
    return made


@contextmanager
def given_models() -> Iterator[None]:
    """Within it, `find` gives the models that `name_for_library` has seen."""
    token = _given.set({})
    try:
        yield
    finally:
        _given.reset(token)


def name_for_library(given: Model) -> str:
    first = _given.get({}).setdefault(given.name, given)
    is_same = first.module is given.module and first.tokenizer is given.tokenizer
    if not is_same or first.tree != given.tree:
        raise UserError(f"two models are named {given.name!r}; give each its own name= in dl.model")
    for other in _given.get({}).values():
        is_run_alike = other.tree == given.tree
        shares_module = pretrained_inside(other.module) is pretrained_inside(given.module)
        if other.name != given.name and is_run_alike and shares_module:
            raise UserError(
                f"{other.name!r} and {given.name!r} are one module, with the same hooks and "
                "adapters; change a copy.deepcopy of it, since peft too changes a model in place"
            )
    return PREFIX + given.name


def find(library_name: str) -> Model:
    name = library_name.removeprefix(PREFIX)
    found = _given.get({}).get(name) or _newest.get(name)
    if found is None:
        raise UserError(
            f"no model named {name!r} is in memory; make it with dl.model(..., name={name!r}) and "
            "keep that in a variable, in Python or in a file of an experiment's `plugins`"
        )
    return found
