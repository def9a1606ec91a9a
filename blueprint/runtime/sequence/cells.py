"""LSTMs and GRUs on [batch, step, channels], with torch.nn's weights and initialisation."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.internals import exporting
from blueprint.runtime.core.modules import draw_as_linear
from blueprint.runtime.core.recurrence import next_states, recurrence
from blueprint.runtime.sequence.loop import any_length, run_steps


class Recurrent(nn.RNNBase):
    """A one-layer nn.LSTM or nn.GRU. It runs their kernel, but `torch.compile` can trace it."""

    weight_ih_l0: Tensor
    weight_hh_l0: Tensor
    bias_ih_l0: Tensor
    bias_hh_l0: Tensor

    def __init__(self, mode: str, inputs: int, n: int) -> None:
        super().__init__(mode, inputs, n, batch_first=True)

    def cell_weights(self) -> list[Tensor]:
        return [self.weight_ih_l0, self.weight_hh_l0, self.bias_ih_l0, self.bias_hh_l0]

    def start(self, x: Tensor) -> list[Tensor]:
        """The initial state: h, and for an LSTM also c."""
        zeros = self.weight_hh_l0.new_zeros(x.shape[0], self.hidden_size)
        return [zeros, zeros] if self.mode == "LSTM" else [zeros]

    def project(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight_ih_l0, self.bias_ih_l0)

    def cell(self, *row: Tensor) -> list[Tensor]:
        """The new states, from the old ones and the projected input."""
        return next_states(self.mode, self.cell_weights(), *row)

    def as_onnx(self, x: Tensor, weights: list[Tensor]) -> Tensor:
        """ONNX's own operator, which takes any length and lists the gates in another order."""
        n, order = self.hidden_size, (0, 3, 1, 2) if self.mode == "LSTM" else (1, 0, 2)
        w, r, *biases = (torch.cat([x[k * n : (k + 1) * n] for k in order])[None] for x in weights)
        options = {"hidden_size": n} | ({"linear_before_reset": 1} if self.mode == "GRU" else {})
        inputs = x.transpose(0, 1), w, r, torch.cat(biases, 1)
        shape = x.shape[1], 1, x.shape[0], n
        h = torch.onnx.ops.symbolic(self.mode, inputs, dict(options), dtype=x.dtype, shape=shape)
        return h[:, 0].transpose(0, 1)

    def forward(self, x: Tensor, states: list[Tensor] | None = None) -> tuple[Tensor, ...]:
        """The output at each step, and then the last states. `states` are those to start from."""
        weights = self.cell_weights()
        if any_length(x):
            if torch.onnx.is_in_onnx_export():
                return (self.as_onnx(x, weights),)
            return (run_steps(self.cell, self.start(x), [self.project(x)])[0],)
        if x.device.type == "cpu" and torch.is_autocast_enabled("cpu"):
            # Many processors have no half-precision LSTM, and torch does not check under autocast.
            with torch.autocast("cpu", enabled=False):
                return self.forward(x.to(self.weight_ih_l0.dtype), states)
        if tracing() and not exporting():
            # For an input that needs no gradient, the compiler picks a kernel that it can't train.
            x = x + self.bias_ih_l0[:0].sum()
        return tuple(recurrence(self.mode, x, weights, states or self.start(x), self.training))

    def extra_repr(self) -> str:
        return f"{self.mode}, {self.input_size}, {self.hidden_size}"


class WarpRecurrent(Recurrent):
    """Its state moves toward the cell's result by `1 - exp(-abs(W (x_t - x_{t-1})))`."""

    def __init__(self, mode: str, inputs: int, n: int) -> None:
        super().__init__(mode, inputs, n)
        self.weight_warp = nn.Linear(inputs, n, bias=False).weight

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if hasattr(self, "weight_warp"):  # not yet, while the base class is made
            draw_as_linear(self.input_size, self.weight_warp, None)

    def cell_weights(self) -> list[Tensor]:
        return [*super().cell_weights(), self.weight_warp]

    def moved(self, *row: Tensor) -> list[Tensor]:
        *states, from_x, fraction = row
        targets = zip(states, self.cell(*states, from_x), strict=True)
        return [torch.addcmul(old, fraction, new - old) for old, new in targets]

    def forward(self, x: Tensor, states: list[Tensor] | None = None) -> tuple[Tensor, ...]:
        """Its last state is the step before's input."""
        *start, before = states or [*self.start(x), torch.zeros_like(x[:, 0])]
        # The difference comes before the product, so that equal steps give exactly 0.
        changes = x - torch.cat([before[:, None], x], 1)[:, :-1]
        fractions = -torch.expm1(-F.linear(changes, self.weight_warp).abs())
        results = run_steps(self.moved, start, [self.project(x), fractions])
        return results[0], *(history[:, -1] for history in (*results, x))
