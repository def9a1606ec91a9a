"""Holders of weights, where torch.nn has no class that serves, and how weights start."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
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


class ScaleAndShift(nn.Module):
    def __init__(self, n: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(n)), nn.Parameter(torch.zeros(n))

    def reset_parameters(self) -> None:
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.bias, x, self.weight)

    def extra_repr(self) -> str:
        return str(len(self.weight))


class TiedEmbedding(nn.Embedding):
    """It looks up labels, and scores anything else against each of its rows."""

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight) if x.is_floating_point() else super().forward(x)


class Layers(nn.Module):
    """The layers of one call of a definition. Any name will do, unlike in an `nn.ModuleDict`."""

    def __init__(self, /, **layers: nn.Module) -> None:
        super().__init__()
        for name, layer in layers.items():
            self.add_module(name, layer)

    def __getitem__(self, number: int) -> Any:
        return self._modules[str(number)]


def draw_as_linear(inputs: int, weight: Tensor, bias: Tensor | None) -> None:
    for x in (weight,) if bias is None else (weight, bias):
        nn.init.uniform_(x, -(inputs**-0.5), inputs**-0.5)


def draw_parameters(parameters: dict[str, Any], draw: Any, options: dict[str, float]) -> None:
    for name, x in parameters.items():
        if x is not None:
            nn.init.zeros_(x) if name.startswith("bias") else draw(x, **options)


def start_with(layer: Any, draw: Any, **options: float) -> None:
    """Replaces the layer's initialiser. A subclass won't do: torch's tools need the exact class."""
    layer.reset_parameters = functools.partial(draw_parameters, layer._parameters, draw, options)
    layer.reset_parameters()


def a_weight(model: nn.Module) -> Tensor:
    """A plain tensor of the model's dtype and device, even if it is sharded or quantised."""
    held = (getattr(layer, "weight", None) for layer in model.modules())  # as in a replica
    for found in (x for layer in model.modules() for x in layer._parameters.values()), held:
        for x in found:
            if isinstance(x, Tensor) and x.is_floating_point():
                return torch.empty(0, dtype=x.dtype, device=x.device)
    return torch.empty(0)
