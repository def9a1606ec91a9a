"""Torch's LSTM and GRU, with the derivatives that cuDNN's kernels lack."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.core.twins import TwiceDifferentiable, transformed


def next_states(mode: str, weights: Sequence[Tensor], *row: Tensor) -> list[Tensor]:
    """From the old states and the projected input. `weights` are in torch's order."""
    h, from_x = row[0], row[-1]
    from_h = F.linear(h, weights[1], weights[3])
    if mode == "LSTM":
        enter, keep, candidate, show = (from_x + from_h).chunk(4, 1)
        c = keep.sigmoid() * row[1] + enter.sigmoid() * candidate.tanh()
        return [show.sigmoid() * c.tanh(), c]
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = from_x.chunk(3, 1), from_h.chunk(3, 1)
    candidate = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh()
    return [candidate + (x_keep + h_keep).sigmoid() * (h - candidate)]


def step_by_step(mode: str, *tensors: Tensor) -> list[Tensor]:
    """`recurrence` in plain torch, of x, the four weights, and the states."""
    x, *others = (y.to(tensors[1].dtype) for y in tensors)
    weights, states, outputs = others[:4], others[4:], []
    for from_x in F.linear(x, weights[0], weights[2]).unbind(1):
        states = next_states(mode, weights, *states, from_x)
        outputs.append(states[0])
    return [torch.stack(outputs, 1), *states]


def recurrence(
    mode: str, x: Tensor, weights: Sequence[Tensor], states: Sequence[Tensor], training: bool
) -> list[Tensor]:
    """The output at each step of [batch, step, channels], and then the last states."""
    is_limited = not (x.is_cpu or tracing())
    if is_limited and transformed():
        return step_by_step(mode, x, *weights, *states)
    # cuDNN has no backward pass unless it trains. With no dropout, the result is the same.
    training = training or (not x.is_cpu and torch.is_grad_enabled())
    # With biases, one layer, no dropout, one direction, and the batch first.
    options = (True, 1, 0.0, training, False, True)
    start = [state.to(x.dtype).unsqueeze(0) for state in states]
    if mode == "LSTM":
        result, *last = torch.lstm(x, start, list(weights), *options)
    else:
        result, *last = torch.gru(x, start[0], list(weights), *options)
    results = [result, *(state[0] for state in last)]
    if not (is_limited and result.requires_grad):
        return results

    def plain(number: int, *tensors: Tensor) -> Tensor:
        return step_by_step(mode, *tensors)[number]

    return [
        TwiceDifferentiable.apply(fast, functools.partial(plain, number), x, *weights, *states)
        for number, fast in enumerate(results)
    ]


def call_recurrent(layer: Any, x: Tensor) -> Tensor:
    """The output at each step. A layer that a user has changed is simply called."""
    if x.is_cpu or type(layer) not in (nn.LSTM, nn.GRU) or not is_unhooked(layer):
        return layer(x)[0]
    if not layer.batch_first or [len(x) for x in layer.all_weights] != [4] or not layer.bias:
        return layer(x)[0]
    states = [x.new_zeros(x.shape[0], layer.hidden_size)] * (2 if layer.mode == "LSTM" else 1)
    return recurrence(layer.mode, x, layer.all_weights[0], states, layer.training)[0]
