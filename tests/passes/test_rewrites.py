"""Each rewrite fires where it should, and changes no value or derivative."""

import pytest
import torch

import blueprint
from blueprint.compiler import compile_program
from blueprint.ir import ops
from blueprint.ir.validation import listing, validate
from tests.support import assert_backends_agree, built, derivatives, spec

INPUTS = {"x": "scalar(4)", "e": "scalar(2) per edge", "g": "scalar(3) per sample"}
ATTEND = {"attention": "dot(linear(x_i, 4), x_j, heads=2) / 2", "message": "linear(x_j, 4)"}

LAYERS = [
    ({"message": "tanh(linear(concat(x_i, x_j - x_i, e, g, 1), 4))"}, {"split", "hoist"}, 2),
    ({"message": "tanh(linear(x_i - x_j, 4)) * linear(x_j + x_i, 4)"}, {"split"}, 0),
    ({"message": "mlp(concat(x_i, x_j), 8, 4)"}, {"split", "sink"}, 0),
    ({"message": "mlp(concat(x_i, x_j), 8, 4)", "aggregate": "mean"}, {"sink"}, 0),
    ({"message": "e[0] * linear(x_i * x_j, 4) * param(1)", "aggregate": "mean"}, {"sink"}, 0),
    ({"message": "linear(concat(x_i, x_j, e), 4)"}, {"sink"}, 0),
    ({"attention": "e[0]", "message": "linear(x_i * x_j, 4)"}, {"sink"}, 0),
    ({"attention": "e", "message": "linear(x_i * x_j, 4)"}, {"recognise"}, 4),
    ({"message": "linear(x_i * x_j, 4)", "aggregate": "max"}, set(), 4),
    ({"message": "layer_norm(relu(x_j) * linear(g, 4) / 2)"}, {"hoist"}, 0),
    ({"message": "tanh(linear(x_i * x_j, 9)[2:6])"}, {"narrow"}, 4),
    ({"message": "e[0] * linear(x_j[0:2], 4)", "aggregate": "mean"}, {"reorder"}, 0),
    ({"message": "concat(x_j, x_j)", "update": "linear(concat(x, m), 4)"}, {"split", "reorder"}, 0),
    ({"neighbors": "all", **ATTEND}, {"recognise"}, 0),
    ({"neighbors": "all", "message": "x_j * degree_j", "aggregate": "std"}, {"recognise"}, 0),
    ({"neighbors": "others", **ATTEND}, {"hoist"}, 0),
    ({"message": "1 * x_j + 0"}, {"simplify"}, 0),
]


def arguments(nodes=9, edges=20):
    edge_index = torch.randint(nodes - 3, (2, edges))
    return {
        "x": torch.randn(nodes, 4).double(),
        "edge_index": edge_index,
        "e": torch.randn(edges, 2).double(),
        "g": torch.randn(2, 3).double(),
        "batch": (torch.arange(nodes) >= nodes - 2).long(),
    }


def graph_spec(layer, inputs=INPUTS):
    return spec([{"aggregate": "sum", **layer}, {"update": "h + 0 * degree"}], inputs)


@pytest.mark.parametrize(("layer", "rules", "columns_left_on_edges"), LAYERS)
def test_rewrite(layer, rules, columns_left_on_edges):
    compiled = compile_program(blueprint.check(graph_spec(layer)), "torch")
    assert rules <= {firing.name for firing in compiled.firings}
    products = [
        x for x in compiled.program.values if isinstance(x.op, ops.Linear) and x.place == "edge"
    ]
    assert sum(x.args[0].width for x in products) == columns_left_on_edges, listing(
        compiled.program
    )
    validate(compiled.program)
    assert_backends_agree(graph_spec(layer), arguments())


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_the_sparse_product_of_a_large_graph(how):
    layer = {"message": "tanh(e[0]) * linear(x_j, 4)", "aggregate": how}
    assert_backends_agree(graph_spec(layer), arguments(2000, 40_000), backends=["torch"])


@pytest.mark.parametrize(
    "layer",
    [
        {"message": "log(x_j) * linear(x_j, 4)"},
        {"message": "linear(x_j, 4) / x_j"},
        {"let": {"y": "log(x)"}, "message": "tanh(linear(y_j, 4))"},
        {"let": {"y": "1 / x"}, "message": "linear(concat(y_i, y_j), 4)"},
        {"let": {"y": "1 / degree"}, "message": "y_i * linear(x_i, 4)"},
    ],
)
@pytest.mark.parametrize("backend", ["torch", "native"])
def test_a_node_on_no_edge_puts_no_nan_in_a_gradient(layer, backend):
    model = built(graph_spec(layer, {"x": "scalar(4)"}), backend)
    x = torch.tensor([[1.0] * 4, [2] * 4, [0] * 4]).double()
    h = model(x, torch.tensor([[0, 1], [1, 0]]))
    h.sum().backward()
    assert all(x.isfinite().all() for x in (h, *(w.grad for w in model.parameters())))


@pytest.mark.parametrize("backend", ["torch", "native"])
def test_dropout_stays_on_the_edges(backend):
    model = built(graph_spec({"message": "dropout(x_j, 0.5)"}, {"x": "scalar(4)"}), backend).train()
    star = torch.stack([torch.zeros(200).long(), torch.arange(200)])
    assert 0.8 < model(torch.ones(200, 4).double(), star).mean(0).min() < 1.2


def test_batch_norm_stays_on_the_edges():
    layer, given = {"message": "batch_norm(x_j)"}, arguments()
    found = [
        derivatives(built(graph_spec(layer), x).train(), given) for x in ("reference", "torch")
    ]
    torch.testing.assert_close(*found)


def test_positions_are_subtracted_before_a_linear():
    layer = {"message": "norm(linear(pos_j - pos_i, 4))", "aggregate": "sum"}
    model = blueprint.build(spec([layer], {"pos": "position"}, symmetry="E(3)"))
    pos, edges = torch.randint(8, (6, 3)) / 8, torch.randint(6, (2, 12))
    torch.testing.assert_close(model(pos + 2**16, edges), model(pos, edges))


def test_attention_over_all_makes_no_edges():
    source = blueprint.emit(spec([{**ATTEND, "aggregate": "sum"}], domain="set"))
    assert "scaled_dot_product_attention" in source
    assert "all_pairs" not in source


def test_kernels_that_differ_only_in_a_constant_have_twins_of_their_own():
    layers = [
        {"message": "(v_j - v_i) * param(2)", "aggregate": "sum"},
        {"message": "(h_j - h_i) * e", "aggregate": "sum"},
    ]
    model = spec(layers, {"v": "vector(2)", "e": "scalar(2) per edge"}, {"h": "vector(2)"})
    # With as many edges as components, the wrong twin would broadcast without an error.
    given = {"v": torch.randn(4, 2, 3).double(), "e": torch.randn(3, 2).double()}
    given["edge_index"] = torch.tensor([[0, 1, 2], [1, 2, 3]])
    assert_backends_agree(model, given, backends=["native"])


@pytest.mark.filterwarnings("error:using plain torch")
def test_a_kernel_adds_two_dot_products_to_a_wide_message():
    layer = {"message": "tanh(x_i * x_j + dot(x_i, x_j) + dot(sin(x_j), x_i))"}
    assert_backends_agree(graph_spec(layer), arguments(), second=False, backends=["native"])
