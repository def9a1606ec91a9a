"""Holders of weights, where torch.nn has no class that serves, and how weights start."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class Bias(nn.Module):
    def __init__(self, n: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(n))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bias

    def extra_repr(self) -> str:
        return str(len(self.bias))


class Weight(nn.Module):
    def __init__(self, n: int, start: float = 0.0) -> None:
        super().__init__()
        self.start = float(start)
        self.weight = nn.Parameter(torch.full((n,), self.start))

    def reset_parameters(self) -> None:
        nn.init.constant_(self.weight, self.start)

    def forward(self) -> Tensor:
        return self.weight.clone()  # FSDP frees the weight itself after the call

    def extra_repr(self) -> str:
        return str(len(self.weight))


def draw_as_linear(inputs: int, weight: Tensor, bias: Tensor | None) -> None:
    for x in (weight,) if bias is None else (weight, bias):
        nn.init.uniform_(x, -(inputs**-0.5), inputs**-0.5)


def draw_parameters(parameters: Any, draw: Callable[..., Tensor]) -> None:
    for name, x in parameters.items():
        if x is not None:
            (nn.init.zeros_ if name.startswith("bias") else draw)(x)


def start_with(layer: Any, draw: Callable[..., Tensor], **options: float) -> None:
    """Draws the layer's weight in this way and zeroes its bias, now and at each reset."""
    # Torch's tools go by a layer's exact class, so no subclass can hold this.
    draw = functools.partial(draw, **options)
    layer.reset_parameters = functools.partial(draw_parameters, layer._parameters, draw)
    layer.reset_parameters()


def reset_layers(model: nn.Module) -> None:
    for layer in model.modules():
        if layer is not model and callable(reset := getattr(layer, "reset_parameters", None)):
            reset()


def a_weight(model: nn.Module) -> Tensor:
    """A tensor of the model's dtype and device, whatever has been done to its layers."""
    for layer in model.modules():
        for x in layer._parameters.values():
            if x is not None and x.is_floating_point():
                # A sharded or quantised one would make more of its own kind.
                is_ordinary = torch.compiler.is_compiling() or type(x) in (Tensor, nn.Parameter)
                return x if is_ordinary else torch.empty(0, dtype=x.dtype, device=x.device)
    # A replica holds its weights as plain attributes, and a quantised model may have none.
    held = (getattr(layer, "weight", None) for layer in model.modules())
    return next((x for x in held if isinstance(x, Tensor)), torch.empty(0))
