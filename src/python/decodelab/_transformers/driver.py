"""Runs one forward pass. Whatever it changes in the model for that, it puts back at once."""

import inspect
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
import transformers

from .._errors import UserError
from .._in_memory import pretrained_inside
from .packing import is_plain_linear

# The argument for the cache, as different models and versions name it.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")

# Two calls that share a model take turns with it.
_locks: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class Pass(NamedTuple):
    """A ModelPass, from model/backends/pass.h."""

    tokens: list[int]
    rows: int
    read: int
    wants_hidden: bool = False
    idle_gpu_bytes: int = 1 << 62


class Outputs(NamedTuple):
    """Each is a NumPy array of float32, or None if it was not asked for."""

    logits: Any
    """[rows * read, vocabulary]"""
    hidden: Any
    """[rows * length, width]"""


def lock_of(module: Any) -> Any:
    """Whoever holds it sees the model as its user left it."""
    return _locks.setdefault(pretrained_inside(module), threading.RLock())


def configs_in(module: Any) -> list[Any]:
    held = (vars(layer).get("config") for layer in module.modules())
    return list({id(c): c for c in held if isinstance(c, transformers.PreTrainedConfig)}.values())


def _arguments_of(model: Any) -> list[str]:
    """A subclass may pass on **kwargs, so the forward methods of its bases count too."""
    methods = [vars(kind)["forward"] for kind in type(model).__mro__ if "forward" in vars(kind)]
    return [name for method in methods for name in inspect.signature(method).parameters]


def _linear(layer: Any, input: Any) -> Any:
    return torch.ops.decodelab.linear.op(input, layer.weight, layer.bias)


def _as_rows(tensor: Any) -> Any:
    return tensor.flatten(0, 1).to("cpu", torch.float32).contiguous().numpy()


class Driver:
    def __init__(self, module: Any, name: str, is_users: bool) -> None:
        self.module = getattr(module, "_orig_mod", module)  # Compiled, each shape would recompile.
        self.name = name
        self.pretrained = pretrained_inside(self.module)
        self.arguments = _arguments_of(self.pretrained)
        self.cache_name = next((each for each in self.arguments if each in _CACHE_NAMES), None)
        self.device = self.pretrained.get_input_embeddings().weight.device
        if self.device.type == "meta":  # accelerate has offloaded it, and moves the inputs itself.
            self.device = torch.device("cpu")
        self._layers = list(self.module.modules())
        self._products = [
            (vars(layer), partial(_linear, layer))
            for layer in self._layers
            if is_plain_linear(layer)
        ]
        self._configs = configs_in(self.module)
        self._gpus = {each.device for each in self.module.parameters() if each.is_cuda}
        # inference_mode is quicker, but a tensor that a hook kept from it could not be trained on.
        self._without_gradients = torch.no_grad if is_users else torch.inference_mode
        self._lock = lock_of(self.module)

    def tensor(self, numbers: list[int]) -> Any:
        return torch.tensor(numbers, dtype=torch.long, device=self.device)

    def forward(
        self, work: Pass, positions: Any, attention: str | None = None, **arguments: Any
    ) -> tuple[Outputs, Any]:
        """Also returns the model's cache, or None. `attention` names a registered function, and
        without `positions` the model counts for itself."""
        if positions is not None and "position_ids" in self.arguments:
            arguments["position_ids"] = positions
        if "logits_to_keep" in self.arguments:
            kept = max(work.read, 1)
            # Given a number, Gemma 4 also drops the other tokens from its last layers.
            needs_all = attention is not None or work.wants_hidden
            arguments["logits_to_keep"] = self.tensor([*range(-kept, 0)]) if needs_all else kept
        self._free_idle_memory(work.idle_gpu_bytes)
        hidden: list[Any] = []
        with self._borrowed(attention), ExitStack() as hooks:
            if work.wants_hidden:
                hook = self._decoder().register_forward_hook(
                    lambda _layer, _inputs, out: hidden.append(
                        getattr(out, "last_hidden_state", None)
                    )
                )
                hooks.callback(hook.remove)
            ids = self.tensor(work.tokens).view(work.rows, -1)
            output = self.module(input_ids=ids, return_dict=True, **arguments)
        if getattr(output, "logits", None) is None or output.logits.dim() != 3:
            raise UserError(
                f"{self.name} gives no logits for each position; load it with AutoModelForCausalLM"
            )
        outputs = Outputs(
            self._checked(output.logits[:, -work.read :]) if work.read else None,
            _as_rows(hidden[-1][:, -ids.size(1) :]) if hidden and hidden[-1] is not None else None,
        )
        caches = (each for each in output.values() if isinstance(each, transformers.Cache))
        return outputs, next(caches, None)

    def _decoder(self) -> Any:
        """The innermost model that has the embedding."""
        embedding = self.pretrained.get_input_embeddings()
        models = [each for each in self._layers if isinstance(each, transformers.PreTrainedModel)]
        return [each for each in models if embedding in each.modules()][-1]

    def _checked(self, logits: Any) -> Any:
        if not logits.amax(-1).isfinite().all():
            raise UserError(
                f"{self.name} gave logits that are NaN or infinite; check its weights and hooks"
            )
        return _as_rows(logits)

    def _free_idle_memory(self, most_bytes: int) -> None:
        """A cache that grows leaves blocks behind that are too small to be used again."""
        cuda = torch.cuda
        idle = sum(cuda.memory_reserved(gpu) - cuda.memory_allocated(gpu) for gpu in self._gpus)
        if idle > most_bytes:
            cuda.empty_cache()

    @contextmanager
    def _borrowed(self, attention: str | None) -> Iterator[None]:
        """Switches off dropout, and puts in our products and any attention of ours."""
        # Otherwise a run on another GPU would open a context on the first.
        on_gpu = torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()
        with self._lock, self._without_gradients(), on_gpu:
            training = [layer for layer in self._layers if layer.training]
            products = [each for each in self._products if "forward" not in each[0]]
            configs = self._configs if attention else []
            implementations = [config._attn_implementation_internal for config in configs]
            try:
                for layer in training:
                    vars(layer)["training"] = False
                for attributes, product in products:
                    attributes["forward"] = product
                for config in configs:
                    config._attn_implementation_internal = attention
                yield
            finally:
                for config, implementation in zip(configs, implementations, strict=True):
                    config._attn_implementation_internal = implementation
                for attributes, _ in products:
                    attributes.pop("forward", None)
                for layer in training:
                    vars(layer)["training"] = True
