"""C reads only memory, so it must never be handed a tensor whose numbers are implied."""

import pytest
import torch

import blueprint
from tests.models.library import assert_near, inputs_of, model_of
from tests.support import as_tuple, built, spec


@pytest.mark.parametrize("name", ["gcn", "gat", "graphsage", "egnn", "mpnn"])
def test_a_gradient_penalty_through_a_loss_with_corners(name):
    results = []
    for backend in ("native", "torch"):
        model, arguments = model_of(name, backend).double(), inputs_of(name, dtype=torch.float64)
        x = arguments["x"].requires_grad_()
        loss = sum(y.abs().sum() for y in as_tuple(model(**arguments)))
        (gradient,) = torch.autograd.grad(loss, x, create_graph=True)
        weights = list(model.parameters())
        results.append(
            torch.autograd.grad(gradient.square().sum(), weights, materialize_grads=True)
        )
    assert_near(*results)


def lazily_negated(x):
    return torch.complex(torch.zeros_like(x), -x).conj().imag


@pytest.mark.parametrize("lazy", [lazily_negated, lambda x: torch._neg_view(-x)])
def test_a_lazy_negation_in_an_input_a_weight_or_a_gradient(lazy):
    layer = {"message": "w * tanh(x_j + x_i * param(4, name=gain))", "aggregate": "sum"}
    written = spec([layer], {"x": "scalar(4)", "w": "scalar per edge"})
    x, seed = torch.randn(2, 5, 4).double()
    edge_index, w, results = torch.randint(5, (2, 12)), torch.randn(12).double(), []
    for backend, given in (("native", lazy), ("reference", torch.clone)):
        model, leaf = built(written, backend), x.clone().requires_grad_()
        weights = {"gain.weight": given(model.gain.weight)}
        h = torch.func.functional_call(model, weights, (given(leaf), edge_index, given(w)))
        results.append([h, *torch.autograd.grad(h, leaf, given(seed))])
    assert_near(*results, 1e-12)


def test_zeros_with_no_memory_as_an_input():
    model = blueprint.build(spec([{"update": "sum(exp(x_j - x_i))"}]), backend="native")
    found = model(torch._efficientzerotensor(2, 4), torch.tensor([[0], [1]]))
    assert found.tolist() == [[0] * 4, [1] * 4]


@pytest.mark.parametrize("claims", [[], ["lattice"]])
def test_a_lazy_negation_in_the_positions_of_a_search(claims):
    layer = {"neighbors": "radius(pos, 1.5)", "update": "sum(pos_j - pos_i)"}
    written = spec([layer], {"pos": "position"}, {"h": "vector"}, symmetry=["E(3)", *claims])
    model, pos = built(written, "native"), torch.randn(20, 3).double()
    cell = {"cell": 2 * torch.eye(3).double()} if claims else {}
    torch.testing.assert_close(model(torch._neg_view(-pos), **cell), model(pos, **cell))
