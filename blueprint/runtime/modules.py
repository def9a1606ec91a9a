"""Holders of weights that torch.nn has no class for."""

import torch
from torch import Tensor, nn


class Bias(nn.Module):
    def __init__(self, n: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(n))

    def extra_repr(self) -> str:
        return str(len(self.bias))


class Weight(nn.Module):
    def __init__(self, n: int, start: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((n,), float(start)))

    def extra_repr(self) -> str:
        return str(len(self.weight))


class LengthNorm(nn.Module):
    """Batch norm's factor for values that turn: 1 / each channel's root mean square length."""

    running_var: Tensor

    def __init__(self, n: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(n))
        self.register_buffer("running_var", torch.ones(n))

    def forward(self, squares: Tensor) -> Tensor:
        variance = self.running_var
        if self.training and squares.shape[0] > 0:
            variance = squares.mean(0)
            self.running_var.lerp_(variance.detach().to(self.running_var.dtype), 0.1)
        return (self.weight * (variance + 1e-5).rsqrt()).expand_as(squares)

    def extra_repr(self) -> str:
        return str(len(self.weight))
