"""The sphere's learned layers."""

from typing import Any

import torch
from torch import Tensor, nn

from blueprint.runtime.core.groups import widened
from blueprint.runtime.core.modules import draw_as_linear
from blueprint.runtime.core.norms import batch_mean, track
from blueprint.runtime.sphere.samples import SphereSamples, plus_constant


class SphereConv(nn.Module):
    """`weight[l]` mixes the channels of every harmonic of degree l, as an `nn.Linear` would."""

    def __init__(self, inputs: int, n: int, bandwidth: int, groups: int = 1, bias: bool = True):
        super().__init__()
        self.groups = groups
        self.weight = nn.Parameter(torch.empty(bandwidth, n, inputs // groups))
        self.bias = nn.Parameter(torch.empty(n)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_as_linear(self.weight.shape[2], self.weight, self.bias)

    def forward(self, coefficients: Tensor) -> Tensor:
        blocks = self.weight.unflatten(1, (self.groups, -1))
        grouped = coefficients.unflatten(-1, (self.groups, -1))
        mixed = torch.einsum("lgoi,blmpgi->blmpgo", blocks, grouped).flatten(-2)
        return mixed if self.bias is None else plus_constant(mixed, self.bias)

    def extra_repr(self) -> str:
        bandwidth, n, inputs = self.weight.shape
        return f"{inputs * self.groups}, {n}, bandwidth={bandwidth}"


class SphereLayerNorm(nn.LayerNorm):
    """A layer norm that may be given each sample's mean and variance over the whole sphere."""

    def forward(self, x: Tensor, *statistics: Any) -> Tensor:
        if not statistics:
            return super().forward(x)
        mean, variance, nodes = statistics
        gain = self.weight / (variance + self.eps).sqrt()
        centred = nodes.pad(x) - mean[:, None]
        return nodes.unpad(centred * gain[:, None] + self.bias).to(x.dtype)


class SphereBatchNorm(nn.BatchNorm1d):
    """Its statistics weigh by area, or else the crowded poles would count for more."""

    running_mean: Tensor
    running_var: Tensor

    def forward(self, x: Tensor, nodes: SphereSamples) -> Tensor:  # type: ignore[override]
        if not self.training or nodes.size == 0:
            return nn.BatchNorm1d.forward(self, x)
        mean = batch_mean(self, nodes.area_mean(widened(x)))
        centred = x - mean
        variance = batch_mean(self, nodes.area_mean(centred.square()))
        track(self, mean, variance)
        gain = self.weight * (variance + self.eps).rsqrt()
        return torch.addcmul(self.bias, centred, gain).to(x.dtype)

    def of_coefficients(self, coefficients: Tensor) -> Tensor:
        """Normalises harmonic coefficients as `forward` does samples, by Parseval's theorem."""
        is_training = self.training and coefficients.shape[0] > 0
        mean = widened(coefficients[:, 0, 0, 0]).mean(0) if is_training else self.running_mean
        centred, variance = plus_constant(coefficients, -mean), self.running_var
        if is_training:
            variance = widened(centred).square().sum((1, 2, 3)).mean(0)
            track(self, mean, variance)
        gain = self.weight * (variance + self.eps).rsqrt()
        return plus_constant(centred * gain, self.bias).to(coefficients.dtype)
