"""The function table, against numpy."""

import numpy as np
import pytest
import torch
from scipy import special

import blueprint
from tests.support import built, spec

X = np.random.default_rng(0).normal(size=(5, 4))
D = np.abs(X[:, :1])
ANGLES = D / 10000 ** (np.arange(0, 6, 2) / 6)

FORMULAS = {
    "-x ** 2 + 2 ** -1": -(X**2) + 0.5,
    "x // 0.5 - 7 // 2": X // 0.5 - 3,
    "(x > 0) + 2 * (0.5 >= x)": (X > 0) + 2 * (X <= 0.5),
    "where(x < 0, 1, x[1])": np.where(X < 0, 1, X[:, 1:2]),
    "concat(x[-1:], 3, x[:2])": np.concatenate([X[:, -1:], 3 + 0 * D, X[:, :2]], 1),
    "maximum(x, 0) + minimum(1, x)": np.maximum(X, 0) + np.minimum(1, X),
    "leaky_relu(x, 0.2) + elu(x)": np.where(X > 0, 2 * X, 0.2 * X + np.expm1(X)),
    "gelu(x) + silu(x) + erf(x)": X * special.ndtr(X) + X * special.expit(X) + special.erf(X),
    "softplus(30 * x)": np.logaddexp(0, 30 * X),
    "inv_sqrt(relu(x))": np.where(X > 0, np.abs(X) ** -0.5, 0),
    "softmax(x) + log_softmax(x)": special.softmax(X, 1) + special.log_softmax(X, 1),
    "dot(x, sin(x), heads=2)": (X * np.sin(X)).reshape(5, 2, 2).sum(2),
    "norm(x)": np.linalg.norm(X, axis=1, keepdims=True),
    "mean_heads(x, 2)": (X[:, :2] + X[:, 2:]) / 2,
    "matvec(concat(x, x[0:2]), x[1:4])": np.einsum(
        "nij,nj->ni", X[:, [0, 1, 2, 3, 0, 1]].reshape(5, 2, 3), X[:, 1:]
    ),
    "x * range(4) + zeros(scalar(4)) + pi": X * np.arange(4) + np.pi,
    "rbf(abs(x[0]), 5, 2)": np.exp(-0.5 * ((D - np.linspace(0, 2, 5)) / 0.5) ** 2),
    "envelope(abs(x), 1)": np.where(np.abs(X) < 1, (np.cos(np.pi * X) + 1) / 2, 0),
    "sinusoid(abs(x[0]), 6)": np.stack([np.sin(ANGLES), np.cos(ANGLES)], 2).reshape(5, 6),
    "dropout(x, 0.5) + noise(4) + index": X + np.arange(5)[:, None],
}  # fmt: skip


def assert_allclose(found, expected, **options):
    np.testing.assert_allclose(found.detach().cpu(), expected, **options)


@pytest.mark.parametrize("formula", FORMULAS)
def test_formula(formula):
    expected = FORMULAS[formula]
    outputs = {"h": f"scalar({expected.shape[1]})"}
    model = built(spec([{"update": formula}], outputs=outputs, symmetry="none"))
    assert_allclose(model(torch.tensor(X)), expected, atol=1e-13)


def test_categories():
    layers = [{"update": "concat(one_hot(z), sum(z_i == z_j))"}]
    model = built(spec(layers, {"z": "category(3)"}))
    h = model(torch.tensor([2, 0, 2]), torch.tensor([[0, 1], [2, 2]]))
    assert h.tolist() == [[0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 1, 1]]
    with pytest.raises(ValueError, match="z must be at least 0 and below 3"):
        model(torch.tensor([3]), torch.zeros(2, 0).long())


def test_attention_pooling_and_flatten():
    layers = [
        {"update": "x"},
        {"pool": {"f": "flatten(x, 5)"}},
        {"attention": "x[0:2]", "pool": "sum"},
    ]
    outputs = {"h": "scalar(4) per sample", "f": "scalar(20) per sample"}
    h, f = built(spec(layers, None, outputs, "set", "none"))(torch.tensor(X)[None])
    assert_allclose(h[0], (special.softmax(X[:, :2], 0).repeat(2, 1) * X).sum(0))
    assert_allclose(f[0], X.ravel())


def test_a_users_name_hides_a_built_in():
    layer = {"message": "m_j", "aggregate": "sum", "update": {"a": "m + degree", "h": "a"}}
    model = built(spec([layer], {"m": "scalar(4)", "degree": "scalar"}))
    assert_allclose(model(torch.tensor(X), torch.ones(5).double()), X + 1)


def test_state_dict_keys():
    layers = [
        {
            "update": "mlp(x, 3, 4, name=net) + param(4, name=p)"
            " + linear(linear(x, 4, name=w), 4, name=w)"
        },
        {"repeat": 2, "update": "bias(h, name=b)"},
        {"repeat": 2, "shared": True, "layers": [{"update": "layer_norm(h)"}]},
    ]
    shapes = {k: tuple(x.shape) for k, x in blueprint.build(spec(layers)).state_dict().items()}
    assert shapes == {
        **{"net.0.weight": (3, 4), "net.0.bias": (3,), "net.1.weight": (4, 3), "net.1.bias": (4,)},
        **{
            "p.weight": (4,),
            "w.weight": (4, 4),
            "w.bias": (4,),
            "b.0.bias": (4,),
            "b.1.bias": (4,),
        },
        **{"layer_norm1.weight": (4,), "layer_norm1.bias": (4,)},
    }


def test_initial_weights():
    formula = "linear(linear(x, 500, init=normal(3), name=a), 4, init=zeros, name=b)"
    formula += " * param(4, init=2, name=c)"
    model = blueprint.build(spec([{"update": formula}]))
    assert model.a.weight.std().item() == pytest.approx(3, rel=0.1)
    assert not model.b.weight.any()
    assert model.c.weight.tolist() == [2] * 4
