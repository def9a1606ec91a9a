"""A constant is what the module would compute, and an infinity is the same on every back end."""

import pytest
import torch

import blueprint
from blueprint.ir import pointwise as pw
from blueprint.library import FUNCTIONS
from tests.support import BACKENDS, built, errors, spec
from tests.versions import needs_torch

UNARY = [
    name for name, op in pw.POINTWISE.items() if name in FUNCTIONS and len(op.derivatives) == 1
]
needs_exact_elu = needs_torch("2.9", "computes elu as exp(x) - 1, which loses digits near 0")


def assert_folds_as_computed(formula, numbers):
    for number in numbers:
        layer = {"update": {"a": formula.format("x"), "b": f"x * 0 + {formula.format(number)}"}}
        model = built(spec([layer], {"x": "scalar"}, {"a": "scalar", "b": "scalar"}), "reference")
        computed, folded = model(torch.tensor([number], dtype=torch.float64))
        assert folded.item() == pytest.approx(computed.item(), rel=1e-12, abs=0)


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=needs_exact_elu if x == "elu" else ()) for x in UNARY]
)
def test_a_function_of_a_constant(name):
    takes_negative = name not in ("log", "sqrt", "inv_sqrt")
    large = 0.9 if name == "acos" else 40
    negative = [-large, -1e-9] if takes_negative else []
    assert_folds_as_computed(name + "({})", [1e-9, large, *negative])


def test_floor_division():
    assert_folds_as_computed("({}) // 0.1", [1, -1, 0.3, 6])
    assert_folds_as_computed("({}) // 2", [7, -7])


def test_a_tiny_gate_is_no_proof_of_time_warp():
    layer = {
        "neighbors": "previous",
        "state": {"h": "scalar(4)"},
        "update": "h_j + sigmoid(norm(x_i - x_j) - 40) * 1e20 * x_i",
    }
    assert errors(spec([layer], domain="sequence", symmetry="time_warp"))[0].kind == "symmetry"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("dtype", "number"), [(torch.float32, -1e39), (torch.float16, -1e9)])
def test_a_number_past_the_range_of_the_dtype_is_infinite(backend, dtype, number):
    written = spec([{"update": f"where(x > 0, x, {number})"}], {"x": "scalar"}, {"h": "scalar"})
    found = blueprint.build(written, backend=backend)(torch.tensor([2, -2], dtype=dtype))
    assert found.tolist() == [2, -torch.inf]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("scores", [[0, torch.inf], [torch.inf, 0], [-torch.inf, 0], [torch.inf]])
def test_an_infinite_score_gives_what_softmax_does(backend, scores):
    layer = {"attention": "s", "message": "x_j", "aggregate": "sum"}
    written = spec([layer], {"x": "scalar", "s": "scalar per edge"}, {"h": "scalar"})
    scores, x = torch.tensor(scores), torch.tensor([2.0, 3])
    edge_index = torch.tensor([[0, 1], [0, 0]])[:, : len(scores)]
    found = blueprint.build(written, backend=backend)(x, edge_index, scores)
    torch.testing.assert_close(found[0], scores.softmax(0) @ x[: len(scores)], equal_nan=True)
