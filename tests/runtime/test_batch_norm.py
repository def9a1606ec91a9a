"""The batch norm's own backward pass, against `nn.BatchNorm1d`."""

import pytest
import torch
from torch import nn

from blueprint.runtime.core.norms import BatchNorm
from tests.support import redraw


def both(width, dtype=torch.float64):
    return [redraw(kind(width).to(dtype)) for kind in (BatchNorm, nn.BatchNorm1d)]


@pytest.mark.parametrize(("rows", "width"), [(20_000, 1), (4096, 5), (1001, 54)])
def test_values_statistics_and_two_derivatives_equal_torch(rows, width):
    x, found = torch.randn(rows, width, dtype=torch.float64, requires_grad=True), []
    for norm in both(width):
        y, leaves = norm(x), [x, *norm.parameters()]
        assert ("OddWidth" in y.grad_fn.name()) == isinstance(norm, BatchNorm)
        first = torch.autograd.grad(y.sin().sum(), leaves, retain_graph=True)
        (slope,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
        second = torch.autograd.grad(slope.square().sum(), leaves, retain_graph=True)
        seeds = torch.stack([y.cos(), y.sin()]).detach()
        batched = torch.autograd.grad(y, leaves, seeds, is_grads_batched=True)
        found.append([y, *first, *second, *batched, *norm.buffers()])
    torch.testing.assert_close(*found)


def test_an_offset_costs_the_gradient_no_more_digits_than_in_torch():
    x, seed = 1000 + torch.randn(8192, 5), torch.randn(8192, 5)
    norms = [*both(5, torch.float32), redraw(nn.BatchNorm1d(5)).double()]
    found = []
    for norm in norms:
        given = x.to(norm.weight.dtype).requires_grad_()
        found.append(torch.autograd.grad(norm(given), given, seed.to(given.dtype))[0])
    own, theirs = ((y - found[2]).abs().max() for y in found[:2])
    assert own <= 2 * theirs
