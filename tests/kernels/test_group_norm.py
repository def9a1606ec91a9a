"""`group_norm` in C."""

import pytest
import torch
import torch.nn.functional as F

import blueprint
from tests.domains.grids import grid, images
from tests.domains.sequences import MASK, padded_with_nan, sequence
from tests.support import assert_backends_agree, built, redraw, spec


@pytest.mark.parametrize(("width", "groups"), [(4, 4), (21, 3), (5, 1)])
def test_it_agrees_with_the_formula(width, groups):
    layers = [f"linear(x, {width})", f"group_norm(h, {groups}, eps=0.01)"]
    written = grid(layers, f"scalar({width})")
    assert "GroupNormKernel(" in blueprint.emit(written, backend="native")
    for second in (False, True):
        assert_backends_agree(written, {"x": images(7, 11)}, second, ["native"])


def test_ragged_samples():
    layer = {"update": "group_norm(x, 2)"}
    arguments = {"x": padded_with_nan(), "mask": MASK}
    assert_backends_agree(sequence(layer), arguments, False, ["native"])
    arguments = {"x": torch.randn(6, 4).double(), "batch": torch.tensor([3, 0, 3, 1, 0, 3])}
    assert_backends_agree(spec([layer]), arguments, False, ["native"])


def test_a_large_mean_costs_no_digits_and_a_hook_is_called():
    written = grid(["group_norm(x, 2, name=norm)"])
    model, x = (
        redraw(blueprint.build(written, backend="native")),
        1000 + torch.randn(2, 4, 200, 200),
    )
    weights = (model.norm.weight.double(), model.norm.bias.double())
    expected = F.group_norm(x.double(), 2, *weights).float()
    torch.testing.assert_close(model(x), expected, rtol=0, atol=1e-4)
    assert model(x[:0]).shape == (0, 4, 200, 200)
    model.norm.register_forward_hook(lambda layer, given, result: -result)
    torch.testing.assert_close(model(x), -expected, rtol=0, atol=1e-3)


def test_a_sphere_weighs_by_area():
    written = spec([{"update": "group_norm(x, 2)"}], domain="sphere(bandwidth=3)", symmetry="none")
    torch.testing.assert_close(built(written, "native")(x := images(6, 6)), built(written)(x))
