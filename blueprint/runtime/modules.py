"""Holders of weights, where torch.nn has no class that serves."""

import torch
from torch import Tensor, nn

from blueprint.runtime.checks import tracing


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


class BatchNorm(nn.BatchNorm1d):
    """It can also be traced where the data decide the number of rows, as under a mask."""

    running_mean: Tensor
    running_var: Tensor

    def forward(self, x: Tensor) -> Tensor:
        if tracing() and not self.training:
            gain = self.weight * (self.running_var + self.eps).rsqrt()
            return ((x - self.running_mean) * gain + self.bias).to(x.dtype)
        if tracing():
            torch._check(x.shape[0] > 1)
        return super().forward(x)


class LengthNorm(nn.Module):
    """Batch norm's factor for values that turn: 1 / each channel's root mean square length."""

    running_var: Tensor

    def __init__(self, n: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(n))
        self.register_buffer("running_var", torch.ones(n))

    def forward(self, squares: Tensor) -> Tensor:
        variance = self.running_var
        if self.training and tracing():
            torch._check(squares.shape[0] > 0)
        if self.training and squares.shape[0] > 0:
            variance = squares.mean(0)
            self.running_var.lerp_(variance.detach().to(self.running_var.dtype), 0.1)
        return (self.weight * (variance + 1e-5).rsqrt()).expand_as(squares)

    def extra_repr(self) -> str:
        return str(len(self.weight))
