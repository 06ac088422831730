"""Holds a model's matrices as our own backends do on a CPU: packed, and in 16 bits where exact.

It gives up the tensors, so it is only for a model that we have loaded ourselves.
"""

from typing import Any

import torch


def _narrowest(weight: Any) -> Any:
    for dtype in (torch.bfloat16, torch.float16):
        if all(torch.equal(part, part.to(dtype).float()) for part in weight.split(256)):
            return weight.to(dtype)
    return weight


class PackedLinear(torch.nn.Linear):  # type: ignore[misc]
    """A Linear whose `weight` is made again only if other code reads it."""

    @staticmethod
    def convert(layer: Any) -> None:
        weight = _narrowest(layer._parameters.pop("weight").detach())
        vars(layer).update(packed=torch.ops.decodelab.pack(weight), packed_bytes=weight.nbytes)
        layer.__class__ = PackedLinear

    def forward(self, input: Any) -> Any:
        rows = input if input.dim() > 1 else input[None]
        # `op` is the operator itself, without the search for traced arguments before each call.
        out = torch.ops.decodelab.packed_linear.op(rows, self.packed)
        if (bias := self._parameters["bias"]) is not None:
            out += bias
        return out if input.dim() > 1 else out[0]

    def __getattr__(self, name: str) -> Any:
        if name != "weight":
            return super().__getattr__(name)
        with torch.inference_mode(False):
            weight = self.packed.look_up(torch.arange(self.out_features))
        del self.packed
        self.__class__ = torch.nn.Linear
        self.weight = torch.nn.Parameter(weight, requires_grad=False)
        return self.weight


def is_plain_linear(layer: Any) -> bool:
    """Whether our products on a CPU can stand in for its own."""
    if type(layer) is not torch.nn.Linear or "forward" in vars(layer):
        return False
    weight = layer.weight
    return type(weight) is torch.nn.Parameter and weight.is_cpu and weight.dtype == torch.float32


def pack_matrices(module: Any) -> None:
    for layer in module.modules():
        if is_plain_linear(layer) and layer.weight.numel() > 0:
            PackedLinear.convert(layer)
