"""Convolutions in a group's Fourier basis, and weights that are derived once."""

import pytest
import torch

from tests.domains.grids import assert_same, grid, images
from tests.support import assert_backends_agree, built, redraw, spec


@pytest.mark.parametrize(
    ("symmetry", "boundary", "extent", "fields"),
    [
        ("D4", "zeros", (5, 6), (17, 20)),
        ("C4", "(periodic, periodic)", (1, 7), (16, 33)),
        ("flip", "zeros", (59,), (48, 64)),
        ("C8 within 0.1", "zeros", (5, 5), (9, 16)),
        ("D6 within 0.1", "periodic", (5, 3), (8, 8)),
    ],
)
def test_it_is_the_expanded_convolution(symmetry, boundary, extent, fields):
    layers = [f"tanh(conv(x, {fields[0]}))", f"tanh(conv(h, {fields[1]}, dilation=2))"]
    written = grid([*layers, "conv(h, scalar(4))"], "scalar(4)", symmetry, len(extent), boundary)
    x = images(*extent)
    for second in (False, True):
        assert_backends_agree(written, {"x": x}, second, ["native"], scale=0.05)
    model = built(written, "native", 0.05)
    with torch.no_grad():
        assert_same(model(x), built(written, "reference", 0.05)(x))
    (kernel,) = model.forward.__globals__["_group_convolution"].kernels.values()
    assert kernel.loops.libraries


MIRROR = {"groups": {"mirror": {"legs": [[2, 1]]}}}
MODELS = {
    "regular": (
        grid(["conv(x, 16)", "conv(h, 16)", "conv(h, scalar(4))"], symmetry="D4"),
        (4, 4, 4),
    ),
    "spectral": (grid(["spectral(x, 4, modes=2)"]), (4, 4, 4)),
    "own group": (
        spec(
            [{"update": "mlp(x, regular(3), regular(3), scalar(4))"}],
            {"x": "legs(2)"},
            symmetry="mirror",
            **MIRROR,
        ),
        (2, 2),
    ),
}


@pytest.mark.parametrize(
    ("name", "backend"), [*((name, "native") for name in MODELS), ("own group", "torch")]
)
def test_derived_weights_never_go_stale(name, backend):
    written, shape = MODELS[name]
    model, x = built(written, backend), torch.randn(2, *shape).double()

    def assert_fresh():
        fresh = built(written, "reference").train()
        fresh.load_state_dict(model.state_dict())
        with torch.no_grad():
            torch.testing.assert_close(model(x), fresh(x))

    assert_fresh()
    is_kept = any(layer in model.forward.__globals__["DERIVED"] for layer in model.modules())
    assert is_kept == ((name, backend) != ("own group", "native"))  # C reads the stored weights
    for weight in model.parameters():
        weight.data.mul_(-1.5)  # no version counter sees this
    assert_fresh()
    redraw(model, seed=1)
    with torch.inference_mode():
        model(x)
    assert_fresh()
    loss = model(x).sum()
    with torch.inference_mode():
        loss.backward()
    assert all(weight.grad is not None for weight in model.parameters())
    torch.optim.SGD(model.parameters(), 1e-6).step()
    assert_fresh()
