"""The reductions of each kind of `Groups`, against a loop over the groups."""

import pytest
import torch

from blueprint.runtime.core import groups as groups_module
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.nodes import EqualSamples, MaskedSamples
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.grid.blocks import Blocks
from blueprint.runtime.grid.cells import Cells

CPU = torch.device("cpu")
INDEX = [2, 0, 2, 4, 0, 2]  # groups 1 and 3 are empty
MASK = [[True, False, True], [False, False, False], [False, True, True]]
KINDS = {
    "unsorted": lambda: (Groups(torch.tensor(INDEX), 5), INDEX),
    "edges": lambda: (Edges(torch.tensor(INDEX[::-1]), torch.tensor(INDEX), 5), INDEX),
    "equal": lambda: (EqualSamples(2, 3, CPU), [0, 0, 0, 1, 1, 1]),
    "masked": lambda: (MaskedSamples(torch.tensor(MASK)), [0, 0, 2, 2]),
    "blocks": lambda: (Blocks(Cells(1, (2, 4), False, CPU), 2), [0, 0, 1, 1, 0, 0, 1, 1]),
}
REDUCTIONS = {
    "sum": lambda x: x.sum(0),
    "mean": lambda x: x.mean(0),
    "max": lambda x: x.amax(0),
    "min": lambda x: x.amin(0),
    "std": lambda x: x.std(0, correction=0) if len(x) > 1 else 0 * x[0],
    "first": lambda x: x[0],
    "last": lambda x: x[-1],
}


def assert_same_with_gradient(found, expected, x):
    seed = torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, seed) for y in (found, expected)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("how", REDUCTIONS)
@pytest.mark.parametrize("channels", [(3,), (2, 3)])
def test_a_reduction(kind, how, channels):
    groups, index = KINDS[kind]()
    x = torch.randn(len(index), *channels, dtype=torch.float64, requires_grad=True)
    parts = [x[torch.tensor(index) == n] for n in range(groups.size)]
    rows = [REDUCTIONS[how](part) if len(part) else x.new_zeros(channels) for part in parts]
    assert_same_with_gradient(getattr(groups, how)(x), torch.stack(rows), x)


@pytest.mark.parametrize("kind", KINDS)
def test_counts_ranks_spread_and_softmax(kind):
    groups, index = KINDS[kind]()
    assert groups.index.tolist() == index
    assert groups.counts().tolist() == [index.count(n) for n in range(groups.size)]
    assert groups.rank().tolist() == [index[:row].count(n) for row, n in enumerate(index)]
    values = torch.randn(groups.size, 3, dtype=torch.float64, requires_grad=True)
    assert_same_with_gradient(groups.spread(values), values[index], values)
    x = torch.randn(len(index), 3, dtype=torch.float64, requires_grad=True)
    totals = torch.stack([x[torch.tensor(index) == n].exp().sum(0) for n in index])
    assert_same_with_gradient(groups.softmax(x), x.exp() / totals, x)
    assert torch.equal(groups.unpad(groups.pad(x)), x)


def test_tied_maxima_share_the_gradient():
    x = torch.tensor([[0.0], [0.0], [-1.0]], requires_grad=True)
    Groups(torch.zeros(3, dtype=torch.long), 1).max(x).sum().backward()
    assert x.grad.tolist() == [[0.5], [0.5], [0]]


@pytest.mark.parametrize("runs_from", [0, 2**40])
def test_a_long_sum_and_its_transpose_are_accurate(runs_from, monkeypatch):
    monkeypatch.setattr(groups_module, "RUNS_FROM", runs_from)
    groups = Groups(torch.arange(200_003).clamp(max=3), 5)
    terms, expected = torch.full((groups.rows, 1), 0.1), [0.1, 0.1, 0.1, 20_000, 0]
    assert groups.sum(terms)[:, 0].tolist() == pytest.approx(expected, rel=1e-6)
    x = torch.ones(5, 1, requires_grad=True)
    groups.spread(x).backward(terms)
    assert x.grad[:, 0].tolist() == pytest.approx(expected, rel=1e-6)
