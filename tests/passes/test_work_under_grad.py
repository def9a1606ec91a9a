"""Under `grad`, the way back through what was hoisted or split runs on the nodes too."""

import pytest
import torch

import blueprint
from blueprint.compiler import compile_program
from blueprint.ir import ops
from tests.support import assert_backends_agree, built, spec

ARGUMENTS = {
    "x": torch.randn(7, 4, generator=torch.Generator().manual_seed(0)).double(),
    "edge_index": torch.tensor([[0, 1, 2, 2, 3, 5], [1, 0, 1, 3, 3, 2]]),
}


def gradient_of(message, field="x"):
    first = {"update": f"sum({message})"}
    return spec([first, {"pool": {"e": "sum(dot(h, sin(h)))"}}, {"update": f"grad(e, {field})"}])


@pytest.mark.parametrize(
    "message",
    [
        "mlp(x_j, 8, 4, act=silu) * x_i",
        "tanh(linear(concat(x_i, x_j), 4))",
        "x_i * layer_norm(linear(x_j, 4))",
    ],
)
def test_no_product_is_left_on_the_edges(message):
    written = gradient_of(message)
    program = compile_program(blueprint.check(written), "torch").program
    assert not any(isinstance(x.op, ops.Linear) and x.place == "edge" for x in program.values)
    assert_backends_agree(written, ARGUMENTS)


@pytest.mark.parametrize("formula", ["sin(x)", "sum(sin(x_j))"])
def test_an_equal_value_stays_apart_from_the_field(formula):
    layers = gradient_of("tanh(a_j) * sin(b_j)", "a")["layers"]
    assert_backends_agree(spec([{"update": {"a": formula, "b": formula}}, *layers]), ARGUMENTS)


def test_a_nan_on_a_node_without_edges_has_no_gradient():
    x = ARGUMENTS["x"].clone()
    x[6] = torch.nan
    written = gradient_of("mlp(x_j, 8, 4, act=silu) * x_i")
    for backend in ("torch", "native"):
        found = built(written, backend)(x, ARGUMENTS["edge_index"])
        assert found.isfinite().all() and not found[6].any()


@pytest.mark.parametrize("field", ["x", "y"])
def test_what_may_be_infinite_on_a_node_without_edges(field):
    layers = gradient_of("x_i * tanh(linear(y_j, 4))", field)["layers"]
    layers.insert(0, {"update": {"y": "x / sum(x_j * x_j)"}})
    both_ways = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    written, found = spec(layers), []
    for backend in ("reference", "torch", "native"):
        torch.manual_seed(0)
        found.append(blueprint.build(written, backend=backend).double()(ARGUMENTS["x"], both_ways))
    for other in found[1:]:
        torch.testing.assert_close(other, found[0], equal_nan=True)
    assert found[0][:3].isfinite().all()


@pytest.mark.parametrize("field", ["concat(x[0:2], sin(x[2:4]))", "x"])
def test_no_rewrite_goes_around_the_field(field):
    layers = gradient_of("tanh(linear(y_j, 4)) * linear(concat(y_i, x_j), 4)", "y")["layers"]
    assert_backends_agree(spec([{"update": {"y": field}}, *layers]), ARGUMENTS)
