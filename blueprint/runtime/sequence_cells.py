"""LSTMs and GRUs on [batch, step, channels], with the weights and the start of torch.nn's."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from blueprint.runtime.sequence import delayed


class Recurrent(nn.RNNBase):
    """A one-layer nn.LSTM or nn.GRU. It runs their kernel, but `torch.compile` can trace it."""

    weight_ih_l0: Tensor
    weight_hh_l0: Tensor
    bias_ih_l0: Tensor
    bias_hh_l0: Tensor

    def __init__(self, mode: str, inputs: int, n: int) -> None:
        super().__init__(mode, inputs, n, batch_first=True)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        zeros = x.new_zeros(1, x.shape[0], self.hidden_size)
        weights = [self.weight_ih_l0, self.weight_hh_l0, self.bias_ih_l0, self.bias_hh_l0]
        # With biases, one layer, no dropout, one direction, and the batch first.
        options = (True, 1, 0.0, self.training, False, True)
        if self.mode == "LSTM":
            return torch.lstm(x, (zeros, zeros), weights, *options)
        return torch.gru(x, zeros, weights, *options)

    def extra_repr(self) -> str:
        return f"{self.mode}, {self.input_size}, {self.hidden_size}"


class WarpRecurrent(Recurrent):
    """Its state moves toward the cell's result by `1 - exp(-abs(W (x_t - x_{t-1})))`."""

    def __init__(self, mode: str, inputs: int, n: int) -> None:
        super().__init__(mode, inputs, n)
        self.weight_warp = nn.Linear(inputs, n, bias=False).weight

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        # The difference comes before the product, so that equal steps give exactly 0.
        fractions = -torch.expm1(-F.linear(x - delayed(x), self.weight_warp).abs())
        projected = F.linear(x, self.weight_ih_l0, self.bias_ih_l0)
        h = c = self.weight_hh_l0.new_zeros(x.shape[0], self.hidden_size)
        outputs = []
        for from_x, fraction in zip(projected.unbind(1), fractions.unbind(1), strict=True):
            from_h = F.linear(h, self.weight_hh_l0, self.bias_hh_l0)
            if self.mode == "LSTM":
                gates = from_x + from_h
                enter, keep, _, show = gates.sigmoid().chunk(4, 1)
                new_c = keep * c + enter * gates.chunk(4, 1)[2].tanh()
                new_h = show * new_c.tanh()
                c = torch.addcmul(c, fraction, new_c - c)
            else:
                x_reset, x_keep, x_new = from_x.chunk(3, 1)
                h_reset, h_keep, h_new = from_h.chunk(3, 1)
                candidate = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh()
                new_h = candidate + (x_keep + h_keep).sigmoid() * (h - candidate)
            h = torch.addcmul(h, fraction, new_h - h)
            outputs.append(h)
        return (torch.stack(outputs, 1),)
