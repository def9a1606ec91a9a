"""The maximum over an axis, against torch's `amax`."""

import pytest
import torch

from blueprint.runtime.core.maxima import is_slow_to_reduce, shared_max


@pytest.mark.parametrize("shape", [(1000, 24, 3), (5, 1023, 16), (2, 3001, 4, 3)])
def test_a_long_axis_before_few_channels(shape):
    x = torch.randn(shape, dtype=torch.float64).round()  # with ties
    x[0, -1, 0], x[1, -1, 1] = 9, torch.nan
    assert is_slow_to_reduce(x.requires_grad_(), 1)
    given, seed = x.detach().clone(), torch.randn_like(x[:, 0])
    found, expected = ([y, *torch.autograd.grad(y, x, seed)] for y in (shared_max(x, 1), x.amax(1)))
    torch.testing.assert_close(found, expected, equal_nan=True)
    torch.testing.assert_close(x, given, equal_nan=True)
