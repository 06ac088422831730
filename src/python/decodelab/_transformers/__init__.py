"""The transformers backend, as src/python/extension/transformers.cc calls it.

The engine stays in C++, and asks for one forward pass at a time. `ways` chooses between `tree` and
`sequences`, and both run the model through a `driver`.
"""

import gc
import json
import weakref
from typing import Any

import torch

from .. import _in_memory
from .._errors import UserError
from . import loading
from .driver import Driver, Pass, lock_of
from .fingerprint import hash_in_memory
from .own_code import code_outside
from .packing import pack_matrices
from .sequences import Sequences
from .tokenizer import open_tokenizer, save_tokenizer
from .tree import Pools
from .ways import examine

__all__ = ["Pass", "Weights", "describe", "hash_in_memory", "open_tokenizer", "save_tokenizer"]


def describe(request_json: str) -> str:
    request: loading.Request = json.loads(request_json)
    if "folder" in request:
        return json.dumps(loading.describe_folder(request))
    return json.dumps(loading.describe_in_memory(_in_memory.find(request["name"]), request))


class Weights:
    """A model that is ready to run."""

    def __init__(self, request_json: str) -> None:
        self._request: loading.Request = json.loads(request_json)
        self._given = None if "folder" in self._request else _in_memory.find(self._request["name"])
        self._warnings: list[str] = []
        if self._given:
            with lock_of(self._given.module):
                self._driver = Driver(self._given.module, self._given.name, is_users=True)
        else:
            module = loading.load_folder(self._request, self._warnings)
            if reason := next(iter(code_outside(module)), ""):
                raise UserError(
                    f"{self._request['name']} would not run as its files say, since {reason}; load "
                    "it yourself and give it to dl.model, whose stored sets count such code"
                )
            pack_matrices(module)
            self._driver = Driver(module, self._request["name"], is_users=False)

    def __del__(self) -> None:
        """Frees a model of ours at once, since the memory is for one model at a time."""
        if "_driver" not in vars(self) or self._given:
            return
        module = weakref.ref(vars(self).pop("_driver").module)
        if module() is not None:
            gc.collect()
        if self._request["devices"]:
            torch.cuda.empty_cache()

    def examine(self) -> str:
        with loading.quietly(), lock_of(self._driver.module):
            facts: dict[str, Any] = examine(self._driver, self._request, self._given)
        facts["warnings"] += self._warnings
        return json.dumps(facts)

    def new_pools(self) -> Pools:
        return Pools(self._driver, self._request["kv_precision"])

    def new_cache(self, keeps_past: bool) -> Sequences:
        return Sequences(self._driver, keeps_past)
