"""Convolutions by Winograd's minimal filtering."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import blueprint
from tests.domains.grids import assert_same, grid, images, messages, pooled
from tests.support import built, derivatives, with_products_in_c


def by_winograd(written, scale=0.1):
    """However small its input is."""
    return with_products_in_c(built(written, "native", scale))


@pytest.fixture
def calls(monkeypatch):
    """Records the shape of each weight that a model gives to the kernel."""

    def watch(model):
        kind, seen = model.forward.__globals__["WinogradKernel"], []
        forward = kind.forward

        def recorded(self, site, wanted, inputs):
            seen.append(tuple(inputs[1].shape))
            return forward(self, site, wanted, inputs)

        monkeypatch.setattr(kind, "forward", recorded)
        return seen

    return watch


def one_conv(options="", axes=2, boundary="zeros"):
    return grid([f"conv(x, 19{options})"], "scalar(19)", "none", axes, boundary, x="scalar(17)")


@pytest.mark.parametrize(
    ("options", "boundary", "extent"),
    [
        ("", "zeros", (6, 8)),
        ("", "zeros", (1, 1)),
        (", bias=false", "periodic", (5, 7)),
        ("", "(periodic, zeros)", (1, 3)),
        (", dilation=2", "zeros", (7, 6)),
        (", dilation=3", "(zeros, periodic)", (10, 2)),
        (", size=9", "zeros", (11, 4)),
        (", size=9, dilation=2", "periodic", (5, 6)),
        ("", "zeros", (3, 4, 5)),
        (", dilation=2", "(periodic, zeros, periodic)", (5, 3, 3)),
    ],
)
def test_it_is_the_convolution_to_the_second_derivative(options, boundary, extent, calls):
    written, x = one_conv(options, len(extent), boundary), images(*extent, channels=17, batch=3)
    model, reference = by_winograd(written, 0.02), built(written, "reference", 0.02)
    seen = calls(model)
    for second in (False, True):
        assert_same(*(derivatives(own, {"x": x}, second) for own in (model, reference)))
    assert seen


ROUTES = {
    "messages": (["conv(x, 17)", messages("kernel(h_j, 19)"), "linear(h, 4)"], "none"),
    "norm": (["conv(x, 17)", "batch_norm(conv(h, 19))", "linear(h, 4)"], "none"),
    "blocks": (["conv(x, 17)", pooled("mean"), "conv(h, 19)", "linear(h, 4)"], "none"),
    "group": (["conv(x, 2)", "conv(h, 3)", "conv(h, scalar(4))"], "D4"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_each_kind_of_convolution_takes_it(route, calls):
    layers, symmetry = ROUTES[route]
    written, x = grid(layers, symmetry=symmetry, boundary="zeros"), images(6, 10)
    model, reference = by_winograd(written), built(written, "reference", 0.1)
    seen = calls(model)
    assert_same(*(derivatives(own, {"x": x}) for own in (model, reference)))
    with torch.no_grad():
        assert_same(model(x), reference(x))
    assert seen.count((24, 16, 3, 3) if route == "group" else (19, 17, 3, 3)) == 2


def test_a_large_input_takes_it_by_default_and_keeps_its_digits(calls):
    written = grid(["conv(x, 64)"], "scalar(64)", boundary="zeros", x="scalar(64)")
    model, x = blueprint.build(written, backend="native"), torch.randn(4, 64, 33, 31) + 1000
    seen = calls(model)
    weights = model.conv1.weight, model.conv1.bias
    found, plain = model(x), F.conv2d(x, *weights, padding=1)
    exact = F.conv2d(x.double(), *(own.double() for own in weights), padding=1)
    seed = torch.randn(found.shape)
    results = [[y, *torch.autograd.grad(y, weights, seed.to(y))] for y in (found, plain, exact)]
    for ours, torchs, right in zip(*results, strict=True):
        assert (ours - right).norm() < 4 * (torchs - right).norm()
    assert seen


@pytest.mark.parametrize("place", [(2, 2), (2, 3), (3, 2), (3, 3)])
@pytest.mark.parametrize("number", [1e30, torch.inf, torch.nan])
def test_no_result_reads_outside_its_window(place, number):
    model, x = by_winograd(one_conv()), images(7, 7, channels=17)
    before = model(x)
    x[0, 5, place[0], place[1]] = number
    changed = (model(x) != before).any(1)
    window = torch.zeros_like(changed)
    window[0, place[0] - 1 : place[0] + 2, place[1] - 1 : place[1] + 2] = True
    assert torch.equal(changed, window)


def test_a_masked_kernel_leaks_nothing():
    model, x = by_winograd(one_conv()), images(6, 6, channels=17)
    model.conv1.weight.data[:, :, 2] = 0
    before = model(x)
    x[:, :, 3] = 1e12
    assert torch.equal(model(x)[:, :, :3], before[:, :, :3])


@pytest.mark.parametrize("change", ["hook", "mode", "size", "groups"])
def test_a_changed_layer_is_obeyed(change):
    model, x = by_winograd(one_conv()), images(6, 6, channels=17)
    if change == "hook":
        model.conv1.register_forward_hook(lambda layer, inputs, y: 2 * y)
    elif change == "mode":
        model.conv1 = nn.Conv2d(17, 19, 3, padding=1, padding_mode="circular").double()
    elif change == "size":
        model.conv1 = nn.Conv2d(17, 19, (1, 3), padding=(0, 1)).double()
    else:
        model.conv1 = nn.Conv2d(17, 17, 3, padding=1, groups=17).double()
    assert_same(model(x), model.conv1(x))


def test_the_threads_and_the_layout_change_no_bit():
    model, x = by_winograd(one_conv()), images(40, 40, channels=17, batch=3)
    expected, threads = derivatives(model, {"x": x}), torch.get_num_threads()
    torch.set_num_threads(threads + 1)
    try:
        found = derivatives(model, {"x": x.contiguous(memory_format=torch.channels_last)})
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_an_empty_batch():
    model = by_winograd(one_conv())
    y = model(images(4, 4, channels=17, batch=0))
    y.sum().backward()
    assert y.shape == (0, 19, 4, 4)
    assert not model.conv1.weight.grad.any()
