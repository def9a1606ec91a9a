"""`group_norm` in C, and the layout of the images around it."""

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


@pytest.mark.parametrize("given", ["x", "concat(x[0:2], x[2:4])"])
def test_a_large_mean_costs_no_digits_and_a_hook_is_called(given):
    written = grid([f"group_norm({given}, 2, name=norm)"])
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


@pytest.mark.parametrize("extent", [(1, 1), (7, 11), (32, 40)])
def test_a_model_of_norms_alone_keeps_the_callers_layout(extent):
    written = grid(["silu(group_norm(2 * x, 2)) + x"])
    source = blueprint.emit(written, backend="native")
    assert "in_planes=True" in source and "movedim(1, -1)" not in source
    x = images(*extent)
    for given in (x, x.contiguous(memory_format=torch.channels_last), x[:1].expand_as(x)):
        assert_backends_agree(written, {"x": given}, given is x, ["native"])
    gradients = []
    for backend in ("native", "reference"):
        y = built(written, backend)(x.requires_grad_())
        assert y.is_contiguous()
        gradients.append(torch.autograd.grad(y.sum(), x))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("extent", [(64, 64), (37, 61)])
def test_wide_images_change_their_layout_in_c(extent):
    written = grid(["group_norm(linear(x, 35), 5)"], "scalar(35)", x="scalar(19)")
    x = images(*extent, channels=19)
    for second in (False, True):
        assert_backends_agree(written, {"x": x}, second, ["native"])
    model = built(written, "native")
    assert model.forward.__globals__["_layouts"].loops.libraries
    torch.testing.assert_close(model(torch._neg_view(-x)), model(x.mT.contiguous().mT))
    assert model(x).is_contiguous() and model(x[:0]).shape == (0, 35, *extent)
