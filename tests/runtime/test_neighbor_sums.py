"""Sums over neighbours, sorted and unsorted, against a product with the dense adjacency matrix."""

import pytest
import torch

from blueprint.runtime.graph import fixed_sum as fixed
from blueprint.runtime.graph import sparse
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.graph.sparse_max import neighbor_max

NODES = 9


@pytest.fixture(params=["sorted", "unsorted"], autouse=True)
def route(request, monkeypatch):
    for module in (fixed, sparse):
        monkeypatch.setattr(module, "SPARSE_FROM", 0 if request.param == "sorted" else 2**40)


def graph(degrees=(3, 0, 257, 256, 1, 320, 383, 2, 0)):
    """Its hubs' degrees lie on both sides of the limit, and of a multiple of the run length."""
    receiver = torch.arange(NODES).repeat_interleave(torch.tensor(degrees))
    sender = (torch.rand(len(receiver)) ** 3 * (NODES - 1)).long()
    return Edges(sender, receiver[torch.randperm(len(receiver))], NODES)


def numbers(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def dense_sum(x, edges, weight):
    weight = x.new_ones(edges.rows, 1) if weight is None else weight
    matrix = x.new_zeros(NODES, NODES, weight.shape[1])
    matrix = matrix.index_put((edges.index, edges.sender), weight, accumulate=True)
    heads = x.unflatten(-1, (weight.shape[1], -1))
    return torch.einsum("ijh,j...hc->i...hc", matrix, heads).flatten(-2)


def derivatives(y, inputs):
    """The result, and the first and second derivatives of a number that depends on all of it."""
    first = torch.autograd.grad((y / 50).sin().sum(), inputs, create_graph=True)
    return y, first, torch.autograd.grad(sum(x.square().sum() for x in first), inputs)


def assert_agree(found, expected, *inputs):
    torch.testing.assert_close(derivatives(found, inputs), derivatives(expected, inputs))


@pytest.mark.parametrize("channels", [(4,), (3, 4)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_fixed_sum(channels, is_weighted):
    edges, x = graph(), numbers(NODES, *channels)
    weight = numbers(edges.rows, 1).detach() if is_weighted else None
    total = fixed.fixed_sum(x.flatten(1), edges, weight).view_as(x)
    assert_agree(total, dense_sum(x, edges, weight), x)
    assert_agree(sparse.neighbor_sum(x, edges, weight), dense_sum(x, edges, weight), x)


@pytest.mark.parametrize(("channels", "heads"), [((4,), 1), ((4,), 2), ((3, 4), 1)])
@pytest.mark.parametrize("mean", [False, True])
def test_a_sum_with_learned_weights(channels, heads, mean):
    edges = graph()
    x, weight = numbers(NODES, *channels), numbers(edges.rows, heads)
    expected = dense_sum(x, edges, weight)
    if mean:
        degrees = edges.index.bincount(minlength=NODES).clamp(min=1)
        expected = (expected.movedim(0, -1) / degrees).movedim(-1, 0)
    assert_agree(sparse.neighbor_sum(x, edges, weight, mean), expected, x, weight)


def test_a_fixed_sum_loses_no_gradient_of_a_weight_that_has_one():
    edges, x = graph(), numbers(NODES, 4)
    weight = numbers(edges.rows, 1)
    assert_agree(fixed.fixed_sum(x, edges, weight), dense_sum(x, edges, weight), x, weight)


def test_a_dot_product_along_edges():
    edges, a, b = graph(), numbers(NODES, 6), numbers(NODES, 6)
    table = torch.einsum("ihc,jhc->ijh", a.view(NODES, 2, 3), b.view(NODES, 2, 3))
    assert_agree(sparse.edge_dot(a, b, edges, 2), table[edges.index, edges.sender], a, b)


def test_a_maximum():
    edges, x = graph(), numbers(NODES, 4)
    parts = [x[edges.sender[edges.index == n]] for n in range(NODES)]
    expected = torch.stack([part.amax(0) if len(part) else x.new_zeros(4) for part in parts])
    assert_agree(neighbor_max(x, edges), expected, x)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_fixed_sum_in_forward_mode_and_with_batched_gradients(is_weighted):
    edges, x = graph(), numbers(NODES, 2)
    weight = numbers(edges.rows, 1).detach() if is_weighted else None

    def total(x):
        return fixed.fixed_sum(x, edges, weight)

    expected = torch.func.jacrev(lambda x: dense_sum(x, edges, weight))(x)
    torch.testing.assert_close(torch.func.jacfwd(total)(x), expected)
    for strategy in ("reverse-mode", "forward-mode"):
        found = torch.autograd.functional.jacobian(total, x, vectorize=True, strategy=strategy)
        torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-6), (torch.bfloat16, 4e-3)])
def test_a_hub_sums_accurately_in_both_directions(dtype, error):
    ends = torch.zeros(300_001, dtype=torch.long)
    x, weight = torch.ones(2, 1, dtype=dtype, requires_grad=True), torch.full((len(ends), 1), 0.1)
    total = fixed.fixed_sum(x, Edges(ends, ends + 1, 2), weight)
    total.sum().backward()
    assert total.dtype == dtype
    assert total[:, 0].tolist() == pytest.approx([0, 30_000.1], rel=error)
    assert x.grad[:, 0].tolist() == pytest.approx([30_000.1, 0], rel=error)


@pytest.mark.parametrize("nodes", [0, 3])
def test_no_edges(nodes):
    nothing, x = torch.zeros(0, dtype=torch.long), numbers(nodes, 2)
    total = fixed.fixed_sum(x, Edges(nothing, nothing, nodes), torch.zeros(0, 1))
    assert torch.equal(total, torch.zeros_like(x))


def test_a_result_may_be_edited_in_place():
    edges, x = graph(), numbers(NODES, 4)
    weight = numbers(edges.rows, 1)
    for own in (weight, weight.detach()):
        assert_agree(sparse.neighbor_sum(x, edges, own).relu_(), dense_sum(x, edges, own).relu(), x)


def test_loops_are_added_only_where_there_are_none():
    edges = Edges(torch.tensor([0, 1]), torch.tensor([1, 1]), 3).with_loops()
    assert (edges.sender.tolist(), edges.index.tolist()) == ([0, 1, 0, 2], [1, 1, 0, 2])
