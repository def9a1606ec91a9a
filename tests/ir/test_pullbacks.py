"""Each rule of the one differentiator, against autograd: as `grad`, and as a kernel's backward."""

import pytest
import torch

from blueprint.ir.pointwise import POINTWISE
from tests.support import BACKENDS, assert_backends_agree, built, spec

UNARY = "relu elu gelu silu sigmoid tanh softplus exp sin cos erf abs leaky_relu".split()  # noqa: SIM905
MESSAGES = [
    *(f"{name}(x_j - 0.5 * x_i)" for name in UNARY),
    *(f"{name}(1 + x_j * x_j)" for name in ("log", "sqrt", "inv_sqrt")),
    "acos(tanh(x_j)) * round(x_i) + atan2(x_j, x_i)",
    "maximum(x_i, 2 * x_j) / (2 + minimum(x_i, x_j) ** 2)",
    "(1 + x_j * x_j) ** x_i + where(x_i > 0, x_j, 1)",
    "concat(x_i[0:1] * x_j[1:4], dot(x_i, x_j)) + concat(x_j[0:3], x_j[1])",
    "concat(mean_heads(x_i * x_j, 2), matvec(x_i, x_j[0:2]))",
    "linear(tanh(linear(tanh(linear(x_i * x_j, 24)), 24, groups=2)), 4, groups=2)",
    "norm(cross(v_i, v_j) * x_j[0] + unit(v_j))[0] * x_i",
    "linear(components(v_j * x_i[0]), 4)",
    "softmax(x_i * x_j) + log_softmax(x_i - x_j) * layer_norm(x_i + x_j * x_j)",
]
LAYERS = [{"message": message, "aggregate": "sum"} for message in MESSAGES]
LAYERS += [{"message": "x_j * sin(x_i)", "aggregate": how} for how in ("mean", "max", "min", "std")]
LAYERS += [
    {"attention": "dot(x_i, x_j, heads=2)", "message": "sin(x_j)", "aggregate": how}
    for how in ("sum", "mean")
]
INPUTS = {"x": "scalar(4)", "v": "vector(2)"}


def arguments():
    pairs = torch.randperm(7 * 6)[:20]
    x, v = torch.randn(8, 4).double(), torch.randn(8, 2, 3).double()
    return {"x": x, "v": v, "edge_index": torch.stack([pairs % 7, pairs // 7])}


def test_every_function_of_one_number_is_tried():
    tried = " ".join(MESSAGES)
    internal = {"neg", "root", "inv_length", "detach"}
    unary = {name for name, op in POINTWISE.items() if len(op.derivatives) == 1} - internal
    assert {name for name in unary if f"{name}(" not in tried} == set()


@pytest.mark.parametrize(
    "layer", LAYERS, ids=lambda layer: f"{layer['aggregate']} {layer['message']}"
)
def test_a_rule(layer):
    layers = [layer, {"pool": {"e": "sum(dot(h, h))"}}, {"update": {"g": "grad(e, x)"}}]
    outputs = {"e": "scalar per sample", "g": "scalar(4)"}
    given = arguments()
    given["x"].requires_grad_()
    energy, written_out = built(spec(layers, INPUTS, outputs), BACKENDS[0])(**given)
    torch.testing.assert_close(written_out, torch.autograd.grad(energy.sum(), given["x"])[0])
    assert_backends_agree(spec([layer], INPUTS), given, second=False, backends=["native"])
