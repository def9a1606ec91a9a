"""Long formulas on the nodes, against the reference back end."""

import pytest
import torch

import blueprint
from tests.support import assert_backends_agree, built, spec

GATES = [
    "linear(x, 38)",
    {"a": "sigmoid(h[:19]) * softplus(h[19:])", "b": "tanh(h[:19] * param(19)) ** 2"},
    "linear(a * b - abs(a), 4) + linear(exp(-b * b), 4)",
]
ARROWS = [
    {"a": "linear(v, 11)", "s": "linear(x, 11)"},
    {"a": "a * sigmoid(dot(a, a) - s) / (1 + s * s) + tanh(s) * a"},
    "linear(dot(a, linear(a, 11)), 4)",
]


@pytest.mark.parametrize("updates", [GATES, ARROWS])
@pytest.mark.parametrize("rows", [5, 701])
def test_they_fuse_on_enough_rows(updates, rows):
    layers = [{"update": x} for x in updates]
    inputs = {"x": "scalar(4)"} | ({"v": "vector(2)"} if updates is ARROWS else {})
    written = spec(layers, inputs)
    arguments = {"x": torch.randn(rows, 4).double(), "v": torch.randn(rows, 2, 3).double()}
    arguments = {name: arguments[name] for name in inputs}
    for second in (False, True):
        assert_backends_agree(written, arguments, second, ["native"])
    (model := built(written, "native"))(**arguments)
    kernels = [x for x in model.forward.__globals__.values() if hasattr(x, "least_rows")]
    assert kernels and any(x.loops.libraries for x in kernels) == (rows > 5)


def test_a_short_formula_needs_no_compiler():
    written = spec([{"update": "x + relu(linear(x, 64))[:4] * 2"}])
    assert "Kernel" not in blueprint.emit(written, backend="native")
