"""The stand-in notices what it is there to notice."""

import pytest
import torch

from tests.devices.standin import NAME, counted_waits, without_float64


@pytest.mark.parametrize(
    ("operation", "count"),
    [
        (lambda x: x.cumsum(0).sort()[0][x].sum(), 0),
        (lambda x: x.repeat_interleave(x, output_size=3), 0),
        (lambda x: torch.ones(2).to(NAME, non_blocking=True), 0),
        (lambda x: (int(x[0]), bool(x[0]), x.tolist(), x.cpu(), torch.equal(x, x)), 5),
        (lambda x: (x.nonzero(), x[x > 0], x.masked_select(x > 0), x.bincount(), x.unique()), 5),
        (lambda x: (x.repeat_interleave(x), x.masked_fill(x > 0, x[0]), x[torch.tensor([0])]), 3),
        (lambda x: (torch.tensor([1], device=NAME), x.new_tensor([1]), torch.ones(2).to(x)), 3),
        (lambda x: torch.linalg.inv(x[1:].float().diag()), 1),
    ],
)
def test_waits_are_counted(operation, count):
    x = torch.arange(3, device=NAME)
    with counted_waits() as waits:
        operation(x)
    assert len(waits) == count, waits


def test_mixed_devices_and_float64_are_refused():
    x = torch.ones(2, device=NAME)
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(2)
    with without_float64(), pytest.raises(TypeError, match="no float64"):
        x.double()


def test_an_lstm_has_the_limits_of_cudnn():
    lstm, x = torch.nn.LSTM(2, 2).to(NAME), torch.ones(3, 1, 2, device=NAME, requires_grad=True)
    (slope,) = torch.autograd.grad(lstm(x)[0].sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="_cudnn_rnn_backward"):
        slope.sum().backward()
    with pytest.raises(RuntimeError, match="only be called in training mode"):
        lstm.eval()(x)[0].sum().backward()
