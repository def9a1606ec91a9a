"""A `repeat` is emitted as a loop, and computes what `reference` does round by round."""

import ast

import pytest
import torch

import blueprint
from tests.models.library import inputs_of, path_of
from tests.support import SPECS, assert_backends_agree, built, spec

START = {"update": "x"}
PASS = {"message": "tanh(linear(concat(h_i, h_j), 4, name=w))", "aggregate": "mean"}
LAYERS = {
    "own weights": (1, [START, {"repeat": 4, **PASS}]),
    "shared weights": (1, [START, {"repeat": 4, "shared": True, **PASS}]),
    "a first round that differs": (1, [{"update": "x[0:2]"}, {"repeat": 4, **PASS}]),
    "nested": (2, [START, {"repeat": 3, "layers": [{"repeat": 2, **PASS}, {"update": "h + x"}]}]),
    "two states that swap": (
        1,
        [
            {"update": {"h": "x", "old": "2 * x"}},
            {"repeat": 5, "update": {"new": "tanh(sum(h_j) - old)", "old": "h", "h": "new"}},
        ],
    ),
    "a result that is no state": (
        1,
        [START, {"repeat": 3, "update": {"y": "sin(h)", "h": "y * y + x"}}, {"update": "h * y"}],
    ),
    "a field on edges": (
        1,
        [
            {"update": {"h": "x", "e": "x_i * x_j"}},
            {"repeat": 3, "update": {"e": "tanh(linear(e + h_j, 4))", "h": "h + sum(e)"}},
        ],
    ),
    "edges of each round": (1, [START, {"repeat": 3, "neighbors": "knn(h, 2)", **PASS}]),
    "a growing width": (
        0,
        [START, {"repeat": 3, "update": "concat(h, sum(h_j))"}, {"update": "linear(h, 4)"}],
    ),
    "a sample's field that is also read later": (
        1,
        [
            {"update": "x"},
            {"pool": {"g": "mean(x)"}},
            {"repeat": 2, "update": "linear(concat(g, h), 4)"},
            {"update": "h * g"},
        ],
    ),
    "an inner result that is the same in each outer round": (
        1,
        [
            {"update": {"h": "x", "y": "x"}},
            {
                "repeat": 2,
                "shared": True,
                "layers": [{"repeat": 2, "update": {"h": "sin(h + y)", "y": "linear(x, 4)"}}],
            },
            {"update": "h * y"},
        ],
    ),
    "rounds that do nothing": (0, [{"update": "tanh(x)"}, {"repeat": 2, "update": "h / 1"}]),
    "forward and backward": (
        2,
        [
            START,
            {"repeat": 6, **PASS},
            {"pool": {"e": "sum(dot(h, h))"}},
            {"update": "grad(e, x)"},
        ],
    ),
}


def loops_in(source):
    tree = ast.parse(source)
    forward = next(
        x for x in ast.walk(tree) if getattr(x, "name", "") == "forward" and x.col_offset
    )
    return sum(isinstance(x, ast.For) for x in ast.walk(forward))


def arguments():
    return {"x": torch.randn(7, 4).double(), "edge_index": torch.randint(7, (2, 20))}


@pytest.mark.parametrize("name", LAYERS)
def test_rounds(name):
    loops, layers = LAYERS[name]
    model = spec([*layers, {"update": "h + 0 * degree"}])
    for backend in ("torch", "native"):
        assert loops_in(blueprint.emit(model, backend=backend)) == loops
    assert_backends_agree(model, arguments())


@pytest.mark.parametrize(
    "name", ["own weights", "shared weights", "nested", "forward and backward"]
)
@pytest.mark.parametrize("backend", ["torch", "native"])
def test_a_hook_on_one_round_takes_effect(name, backend):
    given, results = arguments(), []
    for one in ("reference", backend):
        model = built(spec(LAYERS[name][1]), one)
        layers = [x for x in model.modules() if isinstance(x, torch.nn.Linear)]
        layers[len(layers) // 2].register_forward_hook(lambda layer, args, result: result.sin())
        results.append(model(**given))
    torch.testing.assert_close(*results)
    assert not torch.allclose(results[1], built(spec(LAYERS[name][1]), backend)(**given))


@pytest.mark.parametrize("backend", ["torch", "native"])
@pytest.mark.parametrize("formula", ["noise(1)", "dropout(x) - 1", "sum(dropout(x_j)) - 1"])
def test_each_round_draws_again(formula, backend):
    layers = [{"update": "0 * x"}, {"repeat": 16, "update": f"h + {formula} + 0 * degree"}]
    model = built(spec(layers), backend).train()
    loops = torch.arange(2000).expand(2, -1)
    # Sixteen independent draws of variance 1 have a deviation of 4. One draw repeated has 16.
    assert 3.5 < model(torch.ones(2000, 4).double(), loops).std() < 4.5


def test_a_layer_after_nested_loops_runs_once():
    inner = {"repeat": 2, "update": {"a": "tanh(a + h)", "h": "linear(x, 4)"}}
    layers = [{"update": {"a": "x", "h": "x"}}, {"repeat": 3, "shared": True, "layers": [inner]}]
    outputs = {"h": "scalar(4)", "a": "scalar(4)"}
    model = blueprint.build(spec([*layers, {"update": "batch_norm(h)"}], outputs=outputs))
    model(torch.randn(5, 4))
    assert model.batch_norm1.num_batches_tracked == 1


def test_grad_goes_through_shared_rounds_of_inner_ones():
    inner = {"repeat": 2, "message": "linear(h_j, 4)", "aggregate": "max"}
    layers = [START, {"repeat": 2, "shared": True, "layers": [inner]}]
    layers += [{"pool": {"e": "sum(dot(h, h))"}}, {"update": "grad(e, x)"}]
    assert_backends_agree(spec(layers), arguments())


def test_cells_run_inside_a_loop():
    cell = {"neighbors": "previous", "state": {"s": "scalar(4)"}}
    cell["update"] = {"s": "tanh(linear(concat(h_i, s_j), 4))", "h": "s + h"}
    model = spec([START, {"repeat": 3, **cell}], domain="sequence", symmetry="causal")
    assert loops_in(blueprint.emit(model)) == 1
    assert_backends_agree(
        model, {"x": torch.randn(2, 5, 4).double(), "mask": torch.rand(2, 5) > 0.3}
    )


def test_a_sum_over_rounds_does_not_overflow_float16():
    layers = [{"update": "x * x"}, {"repeat": 4, "update": "h + x * x"}, {"update": "sqrt(h)"}]
    model = blueprint.build(spec(layers), backend="torch").half()
    assert loops_in(blueprint.emit(spec(layers))) == 1
    torch.testing.assert_close(
        model(torch.full((1, 4), 200.0).half()), torch.full((1, 4), 200 * 5**0.5).half()
    )


@pytest.mark.parametrize("backend", ["torch", "native"])
def test_a_carried_infinity_on_a_node_without_edges_puts_no_nan_in_a_gradient(backend):
    update = {"m": "sum(tanh(linear(h_j, 4)))", "h": "1 / (m * m)"}
    layers = [{"update": "1 / x"}, {"repeat": 3, "update": update}, {"update": "m"}]
    model = built(spec(layers), backend)
    x = torch.tensor([[1.0] * 4, [2] * 4, [0] * 4]).double()
    model(x, torch.tensor([[0, 1], [1, 0]])).sum().backward()
    assert all(w.grad.isfinite().all() for w in model.parameters())


DEEP = sorted(
    x.stem for x in SPECS.glob("*.yaml") if "depth" in (blueprint.Spec.from_file(x).params or ())
)


@pytest.mark.parametrize("name", DEEP)
def test_a_deeper_shipped_spec_agrees_with_the_reference(name):
    options = {"params": {"depth": 5}, "scale": 0.1}
    given = inputs_of(name, dtype=torch.float64)
    assert_backends_agree(path_of(name), given, second=False, backends=["torch"], **options)


# Each round of the U-Net has a node set of its own, so its rounds are written out.
@pytest.mark.parametrize("name", [x for x in DEEP if x != "graph_unet"])
def test_a_deeper_shipped_spec_is_no_longer(name):
    short, long = (blueprint.emit(path_of(name), {"depth": n}).splitlines() for n in (6, 12))
    assert len(long) <= len(short) + 10
