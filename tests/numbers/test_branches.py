"""The branch that `where` doesn't take adds exactly 0 to every derivative."""

import pytest
import torch

import blueprint
from tests.support import BACKENDS, built, derivatives, spec

every_backend = pytest.mark.parametrize("backend", BACKENDS)


@every_backend
@pytest.mark.parametrize("potential", ["1 / d", "inverse", "d ** -1", "exp(-log(d))"])
def test_coulomb_forces_over_all_pairs(backend, potential):
    layers = [
        {
            "neighbors": "all",
            "let": {"d": "norm(pos_j - pos_i)", "inverse": "1 / d"},
            "update": f"sum(where(d > 0, {potential}, 0))",
        },
        {"pool": {"energy": "sum(h) / 2"}},
        {"update": {"force": "-grad(energy, pos)"}},
    ]
    outputs = {"energy": "scalar per sample", "force": "vector"}
    model = built(spec(layers, {"pos": "position"}, outputs, symmetry="E(3)"), backend)
    pos = torch.tensor([[0.0, 0, 0], [2, 0, 0]], dtype=torch.float64, requires_grad=True)
    energy, force = model(pos)
    expected = torch.tensor([[-0.25, 0, 0], [0.25, 0, 0]]).double()
    torch.testing.assert_close(force, expected)
    torch.testing.assert_close(-torch.autograd.grad(energy, pos, retain_graph=True)[0], expected)
    torch.testing.assert_close(torch.autograd.grad(force[1, 0], pos)[0], -expected)


# Each formula, and one with the same values whose other branch is finite everywhere.
SAFE = "where(x > 0, x, 1)"
FORMULAS = [
    ("where(x > 0, log(x), x)", f"where(x > 0, log({SAFE}), x)"),
    ("where(x <= 0, x, sqrt(x) * param(4))", f"where(x > 0, sqrt({SAFE}) * param(4), x)"),
    ("where(x > 0, inv_sqrt(x), 0)", f"where(x > 0, inv_sqrt({SAFE}), 0)"),
    ("where(x > 0, x ** param(1), 0)", f"where(x > 0, {SAFE} ** param(1), 0)"),
    ("where(x > 0, param(1) / relu(x), 0)", f"where(x > 0, param(1) / {SAFE}, 0)"),
    ("where(x < 0, exp(1000 * x), x)", "where(x < 0, exp(1000 * minimum(x, 0)), x)"),
    ("where(x > 0, where(x < 9, log(x), 0), 0)", f"where(x > 0, log({SAFE}), 0)"),
    ("where(log(x) < 9, log(x), 0)", f"where(x > 0, log({SAFE}), 0)"),
    ("where(x > 0, concat(log(x[:1]), log(x[1:])), 0)", f"where(x > 0, log({SAFE}), 0)"),
    ("where(x[0] > 0, mlp(log(x[0]), 3, 4), 0)", f"where(x[0] > 0, mlp(log({SAFE}[0]), 3, 4), 0)"),
    ("where(x > 0, dropout(log(x)), 0)", f"where(x > 0, log({SAFE}), 0)"),
    (
        "where(x[0] > 0, sinusoid(log(x[0]), 4), 0)",
        f"where(x[0] > 0, sinusoid(log({SAFE}[0]), 4), 0)",
    ),
    (
        "where(x[0] > 0, a, 0) + where(x[0] > 1, a, 0)",
        "where(x[0] > 0, b, 0) + where(x[0] > 1, b, 0)",
    ),
    ("where(range(4) > 5, sqrt(x), x)", "x"),
    ("where(x > 500, sqrt(-param(1) ** 2), x)", "x + 0 * param(1)"),
    ("sum(where(x_j > 0, y_j * x_i, 0))", "sum(where(x_j > 0, z_j * x_i, 0))"),
    ("where(x > 0, sum(x_j / relu(x_i)), 0)", f"where(x > 0, sum(x_j) / {SAFE}, 0)"),
    ("where(degree > 0, sum(x_j * x_j) / degree, 0)", "mean(x_j * x_j)"),
]


@every_backend
@pytest.mark.parametrize(("formula", "finite"), FORMULAS)
def test_two_orders_of_derivatives(backend, formula, finite):
    def written(update):
        named = {"y": "log(x)", "z": f"log({SAFE})"}
        named |= {"a": "mlp(y[0], 3, 4, name=w)", "b": "mlp(z[0], 3, 4, name=w)"}
        return spec([{"let": named, "update": update}, {"update": "h + 0 * degree"}])

    x = torch.randn(8, 4).double()
    x[::3] = -x[::3].abs()
    given = {"x": x, "edge_index": torch.randint(6, (2, 20))}
    for second in (False, True):
        found = derivatives(built(written(formula), backend), given, second)
        expected = derivatives(built(written(finite), "reference"), given, second)
        torch.testing.assert_close(found, expected)


@every_backend
@pytest.mark.parametrize(
    "update", ["where(seen, mlp(x, 3, 4), 0) + degree", "sum(where(seen_j, linear(x_j, 4), 0))"]
)
def test_missing_values_that_a_flag_leaves_out(backend, update):
    model = built(spec([{"update": update}], {"x": "scalar(4)", "seen": "scalar"}), backend)
    x, seen = torch.randn(6, 4).double(), (torch.arange(6) % 2).double()
    given = {"seen": seen, "edge_index": torch.randint(6, (2, 20))}
    missing = x.masked_fill(seen[:, None] == 0, torch.nan)
    torch.testing.assert_close(
        derivatives(model, {"x": missing, **given}), derivatives(model, {"x": x, **given})
    )


def test_a_branch_inside_a_cell():
    layer = {
        "neighbors": "previous",
        "state": {"h": "scalar(4)"},
        "update": "where(h_j > 0, sqrt(h_j), 0) + x_i",
    }
    model = built(spec([layer], domain="sequence", symmetry="causal"))
    assert torch.autograd.gradcheck(model, torch.randn(2, 5, 4).double().requires_grad_())


def test_weights_chosen_by_an_edge_type_stay_on_the_nodes():
    update = "sum(where(kind == 0, linear(x_j, 4, name=a), linear(x_j, 4, name=b)))"
    written = spec([{"update": update}], {"x": "scalar(4)", "kind": "category(2) per edge"})
    assert "self.a(x)" in blueprint.emit(written)


def test_a_long_chain_of_branches_stays_small():
    layers = [{"update": "x"}, {"repeat": 60, "update": "where(h > 0, sqrt(h), h * h)"}]
    assert len(blueprint.emit(spec(layers))) < 100_000


@every_backend
def test_a_constant_condition_builds_one_branch(backend):
    layer = {"let": {"y": "log(x)"}, "update": "where(flag, sqrt(linear(y, 4)), linear(x, 4))"}
    written = spec([layer], params={"flag": False})
    model, x = built(written, backend), -torch.ones(3, 4).double()
    assert list(model.state_dict()) == ["linear2.weight", "linear2.bias"]
    assert all(y.isfinite().all() for y in derivatives(model, {"x": x}))
    assert blueprint.check(written).diagnostics == []
    assert "linear1.weight" in built(written, params={"flag": True}).state_dict()


@pytest.mark.parametrize(
    "update",
    [
        "where(n > 0, x / n, x) * where(n > 0, 1 / n, 1)",
        "where(n, linear(x, 8, name=w), linear(x, 4, name=w))",
        "where(n, x * index, x)",
        "where(n, x, 0)",
        "where(1 - n, b=sum(x_j), a=x)",
    ],
)
def test_the_other_branch_need_not_be_valid(update):
    report = blueprint.check(spec([{"update": update}], params={"n": 0}))
    assert [x.status for x in report.guarantees] == ["exact"]


def test_a_flag_changes_no_argument():
    written = spec([{"update": "where(flag, sum(x_j), x)"}], params={"flag": False})
    assert blueprint.check(written).call == blueprint.check(written, {"flag": True}).call


def test_a_branch_that_reads_a_value_per_sample():
    update = "sum(where(x_j > 0, log(x_j * g) * g, 0))"
    model = built(spec([{"update": update}], {"x": "scalar(4)", "g": "scalar per sample"}))
    given = {"x": torch.randn(5, 4).double(), "edge_index": torch.randint(5, (2, 9))}
    assert all(
        x.isfinite().all() for x in derivatives(model, {**given, "g": torch.ones(1).double()})
    )


def test_a_layer_that_the_condition_reads_runs_once():
    layer = {"let": {"a": "linear(x, 4, name=w)"}, "update": "where(a > 0, a * a, 0)"}
    assert blueprint.emit(spec([layer])).count("self.w(") == 1
