"""Cells in C, against the reference back end and torch.nn."""

import pytest
import torch
from torch import nn

import blueprint
from tests.domains.sequences import cell, sequence, steps
from tests.support import assert_backends_agree, built

N = 19  # more than a vector, and no multiple of one
STATES = {"h": f"scalar({N})"}
LAYERS = {
    "two states": cell(
        {"c": f"sigmoid(g[:{N}]) * c_j + tanh(g[{N}:])", "h": "tanh(c) * c_j"},
        STATES | {"c": f"scalar({N})"},
        let={"g": f"linear(concat(x_i, h_j), {2 * N})"},
    ),
    "linear": cell(f"sigmoid(linear(x_i, {N})) * h_j + linear(x_i - x_j, {N})", STATES),
    "layers inside": cell("layer_norm(gru_cell(x_i, h_j))", STATES),
    "gru": {"update": f"gru(x, {N})"},
    "lstm": {"update": f"lstm(x, {N})"},
}


def written(name, symmetry="causal"):
    return sequence(LAYERS[name], symmetry=symmetry, out=f"scalar({N})")


@pytest.mark.parametrize(
    ("name", "symmetry"), [*((name, "causal") for name in LAYERS), ("lstm", "time_warp")]
)
def test_ragged_batches_to_the_second_derivative(name, symmetry):
    assert "ScanKernel(" in blueprint.emit(written(name, symmetry), backend="native")
    arguments = {"x": steps(19, 9, 4), "mask": torch.rand(19, 9) < torch.rand(19, 1)}
    for second in (False, True):  # a second derivative takes the first from torch
        assert_backends_agree(written(name, symmetry), arguments, second, ["native"], scale=0.2)


def test_a_long_gru_in_float32_is_torchs_with_any_threads():
    layer = {"update": f"gru(x, {N}, name=cell)"}
    model = blueprint.build(sequence(layer, out=f"scalar({N})"), backend="native")
    peer, x = nn.GRU(4, N, batch_first=True), torch.randn(20, 300, 4)
    peer.load_state_dict(model.cell.state_dict())
    results, threads = [], torch.get_num_threads()
    for count in (1, 3, threads):
        torch.set_num_threads(count)
        y = model(x)
        results.append([y, *torch.autograd.grad(y.square().mean(), list(model.parameters()))])
    torch.testing.assert_close(results[0], results[1], rtol=0, atol=1e-6)
    y = peer(x)[0]
    expected = [y, *torch.autograd.grad(y.square().mean(), list(peer.parameters()))]
    torch.testing.assert_close(results[0], expected)


def test_a_hooked_layer_is_called():
    layer = {"update": f"gru(x, {N}, name=cell)"}
    model, x = built(sequence(layer, out=f"scalar({N})"), "native"), steps(2, 5, 4)
    expected = 2 * model(x)
    model.cell.register_forward_hook(lambda layer, given, result: (2 * result[0], result[1]))
    torch.testing.assert_close(model(x), expected)


def test_a_fading_state_ends_at_zero_and_the_process_keeps_its_subnormals():
    model = blueprint.build(sequence(cell("h_j / 2 + x_i")), backend="native")
    x = torch.zeros(1, 140, 4)
    x[:, 0] = 1
    assert model(x)[0, 100, 0] == 2.0**-100 and model(x)[0, 135, 0] == 0
    assert torch.tensor(2.0**-120) * 2.0**-15 > 0


@pytest.mark.parametrize("name", ["gru", "linear"])
def test_the_output_may_be_edited_in_place(name):
    x = steps(2, 5, 4).requires_grad_()
    found, expected = (
        torch.autograd.grad(built(written(name), backend)(x).relu_().sum(), x)
        for backend in ("native", "torch")
    )
    torch.testing.assert_close(found, expected)
