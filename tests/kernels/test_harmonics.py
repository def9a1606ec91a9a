"""The sphere's transforms in C, against the dense products of the reference back end."""

import pytest
import torch

import blueprint
from tests.domains.grids import grid, images
from tests.support import assert_backends_agree, built, derivatives


def sphere(bandwidth, rows="centres", width=5):
    layers = [f"conv(x, {width})", "conv(tanh(h), 4)"]
    return grid(layers) | {"domain": f"sphere(bandwidth={bandwidth}, rows={rows})"}


@pytest.mark.parametrize("rows", ["centres", "poles", "gauss"])
@pytest.mark.parametrize(
    ("bandwidth", "nlat", "nlon"), [(1, 2, 1), (1, 3, 2), (2, 3, 3), (5, 6, 10), (6, 13, 12)]
)
def test_it_agrees_to_the_second_derivative(rows, bandwidth, nlat, nlon):
    assert_backends_agree(sphere(bandwidth, rows), {"x": images(nlat, nlon)}, True, ["native"])


@pytest.mark.parametrize("width", [2, 16, 37])
def test_any_width_in_float32(width):
    written, x = sphere(17, width=width), images(35, 37, batch=3)
    model = built(written, "native", 0.2).float()
    expected = derivatives(built(written, "reference", 0.2), {"x": x})
    for found, other in zip(derivatives(model, {"x": x.float()}), expected, strict=True):
        assert (found - other).abs().max() < 1e-5 * other.abs().max()
    assert model.forward.__globals__["_harmonics"].loops.libraries


def test_the_bits_depend_on_no_thread_count():
    model, x, threads = built(sphere(12), "native"), images(24, 24), torch.get_num_threads()
    found = []
    for count in (1, 3, threads):
        torch.set_num_threads(count)
        found.append(derivatives(model, {"x": x}))
    torch.testing.assert_close(found[0], found[1], rtol=0, atol=0)


def test_batched_gradients_go_back_in_torch():
    x = images(6, 6, batch=1)
    found, expected = (
        torch.autograd.functional.jacobian(built(sphere(3), backend), x, vectorize=True)
        for backend in ("native", "reference")
    )
    torch.testing.assert_close(found, expected)


def test_half_precision_and_an_empty_batch_stay_in_torch():
    model, x = built(sphere(4), "native"), images(8, 8)
    expected = model(x)
    assert model(x[:0]).shape == (0, 4, 8, 8)
    torch.testing.assert_close(model.bfloat16()(x.bfloat16()).double(), expected, atol=0.1, rtol=0)


def test_one_channel_stays_in_torch():
    written = sphere(4, width=1) | {"inputs": {"x": "scalar"}, "outputs": {"h": "scalar"}}
    written["layers"] = [{"update": "conv(x, 1)"}]
    assert "HarmonicTransform" not in blueprint.emit(written, backend="native")
